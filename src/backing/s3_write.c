/*
 * Puts and deletes. An answer can be lost, and the request that is then sent again fails on what
 * the first one did. So after such a failure the object is read back, and its stamp tells whether
 * it is this put's.
 *
 * A crash leaves the old object or the new one, and perhaps an open upload, whose id is journalled.
 */
#include <stdlib.h>

#include "backing/s3.h"
#include "backing/s3_headers.h"

enum {
	uploads_max = 3, /* of one put, if other writers make the store discard them */
	complete_timeout_ms = 60 * 1000,
	patient_complete_timeout_ms = 15 * 60 * 1000,
};

struct put {
	struct remote *remote;
	struct backing_call *call;
	struct str key;
	struct backing_object *object;
	const struct backing_source *source;
	struct remote_headers headers;
	struct sigv4_field condition;
	size_t condition_count;
	bool headers_too_large;
};

static size_t write_condition(struct backing_condition condition, struct arena *arena,
                              struct sigv4_field *field)
{
	if (condition.absent)
		*field = (struct sigv4_field){STR("if-none-match"), STR("*")};
	else if (condition.match.size)
		*field = (struct sigv4_field){
			STR("if-match"), arena_printf(arena, "\"%.*s\"", STR_ARG(condition.match))};
	return condition.absent || condition.match.size;
}

static enum status take_version(struct put *put, struct remote_visit *visit, struct str etag)
{
	put->object->version = remote_version(etag, &put->call->arena);
	return put->object->version.size ? STATUS_OK : remote_fail_answer(visit, "lacks an ETag");
}

/* For the request that carried the headers. */
static enum status fail_to_begin(struct put *put, struct remote_visit *visit)
{
	put->headers_too_large = remote_error_is(visit, "MetadataTooLarge") ||
	                         remote_error_is(visit, "RequestHeaderSectionTooLarge") ||
	                         s3client_status(visit->client) == 431;
	return remote_fail(visit);
}

/* STATUS_OK if the object in the store is this put's, and STATUS_NOT_FOUND if it is not. */
static enum status find_landed(struct put *put)
{
	struct backing_call look = {put->call->cancelled, put->call->context};
	struct remote_visit visit = remote_enter(put->remote, &look, put->key);
	struct backing_object found;
	enum status status = remote_look(&visit, &found);
	if (!status &&
	    !str_equal(s3client_header(visit.client, REMOTE_STAMP_HEADER), put->headers.stamp))
		status = STATUS_NOT_FOUND;
	if (!status)
		put->object->version = arena_copy(&put->call->arena, found.version);
	remote_leave(&visit);
	arena_clear(&look.arena);
	return status;
}

/* For the request that would have replaced the object. `repeated` if it was sent more than once. */
static enum status fail_to_commit(struct put *put, struct remote_visit *visit, bool repeated)
{
	const struct s3client_error *error = s3client_error(visit->client);
	bool unmet = put->condition_count &&
	             (error->status == 412 || remote_error_is(visit, "NoSuchKey") ||
	              remote_error_is(visit, "ConditionalRequestConflict"));
	bool discarded = remote_error_is(visit, "NoSuchUpload");
	/* libcurl repeats a request unasked when a kept connection breaks. */
	bool in_doubt = repeated || unmet || discarded || error->status / 100 != 4;
	enum status landed = STATUS_NOT_FOUND;
	if (in_doubt && put->headers.stamp.size)
		landed = find_landed(put);
	else if (repeated)
		landed = STATUS_UNAVAILABLE;
	if (!landed)
		return STATUS_OK;
	if (!unmet && !discarded)
		return fail_to_begin(put, visit);
	put->call->problem = error->problem;
	if (landed != STATUS_NOT_FOUND)
		return STATUS_UNAVAILABLE;
	return unmet ? STATUS_CONDITION_FAILED : STATUS_NO_UPLOAD;
}

