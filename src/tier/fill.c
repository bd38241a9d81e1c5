#include "tier/fill.h"

#include <stdlib.h>

#include "base/clock.h"
#include "runtime/event.h"
#include "store/ingest.h"
#include "telemetry/knobs.h"
#include "tier/install.h"

/* Anything larger may be a model that many are about to read. */
#define SAMPLE_BYTES_MAX (32 * MIB)

struct waiter {
	struct list link;
	struct event done;
};

/* What fill_first waits for. It is gone once `answered` is set. */
struct first_look {
	struct watch *watch;
	uint64_t changes, asked_ns;
	enum status status;
	struct remote *remote;
	struct fill *fill;
	struct event answered;
};

/* A fill's errand. */
struct fetch {
	struct errand errand;
	struct fill_order order;
	struct watch *watch;
	struct first_look *look;
	struct fill *fill;
	struct list in_line; /* of its remote, until it may download */

	struct room_claim claim;
	struct ingest ingest;
	bool claimed, ingesting;
	uint64_t received;
};

/* With a reference for its errand and one for the caller. Under the watch's lock. */
static struct fill *add_fill(struct remote *remote, uint64_t start, uint64_t end,
                             struct fill_order order)
{
	struct fill *fill = must_calloc(1, sizeof(*fill));
	*fill = (struct fill){remote, start, end, .is_early = order.placement != PLACE_ANYWHERE,
	                      .references = 2};
	list_init(&fill->waiters);
	list_append(&remote->fills, &fill->in_remote);
	remote->references++;
	if (remote->object.info.size <= FETCH_UNIT_BYTES && !remote->whole) {
		remote->whole = fill;
		fill->references++;
	}
	return fill;
}

void fill_release(struct fill *fill)
{
	if (!fill)
		return;
	struct remote *remote = fill->remote;
	pthread_mutex_lock(&remote->watch->lock);
	bool last = !--fill->references;
	if (last)
		list_remove(&fill->in_remote);
	pthread_mutex_unlock(&remote->watch->lock);
	if (!last)
		return;
	if (fill->manifest_id)
		pins_remove(&remote->link->tier->store->pins, &fill->pin);
	pool_give(remote->link->tier->store->pool, &fill->buffer);
	if (fill->churns)
		remote->link->tier->room.churn_bytes -= fill->end - fill->start;
	free(fill);
}

bool fill_is_done(struct fill *fill)
{
	pthread_mutex_lock(&fill->remote->watch->lock);
	bool done = fill->done;
	pthread_mutex_unlock(&fill->remote->watch->lock);
	return done;
}

/* Under the watch's lock. The caller posts the errand. */
static struct errand *leave_line(struct fetch *fetch)
{
	list_remove(&fetch->in_line);
	fetch->fill->in_line = NULL;
	fetch->fill->remote->downloads++;
	return &fetch->errand;
}

/*
 * The next download starts while this one is still being synced. If all started together they
 * would also end together, and the network and the drives would take turns.
 */
static void end_download(struct remote *remote)
{
	struct errand *next = NULL;
	pthread_mutex_lock(&remote->watch->lock);
	if (--remote->downloads < knob(KNOB_FETCH_DEPTH) && !list_is_empty(&remote->line))
		next = leave_line(CONTAINER_OF(remote->line.next, struct fetch, in_line));
	pthread_mutex_unlock(&remote->watch->lock);
	if (next)
		errand_post(next);
}

yields enum status fill_await(struct fill *fill)
{
	struct waiter waiter = {0};
	pthread_mutex_lock(&fill->remote->watch->lock);
	bool done = fill->done;
	if (!done)
		list_append(&fill->waiters, &waiter.link);
	struct errand *errand = fill->in_line ? leave_line(fill->in_line) : NULL;
	pthread_mutex_unlock(&fill->remote->watch->lock);
	if (errand)
		errand_post(errand);
	if (!done)
		event_wait_for(&waiter.done, WAIT_BACKING);
	return fill->status;
}

void fill_spoil(struct remote *remote, uint64_t offset)
{
	pthread_mutex_lock(&remote->watch->lock);
	list_for_each (item, &remote->fills) {
		struct fill *fill = CONTAINER_OF(item, struct fill, in_remote);
		fill->spoilt |= fill->done && fill->start <= offset && offset < fill->end;
	}
	pthread_mutex_unlock(&remote->watch->lock);
}

static void finish(struct fill *fill, enum status status)
{
	pthread_mutex_lock(&fill->remote->watch->lock);
	fill->status = status;
	fill->spoilt = status != STATUS_OK;
	fill->done = true;
	for (struct list *item; (item = list_pop(&fill->waiters));)
		event_set(&CONTAINER_OF(item, struct waiter, link)->done);
	pthread_mutex_unlock(&fill->remote->watch->lock);
}

