/*
 * A large blob's own file while it is written: the data from offset 0, padded to 4 KiB, then its
 * trailer. A crash before the commit leaves a file whose id is still listed as reserved.
 */
#pragma once

#include "disk/descriptor.h"
#include "disk/transfer.h"

struct blob_file {
	struct new_file file;
	char *trailer;
	bool syncing;
	uint64_t sync_started_ns;
	struct io sync;
};

/* Allocates for `size` bytes of data. */
yields enum status blob_file_create(struct blob_file *blob, struct drive *drive,
                                    const struct file_ledger *ledger, uint64_t size);

/* Frames the trailer, and sets the file to its final length. Write `piece` after the padded data.
 */
yields enum status blob_file_describe(struct blob_file *blob, const struct descriptor *descriptor,
                                      struct iovec *piece);

/* Once every write has ended. */
void blob_file_start_sync(struct blob_file *blob);

/* Closes the file. If a sync was started, STATUS_OK means that its bytes and name are durable. */
yields enum status blob_file_finish(struct blob_file *blob);
