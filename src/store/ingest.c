#include "store/ingest.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/content.h"
#include "telemetry/knobs.h"

enum {
	crowded_buffer_size = 128 * 1024
};

/* What only a write to files of its own needs. Both arrays are rings. */
struct ingest_stream {
	struct ingest_write writes[ingest_depth_max];
	size_t writes_started, writes_ended;
	struct blob_file files[ingest_files_open_max];
	size_t files_syncing, files_closed; /* how many have got that far */
	size_t first_drive;
	size_t depth_min;    /* that keeps the drives of several small stripes busy */
	size_t stripe_files; /* taken from the store's, for blobs that are written abreast */
};

struct last_words {
	struct str etag, headers;
	bool conditional;
};

static bool is_urgent(const struct ingest *ingest)
{
	return ingest->request.ticket.class == CLASS_SERVING;
}

static enum status note(struct ingest *ingest, enum status status)
{
	if (!ingest->failure)
		ingest->failure = status;
	return ingest->failure;
}

static struct new_blob *add_blob(struct ingest *ingest, uint64_t id, uint64_t offset)
{
	size_t count = ingest->blob_count++;
	if (!(count & (count - 1)))
		ingest->blobs =
			must_realloc(ingest->blobs, max_u64(1, 2 * count) * sizeof(*ingest->blobs));
	ingest->blobs[count] = (struct new_blob){id, offset};
	return &ingest->blobs[count];
}

static struct str checksums_of(const struct ingest *ingest, const struct new_blob *blob)
{
	struct str all = text_str(&ingest->block_checksums);
	return str_head(str_skip(all, blob->offset / block_size * block_checksum_size),
	                block_count_of(blob->size, block_shift) * block_checksum_size);
}

static struct descriptor describe(const struct ingest *ingest, const struct new_blob *blob,
                                  const struct last_words *last)
{
	return (struct descriptor){
		.store = ingest->store->record.id,
		.blob_id = blob->id,
		.write_id = ingest->write_id,
		.offset = blob->offset,
		.upload_id = ingest->request.upload_id,
		.part_number = ingest->request.part_number,
		.written_ms = clock_wall_ms(),
		.last = last != NULL,
		.conditional = last && last->conditional,
		.cached = ingest->request.cached,
		.gathered = ingest->request.gathered,
		.size = blob->size,
		.crc_kind = ingest->request.crc_kind,
		.block_shift = block_shift,
		.bucket = ingest->request.name.bucket->name,
		.key = ingest->request.name.key,
		.block_checksums = checksums_of(ingest, blob),
		.etag = last ? last->etag : STR(""),
		.headers = last ? last->headers : STR(""),
	};
}

static struct blob_file *file_of(struct ingest *ingest, size_t blob)
{
	return &ingest->stream->files[blob % ingest_files_open_max];
}

static struct ingest_write *oldest_write(struct ingest *ingest)
{
	struct ingest_stream *stream = ingest->stream;
	return stream->writes_ended < stream->writes_started
	               ? &stream->writes[stream->writes_ended % ingest_depth_max]
	               : NULL;
}

/* Returns its buffer. */
static yields struct buffer end_oldest_write(struct ingest *ingest)
{
	struct ingest_write *write = oldest_write(ingest);
	note(ingest, transfer_wait(&write->transfer));
	ingest->stream->writes_ended++;
	return write->buffer;
}

static yields void end_writes_before(struct ingest *ingest, size_t blob)
{
	while (oldest_write(ingest) && oldest_write(ingest)->blob < blob) {
		struct buffer buffer = end_oldest_write(ingest);
		pool_give(ingest->store->pool, &buffer);
	}
}

static yields void sync_files_before(struct ingest *ingest, size_t blob)
{
	end_writes_before(ingest, blob);
	for (size_t *syncing = &ingest->stream->files_syncing; *syncing < blob; (*syncing)++)
		if (!ingest->failure)
			blob_file_start_sync(file_of(ingest, *syncing));
}

