#include "tier/internal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pairs.h"
#include "runtime/runtime.h"

enum {
	rework_wait_ms = 20 * 1000,
	rework_poll_ms = 10
};

static enum write_mode write_mode_of(struct str value)
{
	return str_equal(value, STR("through")) ? WRITE_THROUGH
	       : str_equal(value, STR("off"))   ? WRITE_OFF
	                                        : WRITE_BACK;
}

static uint64_t revalidate_ms_of(struct str value)
{
	uint64_t duration_ms;
	if (str_equal(value, STR("never")))
		return REVALIDATE_NEVER;
	return str_to_u64(value, &duration_ms) ? min_u64(duration_ms, UINT64_C(1) << 39)
	                                       : TIER_REVALIDATE_DEFAULT_MS;
}

struct link *link_create(struct tier *tier, const struct bucket *bucket, struct str settings,
                         struct problem *problem)
{
	struct backing_config config = backing_config_of(settings);
	config.node = tier_node(tier);
	struct backing *backing = tier->options.open_backing(&config, problem);
	if (!backing)
		return NULL;
	struct link *link = must_calloc(1, sizeof(*link));
	link->tier = tier;
	link->references = 1;
	memcpy(link->name, bucket->name.data, bucket->name.size);
	link->bucket = (struct bucket){bucket->id, {link->name, bucket->name.size}};
	link->backing = backing;
	link->write = write_mode_of(pairs_find(settings, STR("write")));
	link->revalidate_ms = revalidate_ms_of(pairs_find(settings, STR("revalidate")));
	pthread_mutex_init(&link->lock, NULL);
	list_init(&link->searches);
	mutex_init(&link->guarding);
	link_drain_init(&link->drain);
	return link;
}

struct link *link_hold(struct link *link)
{
	link->references++;
	return link;
}

void link_release(struct link *link)
{
	if (!link || --link->references)
		return;
	link_drain_free(&link->drain);
	backing_close(link->backing);
	pthread_mutex_destroy(&link->lock);
	free(link);
}

/* Where the first link with this id or a higher one is. */
static size_t position_of(const struct links *links, uint64_t bucket_id)
{
	size_t low = 0, high = links->count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (links->by_id[middle]->bucket.id < bucket_id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void links_replace(struct tier *tier, uint64_t bucket_id, struct link *link)
{
	struct links *links = &tier->links;
	pthread_rwlock_wrlock(&links->lock);
	size_t at = position_of(links, bucket_id), count = links->count;
	struct link *old =
		at < count && links->by_id[at]->bucket.id == bucket_id ? links->by_id[at] : NULL;
	size_t from = at + (old != NULL), to = at + (link != NULL);
	assert(count - from + to <= tier_buckets_max);
	memmove(links->by_id + to, links->by_id + from, (count - from) * sizeof(struct link *));
	if (link)
		links->by_id[at] = link;
	links->count = count - from + to;
	pthread_rwlock_unlock(&links->lock);
	if (old)
		old->retired = true;
	link_release(old);
	drain_wake(tier);
}

static struct link *find_between(struct links *links, uint64_t first_id, uint64_t last_id)
{
	if (!links->count)
		return NULL;
	pthread_rwlock_rdlock(&links->lock);
	size_t at = position_of(links, first_id);
	struct link *link = at < links->count && links->by_id[at]->bucket.id <= last_id
	                            ? link_hold(links->by_id[at])
	                            : NULL;
	pthread_rwlock_unlock(&links->lock);
	return link;
}

struct link *links_find(struct tier *tier, uint64_t bucket_id)
{
	return find_between(&tier->links, bucket_id, bucket_id);
}

struct link *links_next(struct tier *tier, uint64_t after)
{
	return find_between(&tier->links, after + 1, UINT64_MAX);
}

yields enum status links_await(struct tier *tier, const struct bucket *bucket, struct link **link)
{
	for (uint64_t waited_ms = 0;; waited_ms += rework_poll_ms) {
		*link = links_find(tier, bucket->id);
		if (!*link || !(*link)->reworking)
			return STATUS_OK;
		link_release(*link);
		*link = NULL;
		if (waited_ms >= rework_wait_ms || tier_is_out_of_time(tier))
			return STATUS_UNAVAILABLE;
		fiber_sleep_ms(rework_poll_ms);
	}
}

static bool request_is_cancelled(void *context)
{
	return tier_is_out_of_time(((struct link *)context)->tier);
}

static bool drain_is_cancelled(void *context)
{
	struct link *link = context;
	return link->retired || link->tier->stop_at_ms;
}

struct backing_call link_begin_call(struct link *link, bool patient)
{
	return (struct backing_call){patient ? drain_is_cancelled : request_is_cancelled, link,
	                             patient};
}

static bool shows_life(enum status status)
{
	return !status || status == STATUS_NOT_FOUND || status == STATUS_CHANGED ||
	       status == STATUS_CONDITION_FAILED || status == STATUS_REFUSED;
}

enum status link_end_call(struct link *link, const struct backing_call *call, enum status status)
{
	struct str name = link->bucket.name;
	if (status == STATUS_UNAVAILABLE && !call->cancelled(call->context)) {
		pthread_mutex_lock(&link->lock);
		link->outage = call->problem;
		pthread_mutex_unlock(&link->lock);
		if (!atomic_exchange(&link->down, true))
			log_warning("the backing store of bucket %.*s is unavailable: %s",
			            STR_ARG(name), call->problem.text);
	} else if (link->down && shows_life(status) && atomic_exchange(&link->down, false)) {
		log_info("the backing store of bucket %.*s works again", STR_ARG(name));
		drain_wake(link->tier);
	}
	if (status == STATUS_REFUSED && !call->patient)
		log_warning("the backing store of bucket %.*s refused a request: %s", STR_ARG(name),
		            call->problem.text);
	return status;
}

enum status link_ping(struct link *link)
{
	struct backing_call call = link_begin_call(link, true);
	call.patient = false;
	enum status status = link_end_call(link, &call, backing_ping(link->backing, &call));
	arena_clear(&call.arena);
	return status;
}

enum status link_get_backlog(const struct link *link, struct index_txn *txn,
                             struct backlog *backlog)
{
	enum status status = tier_rows_get_backlog(txn, link->bucket.id, backlog);
	if (status == STATUS_NOT_FOUND || (!status && backlog->epoch != link->epoch))
		return STATUS_CHANGED;
	return status;
}
