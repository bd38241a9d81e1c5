/* The address of a server. */
#pragma once

#include "base/status.h"
#include "base/str.h"

/*
 * Turns what a person typed into http[s]://HOST[:PORT], on the heap, or returns NULL. `source`
 * names where it was typed.
 */
char *endpoint_normalize(struct str typed, const char *source, struct problem *problem);

/* HOST[:PORT], as in the Host header. */
struct str endpoint_authority(const char *endpoint);

bool endpoint_is_loopback(const char *endpoint);
