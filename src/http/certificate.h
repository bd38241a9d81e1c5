/* The server's certificate, key and TLS settings. Any thread may use or reload it. */
#pragma once

#include "base/status.h"

struct certificate;

struct certificate *certificate_load(const char *chain_path, const char *key_path,
                                     struct problem *problem);

/* Reads the same files again. Sessions under way keep the old ones, and so do all on failure. */
bool certificate_reload(struct certificate *certificate, struct problem *problem);

/* NULL if memory has run out. */
struct ssl_st *certificate_new_session(struct certificate *certificate);

void certificate_free(struct certificate *certificate);
