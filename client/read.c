/* Reads ranges of an open object: each span from the server's files if it can, else over S3. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "crew.h"
#include "file.h"
#include "object.h"

enum {
	s3_span_size = 8 * 1024 * 1024
};

struct reading {
	struct stoker_object *object;
	struct lease lease;
	struct plan plan;
	struct tally tally;
};

static bool read_over_s3(struct reading *reading, struct worker *worker, struct span span,
                         struct failure *failure)
{
	const struct stoker_object *object = reading->object;
	char lease[24] = "";
	if (reading->lease.id)
		snprintf(lease, sizeof(lease), "%" PRIu64, reading->lease.id);
	struct s3client_range range = {span.start, span.end - span.start,
	                               str_from(object->etag.text), str_from(lease)};
	struct scatter scatter = {span, &reading->tally, failure};
	struct s3client *s3 = worker_s3(worker);
	bool got = s3client_get(s3, object->name, range,
	                        (struct s3client_sink){scatter_write, &scatter});
	if (!scatter_finish(&scatter))
		return false;
	/* A server or a proxy may ignore If-Match. */
	struct str etag = s3client_header(s3, STR("etag"));
	if (got && (!etag.size || str_equal(etag, range.if_match))) {
		tally_s3(&reading->tally, range.size);
		return true;
	}
	unsigned status = s3client_error(s3)->status;
	if (got || status == 404 || status == 412 || status == 416)
		return failure_set(failure, STOKER_CHANGED, "it was %s after it was opened",
		                   status == 404 ? "deleted" : "replaced");
	return failure_from_s3(failure, s3);
}

static struct local_request request_for(const struct reading *reading, enum local_kind kind,
                                        struct span span)
{
	const struct s3client_name *name = &reading->object->name;
	return (struct local_request){kind,         reading->lease.id,
	                              span.start,   span.end - span.start,
	                              name->bucket, name->key};
}

/* The server looks for itself, and may have the bytes in RAM or in a backing store. */
static bool recover(struct reading *reading, struct worker *worker, struct span span,
                    struct failure *failure)
{
	struct door_reply reply;
	struct failure damage = *failure;
	struct local_request request = request_for(reading, LOCAL_DAMAGE, span);
	tally_explain(&reading->tally, str_from(damage.problem.text));
	if (!door_ask(worker, &request, &reply, failure))
		return false;
	bool confirmed = reply.answer.result == LOCAL_OK;
	if (read_over_s3(reading, worker, span, failure))
		return true;
	return confirmed && failure_set(failure, STOKER_DAMAGED,
	                                "damaged between bytes %" PRIu64 " and %" PRIu64 ": %s",
	                                span.start, span.end, damage.problem.text);
}

/* Reads as much from the start of `span` as one answer of the door covers, and moves past it. */
static bool read_step(struct reading *reading, struct worker *worker, struct span *span,
                      struct failure *failure)
{
	struct door_reply reply;
	const struct local_answer *answer = &reply.answer;
	struct local_request request = request_for(reading, LOCAL_READ, *span);
	if (!door_ask(worker, &request, &reply, failure))
		return false;
	bool granted =
		!answer->result && reply.file >= 0 && local_answer_fits(answer, request.size);
	bool bounded = granted || (answer->result == LOCAL_ELSEWHERE && answer->size);
	uint64_t end = span->start + (bounded ? min_u64(answer->size, request.size) : request.size);
	struct span part = span_part(*span, span->start, end);
	*span = span_part(*span, end, span->end);

	enum file_result result = FILE_FAILED;
	if (granted)
		result = file_read(worker, &reply, part,
		                   !(reading->object->flags & STOKER_NO_VERIFY), &reading->tally,
		                   failure);
	if (reply.file >= 0)
		close(reply.file);
	if (granted)
		return result == FILE_DAMAGED ? recover(reading, worker, part, failure)
		                              : result == FILE_READ;
	if (answer->result == LOCAL_NO_LEASE)
		object_doubt_lease(reading->object, reading->lease.id);
	tally_explain(&reading->tally,
	              answer->result ? answer->text : STR("no usable descriptor has arrived"));
	return read_over_s3(reading, worker, part, failure);
}

static bool read_span(void *context, size_t index, struct worker *worker, struct failure *failure)
{
	struct reading *reading = context;
	struct span span = reading->plan.spans[index];
	if (!reading->lease.id) {
		tally_explain(&reading->tally, str_from(reading->lease.obstacle.text));
		return read_over_s3(reading, worker, span, failure);
	}
	while (span.count)
		if (!read_step(reading, worker, &span, failure))
			return false;
	return true;
}

static bool read_planned(struct reading *reading, struct failure *failure)
{
	struct plan *plan = &reading->plan;
	reading->tally.bytes_asked = plan->bytes;
	if (!plan->bytes)
		return true;
	bool done =
		object_lease(reading->object, &reading->lease, failure) &&
		plan_cut(plan, reading->lease.id ? local_read_size_max : s3_span_size, failure) &&
		crew_run(reading->object->client,
	                 (struct crew_job){read_span, reading, plan->span_count}, failure);
	/* A half-filled tensor would look like a whole one. */
	for (size_t i = 0; !done && i < plan->target_count; i++)
		if (plan->targets[i].run.device &&
		    !target_run_offset(&plan->targets[i], plan->targets[i].start))
			device_clear(plan->targets[i].run);
	return done;
}

int stoker_read_ranges(struct stoker_object *object, const struct stoker_range *ranges,
                       size_t count, struct stoker_report *report)
{
	if (!object || (count && !ranges))
		return failure_publish_null("object or ranges");
	struct failure failure = {0};
	struct reading reading = {object};
	if (!tally_check_report(report, &failure) ||
	    !plan_gather(&reading.plan, ranges, count, object->size, &failure) ||
	    !read_planned(&reading, &failure))
		failure_set(&failure, failure.code, "cannot read %.300s: %s", object->url,
		            failure.problem.text);
	plan_free(&reading.plan);
	tally_report(&reading.tally, report);
	return failure_publish(&failure);
}

int stoker_read(struct stoker_object *object, uint64_t offset, uint64_t size, void *memory,
                uint32_t place, struct stoker_report *report)
{
	return stoker_read_ranges(object, &(struct stoker_range){offset, size, memory, place}, 1,
	                          report);
}