static enum status put_whole(struct put *put)
{
	struct remote_body body;
	enum status status =
		remote_body_open(&body, put->remote, put->call, put->source, 0, put->object->size);
	if (!status)
		status = remote_take_slot(put->remote, put->call);
	if (status)
		return status;
	struct remote_headers *headers = &put->headers;
	headers->fields[headers->count] = put->condition;
	struct s3client_request request = {"PUT", .headers = headers->fields,
	                                   .header_count = headers->count + put->condition_count,
	                                   .body = body.body};
	struct remote_visit visit = remote_enter(put->remote, put->call, put->key);
	uint64_t retries = s3client_retries(visit.client);
	bool done = s3client_send_to(visit.client, visit.name, &request);
	status = remote_body_close(&body);
	remote_give_slot(&visit);
	if (done)
		status = take_version(put, &visit, s3client_header(visit.client, STR("etag")));
	else if (!status && s3client_error(visit.client)->unreachable && !put->call->patient)
		status = remote_fail(&visit); /* its client would wait as long again */
	else if (!status)
		status = fail_to_commit(put, &visit, s3client_retries(visit.client) != retries);
	remote_leave(&visit);
	return status;
}

static bool send_abort(struct remote_visit *visit, const struct s3client_upload *upload)
{
	return s3client_upload_abort(visit->client, upload) ||
	       remote_error_is(visit, "NoSuchUpload");
}

static enum status journal(struct put *put, const char *token)
{
	return put->source->journal(put->source->context, str_from(token));
}

/* Even a cancelled put tries, briefly. If that fails, the token stays for backing_abandon. */
static void abort_upload(struct put *put, struct remote_visit *visit,
                         const struct s3client_upload *upload)
{
	s3client_set_patience(visit->client, (struct s3client_patience){.attempts_max = 1,
	                                                                .stall_timeout_ms = 1500});
	if (send_abort(visit, upload))
		journal(put, "");
}

/*
 * On Garage, an Abort that meets a Complete destroys both the new object and the old one, and
 * after a crash or a time-out nobody knows when a Complete has ended. So there the upload leaves
 * the journal first. If it stays open, the next write or delete of the key discards it.
 */
static enum status complete(struct put *put, struct remote_visit *visit,
                            const struct remote_parts *parts)
{
	const struct s3client_upload *upload = parts->upload;
	bool abort_is_safe = put->remote->make->abort_is_safe;
	enum status status = abort_is_safe ? STATUS_OK : journal(put, "");
	if (status) {
		abort_upload(put, visit, upload);
		return status;
	}
	struct s3client_patience patience = remote_patience(put->call);
	patience.stall_timeout_ms =
		put->call->patient ? patient_complete_timeout_ms : complete_timeout_ms;
	s3client_set_patience(visit->client, patience);
	uint64_t retries = s3client_retries(visit->client);
	struct s3client_etag etag;
	bool done =
		s3client_upload_complete(visit->client, upload, parts->parts, parts->count, &etag);
	bool repeated = s3client_retries(visit->client) != retries;
	bool turned_down = !done && !repeated && s3client_status(visit->client) / 100 == 4;
	status = done ? take_version(put, visit, str_from(etag.text))
	              : fail_to_commit(put, visit, repeated);
	if ((!status || status == STATUS_NO_UPLOAD) && abort_is_safe)
		journal(put, ""); /* a token that stays costs one idle Abort */
	else if (status && status != STATUS_NO_UPLOAD && turned_down)
		abort_upload(put, visit, upload);
	return status;
}

static enum status fill_upload(struct put *put, struct remote_visit *visit,
                               const struct s3client_upload *upload, uint64_t part_size)
{
	uint64_t size = put->object->size;
	struct remote_parts parts = {upload, put->source, size, part_size,
	                             .count = (size + part_size - 1) / part_size};
	parts.parts = must_calloc(parts.count, sizeof(*parts.parts));
	enum status status = strlen(upload->id) > backing_token_size_max
	                             ? remote_fail_answer(visit, "has too long an upload id")
	                             : journal(put, upload->id);
	if (!status)
		status = remote_send_parts(put->remote, put->call, &parts);
	if (status)
		abort_upload(put, visit, upload);
	else
		status = complete(put, visit, &parts);
	free(parts.parts);
	return status;
}

