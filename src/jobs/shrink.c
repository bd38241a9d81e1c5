#include "jobs/shrink.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "jobs/job.h"
#include "runtime/runtime.h"
#include "store/internal.h"
#include "telemetry/telemetry.h"

enum {
	interval_ms = 1000,
	age_ms = 5000,          /* what is overwritten or deleted at once is not worth the work */
	setback_ms = 60 * 1000, /* after a failure that may pass */
	requests_max = 64,
	request_lease_ms = 15 * 1000,
	/* While clients send more than this in a slice of work, the job rests far longer. */
	slice_ms = 20,
	busy_bytes = 64 * 1024,
	busy_rest_factor = 19,
	unlink_wait_ms_max = 5000,
};

struct request {
	uint64_t ticket; /* 0 for a free place */
	uint64_t bucket_id, asked_ms;
	char prefix[store_key_size_max];
	size_t prefix_size;
	struct shrink_report report;
};

struct shrink_desk {
	pthread_mutex_t lock;
	uint64_t next_ticket;
	struct request requests[requests_max];
};

struct shrink_desk *shrink_desk_create(void)
{
	struct shrink_desk *desk = must_calloc(1, sizeof(*desk));
	pthread_mutex_init(&desk->lock, NULL);
	/* A ticket from before a restart must not pass for a new one. */
	random_bytes(&desk->next_ticket, sizeof(desk->next_ticket));
	desk->next_ticket = (desk->next_ticket >> 16) + 1;
	return desk;
}

/* With the lock held. With 0 it finds a free place. */
static struct request *find_request(struct shrink_desk *desk, uint64_t ticket)
{
	for (struct request *request = desk->requests; request < desk->requests + requests_max;
	     request++) {
		if (!clock_was_within(request->asked_ms, request_lease_ms))
			request->ticket = 0;
		if (request->ticket == ticket)
			return request;
	}
	return NULL;
}

enum status jobs_request_shrink(struct jobs *jobs, uint64_t bucket_id, struct str prefix,
                                uint64_t *ticket)
{
	assert(prefix.size <= store_key_size_max);
	struct shrink_desk *desk = jobs_shrink_desk(jobs);
	pthread_mutex_lock(&desk->lock);
	struct request *request = find_request(desk, 0);
	if (request) {
		*ticket = desk->next_ticket++;
		*request = (struct request){*ticket, bucket_id, clock_steady_ms(),
		                            .prefix_size = prefix.size};
		memcpy(request->prefix, prefix.data, prefix.size);
	}
	pthread_mutex_unlock(&desk->lock);
	jobs_call_shrinker(jobs);
	return request ? STATUS_OK : STATUS_TOO_MANY;
}

enum status jobs_report_shrink(struct jobs *jobs, uint64_t ticket, struct shrink_report *report)
{
	struct shrink_desk *desk = jobs_shrink_desk(jobs);
	pthread_mutex_lock(&desk->lock);
	struct request *request = ticket ? find_request(desk, ticket) : NULL;
	if (request) {
		*report = request->report;
		request->asked_ms = report->done ? 0 : clock_steady_ms();
	}
	pthread_mutex_unlock(&desk->lock);
	return request ? STATUS_OK : STATUS_NOT_FOUND;
}

struct shift {
	const struct job *job;
	struct shrink_desk *desk;
	struct shrinker *shrinker;
	struct shrink_order order;
	struct request request; /* a copy of the one at hand */
	uint64_t slice_began_ms, received_bytes;
};

static bool take_oldest_request(struct shift *shift)
{
	const struct request *oldest = NULL, *requests = shift->desk->requests;
	pthread_mutex_lock(&shift->desk->lock);
	for (const struct request *request = requests; request < requests + requests_max; request++)
		if (request->ticket && !request->report.done &&
		    (!oldest || request->ticket < oldest->ticket))
			oldest = request;
	if (oldest)
		shift->request = *oldest;
	pthread_mutex_unlock(&shift->desk->lock);
	return oldest;
}

