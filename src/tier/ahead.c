#include "tier/ahead.h"

#include <stdlib.h>

#include "base/clock.h"
#include "runtime/runtime.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"
#include "tier/early.h"
#include "tier/listing.h"
#include "tier/order.h"

/* Well over the knob's range, so that reads out of order leave a full window full. */
#define TRUST_BYTES_MAX (96 * MIB)

enum {
	scans_max = 16,
	drive_share = 4, /* of the drives, for the windows of all scans */
	fetches_max = 24,
	spare_workers = 4, /* to list, and to free the room that the fetches may be waiting for */

	/* In objects. */
	disorder_max = 64,
	window_max = 448,
	page_size = 512,
	slot_count = disorder_max + window_max + page_size,

	/* In times an object's size, so a reader that skips over a third gets no window. */
	read_reward = 2,
	skip_penalty = 4,
	trial_reads = 32,
	trial_ms = 1000,

	round_ms = 25,
	review_ms = 100,
	idle_ms_max = 60 * 1000,
	lack_remembered_ms = 10 * 60 * 1000,
	failure_remembered_ms = 60 * 1000,
	forget_patience_ms = 3000,
};

struct slot {
	char *key;
	size_t key_size;
	uint64_t start, size;    /* the start counts the bytes of all slots before it */
	struct early_copy *copy; /* from when a worker takes the slot */
	bool opened, skipped, tried, was_here, busy;
};

/* One reader's way through a bucket. Its keeper frees it, and all its fibers share one thread. */
struct scan {
	struct list in_ahead;
	struct link *link;
	struct ticket ticket;
	unsigned thread, workers, fetches;
	struct text prefix, after; /* the worker's that is listing */
	bool listing, exhausted, paused, ended;

	uint64_t reads, strays; /* the tenant's ordered reads, within this scan and outside all */
	uint64_t began_ms, read_ms, listed_bytes;
	uint64_t reviewed_ms, evicted_bytes; /* by the server, at that time */
	int64_t trust_bytes;                 /* the window, as far as the reader has earned it */

	/* Numbers of slots, in rising order. `front` is the first after all that were opened. */
	uint64_t first, front, unfetched, end;
	struct slot slots[slot_count];
};

static struct ahead *ahead_of(const struct link *link)
{
	return &link->tier->ahead;
}

static struct slot *slot_at(struct scan *scan, uint64_t number)
{
	return &scan->slots[number % slot_count];
}

static struct str key_of(const struct slot *slot)
{
	return (struct str){slot->key, slot->key_size};
}

/* What the windows of all scans may take together. */
static uint64_t lead_bytes_of(const struct tier *tier)
{
	return min_u64(knob(KNOB_READAHEAD_BYTES) * tier->ahead.scan_count,
	               tier->room.capacity_bytes / drive_share);
}

static uint64_t window_of(const struct scan *scan)
{
	const struct tier *tier = scan->link->tier;
	return scan->trust_bytes <= 0 ? 0
	                              : min_u64((uint64_t)scan->trust_bytes,
	                                        lead_bytes_of(tier) / tier->ahead.scan_count);
}

static uint64_t fetch_limit(void)
{
	return min_u64(2 * knob(KNOB_FETCH_DEPTH), fetches_max);
}

static bool may_ask(const struct scan *scan)
{
	return !scan->ended && !scan->link->down && !scan->link->retired &&
	       !scan->link->tier->stop_at_ms && knob(KNOB_READAHEAD_BYTES);
}

static bool is_left_behind(const struct scan *scan, uint64_t number)
{
	return scan->ended || number + disorder_max < scan->front;
}

static void shed_slots(struct scan *scan)
{
	for (; scan->first < scan->end && is_left_behind(scan, scan->first) &&
	       !slot_at(scan, scan->first)->copy;
	     scan->first++)
		free(slot_at(scan, scan->first)->key);
}

/* One whose copy has done its work, or NULL. */
static struct slot *find_spent(struct scan *scan)
{
	for (uint64_t i = scan->first; i < (scan->ended ? scan->end : scan->front); i++) {
		struct slot *slot = slot_at(scan, i);
		if (slot->copy && !slot->busy && (slot->opened || is_left_behind(scan, i)))
			return slot;
	}
	return NULL;
}

static bool needs_page(const struct scan *scan)
{
	return may_ask(scan) && !scan->listing && !scan->exhausted && scan->trust_bytes >= 0 &&
	       scan->end - scan->front <= window_max &&
	       scan->end - scan->first + page_size <= slot_count;
}

