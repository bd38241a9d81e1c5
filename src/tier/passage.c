#include "tier/passage.h"

#include "base/log.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"
#include "tier/copies.h"

enum {
	drive_failures_max = 3
};

static struct tier *tier_of(const struct passage *passage)
{
	return passage->convoy.remote->link->tier;
}

void passage_begin(struct passage *passage, struct remote *remote, struct ticket ticket,
                   struct fill *first)
{
	*passage = (struct passage){{remote, {ticket, LANE_DEMAND, CLAIMANT_FILL}}};
	if (first) {
		passage->convoy.fills[passage->convoy.started++] = first;
		passage->convoy.planned = first->end;
	}
}

void passage_select(struct passage *passage, uint64_t offset, uint64_t size)
{
	passage->start = passage->offset = offset;
	passage->end = offset + size;
	passage->ahead_bytes = heat_follow(tier_of(passage)->heat,
	                                   passage->convoy.remote->watch->hash, offset, size);
}

static yields void end_run(struct passage *passage)
{
	struct run *run = &passage->run;
	if (run->count)
		stream_close(&run->stream);
	while (run->count)
		pins_remove(&tier_of(passage)->store->pins, &run->pieces[--run->count].pin);
	run->entered = 0;
}

struct gathering {
	struct passage *passage;
	struct fill *fill; /* that has the first piece, or NULL */
	bool missed;
	struct text extents;
};

static enum status add_piece(struct index_txn *txn, struct gathering *gathering,
                             const struct piece *piece, bool missed)
{
	struct manifest_record manifest;
	enum status status = must_exist(tables_get_manifest(txn, piece->manifest_id, &manifest));
	if (status)
		return status;
	text_append(&gathering->extents, manifest.extents);
	struct run *run = &gathering->passage->run;
	struct run_piece *added = &run->pieces[run->count++];
	*added = (struct run_piece){piece->start, piece->end, .missed = missed};
	pins_add(&tier_of(gathering->passage)->store->pins, &added->pin, piece->manifest_id);
	return STATUS_OK;
}

/* While fills run ahead, a run is one piece, so that the reader comes back soon to start more. */
static enum status gather(struct index_txn *txn, void *argument)
{
	struct gathering *gathering = argument;
	struct passage *passage = gathering->passage;
	const struct fill *fill = gathering->fill;
	if (fill)
		return add_piece(txn, gathering,
		                 &(struct piece){fill->start, fill->end, fill->manifest_id},
		                 gathering->missed);
	const struct fill *next = convoy_oldest(&passage->convoy);
	uint64_t end = next ? min_u64(passage->end, max_u64(next->start, passage->offset + 1))
	                    : passage->end;
	enum status status = STATUS_OK;
	struct piece piece = {.end = passage->offset};
	while (!status && piece.end < end && passage->run.count < run_pieces_max) {
		uint64_t offset = piece.end;
		status = tier_rows_find_piece(txn, remote_set(passage->convoy.remote), offset,
		                              &piece);
		if (!status)
			status = piece.start <= offset ? add_piece(txn, gathering, &piece, false)
			                               : STATUS_NOT_FOUND;
	}
	return passage->run.count ? STATUS_OK : status;
}

/* STATUS_NOT_FOUND if the piece has just been evicted. */
static enum status begin_run(struct passage *passage, struct fill *fill, bool missed)
{
	struct store *store = tier_of(passage)->store;
	struct run *run = &passage->run;
	struct gathering gathering = {passage, fill, missed};
	enum status status = store_read(store, gather, &gathering);
	if (!status) {
		uint64_t end = run->pieces[run->count - 1].end;
		stream_open(&run->stream, store, run->pieces[0].pin.manifest_id, 0,
		            passage->convoy.order.ticket);
		layout_assign(&run->stream.layout, run->pieces[0].start, end,
		              text_str(&gathering.extents));
		stream_select(&run->stream, passage->offset,
		              min_u64(end, passage->end) - passage->offset,
		              stream_purpose_of(passage->end - passage->start));
	}
	text_free(&gathering.extents);
	return status;
}

