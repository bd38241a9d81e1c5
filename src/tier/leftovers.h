/* What puts have begun in a backing store, such as multipart uploads, listed so that a crash or an
 * outage leaves none there for ever. */
#pragma once

#include "tier/internal.h"

/* With an empty token, takes it off the list. */
yields enum status leftovers_note(struct link *link, uint64_t id, struct leftover leftover);

/* Blocks. Abandons those whose puts have ended, and returns whether any is left. */
bool leftovers_clear(struct link *link);

/* Empties the list of a bucket that no longer uses its backing store. */
yields enum status leftovers_forget(struct tier *tier, uint64_t bucket_id);