/* The buffer is only tried for: readers hold it while they wait for others. */
static bool pass_through(struct fetch *fetch)
{
	struct fill *fill = fetch->fill;
	uint64_t size = fill->end - fill->start;
	if (fetch->order.claimant == CLAIMANT_FILL && size && size <= pool_buffer_size_max)
		fill->buffer = pool_try_take(fetch->errand.link->tier->store->pool, size);
	return fill->buffer.data;
}

/* On full drives, a sample that is read once an epoch would only push out another, at a cost. */
static bool will_hardly_stay(const struct fetch *fetch)
{
	const struct remote *remote = fetch->fill->remote;
	struct tier *tier = remote->link->tier;
	return fetch->order.claimant == CLAIMANT_FILL &&
	       remote->object.info.size <= SAMPLE_BYTES_MAX && !remote->pinned &&
	       room_is_saturated(tier) &&
	       !heat_is_rising(tier->heat, remote_heat_item(remote, fetch->fill->start));
}

/* Such fills still go by way of the drives, for the readahead, while that displaces little. */
static bool may_churn(struct fill *fill)
{
	struct room *room = &fill->remote->link->tier->room;
	uint64_t size = fill->end - fill->start;
	fill->churns =
		atomic_fetch_add(&room->churn_bytes, size) + size <= room->capacity_bytes / 128;
	if (!fill->churns)
		room->churn_bytes -= size;
	return fill->churns;
}

static enum status begin_ingest(struct fetch *fetch)
{
	struct fill *fill = fetch->fill;
	struct tier *tier = fetch->errand.link->tier;
	struct write_request request = {remote_name(fill->remote), fetch->order.ticket,
	                                fill->end - fill->start, .cached = true};
	enum placement placement = fetch->order.placement;
	request.unpacked = placement >= PLACE_FILE && request.size;
	if (placement == PLACE_DRIVES || placement == PLACE_FILE) {
		fetch->ingesting = true;
		return ingest_begin(&fetch->ingest, tier->store, &request);
	}
	if (placement == PLACE_BUFFER) {
		if (pass_through(fetch))
			return STATUS_OK;
	} else if (will_hardly_stay(fetch)) {
		if (pass_through(fetch))
			return STATUS_OK;
		if (!may_churn(fill))
			return STATUS_NO_SPACE;
	}
	fetch->claim = (struct room_claim){fetch->order.claimant, request.size};
	enum status status = room_claim(tier, &fetch->claim);
	if (status)
		return pass_through(fetch) ? STATUS_OK : STATUS_NO_SPACE;
	fetch->claimed = fetch->ingesting = true;
	status = ingest_begin(&fetch->ingest, tier->store, &request);
	room_note_allocated(tier, &fetch->claim, fetch->ingest.blob_end);
	return status;
}

static void answer_look(struct fetch *fetch, enum status status)
{
	struct first_look *look = fetch->look;
	fetch->look = NULL;
	look->status = status;
	event_set(&look->answered);
}

static enum status meet_object(void *context, const struct backing_object *answer)
{
	struct fetch *fetch = context;
	struct first_look *look = fetch->look;
	struct object_record object = remote_describe(fetch->errand.link, answer);
	enum status status = remote_open(fetch->errand.link, fetch->watch, &object, look->changes,
	                                 &look->remote);
	if (status)
		return status;
	look->remote->asked_ns = look->asked_ns;
	pthread_mutex_lock(&fetch->watch->lock);
	look->remote->downloads++;
	fetch->fill = look->fill =
		add_fill(look->remote, 0, min_u64(answer->size, FETCH_UNIT_BYTES), fetch->order);
	pthread_mutex_unlock(&fetch->watch->lock);
	answer_look(fetch, STATUS_OK);
	return begin_ingest(fetch);
}

static enum status take_bytes(void *context, const void *data, size_t size)
{
	struct fetch *fetch = context;
	struct fill *fill = fetch->fill;
	if (size > fill->end - fill->start - fetch->received)
		return STATUS_CHANGED;
	fetch->received += size;
	if (fetch->ingesting)
		return ingest_bytes(&fetch->ingest, (struct str){data, size});
	memcpy(fill->buffer.data + fetch->received - size, data, size);
	return STATUS_OK;
}

static enum status download(struct fetch *fetch)
{
	struct link *link = fetch->errand.link;
	struct fill *fill = fetch->fill;
	struct backing_sink sink = {fill ? NULL : meet_object, take_bytes, fetch};
	struct backing_range range = {0, FETCH_UNIT_BYTES};
	if (errand_is_futile(link) || tier_is_out_of_time(link->tier))
		return STATUS_UNAVAILABLE;
	if (fill) {
		range = (struct backing_range){fill->start, fill->end - fill->start,
		                               fill->remote->object.mark.version};
		enum status status = begin_ingest(fetch);
		if (status || !range.size)
			return status;
	}
	struct backing_call call = link_begin_call(link, false);
	enum status status = link_end_call(
		link, &call, backing_get(link->backing, &call, fetch->watch->key, range, &sink));
	arena_clear(&call.arena);
	return status;
}