static void note_pieces_entered(struct passage *passage, uint64_t up_to)
{
	struct run *run = &passage->run;
	for (; run->entered < run->count && run->pieces[run->entered].start < up_to;
	     run->entered++) {
		const struct run_piece *piece = &run->pieces[run->entered];
		uint64_t bytes =
			min_u64(piece->end, passage->end) - max_u64(piece->start, passage->start);
		heat_read(tier_of(passage)->heat,
		          remote_heat_item(passage->convoy.remote, piece->start), bytes,
		          passage->start <= piece->start, !piece->missed);
		telemetry_add(piece->missed ? COUNTER_TIER_MISS_BYTES : COUNTER_TIER_HIT_BYTES,
		              bytes);
	}
}

static enum status drop_piece_at_offset(struct index_txn *txn, void *argument)
{
	const struct passage *passage = argument;
	const struct remote *remote = passage->convoy.remote;
	struct piece piece;
	enum status status = tier_rows_find_piece(txn, remote_set(remote), passage->offset, &piece);
	if (status || piece.start > passage->offset)
		return status ? status : STATUS_NOT_FOUND;
	return copies_drop_piece(txn, remote_name(remote), remote_set(remote), piece.end);
}

/* A drive that keeps failing is left out for the rest of the range. */
static yields void heal(struct passage *passage, enum status cause)
{
	struct remote *remote = passage->convoy.remote;
	log_warning("cannot read the copy of s3://%.*s/%.*s: %s; fetching it again",
	            STR_ARG(remote->link->bucket.name), STR_ARG(remote->watch->key),
	            status_text(cause));
	telemetry_add(COUNTER_HEALED_COPIES, 1);
	end_run(passage);
	fill_spoil(remote, passage->offset);
	enum status status =
		index_commit(tier_of(passage)->store->index, drop_piece_at_offset, passage);
	if (end_of_rows(status) || ++passage->failures >= drive_failures_max)
		passage->bypass_end = passage->end;
}

static bool is_backing_failure(enum status status)
{
	return status == STATUS_UNAVAILABLE || status == STATUS_REFUSED || status == STATUS_CHANGED;
}

static enum status run_ahead(struct passage *passage)
{
	struct convoy *convoy = &passage->convoy;
	while (convoy_oldest(convoy) && convoy_oldest(convoy)->end <= passage->offset)
		convoy_drop_oldest(convoy);
	uint64_t size = convoy->remote->object.info.size, offset = passage->offset;
	uint64_t horizon = min_u64(passage->end + passage->ahead_bytes, size);
	enum status status = STATUS_OK;
	/* A long cold read starts with a short fill, for the sake of its first byte. */
	if (!convoy->planned && passage->end - offset > knob(KNOB_FETCH_BYTES))
		status = convoy_advance(convoy, offset, offset + 1, offset + 1);
	return status ? status
	              : convoy_advance(convoy, offset, horizon, horizon + passage->ahead_bytes);
}

/* Of bytes that are not kept, so that they are if they come again. */
static void note_miss(struct passage *passage, uint64_t start, uint64_t end)
{
	heat_read(tier_of(passage)->heat, remote_heat_item(passage->convoy.remote, start),
	          min_u64(end, passage->end) - passage->offset, passage->start <= start, false);
}

/* Takes over the fill. */
static void lend(struct passage *passage, struct fill *fill, bool missed, struct store_chunk *chunk)
{
	size_t size = min_u64(fill->end, passage->end) - passage->offset;
	*chunk = (struct store_chunk){
		{{fill->buffer.data + (passage->offset - fill->start), size}}, 1, size};
	passage->lent = fill;
	note_miss(passage, fill->start, fill->end);
	telemetry_add(missed || !fill->is_early ? COUNTER_TIER_MISS_BYTES : COUNTER_TIER_HIT_BYTES,
	              size);
}

static void take_back(struct passage *passage)
{
	pool_give(tier_of(passage)->store->pool, &passage->buffer);
	fill_release(passage->lent);
	passage->lent = NULL;
}

static bool is_miss(struct fill *fill)
{
	bool is_first = !atomic_exchange(&fill->was_read, true);
	return (is_first && !fill->is_early) || !fill_is_done(fill);
}