/* The next one in the window, or NULL. Of an object larger than the window, `size` is its start. */
static struct slot *find_due(struct scan *scan, uint64_t *size)
{
	scan->unfetched = max_u64(scan->unfetched, scan->front);
	while (scan->unfetched < scan->end && slot_at(scan, scan->unfetched)->tried)
		scan->unfetched++;
	if (!may_ask(scan) || scan->paused || scan->fetches >= fetch_limit() ||
	    scan->unfetched >= min_u64(scan->end, scan->front + window_max))
		return NULL;
	struct slot *slot = slot_at(scan, scan->unfetched);
	uint64_t window = window_of(scan);
	*size = min_u64(slot->size,
	                max_u64(align_down(window, FETCH_UNIT_BYTES), FETCH_UNIT_BYTES));
	return window && slot->start - slot_at(scan, scan->front)->start + *size <= window ? slot
	                                                                                   : NULL;
}

static yields void work(void *argument);

/* Each worker calls the next as it takes a task. */
static void call_worker(struct scan *scan)
{
	uint64_t size;
	shed_slots(scan);
	if (scan->workers < scan->fetches + spare_workers &&
	    (needs_page(scan) || find_due(scan, &size) || find_spent(scan)))
		scan->workers += fiber_spawn(scan->thread, work, scan);
}

/* Each task below is begun and left under the lock, and drops it in between. */
static void leave_lock(struct scan *scan)
{
	call_worker(scan);
	pthread_mutex_unlock(&ahead_of(scan->link)->lock);
}

static void enter_lock(struct scan *scan)
{
	pthread_mutex_lock(&ahead_of(scan->link)->lock);
}

static void add_slot(const struct list_entry *entry, void *context)
{
	struct scan *scan = context;
	text_set(&scan->after, entry->key);
	if (!entry->object) /* a common prefix, which the store was not asked for */
		return;
	struct slot slot = {str_duplicate(entry->key), entry->key.size, scan->listed_bytes,
	                    entry->object->size};
	scan->listed_bytes += slot.size;
	enter_lock(scan);
	*slot_at(scan, scan->end++) = slot;
	pthread_mutex_unlock(&ahead_of(scan->link)->lock);
}

static yields void list_page(struct scan *scan)
{
	scan->listing = true;
	leave_lock(scan);
	struct list_request request = {&scan->link->bucket, text_str(&scan->prefix), STR(""),
	                               text_str(&scan->after), .limit = page_size};
	bool truncated;
	enum status status = listing_try(scan->link, &request, add_slot, scan, &truncated);
	if (status)
		scan->link->unlisted_ms = clock_steady_ms();
	enter_lock(scan);
	scan->listing = false;
	scan->exhausted = status || !truncated;
}

static yields void fetch_slot(struct scan *scan, struct slot *slot, uint64_t size)
{
	uint64_t number = scan->unfetched;
	struct early_copy *copy = slot->copy = must_calloc(1, sizeof(*copy));
	*copy = (struct early_copy){scan->link, key_of(slot), slot->size, size};
	slot->tried = slot->busy = true;
	scan->fetches++;
	leave_lock(scan);
	enum status status = early_copy_begin(copy, lead_bytes_of(scan->link->tier));
	enter_lock(scan);
	bool is_wanted = !status && number >= scan->front && may_ask(scan);
	leave_lock(scan);
	if (is_wanted) {
		scan->link->lacked_ms = clock_steady_ms();
		early_copy_fetch(copy, scan->ticket);
	} else if (!status) {
		early_copy_end(copy);
	}
	enter_lock(scan);
	slot->busy = false;
	slot->was_here = status == STATUS_EXISTS;
	scan->fetches--;
	if (!is_wanted) {
		free(copy);
		slot->copy = NULL;
	}
	if (status == STATUS_NO_SPACE) {
		slot->tried = false;
		scan->unfetched = min_u64(scan->unfetched, number);
		scan->paused = true;
	}
}

static yields void end_copy(struct scan *scan, struct slot *slot)
{
	slot->busy = true;
	slot->copy->was_opened = slot->opened;
	leave_lock(scan);
	early_copy_end(slot->copy);
	enter_lock(scan);
	free(slot->copy);
	slot->copy = NULL;
	slot->busy = false;
}

static yields bool do_task(struct scan *scan)
{
	uint64_t size;
	struct slot *slot;
	shed_slots(scan);
	if ((slot = find_spent(scan)))
		end_copy(scan, slot);
	else if (needs_page(scan))
		list_page(scan);
	else if ((slot = find_due(scan, &size)))
		fetch_slot(scan, slot, size);
	else
		return false;
	return true;
}

static yields void work(void *argument)
{
	struct scan *scan = argument;
	fiber_set_ticket(scan->ticket);
	enter_lock(scan);
	while (do_task(scan)) {
		leave_lock(scan);
		fiber_be_fair();
		enter_lock(scan);
	}
	scan->workers--;
	pthread_mutex_unlock(&ahead_of(scan->link)->lock);
}

