/* What a blob's descriptor says of the write that made it. */
#pragma once

#include "store/internal.h"

enum {
	origin_buffer_size = trailer_size + disk_alignment
};

/*
 * Reads in the background class into the aligned `buffer`, to which the descriptor then points.
 * STATUS_NOT_FOUND if the file is gone: the blob may have moved.
 */
yields enum status origin_read(struct store *store, uint64_t blob_id,
                               const struct blob_record *blob, char *buffer,
                               struct descriptor *descriptor);
