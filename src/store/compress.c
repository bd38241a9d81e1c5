#include "store/compress.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/keys.h"
#include "store/recode.h"

enum {
	/* Sampling does as well for a smaller object, and for one with a larger header. */
	header_object_size_min = 1024 * 1024,
	header_size_max = 4 * 1024 * 1024,
	marks_max = 256,
	marks_delay_ms = 1000,
};

struct compressor {
	struct recoder recoder;
	/* Blobs that gain too little. Their marks share a commit; a lost one costs a sample. */
	uint64_t unmarked[marks_max];
	size_t unmarked_count;
	uint64_t marked_ms;
};

/* Over the extents of one object. */
struct walk {
	struct compressor *compressor;
	struct recode_order order;
	struct stream stream; /* pins the manifest, and reads nothing */
	uint64_t object_size;
	bool is_due; /* the blob of the order's extent */
	bool sought_header;
	struct safetensors tensors;
};

struct compressor *compressor_create(struct store *store,
                                     bool (*proceed)(void *context, uint64_t read_bytes),
                                     void *context)
{
	struct compressor *compressor = must_calloc(1, sizeof(*compressor));
	compressor->recoder = (struct recoder){
		store, proceed, context,
		.frames = must_allocate_aligned(disk_alignment, recode_buffer_size),
		.block = must_realloc(NULL, block_size)};
	return compressor;
}

static enum status put_marks(struct index_txn *txn, void *argument)
{
	const struct compressor *compressor = argument;
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < compressor->unmarked_count; i++) {
		struct blob_record blob;
		if (tables_get_blob(txn, compressor->unmarked[i], &blob) || !recode_is_due(&blob))
			continue;
		blob.incompressible = true;
		status = tables_put_blob(txn, compressor->unmarked[i], &blob);
	}
	return status;
}

static yields void commit_marks(struct compressor *compressor)
{
	if (!compressor->unmarked_count)
		return;
	index_commit(compressor->recoder.store->index, put_marks, compressor);
	compressor->unmarked_count = 0;
	compressor->marked_ms = clock_steady_ms();
}

static bool awaits_mark(const struct compressor *compressor, uint64_t id)
{
	for (size_t i = 0; i < compressor->unmarked_count; i++)
		if (compressor->unmarked[i] == id)
			return true;
	return false;
}

yields void compressor_destroy(struct compressor *compressor)
{
	if (!compressor)
		return;
	commit_marks(compressor);
	free(compressor->recoder.frames);
	free(compressor->recoder.block);
	free(compressor);
}

/* Extends `start` to the object's first `size` bytes. A fault is left for its blob to meet. */
static yields bool read_start(struct walk *walk, struct text *start, uint64_t size)
{
	struct stream stream;
	const struct layout *layout = &walk->stream.layout;
	if (size <= start->size)
		return true;
	walk->compressor->recoder.read_bytes += size - start->size;
	stream_open(&stream, walk->stream.store, layout->manifest_id, layout->part_count,
	            TICKET_BACKGROUND);
	stream_select(&stream, start->size, size - start->size, STREAM_SCRUB);
	for (const struct window *window; !stream_next(&stream, &window) && window;) {
		struct store_chunk chunk;
		window_to_chunk(window, &chunk);
		for (size_t i = 0; i < chunk.count; i++)
			wire_put_bytes(start, chunk.pieces[i].iov_base, chunk.pieces[i].iov_len);
	}
	stream_close(&stream);
	return start->size == size;
}

static yields void seek_header(struct walk *walk)
{
	struct text start = {0};
	struct problem problem;
	uint64_t size;
	walk->sought_header = true;
	if (walk->object_size >= header_object_size_min && read_start(walk, &start, block_size) &&
	    safetensors_header_size(start.data, start.size, walk->object_size, &size, &problem) &&
	    size <= header_size_max && read_start(walk, &start, size) &&
	    safetensors_parse(start.data, start.size, walk->object_size, &walk->tensors, &problem))
		walk->order.tensors = &walk->tensors;
	text_free(&start);
}

static enum status open_object(struct index_txn *txn, void *argument)
{
	struct walk *walk = argument;
	struct object_record object;
	enum status status = keys_get_object(txn, walk->order.name, &object);
	if (status)
		return status;
	walk->order.manifest_id = object.manifest_id;
	walk->object_size = object.info.size;
	stream_open(&walk->stream, walk->compressor->recoder.store, object.manifest_id,
	            object.info.part_count, TICKET_BACKGROUND);
	return STATUS_OK;
}

/* STATUS_NOT_FOUND once the key has let go of the object, whose space should then come back. */
static enum status find_extent(struct index_txn *txn, void *argument)
{
	struct walk *walk = argument;
	struct recode_order *order = &walk->order;
	struct object_record object;
	struct blob_record blob;
	enum status status = keys_get_object(txn, order->name, &object);
	if (status || object.manifest_id != order->manifest_id)
		return status ? status : STATUS_NOT_FOUND;
	uint64_t last_id = order->extent.blob_id;
	if ((status = layout_find(&walk->stream.layout, txn, order->object_offset, &order->extent)))
		return status;
	uint64_t id = order->extent.blob_id;
	walk->is_due = id != last_id && !tables_get_blob(txn, id, &blob) && recode_is_due(&blob) &&
	               !awaits_mark(walk->compressor, id);
	return STATUS_OK;
}

static yields enum status try_blob(struct walk *walk, uint64_t *saved_bytes)
{
	struct compressor *compressor = walk->compressor;
	if (!walk->sought_header)
		seek_header(walk);
	enum status status = recode_blob(&compressor->recoder, &walk->order, saved_bytes);
	if (status != STATUS_TOO_LARGE)
		return status;
	compressor->unmarked[compressor->unmarked_count++] = walk->order.extent.blob_id;
	if (compressor->unmarked_count == marks_max)
		commit_marks(compressor);
	return STATUS_OK;
}

static yields enum status try_blobs(struct walk *walk, uint64_t *saved_bytes)
{
	struct recode_order *order = &walk->order;
	enum status fault = STATUS_OK;
	for (; order->object_offset < walk->object_size;
	     order->object_offset += order->extent.size) {
		enum status status = store_read(walk->stream.store, find_extent, walk);
		if (status)
			return status;
		status = walk->is_due ? try_blob(walk, saved_bytes) : STATUS_OK;
		if (status == STATUS_DAMAGED || status == STATUS_IO_ERROR)
			fault = status;
		else if (status)
			return status;
	}
	return fault;
}

yields enum status compressor_run(struct compressor *compressor, struct object_name name,
                                  uint64_t *saved_bytes)
{
	struct walk walk = {compressor, {name}};
	enum status status = store_read(compressor->recoder.store, open_object, &walk);
	if (status)
		return status;
	status = try_blobs(&walk, saved_bytes);
	if (walk.order.tensors)
		safetensors_free(&walk.tensors);
	stream_close(&walk.stream);
	if (!clock_was_within(compressor->marked_ms, marks_delay_ms))
		commit_marks(compressor);
	return status;
}

static enum status get_saved_bytes(struct index_txn *txn, void *bytes)
{
	return tables_get_number(txn, META_COMPRESSION_SAVED, bytes);
}

uint64_t store_compression_saved_bytes(struct store *store)
{
	uint64_t bytes;
	return store_read(store, get_saved_bytes, &bytes) ? 0 : bytes;
}