static yields void close_files_before(struct ingest *ingest, size_t blob)
{
	for (size_t *closed = &ingest->stream->files_closed; *closed < blob; (*closed)++)
		note(ingest, blob_file_finish(file_of(ingest, *closed)));
}

static size_t stripe_count(const struct store *store)
{
	return min_u64(knob(KNOB_STRIPE_COUNT), store->present_count);
}

/*
 * Where the next blob should go. Each part begins one drive after the part before it, so parts that
 * arrive side by side are on different drives at every step, whatever the size of a stripe.
 */
static size_t next_drive(const struct ingest *ingest, size_t blob)
{
	const struct write_request *request = &ingest->request;
	size_t count = stripe_count(ingest->store);
	if (request->part_number)
		return request->upload_id + (request->part_number - 1 + blob) % count;
	return ingest->stream ? ingest->stream->first_drive + blob % count
	                      : store_next_drive(ingest->store);
}

/* An upload's list of parts can be done without, and its completion is what lets it be drained. */
static yields enum status
try_drives(struct ingest *ingest, size_t blob, uint64_t bytes,
           yields enum status (*attempt)(struct store_drive *drive, void *argument), void *argument)
{
	struct store *store = ingest->store;
	const struct write_request *request = &ingest->request;
	bool waits = store->await_room && !request->cached && !request->gathered &&
	             (!request->upload_id || request->part_number);
	for (unsigned refusals = 1;; refusals++) {
		enum status status =
			store_try_drives(store, next_drive(ingest, blob), attempt, argument);
		if (status != STATUS_NO_SPACE || !waits ||
		    (status = store->await_room(store->room_context, bytes, refusals)))
			return status;
	}
}

struct file_order {
	struct blob_file *file;
	const struct file_ledger *ledger;
	uint64_t size;
};

static yields enum status create_on(struct store_drive *drive, void *argument)
{
	struct file_order *order = argument;
	return blob_file_create(order->file, drive->drive, order->ledger, order->size);
}

/* Syncs the full blobs, but for up to `abreast` that are still being written. */
static yields void retire_files(struct ingest *ingest, size_t abreast)
{
	size_t count = ingest->blob_count;
	close_files_before(ingest, ingest->stream->files_syncing);
	if (count > abreast)
		end_writes_before(ingest, count - abreast);
	if (count)
		sync_files_before(ingest,
		                  oldest_write(ingest) ? oldest_write(ingest)->blob : count - 1);
}

/* Each blob beyond the first costs a descriptor. Short of those, fewer are written at once. */
static size_t afford_abreast(struct ingest *ingest, size_t wanted)
{
	size_t *held = &ingest->stream->stripe_files;
	atomic_size_t *shared = &ingest->store->stripe_files_left;
	for (size_t left; 1 + *held < wanted && (left = *shared);)
		*held += atomic_compare_exchange_weak(shared, &left, left - 1);
	return min_u64(wanted, 1 + *held);
}

/* The blobs before may still be written, and those before them synced, while this one fills. */
static yields enum status start_blob(struct ingest *ingest, uint64_t offset)
{
	struct store *store = ingest->store;
	size_t count = ingest->blob_count;
	bool striped = store->present_count > 1 || ingest->request.size == STORE_SIZE_UNKNOWN;
	uint64_t stripe_mib = knob(striped ? KNOB_STRIPE_BYTES : KNOB_BLOB_BYTES) / MIB;
	size_t abreast = afford_abreast(
		ingest, min_u64(stripe_count(store), max_u64(ingest_depth_max / stripe_mib, 1)));
	ingest->stream->depth_min = abreast > 1 ? abreast * stripe_mib : 1;
	retire_files(ingest, abreast);

	uint64_t size = min_u64(stripe_mib * MIB, ingest->request.size - offset);
	struct file_order order = {file_of(ingest, count), &store->file_ledger, size};
	if (ingest->failure || note(ingest, try_drives(ingest, count, size, create_on, &order)))
		return ingest->failure;
	struct file_name name = order.file->file.name;
	add_blob(ingest, name.id, offset)->place.file = name;
	ingest->blob_end = offset + size;
	return STATUS_OK;
}

