/* A backed bucket's listing: the backing store's, with the changes that wait for it laid over it.
 */
#pragma once

#include "store/listing.h"
#include "tier/link.h"

/* The same with no client waiting: its failure does not count as an outage. */
yields enum status listing_try(struct link *link, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated);

/* Whether any object's key starts with `prefix`. */
yields enum status listing_has_any(struct link *link, struct str prefix, bool *any);
