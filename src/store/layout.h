/* Finds which bytes of which blob lie at an offset of a pinned manifest, one part in memory at a
 * time. */
#pragma once

#include "store/tables.h"

struct layout {
	uint64_t manifest_id;
	uint32_t part_count;

	uint32_t part; /* whose extents are loaded; 0 for none */
	uint64_t part_start, part_end;
	struct text extents;
	size_t cursor; /* into `extents`, so that reading on does not search from the start */
	uint64_t cursor_start; /* the offset in the object of the extent there */
};

/* The extent that starts at `offset`, which lies within the object, and runs to its blob's share's
 * end. */
enum status layout_find(struct layout *layout, struct index_txn *txn, uint64_t offset,
                        struct extent *extent);

/* In place of a manifest's: extents that make up this range, and whose manifests the caller pins.
 */
void layout_assign(struct layout *layout, uint64_t start, uint64_t end, struct str extents);

void layout_free(struct layout *layout);

/* That of an open reader, which keeps the manifest pinned. */
struct layout *store_reader_layout(struct store_reader *reader);
const struct object_record *store_reader_record(const struct store_reader *reader);