/* Writes the buffer out, with the trailer if it ends its blob. */
static yields enum status start_write(struct ingest *ingest, const struct last_words *last)
{
	struct ingest_stream *stream = ingest->stream;
	struct new_blob *blob = &ingest->blobs[ingest->blob_count - 1];
	struct blob_file *file = file_of(ingest, ingest->blob_count - 1);
	struct ingest_write *write = &stream->writes[stream->writes_started % ingest_depth_max];
	size_t padded = align_up(ingest->fill, disk_alignment), count = 0;
	if (padded) {
		memset(ingest->buffer.data + ingest->fill, 0, padded - ingest->fill);
		write->pieces[count++] = (struct iovec){ingest->buffer.data, padded};
	}
	if (last || ingest->size == ingest->blob_end) {
		blob->size = (uint32_t)(ingest->size - blob->offset);
		struct descriptor descriptor = describe(ingest, blob, last);
		if (note(ingest, blob_file_describe(file, &descriptor, &write->pieces[count++])))
			return ingest->failure;
		blob->place.footprint = (uint32_t)file->file.allocated_bytes;
	}
	write->blob = ingest->blob_count - 1;
	write->buffer = ingest->buffer;
	write->transfer = (struct transfer){file->file.drive,
	                                    file->file.name,
	                                    file->file.file,
	                                    ingest->request.ticket,
	                                    SCHED_WRITE,
	                                    write->pieces,
	                                    count,
	                                    ingest->size - ingest->fill - blob->offset};
	ingest->buffer = (struct buffer){0};
	ingest->fill = ingest->limit = 0;
	stream->writes_started++;
	transfer_start(&write->transfer);
	return STATUS_OK;
}

/* When others wait for buffers, a stream gives up all of its own and queues for a small one. */
static yields void take_stream_buffer(struct ingest *ingest)
{
	struct pool *pool = ingest->store->pool;
	struct ingest_stream *stream = ingest->stream;
	uint64_t due = ingest->blob_end - ingest->size;
	struct drive *drive = file_of(ingest, ingest->blob_count - 1)->file.drive;
	size_t size = min_u64(min_u64(knob(KNOB_IO_BYTES), due),
	                      sched_io_bytes(drive->queue, ingest->request.ticket.class));
	size_t depth = max_u64(knob(KNOB_WRITE_DEPTH), stream->depth_min);
	if (pool_is_contended(pool))
		end_writes_before(ingest, SIZE_MAX);
	while (oldest_write(ingest) && (transfer_is_done(&oldest_write(ingest)->transfer) ||
	                                stream->writes_started - stream->writes_ended >= depth)) {
		struct buffer buffer = end_oldest_write(ingest);
		pool_give(pool, &buffer);
	}
	ingest->buffer = pool_try_take(pool, size);
	if (!ingest->buffer.data && oldest_write(ingest))
		ingest->buffer = end_oldest_write(ingest);
	if (!ingest->buffer.data)
		ingest->buffer =
			pool_take(pool, min_u64(size, crowded_buffer_size), is_urgent(ingest));
	ingest->limit = min_u64(ingest->buffer.size, due);
}

static yields enum status begin_stream(struct ingest *ingest)
{
	ingest->packed = false;
	ingest->start = 0;
	ingest->stream = must_calloc(1, sizeof(*ingest->stream));
	if (!ingest->request.part_number)
		ingest->stream->first_drive = ingest->request.cached
		                                      ? store_next_drive(ingest->store)
		                                      : ingest->store->next_stripe++;
	return start_blob(ingest, 0);
}

