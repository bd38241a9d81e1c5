/* Bringing objects onto the drives with nobody reading them. */
#pragma once

#include "tier/lookup.h"

/* Whether the pieces on the drives add up to the whole remote. */
bool prefetch_is_complete(struct remote *remote);

/* Fetches up to `size` of what a lookup has found, and takes over its first fill. */
yields enum status prefetch_start_of(const struct lookup *lookup, uint64_t size);

/* Fetches what is missing of a remote, and makes a whole object of it if its key still has it. */
yields enum status prefetch_whole(struct remote *remote, struct ticket ticket);
