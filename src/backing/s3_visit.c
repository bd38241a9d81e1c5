/* What all calls on a store share: its clients, its transfer slots, and the meaning of a failure.
 */
#include "backing/s3.h"
#include "base/wait.h"
#include "telemetry/knobs.h"

enum {
	slot_poll_ms = 50,
	/* Well within the 20 s after which AWS gives up on a silent request. */
	pause_ms_max = 4000,
};

struct s3client_patience remote_patience(const struct backing_call *call)
{
	static const struct s3client_patience hasty = {.attempts_max = 3,
	                                               .retry_within_ms = 1500,
	                                               .connect_timeout_ms = 4000,
	                                               .stall_timeout_ms = 8000},
					      patient = {.attempts_max = 6,
	                                                 .retry_within_ms = 15000,
	                                                 .connect_timeout_ms = 10000,
	                                                 .stall_timeout_ms = 60000};
	struct s3client_patience patience = call->patient ? patient : hasty;
	patience.cancelled = call->cancelled;
	patience.context = call->context;
	return patience;
}

bool remote_is_cancelled(const struct backing_call *call)
{
	return call->cancelled && call->cancelled(call->context);
}

struct remote_visit remote_enter(struct remote *remote, struct backing_call *call, struct str key)
{
	struct remote_visit visit = {remote, call, .name = {remote->bucket}};
	if (key.data)
		visit.name.key =
			arena_printf(&call->arena, "%.*s%.*s", STR_ARG(remote->root), STR_ARG(key));
	/* The client that was used last is the likeliest to be still connected. */
	pthread_mutex_lock(&remote->lock);
	if (remote->idle_count)
		visit.client = remote->idle[--remote->idle_count];
	pthread_mutex_unlock(&remote->lock);
	if (!visit.client)
		visit.client = s3client_open(&remote->config);
	s3client_set_patience(visit.client, remote_patience(call));
	return visit;
}

void remote_leave(struct remote_visit *visit)
{
	struct remote *remote = visit->remote;
	pthread_mutex_lock(&remote->lock);
	bool kept = remote->idle_count < remote_idle_clients_max;
	if (kept)
		remote->idle[remote->idle_count++] = visit->client;
	pthread_mutex_unlock(&remote->lock);
	if (!kept)
		s3client_close(visit->client);
	visit->client = NULL;
}

bool remote_error_is(const struct remote_visit *visit, const char *code)
{
	return !strcmp(s3client_error(visit->client)->code, code);
}

bool remote_name_is_invalid(const struct remote_visit *visit)
{
	return remote_error_is(visit, "XMinioInvalidObjectName") ||
	       remote_error_is(visit, "XMinioInvalidResourceName") ||
	       remote_error_is(visit, "KeyTooLongError");
}

/* A listing, unlike HeadBucket, says why it failed and passes a policy that names a prefix. */
bool remote_answers(struct remote_visit *visit)
{
	struct s3client_listing listing = {visit->remote->bucket, visit->remote->root,
	                                   .keys_max = 1};
	struct s3client_page page;
	return s3client_list(visit->client, &listing, &page);
}

static bool concerns_the_store(const struct remote_visit *visit)
{
	unsigned status = s3client_error(visit->client)->status;
	return !status || status / 100 == 3 || status == 408 || status == 429 || status == 502 ||
	       status == 504 || status == 508 || remote_error_is(visit, "NoSuchBucket") ||
	       remote_error_is(visit, "SlowDown") || remote_error_is(visit, "RequestTimeout");
}

/* The same 403 or 503 can mean a wrong secret or a quota, a lost quorum or an odd key. */
static enum status blame(struct remote_visit *visit)
{
	struct backing_call hasty = {visit->call->cancelled, visit->call->context};
	struct s3client_patience once = remote_patience(&hasty);
	once.attempts_max = 1;
	s3client_set_patience(visit->client, once);
	bool works = remote_answers(visit);
	s3client_set_patience(visit->client, remote_patience(visit->call));
	return works ? STATUS_REFUSED : STATUS_UNAVAILABLE;
}

enum status remote_fail(struct remote_visit *visit)
{
	visit->call->problem = s3client_error(visit->client)->problem;
	return concerns_the_store(visit) ? STATUS_UNAVAILABLE : blame(visit);
}

enum status remote_fail_answer(struct remote_visit *visit, const char *fault)
{
	problem_set(&visit->call->problem, "the answer from %s %s", visit->remote->config.endpoint,
	            fault);
	return blame(visit);
}

static void wait_for_change(struct remote *remote)
{
	wait_until_ms(&remote->slots_changed, &remote->lock, clock_steady_ms() + slot_poll_ms);
}

enum status remote_take_slot(struct remote *remote, struct backing_call *call)
{
	struct list place;
	const char *fault = NULL;
	pthread_mutex_lock(&remote->lock);
	uint64_t lost_before = remote->lost_transfers;
	list_append(&remote->slot_queue, &place);
	while (!fault && (remote->slot_queue.next != &place ||
	                  remote->slots_taken >= knob(KNOB_UPLOAD_CONCURRENCY))) {
		wait_for_change(remote);
		pthread_mutex_unlock(&remote->lock);
		fault = remote_is_cancelled(call) ? "cancelled" : NULL;
		pthread_mutex_lock(&remote->lock);
		/* Otherwise a client would sit out the time-outs of everyone before it. */
		if (!call->patient && remote->lost_transfers != lost_before)
			fault = "the transfer ahead of this one got no answer";
	}
	list_remove(&place);
	remote->slots_taken += !fault;
	pthread_cond_broadcast(&remote->slots_changed);
	pthread_mutex_unlock(&remote->lock);
	if (fault)
		problem_set(&call->problem, "%s: %s", remote->config.endpoint, fault);
	return fault ? STATUS_UNAVAILABLE : STATUS_OK;
}

/* A transfer that a client waits for goes on, and others pause in its place. */
void remote_heed_slots(struct remote *remote, const struct backing_call *call)
{
	if (!call->patient)
		return;
	uint64_t began_ms = clock_steady_ms();
	pthread_mutex_lock(&remote->lock);
	remote->slots_paused++;
	for (bool goes_on = false; !goes_on && remote->slots_taken - remote->slots_paused >=
	                                               knob(KNOB_UPLOAD_CONCURRENCY);) {
		wait_for_change(remote);
		pthread_mutex_unlock(&remote->lock);
		goes_on = remote_is_cancelled(call) || !clock_was_within(began_ms, pause_ms_max);
		pthread_mutex_lock(&remote->lock);
	}
	remote->slots_paused--;
	pthread_mutex_unlock(&remote->lock);
}

void remote_give_slot(struct remote_visit *visit)
{
	struct remote *remote = visit->remote;
	pthread_mutex_lock(&remote->lock);
	remote->slots_taken--;
	remote->lost_transfers += s3client_error(visit->client)->unreachable;
	pthread_cond_broadcast(&remote->slots_changed);
	pthread_mutex_unlock(&remote->lock);
}