yields enum status ingest_begin(struct ingest *ingest, struct store *store,
                                const struct write_request *request)
{
	*ingest = (struct ingest){store, *request};
	if (!request->crc_kind)
		ingest->request.crc_kind = CRC_32C;
	/* The second id is that of a packed blob, whose row then lies beside its manifest's. */
	enum status status = ledger_new_ids(&store->ledger, 2, &ingest->write_id);
	uint64_t packed_max = knob(KNOB_PACKED_BLOB_BYTES);
	if (status)
		return status;
	if (request->unpacked ||
	    (request->size > packed_max && request->size != STORE_SIZE_UNKNOWN))
		return begin_stream(ingest);

	size_t room = request->size == STORE_SIZE_UNKNOWN
	                      ? pool_buffer_size_max
	                      : pack_head_size + request->size + packed_descriptor_size_max;
	/* In a crowd, slow clients must not sit on large buffers: a file of its own needs none. */
	ingest->buffer = room <= crowded_buffer_size
	                         ? pool_take(store->pool, room, is_urgent(ingest))
	                         : pool_try_take(store->pool, room);
	if (!ingest->buffer.data)
		return begin_stream(ingest);
	ingest->packed = true;
	ingest->start = pack_head_size;
	ingest->limit = min_u64(request->size, packed_max);
	return STATUS_OK;
}

/* A write of unknown size has turned out too large for a pack. */
static yields enum status outgrow_pack(struct ingest *ingest)
{
	assert(ingest->request.size == STORE_SIZE_UNKNOWN);
	memmove(ingest->buffer.data, ingest->buffer.data + ingest->start, ingest->fill);
	ingest->limit = ingest->buffer.size;
	return begin_stream(ingest);
}

static yields enum status refill(struct ingest *ingest)
{
	if (ingest->packed)
		return outgrow_pack(ingest);
	if (ingest->fill && start_write(ingest, NULL))
		return ingest->failure;
	if (ingest->size == ingest->blob_end && start_blob(ingest, ingest->size))
		return ingest->failure;
	take_stream_buffer(ingest);
	return ingest->failure;
}

yields enum status ingest_space(struct ingest *ingest, void **space, size_t *size)
{
	assert(ingest->size < ingest->request.size);
	if (ingest->size > STORE_WRITE_SIZE_MAX)
		note(ingest, STATUS_TOO_LARGE);
	enum status status = ingest->failure;
	if (status || (ingest->fill == ingest->limit && (status = refill(ingest))))
		return status;
	*space = ingest->buffer.data + ingest->start + ingest->fill;
	*size = ingest->limit - ingest->fill;
	return STATUS_OK;
}

void ingest_advance(struct ingest *ingest, size_t size)
{
	assert(size <= ingest->limit - ingest->fill);
	enum crc_kind kind = ingest->request.crc_kind;
	while (size) {
		size_t step = min_u64(size, block_size - ingest->size % block_size);
		ingest->block_crc =
			crc_update(kind, ingest->block_crc,
		                   ingest->buffer.data + ingest->start + ingest->fill, step);
		ingest->fill += step;
		ingest->size += step;
		size -= step;
		if (ingest->size % block_size)
			break;
		wire_put(&ingest->block_checksums, ingest->block_crc, block_checksum_size);
		ingest->crc = crc_combine(kind, ingest->crc, ingest->block_crc, block_size);
		ingest->block_crc = 0;
	}
}

yields enum status ingest_bytes(struct ingest *ingest, struct str bytes)
{
	for (size_t size = 0; bytes.size; bytes = str_skip(bytes, size)) {
		void *space = NULL;
		enum status status = ingest_space(ingest, &space, &size);
		if (status)
			return status;
		size = min_u64(size, bytes.size);
		memcpy(space, bytes.data, size);
		ingest_advance(ingest, size);
	}
	return STATUS_OK;
}

uint64_t ingest_crc(const struct ingest *ingest)
{
	return ingest->size < block_size
	               ? ingest->block_crc
	               : crc_combine(ingest->request.crc_kind, ingest->crc, ingest->block_crc,
	                             ingest->size % block_size);
}

struct pack_order {
	struct ingest *ingest;
	struct pack_append append;
};

static yields enum status append_on(struct store_drive *drive, void *argument)
{
	struct pack_order *order = argument;
	order->ingest->packer = drive->packer;
	return packer_append(drive->packer, &order->append);
}