static enum status put_in_parts(struct put *put, uint64_t part_size)
{
	struct remote_visit visit = remote_enter(put->remote, put->call, put->key);
	struct s3client_upload upload = {visit.name,
	                                 (enum checksum_kind)put->source->crc_kind,
	                                 .headers = put->headers.fields,
	                                 .header_count = put->headers.count,
	                                 .conditions = &put->condition,
	                                 .condition_count = put->condition_count};
	enum status status = s3client_upload_begin(visit.client, &upload)
	                             ? fill_upload(put, &visit, &upload, part_size)
	                             : fail_to_begin(put, &visit);
	free(upload.id);
	remote_leave(&visit);
	return status;
}

static enum status send_object(struct put *put)
{
	uint64_t part_size = remote_part_size(put->object->size);
	enum status status = STATUS_NO_UPLOAD;
	for (unsigned i = 0; status == STATUS_NO_UPLOAD && i < uploads_max; i++)
		status = put->object->size <= part_size ? put_whole(put)
		                                        : put_in_parts(put, part_size);
	if (status != STATUS_NO_UPLOAD)
		return status;
	problem_set(&put->call->problem,
	            "the store keeps discarding the upload: is the key being written elsewhere?");
	return STATUS_REFUSED;
}

enum status remote_put(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_object *object, const struct backing_source *source,
                       struct backing_condition condition)
{
	struct put put = {remote_of(backing), call, key, object, source};
	put.condition_count = write_condition(condition, &call->arena, &put.condition);
	remote_headers_write(&put.headers, object, true, &call->arena);
	enum status status = send_object(&put);
	if (status != STATUS_REFUSED || !put.headers_too_large)
		return status;
	if (remote_headers_write(&put.headers, object, false, &call->arena))
		return send_object(&put);
	problem_set(&call->problem, "the metadata and tags together are more than the backing "
	                            "store keeps with an object");
	return STATUS_REFUSED;
}

enum status remote_abandon(struct backing *backing, struct backing_call *call, struct str key,
                           struct str token)
{
	struct remote_visit visit = remote_enter(remote_of(backing), call, key);
	struct s3client_upload upload = {visit.name, .id = str_duplicate(token)};
	enum status status = send_abort(&visit, &upload) ? STATUS_OK : remote_fail(&visit);
	free(upload.id);
	remote_leave(&visit);
	return status;
}

static enum status require_absent(struct remote_visit *visit)
{
	struct backing_object object;
	enum status status = remote_look(visit, &object);
	if (status == STATUS_NOT_FOUND)
		return STATUS_OK;
	return status ? status : STATUS_CONDITION_FAILED;
}

static enum status send_delete(struct remote_visit *visit, struct backing_condition condition)
{
	struct sigv4_field header;
	struct s3client_request request = {
		"DELETE", .headers = &header,
		.header_count = write_condition(condition, &visit->call->arena, &header)};
	if (s3client_send_to(visit->client, visit->name, &request) ||
	    remote_error_is(visit, "NoSuchKey") || remote_name_is_invalid(visit))
		return STATUS_OK;
	/* A repeated delete finds no version to match. */
	return s3client_status(visit->client) == 412 ? require_absent(visit) : remote_fail(visit);
}

enum status remote_remove(struct backing *backing, struct backing_call *call, struct str key,
                          struct backing_condition condition)
{
	struct remote_visit visit = remote_enter(remote_of(backing), call, key);
	enum status status =
		condition.absent ? require_absent(&visit) : send_delete(&visit, condition);
	remote_leave(&visit);
	return status;
}