static void run_fetch(struct errand *errand)
{
	struct fetch *fetch = CONTAINER_OF(errand, struct fetch, errand);
	struct link *link = errand->link;
	enum status status = download(fetch);
	if (fetch->look) {
		answer_look(fetch, status ? status : STATUS_UNAVAILABLE);
	} else {
		struct remote *remote = fetch->fill->remote;
		end_download(remote);
		if (!status && fetch->received != fetch->fill->end - fetch->fill->start)
			status = STATUS_CHANGED;
		if (!status && fetch->ingesting)
			status = install_fill(fetch->fill, &fetch->ingest,
			                      fetch->order.claimant != CLAIMANT_FILL ||
			                              fetch->fill->is_early);
		if (fetch->ingesting)
			ingest_end(&fetch->ingest, !status);
		if (fetch->claimed)
			room_release(link->tier, &fetch->claim);
		if (status == STATUS_CHANGED)
			remote_give_up(remote);
		finish(fetch->fill, status);
		fill_release(fetch->fill);
		remote_release(remote);
	}
	watch_release(fetch->watch);
	link_release(link);
	free(fetch);
}

static struct fetch *new_fetch(struct link *link, struct watch *watch, struct fill_order order)
{
	struct fetch *fetch = must_calloc(1, sizeof(*fetch));
	*fetch = (struct fetch){{link_hold(link), order.lane, run_fetch}, order, watch_hold(watch)};
	return fetch;
}

yields enum status fill_first(struct link *link, struct watch *watch, uint64_t changes,
                              struct fill_order order, struct remote **remote, struct fill **fill)
{
	if (errand_is_futile(link))
		return STATUS_UNAVAILABLE;
	struct first_look look = {watch, changes, clock_steady_ns()};
	struct fetch *fetch = new_fetch(link, watch, order);
	fetch->look = &look;
	errand_post(&fetch->errand);
	event_wait_for(&look.answered, WAIT_BACKING);
	*remote = look.remote;
	*fill = look.fill;
	return look.status;
}

struct piece_search {
	uint64_t set, offset;
	struct piece piece;
};

static enum status find_piece(struct index_txn *txn, void *argument)
{
	struct piece_search *search = argument;
	return tier_rows_find_piece(txn, search->set, search->offset, &search->piece);
}

/* STATUS_NOT_FOUND, with the cover cut down to the gap. Under the lock, as fills turn into pieces.
 */
static enum status find_cover(struct remote *remote, uint64_t offset, bool must_keep,
                              struct cover *cover)
{
	list_for_each (item, &remote->fills) {
		struct fill *fill = CONTAINER_OF(item, struct fill, in_remote);
		if (fill->spoilt || (fill->end <= offset && fill->end) ||
		    (must_keep && fill->done && fill->buffer.data))
			continue;
		if (fill->start <= offset) {
			fill->references++;
			*cover = (struct cover){fill, fill->start, fill->end};
			return STATUS_OK;
		}
		cover->end = min_u64(cover->end, fill->start);
	}
	struct piece_search search = {remote_set(remote), offset};
	enum status status = store_read(remote->link->tier->store, find_piece, &search);
	if (status)
		return status;
	if (search.piece.start > offset) {
		cover->end = min_u64(cover->end, search.piece.start);
		return STATUS_NOT_FOUND;
	}
	*cover = (struct cover){NULL, search.piece.start, search.piece.end};
	return STATUS_OK;
}

enum status fill_cover(struct remote *remote, uint64_t offset, uint64_t limit,
                       struct fill_order order, struct cover *cover)
{
	*cover = (struct cover){
		.start = align_down(offset, FETCH_UNIT_BYTES),
		.end = min_u64(align_up(limit, FETCH_UNIT_BYTES), remote->object.info.size)};
	struct errand *errand = NULL;
	pthread_mutex_lock(&remote->watch->lock);
	enum status status = find_cover(remote, offset, order.claimant != CLAIMANT_FILL, cover);
	if (status == STATUS_NOT_FOUND) {
		cover->fill = add_fill(remote, cover->start, cover->end, order);
		cover->is_new = true;
		struct fetch *fetch = cover->fill->in_line =
			new_fetch(remote->link, remote->watch, order);
		fetch->fill = cover->fill;
		list_append(&remote->line, &fetch->in_line);
		if (order.lane == LANE_DEMAND || remote->downloads < knob(KNOB_FETCH_DEPTH))
			errand = leave_line(fetch);
	}
	pthread_mutex_unlock(&remote->watch->lock);
	if (errand)
		errand_post(errand);
	return end_of_rows(status);
}