/* Gets a run going at the offset, or decides on a bypass, or at least gets nearer to either. */
static yields enum status find_way(struct passage *passage, struct store_chunk *chunk)
{
	struct convoy *convoy = &passage->convoy;
	struct cover cover;
	enum status status = run_ahead(passage);
	if (status ||
	    (status = fill_cover(convoy->remote, passage->offset,
	                         min_u64(passage->end, passage->offset + knob(KNOB_FETCH_BYTES)),
	                         convoy->order, &cover)))
		return status;
	bool missed = cover.fill && is_miss(cover.fill);
	if (cover.fill && (status = fill_await(cover.fill)) && !is_backing_failure(status)) {
		passage->bypass_end = cover.end;
		note_miss(passage, cover.start, cover.end);
		status = STATUS_OK;
	} else if (!status && cover.fill && cover.fill->buffer.data) {
		lend(passage, cover.fill, missed, chunk);
		return STATUS_OK;
	} else if (!status) {
		status = end_of_rows(begin_run(passage, cover.fill, missed));
	}
	fill_release(cover.fill);
	if (status != STATUS_DAMAGED)
		return status;
	heal(passage, status);
	return STATUS_OK;
}

struct bypass {
	struct passage *passage;
	size_t size, filled;
};

static enum status take_bytes(void *context, const void *data, size_t size)
{
	struct bypass *bypass = context;
	if (size > bypass->size - bypass->filled)
		return STATUS_CHANGED;
	memcpy(bypass->passage->buffer.data + bypass->filled, data, size);
	bypass->filled += size;
	return STATUS_OK;
}

static yields enum status fetch_bypass(void *argument)
{
	struct bypass *bypass = argument;
	struct passage *passage = bypass->passage;
	struct remote *remote = passage->convoy.remote;
	/* Only now: the errands ahead of this one may be waiting for buffers. */
	passage->buffer = pool_take(tier_of(passage)->store->pool, bypass->size,
	                            passage->convoy.order.ticket.class == CLASS_SERVING &&
	                                    bypass->size <= block_size);
	struct backing_call call = link_begin_call(remote->link, false);
	struct backing_range range = {passage->offset, bypass->size, remote->object.mark.version};
	enum status status = backing_get(remote->link->backing, &call, remote->watch->key, range,
	                                 &(struct backing_sink){NULL, take_bytes, bypass});
	link_end_call(remote->link, &call, status);
	arena_clear(&call.arena);
	return status || bypass->filled == bypass->size ? status : STATUS_CHANGED;
}

static yields enum status read_bypass(struct passage *passage, struct store_chunk *chunk)
{
	struct bypass bypass = {
		passage, min_u64(min_u64(passage->bypass_end, passage->end) - passage->offset,
	                         pool_buffer_size_max)};
	enum status status = errand_call(passage->convoy.remote->link, fetch_bypass, &bypass);
	if (status == STATUS_CHANGED)
		remote_give_up(passage->convoy.remote);
	if (status)
		return status;
	telemetry_add(COUNTER_TIER_MISS_BYTES, bypass.size);
	*chunk = (struct store_chunk){{{passage->buffer.data, bypass.size}}, 1, bypass.size};
	return STATUS_OK;
}

static yields enum status read_run(struct passage *passage, struct store_chunk *chunk)
{
	const struct window *window;
	enum status status = stream_next(&passage->run.stream, &window);
	if (status == STATUS_DAMAGED || status == STATUS_IO_ERROR) {
		heal(passage, status);
		return STATUS_OK;
	}
	if (status || !window) {
		end_run(passage);
		return status;
	}
	window_to_chunk(window, chunk);
	note_pieces_entered(passage, passage->offset + chunk->size);
	return STATUS_OK;
}

yields enum status passage_next(struct passage *passage, struct store_chunk *chunk)
{
	take_back(passage);
	chunk->count = chunk->size = 0;
	enum status status = STATUS_OK;
	while (!status && !chunk->size && passage->offset < passage->end)
		status = passage->run.count                      ? read_run(passage, chunk)
		         : passage->offset < passage->bypass_end ? read_bypass(passage, chunk)
		                                                 : find_way(passage, chunk);
	passage->offset += chunk->size;
	return status;
}

yields void passage_end(struct passage *passage)
{
	end_run(passage);
	take_back(passage);
	convoy_end(&passage->convoy);
}
