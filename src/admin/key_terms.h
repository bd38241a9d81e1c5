/* A key's weight and limits: JSON numbers, or text as people type it. */
#pragma once

#include <jansson.h>

#include "auth/keys.h"

/* "3"; "100MB", "1.5 GiB/s"; "5,000", "2k". No limit is 0, null, "none" or "off". */
bool key_term_read(enum key_term term, const json_t *value, uint64_t *number,
                   struct problem *problem);
