#include "store/layout.h"

static void adopt(struct layout *layout, uint32_t part, uint64_t start, uint64_t end,
                  struct str extents)
{
	layout->part = part;
	layout->part_start = layout->cursor_start = start;
	layout->part_end = end;
	layout->cursor = layout->extents.size = 0;
	text_append(&layout->extents, extents);
}

void layout_assign(struct layout *layout, uint64_t start, uint64_t end, struct str extents)
{
	adopt(layout, 1, start, end, extents);
}

static enum status load_whole(struct layout *layout, struct index_txn *txn)
{
	struct manifest_record manifest;
	enum status status = tables_get_manifest(txn, layout->manifest_id, &manifest);
	if (!status)
		adopt(layout, 1, 0, UINT64_MAX, manifest.extents);
	return status;
}

/* A binary search over the parts' rows, which tries the next part first. */
static enum status load_part(struct layout *layout, struct index_txn *txn, uint64_t offset)
{
	uint32_t low = 1, high = layout->part_count;
	uint32_t guess = offset == layout->part_end ? layout->part + 1 : (low + high) / 2;
	for (; low <= high; guess = (low + high) / 2) {
		struct part_record part;
		enum status status = tables_get_part(txn, layout->manifest_id, guess, &part);
		if (status)
			return status;
		uint64_t start = part.info.offset, end = start + part.info.size;
		if (offset < start) {
			high = guess - 1;
		} else if (offset >= end) {
			low = guess + 1;
		} else {
			adopt(layout, guess, start, end, part.extents);
			return STATUS_OK;
		}
	}
	return STATUS_DAMAGED;
}

enum status layout_find(struct layout *layout, struct index_txn *txn, uint64_t offset,
                        struct extent *extent)
{
	if (offset < layout->part_start || offset >= layout->part_end) {
		enum status status = layout->part_count ? load_part(layout, txn, offset)
		                                        : load_whole(layout, txn);
		if (status)
			return must_exist(status);
	}
	if (offset < layout->cursor_start) {
		layout->cursor = 0;
		layout->cursor_start = layout->part_start;
	}
	struct str rest = str_skip(text_str(&layout->extents), layout->cursor);
	while (extent_next(&rest, extent)) {
		uint64_t into = offset - layout->cursor_start;
		if (into < extent->size) {
			extent->offset += (uint32_t)into;
			extent->size -= (uint32_t)into;
			return STATUS_OK;
		}
		layout->cursor += extent_encoded_size;
		layout->cursor_start += extent->size;
	}
	return STATUS_DAMAGED;
}

void layout_free(struct layout *layout)
{
	text_free(&layout->extents);
}
