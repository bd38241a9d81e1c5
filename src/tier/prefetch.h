/* Bringing objects onto the drives with nobody reading them. */
#pragma once

#include "tier/lookup.h"

/* Fetches what is missing of a remote, and makes a whole object of it if its key still has it. */
yields enum status prefetch_whole(struct remote *remote, struct ticket ticket);
