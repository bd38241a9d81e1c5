/* The commit of a fill: as a piece, as a small object, or as pinned garbage if a write came
 * between. */
#pragma once

#include "store/ingest.h"
#include "tier/fill.h"

/* Finishes the ingest. With `is_awaited`, the copy is kept from eviction until it has been read. */
yields enum status install_fill(struct fill *fill, struct ingest *ingest, bool is_awaited);