static yields enum status finish_packed(struct ingest *ingest, const struct last_words *last)
{
	struct new_blob *blob = add_blob(ingest, ingest->write_id + 1, 0);
	blob->size = (uint32_t)ingest->size;
	struct descriptor descriptor = describe(ingest, blob, last);
	size_t size = pack_record_frame(ingest->buffer.data, &descriptor);
	struct pack_order order = {ingest, {ingest->buffer.data, size, ingest->request.ticket}};
	enum status status = try_drives(ingest, 0, size, append_on, &order);
	pool_give(ingest->store->pool, &ingest->buffer);
	if (status)
		return status;
	ingest->pack = order.append.pack;
	blob->place =
		(struct place){order.append.file, (uint32_t)(order.append.offset + pack_head_size),
	                       (uint32_t)size};
	blob->file_bytes = order.append.file_bytes;
	return STATUS_OK;
}

static yields enum status finish_stream(struct ingest *ingest, const struct last_words *last)
{
	start_write(ingest, last);
	sync_files_before(ingest, ingest->blob_count);
	close_files_before(ingest, ingest->blob_count);
	return ingest->failure;
}

yields enum status ingest_finish(struct ingest *ingest, const struct ingest_summary *summary)
{
	if (ingest->size > STORE_WRITE_SIZE_MAX)
		note(ingest, STATUS_TOO_LARGE);
	if (ingest->request.size != STORE_SIZE_UNKNOWN && ingest->size != ingest->request.size)
		note(ingest, STATUS_INVALID);
	if (ingest->failure)
		return ingest->failure;
	if (ingest->size % block_size)
		wire_put(&ingest->block_checksums, ingest->block_crc, block_checksum_size);

	struct text encoded = {0};
	etag_encode(&encoded, &summary->etag);
	struct last_words last = {text_str(&encoded), summary->headers, summary->conditional};
	note(ingest, ingest->packed ? finish_packed(ingest, &last) : finish_stream(ingest, &last));
	text_free(&encoded);
	for (const struct new_blob *blob = ingest->blobs; blob < ingest->blobs + ingest->blob_count;
	     blob++)
		extent_append(&ingest->extents, (struct extent){blob->id, 0, blob->size});
	return ingest->failure;
}

enum status ingest_claim(const struct ingest *ingest, struct index_txn *txn)
{
	enum status status = STATUS_OK;
	for (size_t i = 0; !status && i < ingest->blob_count; i++) {
		const struct new_blob *blob = &ingest->blobs[i];
		struct blob_record record = {1,           blob->size,  ingest->request.crc_kind,
		                             block_shift, blob->place, checksums_of(ingest, blob)};
		if (!(status = content_claim_place(txn, &blob->place, blob->file_bytes)))
			status = tables_put_blob(txn, blob->id, &record);
	}
	return status;
}

enum status ingest_claim_manifest(const struct ingest *ingest, struct index_txn *txn)
{
	struct manifest_record manifest = {.references = 1, .extents = text_str(&ingest->extents)};
	enum status status = index_check_room(txn);
	if (status || (status = ingest_claim(ingest, txn)))
		return status;
	return tables_put_manifest(txn, ingest->write_id, &manifest);
}

yields void ingest_end(struct ingest *ingest, bool claimed)
{
	struct store *store = ingest->store;
	pool_give(store->pool, &ingest->buffer);
	if (ingest->pack)
		packer_release(ingest->packer, ingest->pack);
	if (ingest->stream) {
		end_writes_before(ingest, SIZE_MAX);
		close_files_before(ingest, ingest->blob_count);
		if (ingest->stream->stripe_files)
			store->stripe_files_left += ingest->stream->stripe_files;
		for (size_t i = 0; !claimed && i < ingest->blob_count; i++)
			store->file_ledger.settle(store, ingest->blobs[i].place.file);
	}
	free(ingest->stream);
	free(ingest->blobs);
	text_free(&ingest->block_checksums);
	text_free(&ingest->extents);
}