/* The last slots may still have readers on their way. */
static bool has_run_out(struct scan *scan)
{
	bool has_copies = false;
	for (uint64_t i = scan->first; scan->exhausted && i < scan->end; i++)
		has_copies |= slot_at(scan, i)->copy != NULL;
	return scan->exhausted && scan->front == scan->end &&
	       (!has_copies || !clock_was_within(scan->read_ms, trial_ms));
}

static bool is_over(struct scan *scan)
{
	const struct link *link = scan->link;
	return link->retired || link->tier->stop_at_ms || has_run_out(scan) ||
	       !clock_was_within(scan->read_ms, idle_ms_max) ||
	       !clock_was_within(link->lacked_ms, lack_remembered_ms);
}

/* What was here when it entered the window may since have made way for a save. */
static void review_window(struct scan *scan)
{
	if (scan->ended || clock_was_within(scan->reviewed_ms, review_ms))
		return;
	uint64_t evicted_bytes = telemetry_counter(COUNTER_EVICTED_BYTES);
	scan->reviewed_ms = clock_steady_ms();
	if (evicted_bytes == scan->evicted_bytes)
		return;
	scan->evicted_bytes = evicted_bytes;
	for (uint64_t i = scan->front; i < scan->end; i++) {
		struct slot *slot = slot_at(scan, i);
		if (slot->was_here)
			slot->tried = slot->was_here = false;
	}
	scan->unfetched = scan->front;
}

/* Sees to what no read brings about: a changed knob, room that has come free, and the end. */
static yields void keep(void *argument)
{
	struct scan *scan = argument;
	struct ahead *ahead = ahead_of(scan->link);
	fiber_set_ticket(TICKET_BACKGROUND);
	enter_lock(scan);
	while (!scan->ended || scan->workers || scan->first < scan->end) {
		scan->paused = false;
		scan->ended = scan->ended || is_over(scan);
		review_window(scan);
		leave_lock(scan);
		fiber_sleep_ms(round_ms);
		enter_lock(scan);
	}
	list_remove(&scan->in_ahead);
	scan->link->scan_count--;
	pthread_mutex_unlock(&ahead->lock);
	link_release(scan->link);
	text_free(&scan->prefix);
	text_free(&scan->after);
	free(scan);
	ahead->scan_count--;
}

