#include "store/recode.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "disk/blob_file.h"
#include "runtime/runtime.h"
#include "store/content.h"
#include "store/origin.h"
#include "telemetry/telemetry.h"

enum {
	gain_share_min = 16, /* a blob must lose one part in this many */
	blocks_per_sample = 16,
	samples_min = 2,
	samples_max = 16,
};

_Static_assert((int)block_size == (int)tensor_block_size, "a frame holds one block");

struct recoding {
	struct recoder *recoder;
	const struct recode_order *order;
	struct blob_record old;
	struct text old_lists;
	struct drive *drive;
	char *descriptor_bytes;
	struct descriptor descriptor;

	struct text frame_ends;
	uint32_t stored_size;
	size_t fill;           /* of the recoder's frames */
	struct blob_file file; /* unless the blob is packed */
	uint64_t written;      /* to that file */
	struct place place;
	uint64_t pack_bytes;
};

typedef enum status block_visitor(struct recoding *recoding, uint64_t offset, struct str block);

static bool is_packed(const struct recoding *recoding)
{
	return recoding->old.place.file.kind == FILE_PACK;
}

/* One step. Nothing is held while `proceed` sets the pace. */
static yields enum status visit_blocks(struct recoding *recoding, uint64_t offset, uint64_t size,
                                       block_visitor *visit)
{
	struct recoder *recoder = recoding->recoder;
	if (!recoder->proceed(recoder->context, recoder->read_bytes))
		return STATUS_BUSY;
	recoder->read_bytes = size = min_u64(size, recoding->old.size - offset);
	struct stream stream;
	struct text whole = {0};
	extent_append(&whole,
	              (struct extent){recoding->order->extent.blob_id, 0, recoding->old.size});
	stream_open(&stream, recoder->store, recoding->order->manifest_id, 0, TICKET_BACKGROUND);
	layout_assign(&stream.layout, 0, recoding->old.size, text_str(&whole));
	stream_select(&stream, offset, size, STREAM_SCRUB);
	const struct window *window;
	enum status status = STATUS_OK, read = STATUS_OK;
	while (!status && !(read = stream_next(&stream, &window)) && window)
		for (size_t i = 0; !status && i < window->block_count; i++, offset += block_size) {
			fiber_be_fair();
			status = visit(recoding, offset, window->blocks[i]);
		}
	if (read)
		stream_report_failure(&stream, recoding->order->name, read);
	stream_close(&stream);
	text_free(&whole);
	return stream_met_damage(&stream, read) ? STATUS_DAMAGED : read ? read : status;
}

/* The header tells only of those bytes of the blob that this extent has. */
static struct tensor_layout choose_layout(const struct recode_order *order, uint64_t offset,
                                          struct str block)
{
	struct extent extent = order->extent;
	struct tensor_layout layout = {TENSOR_RAW};
	if (order->tensors && offset >= extent.offset &&
	    offset + block.size <= (uint64_t)extent.offset + extent.size)
		layout = safetensors_layout(
			order->tensors, order->object_offset + offset - extent.offset, block.size);
	return layout.kind != TENSOR_RAW ? layout : tensor_guess(block.data, block.size);
}

static enum status weigh_block(struct recoding *recoding, uint64_t offset, struct str block)
{
	recoding->stored_size +=
		(uint32_t)tensor_encode(choose_layout(recoding->order, offset, block), block.data,
	                                block.size, recoding->recoder->frames);
	return STATUS_OK;
}

/* Whole blocks, spread evenly. They need show only half of the gain that the blob must. */
static yields enum status weigh_samples(struct recoding *recoding)
{
	uint64_t blocks = recoding->old.size / block_size;
	uint64_t count = min_u64(max_u64(blocks / blocks_per_sample, samples_min), samples_max);
	if (blocks < count)
		return STATUS_OK;
	enum status status = STATUS_OK;
	for (uint64_t i = 0; !status && i < count; i++)
		status = visit_blocks(recoding, (2 * i + 1) * blocks / (2 * count) * block_size,
		                      block_size, weigh_block);
	uint64_t size = count * block_size;
	if (!status && recoding->stored_size > size - size / gain_share_min / 2)
		status = STATUS_TOO_LARGE;
	recoding->stored_size = 0;
	return status;
}

