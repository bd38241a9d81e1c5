/*
 * A run of whole blocks of one blob on its way to a reader, from the RAM cache or from a drive.
 * The frames of a compressed blob are read into the far end of the window's one buffer and decoded
 * towards its start, so a reader never needs a second.
 */
#pragma once

#include "disk/transfer.h"
#include "store/internal.h"

enum {
	window_blocks_max = 16
};

struct window {
	uint64_t blob_id;
	uint32_t first_block, block_count;
	uint8_t block_shift;
	enum crc_kind crc_kind;
	uint32_t size;                        /* of the blocks */
	uint32_t skipped, wanted;             /* the reader's bytes within them */
	struct str blocks[window_blocks_max]; /* once they are there */

	bool cached;
	struct cache_hold holds[window_blocks_max];

	char checksums[window_blocks_max * block_checksum_size];
	bool compressed;
	uint32_t frame_starts[window_blocks_max + 1]; /* within the blob's stored bytes */
	const char *frames;                           /* within the buffer */
	struct buffer buffer;
	struct open_file *file;
	struct iovec piece;
	struct transfer transfer;
	bool reading;
};

/* Covers as much of `extent`, from its start, as one read should. STATUS_DAMAGED if it is not in
 * the blob. */
enum status window_frame(struct window *window, const struct blob_record *blob,
                         struct extent extent);

void window_keep_blocks(struct window *window, uint32_t count);

/* True if the first block is in RAM. The window then shrinks to the run of those that are. */
bool window_fill_from_cache(struct window *window, struct cache *cache);

/* How large a buffer a read from `place` needs. */
size_t window_buffer_size(const struct window *window, const struct place *place);

/* Reads into window->buffer. STATUS_NOT_FOUND if the file is gone: the blob may have moved. */
yields enum status window_start_read(struct window *window, struct store *store,
                                     const struct place *place, struct ticket ticket);

/* Waits for the read, then decodes and verifies every block. */
yields enum status window_finish_read(struct window *window);

/* Cuts the blocks down to the range, and joins those that are neighbours in memory. */
void window_to_chunk(const struct window *window, struct store_chunk *chunk);

void window_offer(const struct window *window, struct cache *cache, enum cache_offer why);

/* Gives back whatever it has. It can then be framed again. */
yields void window_release(struct window *window, struct store *store);
