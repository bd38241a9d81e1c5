/* Bringing objects onto the drives with nobody reading them. */
#pragma once

#include "tier/lookup.h"

/* Whether the pieces on the drives add up to the whole remote. */
bool prefetch_is_complete(struct remote *remote);

/* Fetches what is missing of a remote, and makes a whole object of it if its key still has it. */
yields enum status prefetch_whole(struct remote *remote, struct ticket ticket);