static enum status append_frame(struct recoding *recoding, uint64_t offset, struct str block)
{
	struct recoder *recoder = recoding->recoder;
	char *frame = recoder->frames + recoding->fill;
	size_t size = tensor_encode(choose_layout(recoding->order, offset, block), block.data,
	                            block.size, frame);
	if (!tensor_decode(frame, size, recoder->block, block.size) ||
	    memcmp(recoder->block, block.data, block.size)) {
		log_error("blob %016" PRIx64 " does not survive compression, and stays as it is: "
		          "suspect this machine's memory",
		          recoding->order->extent.blob_id);
		return STATUS_IO_ERROR;
	}
	recoding->fill += size;
	recoding->stored_size += (uint32_t)size;
	wire_put(&recoding->frame_ends, recoding->stored_size, frame_end_size);
	uint32_t limit = recoding->old.size - recoding->old.size / gain_share_min -
	                 (is_packed(recoding) ? 0 : compressed_trailer_size - trailer_size);
	return recoding->stored_size > limit ? STATUS_TOO_LARGE : STATUS_OK;
}

static enum status load_record(struct index_txn *txn, void *argument)
{
	struct recoding *recoding = argument;
	enum status status =
		must_exist(tables_get_blob(txn, recoding->order->extent.blob_id, &recoding->old));
	if (!status)
		blob_keep(&recoding->old, &recoding->old_lists);
	return status;
}

/* STATUS_NOT_FOUND if its file is gone. */
static yields enum status read_descriptor(struct recoding *recoding)
{
	uint64_t id = recoding->order->extent.blob_id;
	enum status status = origin_read(recoding->recoder->store, id, &recoding->old,
	                                 recoding->descriptor_bytes, &recoding->descriptor);
	if (status != STATUS_DAMAGED)
		return status;
	log_error("the descriptor of blob %016" PRIx64 " is damaged, so it is not compressed", id);
	return STATUS_TOO_LARGE;
}

/* The new place must say of the blob what the old one did, or a salvage would lose its name. */
static yields enum status inherit_descriptor(struct recoding *recoding)
{
	recoding->descriptor_bytes = must_allocate_aligned(disk_alignment, origin_buffer_size);
	enum status status;
	while ((status = read_descriptor(recoding)) == STATUS_NOT_FOUND) {
		uint64_t old_file = recoding->old.place.file.id;
		if ((status = store_read(recoding->recoder->store, load_record, recoding)))
			return status;
		if (recoding->old.place.file.id == old_file)
			return STATUS_DAMAGED;
		if (!recode_is_due(&recoding->old))
			return STATUS_EXISTS;
	}
	return status;
}

/* Writers come first: as much must stay free as the copy takes. */
static enum status check_room(const struct recoding *recoding)
{
	const struct drive *drive = recoding->drive;
	if (drive_is_faulty(drive))
		return STATUS_IO_ERROR;
	struct drive_space space = drive_measure(drive);
	uint64_t needed = 2 * (uint64_t)recoding->old.place.footprint;
	bool fits = (!space.total_bytes || space.free_bytes >= drive->margin_bytes + needed) &&
	            drive->budget->used_bytes + needed <= drive->budget->limit_bytes;
	return fits && !drive->lacks_reserve && !drive_is_troubled(drive) ? STATUS_OK
	                                                                  : STATUS_NO_SPACE;
}

/* The new record takes its references, and the place to release, from the one in force now. */
static enum status repoint(struct index_txn *txn, void *argument)
{
	const struct recoding *recoding = argument;
	uint64_t id = recoding->order->extent.blob_id;
	struct blob_record blob;
	enum status status = must_exist(tables_get_blob(txn, id, &blob));
	if (status)
		return status;
	if (blob_is_compressed(&blob) ||
	    !str_equal(blob.block_checksums, recoding->old.block_checksums))
		return STATUS_EXISTS;
	struct place left = blob.place;
	blob.place = recoding->place;
	blob.frame_ends = text_str(&recoding->frame_ends);
	blob.incompressible = false;
	if ((status = tables_put_blob(txn, id, &blob)) ||
	    (status = content_claim_blob(txn, &blob, recoding->pack_bytes)))
		return status;
	return content_release_place(txn, &left);
}