/* False if no one waits for it any more. */
static bool publish(struct shift *shift, bool done, enum status status)
{
	pthread_mutex_lock(&shift->desk->lock);
	struct request *request = find_request(shift->desk, shift->request.ticket);
	if (request)
		request->report = (struct shrink_report){done, status, shift->order.tally};
	pthread_mutex_unlock(&shift->desk->lock);
	return request;
}

static bool proceed_on_request(void *context, uint64_t read_bytes)
{
	struct shift *shift = context;
	(void)read_bytes;
	fiber_be_fair();
	return publish(shift, false, STATUS_OK) && !shift->job->signals->stopping;
}

static enum status check_no_file_is_dead(struct index_txn *txn, void *argument)
{
	(void)argument;
	return index_count(txn, TABLE_DEAD_FILES) ? STATUS_NOT_EMPTY : STATUS_OK;
}

static void serve_request(struct shift *shift)
{
	const struct job *job = shift->job;
	const struct request *request = &shift->request;
	shift->order = (struct shrink_order){request->bucket_id,
	                                     {request->prefix, request->prefix_size},
	                                     .proceed = proceed_on_request,
	                                     .context = shift,
	                                     .thorough = true};
	enum status status = shrinker_run(shift->shrinker, &shift->order);
	/* Whoever asked will look at the free space next. */
	store_wake_upkeep(job->store);
	for (uint64_t began_ms = clock_steady_ms();
	     clock_was_within(began_ms, unlink_wait_ms_max) &&
	     store_read(job->store, check_no_file_is_dead, NULL) && job_rest(job, slice_ms, NULL);)
		;
	publish(shift, true, status);
}

/* A request makes it hurry to the next point where it can stop. */
static bool proceed_in_background(void *context, uint64_t read_bytes)
{
	struct shift *shift = context;
	struct job_signals *signals = shift->job->signals;
	uint64_t worked_ms = clock_steady_ms() - shift->slice_began_ms;
	if (worked_ms >= slice_ms) {
		uint64_t received = telemetry_counter(COUNTER_RECEIVED_BYTES);
		if (received - shift->received_bytes > busy_bytes || runtime_is_serving())
			job_rest(shift->job, min_u64(worked_ms, interval_ms) * busy_rest_factor,
			         &signals->shrink_is_wanted);
		shift->received_bytes = received;
		shift->slice_began_ms = clock_steady_ms();
	}
	fiber_be_fair();
	return !signals->stopping && (read_bytes || !signals->shrink_is_wanted);
}

/* Returns how long to rest. */
static uint64_t work_in_background(struct shift *shift)
{
	struct job_signals *signals = shift->job->signals;
	uint64_t rest_ms = interval_ms;
	shift->received_bytes = telemetry_counter(COUNTER_RECEIVED_BYTES);
	for (uint64_t id = 0; !signals->stopping && !signals->shrink_is_wanted &&
	                      shrinker_find_work(shift->shrinker, age_ms, &id);) {
		shift->order =
			(struct shrink_order){id, STR(""), age_ms, proceed_in_background, shift};
		shift->slice_began_ms = clock_steady_ms();
		enum status status = shrinker_run(shift->shrinker, &shift->order);
		if (!status || status == STATUS_BUSY || status == STATUS_CHANGED ||
		    status == STATUS_NO_BUCKET)
			continue;
		log_warning("shrinking will be tried again in a minute: %s", status_text(status));
		rest_ms = setback_ms;
	}
	return rest_ms;
}

void job_shrink(const struct job *job)
{
	struct shift shift = {job, jobs_shrink_desk(job->jobs), shrinker_create(job->store)};
	for (uint64_t rest_ms = interval_ms;
	     job_rest(job, rest_ms, &job->signals->shrink_is_wanted);) {
		job->signals->shrink_is_wanted = false;
		while (!job->signals->stopping && take_oldest_request(&shift))
			serve_request(&shift);
		rest_ms = work_in_background(&shift);
	}
	shrinker_destroy(shift.shrinker);
}
