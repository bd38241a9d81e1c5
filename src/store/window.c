#include "store/window.h"

#include "runtime/runtime.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	/* Frames that did not shrink need a block more than their data, and some alignment. */
	compressed_room = pool_buffer_size_max - 2 * block_size
};

static uint64_t start_of(const struct window *window)
{
	return (uint64_t)window->first_block << window->block_shift;
}

void window_keep_blocks(struct window *window, uint32_t count)
{
	window->block_count = count;
	window->size = (uint32_t)min_u64(window->size, (uint64_t)count << window->block_shift);
	window->wanted = (uint32_t)min_u64(window->wanted, window->size - window->skipped);
}

enum status window_frame(struct window *window, const struct blob_record *blob,
                         struct extent extent)
{
	uint64_t end = (uint64_t)extent.offset + extent.size;
	if (!extent.size || end > blob->size)
		return STATUS_DAMAGED;
	window->blob_id = extent.blob_id;
	window->block_shift = blob->block_shift;
	window->crc_kind = blob->crc_kind;
	window->first_block = extent.offset >> blob->block_shift;
	window->skipped = (uint32_t)(extent.offset - start_of(window));
	window->wanted = extent.size;
	window->size = (uint32_t)(blob->size - start_of(window));

	/* Data that starts within a disk block is read with a little on either side. */
	uint64_t room =
		pool_buffer_size_max - (blob->place.offset % disk_alignment ? disk_alignment : 0);
	window->compressed = blob_is_compressed(blob);
	if (window->compressed)
		room = compressed_room;
	uint64_t count =
		min_u64(min_u64(knob(KNOB_IO_BYTES), room) >> blob->block_shift, window_blocks_max);
	window_keep_blocks(window, (uint32_t)min_u64(count, block_count_of(end, blob->block_shift) -
	                                                            window->first_block));
	memcpy(window->checksums,
	       blob->block_checksums.data + (size_t)window->first_block * block_checksum_size,
	       (size_t)window->block_count * block_checksum_size);
	for (size_t i = 0; window->compressed && i <= window->block_count; i++)
		window->frame_starts[i] = frame_start(blob->frame_ends, window->first_block + i);
	return STATUS_OK;
}

static struct cache_key key_of(const struct window *window, uint32_t index)
{
	return (struct cache_key){window->blob_id, window->first_block + index};
}

bool window_fill_from_cache(struct window *window, struct cache *cache)
{
	uint32_t count = 0;
	while (count < window->block_count &&
	       cache_find(cache, key_of(window, count), &window->blocks[count],
	                  &window->holds[count]))
		count++;
	window->cached = count > 0;
	if (count)
		window_keep_blocks(window, count);
	telemetry_add(count ? COUNTER_CACHE_HITS : COUNTER_CACHE_MISSES, window->block_count);
	return window->cached;
}

/* What to read from the file, and where in the buffer. */
struct read_plan {
	uint64_t file_offset;
	size_t buffer_offset, size;
	size_t lead; /* what the read brings before the window's first stored byte */
};

static struct read_plan plan_read(const struct window *window, const struct place *place)
{
	const uint32_t *starts = window->frame_starts;
	uint64_t first = place->offset + (window->compressed ? starts[0] : start_of(window));
	size_t stored = window->compressed ? starts[window->block_count] - starts[0] : window->size;
	size_t lead = first % disk_alignment, clearance = 0;
	/* Each block must end before its own frame starts. */
	for (size_t i = 0; window->compressed && i < window->block_count; i++) {
		size_t block_end = min_u64((i + 1) << window->block_shift, window->size);
		clearance = max_u64(clearance,
		                    block_end - min_u64(block_end, lead + starts[i] - starts[0]));
	}
	return (struct read_plan){first - lead, align_up(clearance, disk_alignment),
	                          align_up(lead + stored, disk_alignment), lead};
}

size_t window_buffer_size(const struct window *window, const struct place *place)
{
	struct read_plan plan = plan_read(window, place);
	return plan.buffer_offset + plan.size;
}

yields enum status window_start_read(struct window *window, struct store *store,
                                     const struct place *place, struct ticket ticket)
{
	struct drive *drive = store->drives[place->file.drive].drive;

	enum status status = open_files_get(store->open_files, drive, place->file, &window->file);
	if (status)
		return status;
	struct read_plan plan = plan_read(window, place);
	window->piece = (struct iovec){window->buffer.data + plan.buffer_offset, plan.size};
	window->frames = window->buffer.data + plan.buffer_offset + plan.lead;
	struct str rest = {window->buffer.data + (window->compressed ? 0 : plan.lead),
	                   window->size};
	for (uint32_t i = 0; i < window->block_count; i++) {
		window->blocks[i] = str_head(rest, (size_t)1 << window->block_shift);
		rest = str_skip(rest, window->blocks[i].size);
	}
	window->transfer = (struct transfer){drive,  place->file,     window->file->file,
	                                     ticket, SCHED_READ,      &window->piece,
	                                     1,      plan.file_offset};
	window->reading = true;
	transfer_start(&window->transfer);
	return STATUS_OK;
}

static yields bool decode_block(struct window *window, size_t index)
{
	const uint32_t *starts = window->frame_starts;
	fiber_be_fair();
	telemetry_add(COUNTER_DECODED_BYTES, window->blocks[index].size);
	return tensor_decode(window->frames + (starts[index] - starts[0]),
	                     starts[index + 1] - starts[index], (char *)window->blocks[index].data,
	                     window->blocks[index].size);
}

yields enum status window_finish_read(struct window *window)
{
	enum status status = transfer_wait(&window->transfer);
	window->reading = false;
	for (size_t i = 0; !status && i < window->block_count; i++) {
		struct str block = window->blocks[i];
		if ((window->compressed && !decode_block(window, i)) ||
		    crc_update(window->crc_kind, 0, block.data, block.size) !=
		            wire_load(window->checksums + i * block_checksum_size,
		                      block_checksum_size)) {
			telemetry_add(COUNTER_DAMAGED_BLOCKS, 1);
			status = STATUS_DAMAGED;
		}
	}
	return status;
}

_Static_assert((int)store_chunk_pieces_max >= (int)window_blocks_max, "a window fits in a chunk");

void window_to_chunk(const struct window *window, struct store_chunk *chunk)
{
	chunk->count = chunk->size = 0;
	size_t skip = window->skipped;
	for (uint32_t i = 0; i < window->block_count; i++, skip = 0) {
		struct str bytes =
			str_head(str_skip(window->blocks[i], skip), window->wanted - chunk->size);
		struct iovec *last = chunk->count ? &chunk->pieces[chunk->count - 1] : NULL;
		if (last && (char *)last->iov_base + last->iov_len == bytes.data)
			last->iov_len += bytes.size;
		else
			chunk->pieces[chunk->count++] =
				(struct iovec){(void *)bytes.data, bytes.size};
		chunk->size += bytes.size;
	}
}

void window_offer(const struct window *window, struct cache *cache, enum cache_offer why)
{
	for (uint32_t i = 0; i < window->block_count; i++)
		cache_offer(cache, key_of(window, i), window->blocks[i], why);
}

yields void window_release(struct window *window, struct store *store)
{
	if (window->reading)
		io_wait(&window->transfer.io);
	for (uint32_t i = 0; window->cached && i < window->block_count; i++)
		cache_release(window->holds[i]);
	if (window->file)
		open_files_put(store->open_files, window->file);
	pool_give(store->pool, &window->buffer);
	window->reading = window->cached = false;
	window->file = NULL;
}
