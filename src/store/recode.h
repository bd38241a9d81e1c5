/*
 * Rewrites one blob as frames, on the drive where it lies. Its bytes are verified as they are read,
 * each frame is decoded and compared, and the new place is synced before one commit points the
 * record there and releases the old. A crash before that commit leaves a file whose id is still
 * listed as reserved, or a record in a pack that nothing counts.
 */
#pragma once

#include "codec/safetensors.h"
#include "store/stream.h"

enum {
	recode_size_min = 16 * 1024, /* less is not worth a write and a commit */
	recode_step_bytes = 1024 * 1024,
	recode_buffer_size = recode_step_bytes + block_size,
};

/* Lasts from one blob to the next. */
struct recoder {
	struct store *store;
	bool (*proceed)(void *context, uint64_t read_bytes);
	void *context;
	uint64_t read_bytes; /* that `proceed` has not been told of */
	char *frames;        /* aligned, of recode_buffer_size */
	char *block;         /* of block_size */
};

/* A plain blob, as one extent of an object shows it. */
struct recode_order {
	struct object_name name;
	uint64_t manifest_id; /* pinned by the caller */
	struct extent extent;
	uint64_t object_offset;            /* of the extent */
	const struct safetensors *tensors; /* of the object; NULL if it has no header */
};

static inline bool recode_is_due(const struct blob_record *blob)
{
	return !blob_is_compressed(blob) && !blob->incompressible &&
	       blob->size >= recode_size_min && blob->block_shift == block_shift &&
	       blob->size <=
	               (blob->place.file.kind == FILE_PACK ? recode_step_bytes : blob_size_max);
}

/* STATUS_TOO_LARGE if it would gain too little. Otherwise as compressor_run. */
yields enum status recode_blob(struct recoder *recoder, const struct recode_order *order,
                               uint64_t *saved_bytes);
