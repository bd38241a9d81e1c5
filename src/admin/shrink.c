/* POST /_stoker/shrink/BUCKET, and what clones, deduplication and compression have saved. */
#include "jobs/shrink.h"

#include "admin/call.h"
#include "base/clock.h"
#include "runtime/runtime.h"

enum {
	slice_ms = 250,
	poll_ms = 5
};

json_t *admin_describe_savings(const struct savings *savings)
{
	return json_pack("{sI sI sI sI sI}", "logical_bytes", (json_int_t)savings->logical_bytes,
	                 "stored_bytes", (json_int_t)savings->stored_bytes, "clone_saved_bytes",
	                 (json_int_t)savings->clone_bytes, "dedup_saved_bytes",
	                 (json_int_t)savings->dedup_bytes, "compression_saved_bytes",
	                 (json_int_t)savings->compression_bytes);
}

/* A ticket that the job no longer knows is asked for anew. */
static yields enum status await_report(struct jobs *jobs, const struct bucket *bucket,
                                       struct str prefix, uint64_t *ticket,
                                       struct shrink_report *report)
{
	uint64_t began_ms = clock_steady_ms();
	enum status status = jobs_report_shrink(jobs, *ticket, report);
	if (status)
		status = jobs_request_shrink(jobs, bucket->id, prefix, ticket);
	while (!status && !report->done && clock_was_within(began_ms, slice_ms)) {
		fiber_sleep_ms(poll_ms);
		status = jobs_report_shrink(jobs, *ticket, report);
	}
	return status ? end_of_rows(status) : report->status;
}

static yields void shrink(struct admin_call *call, const struct bucket *bucket, struct str prefix,
                          uint64_t ticket)
{
	struct shrink_report report = {0};
	struct savings savings;
	enum status status = await_report(call->admin->jobs, bucket, prefix, &ticket, &report);
	if (!status && report.done)
		status = savings_of_bucket(call->admin->store, bucket, &savings);
	if (status == STATUS_TOO_MANY || status == STATUS_CHANGED)
		admin_refuse(call, 503, "SlowDown", "%s: try again",
		             status == STATUS_TOO_MANY
		                     ? "too many commands wait to shrink"
		                     : "objects were deleted while they were shared");
	else if (status)
		admin_fail(call, status);
	else
		admin_reply(call, 200,
		            json_pack("{sb sI sI sI sI so*}", "done", report.done, "ticket",
		                      (json_int_t)ticket, "done_bytes",
		                      (json_int_t)report.tally.done_bytes, "total_bytes",
		                      (json_int_t)report.tally.total_bytes, "damaged_objects",
		                      (json_int_t)report.tally.damaged_objects, "space",
		                      report.done ? admin_describe_savings(&savings) : NULL));
}

yields void admin_shrink(struct admin_call *call)
{
	const char *prefix = "";
	json_int_t ticket = 0;
	if (!admin_unpack(call, call->body, "{s?s s?I}", "prefix", &prefix, "ticket", &ticket) ||
	    !admin_require_prefix(call, prefix))
		return;
	struct bucket bucket;
	enum status status = admin_find_bucket(call, &bucket);
	if (status)
		admin_fail(call, status);
	else if (!shrink_means_of(bucket.settings))
		admin_refuse(
			call, 409, "NotShrinking",
			"the bucket \"%.*s\" has neither dedup nor compress on: try `stoker bucket "
			"set %.*s dedup=on compress=on`",
			STR_ARG(bucket.name), STR_ARG(bucket.name));
	else
		shrink(call, &bucket, str_from(prefix), (uint64_t)ticket);
}
