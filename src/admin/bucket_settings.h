/* A bucket's settings, as people write them and as they are stored. Pure functions. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

/*
 * Appends the members of `typed` to `changes` as pairs, in the forms that are stored. Null or an
 * empty string restores the default. With STATUS_INVALID, `problem` holds no secret.
 */
enum status bucket_settings_parse(json_t *typed, struct arena *arena, struct text *changes,
                                  struct problem *problem);

/* The settings in force, in forms that can be set again, without the secret key. */
json_t *bucket_settings_describe(struct str stored, struct arena *arena);