static yields enum status rewrite_packed(struct recoding *recoding)
{
	struct store *store = recoding->recoder->store;
	recoding->fill = pack_head_size;
	enum status status = visit_blocks(recoding, 0, recoding->old.size, append_frame);
	if (status)
		return status;
	char *record = recoding->recoder->frames;
	recoding->descriptor.frame_ends = text_str(&recoding->frame_ends);
	size_t size = pack_record_frame(record, &recoding->descriptor);
	struct pack_append append = {record, size, TICKET_BACKGROUND};
	struct packer *packer = store->drives[recoding->drive->number].packer;
	if ((status = packer_append(packer, &append)))
		return status;
	recoding->place = (struct place){append.file, (uint32_t)(append.offset + pack_head_size),
	                                 (uint32_t)size};
	recoding->pack_bytes = append.file_bytes;
	status = index_commit(store->index, repoint, recoding);
	packer_release(packer, append.pack);
	return status;
}

/* Writes the whole 4 KiB of frames that there are, or all of them and the trailer. */
static yields enum status write_frames(struct recoding *recoding, const struct iovec *trailer)
{
	char *frames = recoding->recoder->frames;
	size_t rest = trailer ? 0 : recoding->fill % disk_alignment;
	size_t size = align_up(recoding->fill - rest, disk_alignment), count = 0;
	struct iovec pieces[2];
	if (size)
		pieces[count++] = (struct iovec){frames, size};
	if (trailer) {
		memset(frames + recoding->fill, 0, size - recoding->fill);
		pieces[count++] = *trailer;
	}
	if (!count)
		return STATUS_OK;
	const struct new_file *file = &recoding->file.file;
	struct transfer transfer = {file->drive, file->name, file->file, TICKET_BACKGROUND,
	                            SCHED_WRITE, pieces,     count,      recoding->written};
	transfer_start(&transfer);
	enum status status = transfer_wait(&transfer);
	memmove(frames, frames + size, rest);
	recoding->fill = rest;
	recoding->written += size;
	return status;
}

static yields enum status fill_file(struct recoding *recoding)
{
	enum status status = STATUS_OK;
	for (uint64_t offset = 0, step; !status && offset < recoding->old.size; offset += step) {
		step = min_u64(sched_io_bytes(recoding->drive->queue, CLASS_BACKGROUND),
		               recode_step_bytes);
		step = max_u64(align_down(step, block_size), block_size);
		if (!(status = write_frames(recoding, NULL)))
			status = visit_blocks(recoding, offset, step, append_frame);
	}
	struct iovec trailer;
	recoding->descriptor.frame_ends = text_str(&recoding->frame_ends);
	if (status ||
	    (status = blob_file_describe(&recoding->file, &recoding->descriptor, &trailer)))
		return status;
	return write_frames(recoding, &trailer);
}

static yields enum status rewrite_file(struct recoding *recoding)
{
	struct store *store = recoding->recoder->store;
	struct blob_file *file = &recoding->file;
	enum status status =
		blob_file_create(file, recoding->drive, &store->file_ledger, recoding->old.size);
	if (status)
		return status;
	if (!(status = fill_file(recoding)))
		blob_file_start_sync(file);
	enum status synced = blob_file_finish(file);
	recoding->place = (struct place){file->file.name, 0, (uint32_t)file->file.allocated_bytes};
	if (status || (status = synced) || (status = index_commit(store->index, repoint, recoding)))
		store->file_ledger.settle(store, file->file.name);
	return status;
}

static yields enum status recode(struct recoding *recoding)
{
	struct store *store = recoding->recoder->store;
	enum status status = store_read(store, load_record, recoding);
	if (status || !recode_is_due(&recoding->old))
		return status ? status : STATUS_EXISTS;
	recoding->drive = store->drives[recoding->old.place.file.drive].drive;
	if (!recoding->drive)
		return STATUS_IO_ERROR;
	if ((status = weigh_samples(recoding)) || (status = check_room(recoding)) ||
	    (status = inherit_descriptor(recoding)))
		return status;
	return is_packed(recoding) ? rewrite_packed(recoding) : rewrite_file(recoding);
}

yields enum status recode_blob(struct recoder *recoder, const struct recode_order *order,
                               uint64_t *saved_bytes)
{
	struct recoding recoding = {recoder, order};
	enum status status = recode(&recoding);
	if (!status) {
		*saved_bytes += recoding.old.size - recoding.stored_size;
		telemetry_add(COUNTER_ENCODED_BYTES, recoding.old.size);
		store_wake_upkeep(recoder->store);
	}
	text_free(&recoding.old_lists);
	text_free(&recoding.frame_ends);
	free(recoding.descriptor_bytes);
	return status == STATUS_EXISTS ? STATUS_OK : status; /* another compressor was first */
}
