/*
 * A list of named values, encoded as it is stored: for each, the name after a two-byte length, then
 * the value after a four-byte length. Headers, tags and bucket settings are kept this way.
 */
#pragma once

#include "base/text.h"

void pairs_append(struct text *pairs, struct str name, struct str value);

/* Takes the first pair off `pairs`. False at the end. */
bool pairs_next(struct str *pairs, struct str *name, struct str *value);

/* The value of the first pair with this name, or STR_NONE. */
struct str pairs_find(struct str pairs, struct str name);