/* The number of the key's slot, if that is near the reader. Else `end`. */
static uint64_t find_slot(struct scan *scan, struct str key)
{
	uint64_t low = scan->first;
	uint64_t limit = scan->reads ? min_u64(scan->end, scan->front + disorder_max) : scan->end;
	for (uint64_t high = limit; low < high;) {
		uint64_t middle = (low + high) / 2;
		if (str_compare(key_of(slot_at(scan, middle)), key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < limit && str_equal(key_of(slot_at(scan, low)), key) ? low : scan->end;
}

static void add_trust(struct scan *scan, const struct slot *slot, int times)
{
	scan->trust_bytes += times * (int64_t)min_u64(slot->size, TRUST_BYTES_MAX);
}

/* What lies before the first read was read while the listing was on its way. */
static void advance(struct scan *scan, uint64_t number)
{
	for (; scan->front <= number; scan->front++) {
		struct slot *passed = slot_at(scan, scan->front);
		passed->skipped = scan->reads > 0;
		add_trust(scan, passed, passed->skipped ? -skip_penalty : 0);
	}
	struct slot *slot = slot_at(scan, number);
	slot->opened = true;
	add_trust(scan, slot, read_reward + (slot->skipped ? skip_penalty : 0));
	if (scan->trust_bytes > (int64_t)TRUST_BYTES_MAX)
		scan->trust_bytes = TRUST_BYTES_MAX;
	scan->reads++;
	scan->read_ms = clock_steady_ms();
	call_worker(scan);
}

static bool serves(const struct scan *scan, const struct link *link, struct ticket ticket)
{
	return scan->link == link && scan->ticket.tenant == ticket.tenant && !scan->ended;
}

enum sighting {
	SIGHTING_NONE,
	SIGHTING_REPEATED,
	SIGHTING_EXPECTED,
};

static enum sighting follow(struct link *link, const struct ahead_read *read)
{
	enum sighting sighting = SIGHTING_NONE;
	list_for_each (item, &ahead_of(link)->scans) {
		struct scan *scan = CONTAINER_OF(item, struct scan, in_ahead);
		uint64_t number =
			serves(scan, link, read->ticket) ? find_slot(scan, read->key) : scan->end;
		if (number == scan->end)
			continue;
		if (!slot_at(scan, number)->opened) {
			advance(scan, number);
			return scan->trust_bytes > 0 ? SIGHTING_EXPECTED : SIGHTING_REPEATED;
		}
		sighting = SIGHTING_REPEATED;
	}
	return sighting;
}

/*
 * A tenant has one scan on trial at a time, which may yet claim this reader. So one that skips
 * through a bucket causes a listing a second, and not one for each read.
 */
static bool awaits_trial(struct link *link, struct ticket ticket)
{
	bool waits = false;
	list_for_each (item, &ahead_of(link)->scans) {
		struct scan *scan = CONTAINER_OF(item, struct scan, in_ahead);
		if (!serves(scan, link, ticket) || (scan->exhausted && scan->front == scan->end) ||
		    (scan->reads >= trial_reads && scan->trust_bytes > 0))
			continue;
		if (++scan->strays < trial_reads || clock_was_within(scan->began_ms, trial_ms))
			waits = true;
		else
			scan->ended = scan->trust_bytes <= 0;
	}
	return waits;
}

static void end_idlest(struct ahead *ahead)
{
	struct scan *idlest = NULL;
	list_for_each (item, &ahead->scans) {
		struct scan *scan = CONTAINER_OF(item, struct scan, in_ahead);
		if (!idlest || scan->read_ms < idlest->read_ms)
			idlest = scan;
	}
	if (idlest && !clock_was_within(idlest->read_ms, trial_ms))
		idlest->ended = true;
}

static void begin_scan(struct link *link, const struct ahead_read *read, struct str prefix)
{
	struct ahead *ahead = ahead_of(link);
	if (ahead->scan_count == scans_max) {
		end_idlest(ahead);
		return;
	}
	struct scan *scan = must_calloc(1, sizeof(*scan));
	scan->thread = (unsigned)runtime_thread_number();
	if (!fiber_spawn(scan->thread, keep, scan)) {
		free(scan);
		return;
	}
	scan->link = link_hold(link);
	scan->ticket = read->ticket;
	scan->began_ms = scan->read_ms = clock_steady_ms();
	text_set(&scan->prefix, prefix);
	text_set(&scan->after, read->key);
	list_append(&ahead->scans, &scan->in_ahead);
	ahead->scan_count++;
	link->scan_count++;
}

/* A dataset that is all on this node is not worth its listings. */
static bool is_worth_a_scan(const struct link *link)
{
	return knob(KNOB_READAHEAD_BYTES) &&
	       clock_was_within(link->lacked_ms, lack_remembered_ms) &&
	       !clock_was_within(link->unlisted_ms, failure_remembered_ms) && !link->down &&
	       !link->tier->stop_at_ms && runtime_thread_number() >= 0;
}

void ahead_note(struct link *link, const struct ahead_read *read)
{
	struct ahead *ahead = ahead_of(link);
	struct str folder = order_note(
		ahead->order, mix_u64(mix_u64(link->bucket.id) + read->ticket.tenant), read->key);
	if (folder.data && read->missed)
		link->lacked_ms = clock_steady_ms();
	bool may_begin = folder.data && is_worth_a_scan(link);
	enum sighting sighting = SIGHTING_NONE;
	if (may_begin || link->scan_count) {
		pthread_mutex_lock(&ahead->lock);
		sighting = follow(link, read);
		if (may_begin && sighting == SIGHTING_NONE && !awaits_trial(link, read->ticket))
			begin_scan(link, read,
			           str_head(read->key, max_u64(folder.size, read->granted_size)));
		pthread_mutex_unlock(&ahead->lock);
	}
	if (folder.data || sighting == SIGHTING_EXPECTED)
		telemetry_add(COUNTER_ORDERED_READS, 1);
}

yields void ahead_forget(struct link *link)
{
	struct ahead *ahead = ahead_of(link);
	for (uint64_t waited_ms = 0; link->scan_count && waited_ms < forget_patience_ms;
	     waited_ms += round_ms) {
		pthread_mutex_lock(&ahead->lock);
		list_for_each (item, &ahead->scans) {
			struct scan *scan = CONTAINER_OF(item, struct scan, in_ahead);
			scan->ended |= scan->link == link;
		}
		pthread_mutex_unlock(&ahead->lock);
		fiber_sleep_ms(round_ms);
	}
}

void ahead_init(struct ahead *ahead)
{
	ahead->order = order_create();
	pthread_mutex_init(&ahead->lock, NULL);
	list_init(&ahead->scans);
}

yields void ahead_stop(struct ahead *ahead)
{
	while (ahead->scan_count)
		fiber_sleep_ms(1);
	order_destroy(ahead->order);
}
