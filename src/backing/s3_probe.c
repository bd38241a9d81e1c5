/* Tries a store's settings, and learns its make. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "backing/s3.h"

enum status remote_ping(struct backing *backing, struct backing_call *call)
{
	struct remote_visit visit = remote_enter(remote_of(backing), call, STR_NONE);
	bool works = remote_answers(&visit);
	if (!works)
		call->problem = s3client_error(visit.client)->problem;
	remote_leave(&visit);
	return works ? STATUS_OK : STATUS_UNAVAILABLE;
}

static const char *find_wrong_setting(struct remote_visit *visit, const char *right)
{
	const struct s3client_error *error = s3client_error(visit->client);
	const char *words = error->problem.text;
	struct arena *arena = &visit->call->arena;
	if (remote_error_is(visit, "LoopDetected"))
		return "endpoint points at this same server";
	if (*error->region && strcmp(error->region, visit->remote->config.region) &&
	    error->status != 403 && error->status != 404 && error->status < 500)
		return arena_printf(arena, "region is wrong: the store wants region=%s",
		                    error->region)
		        .data;
	/* Garage says AccessDenied to all, and the cause in its message. */
	if (remote_error_is(visit, "InvalidAccessKeyId") || strstr(words, "No such key:"))
		return "the store does not know this access-key";
	if (remote_error_is(visit, "SignatureDoesNotMatch") || strstr(words, "Invalid signature"))
		return "secret-key is wrong";
	if (remote_error_is(visit, "NoSuchBucket") || remote_error_is(visit, "InvalidBucketName"))
		return "the bucket in backing does not exist";
	if (remote_error_is(visit, "RequestTimeTooSkewed"))
		return "the clocks of this server and the store differ";
	if (!error->status && strstr(words, visit->remote->config.ca_source))
		return "check ca-bundle";
	if (error->status == 403 && *error->code)
		return arena_printf(arena, "this access-key may not %s", right).data;
	return error->status >= 500 ? "the store at endpoint does not work" : "check endpoint";
}

static enum status explain(struct remote_visit *visit, const char *right)
{
	problem_set(&visit->call->problem, "%s (%s)", find_wrong_setting(visit, right),
	            s3client_error(visit->client)->problem.text);
	return STATUS_UNAVAILABLE;
}

/* From the answer to a GET of a missing key. Garage names itself nowhere, and a proxy may not. */
static const char *find_make(const struct s3client *client)
{
	struct str answer = s3client_answer(client),
		   server = s3client_header(client, STR("server"));
	if (str_find(answer, STR("<Region>")) >= 0 && str_find(answer, STR("<RequestId>")) < 0)
		return "garage";
	if (str_starts_with(server, STR("MinIO")) ||
	    s3client_header(client, STR("x-minio-error-code")).data)
		return "minio";
	return str_equal(server, STR("AmazonS3")) ? "aws" : "s3";
}

/* An upload needs the right to write, and no reader or listing ever sees it. */
static enum status try_writing(struct remote_visit *visit)
{
	struct s3client_upload upload = {visit->name};
	enum status status = STATUS_OK;
	if (!s3client_upload_begin(visit->client, &upload))
		status = explain(visit, "write to the bucket, which write=off does not need");
	else if (!s3client_upload_abort(visit->client, &upload) &&
	         !remote_error_is(visit, "NoSuchUpload"))
		status = explain(visit, "abort uploads");
	free(upload.id);
	return status;
}

static enum status try_all(struct remote_visit *visit, bool writable, struct backing_traits *traits)
{
	if (!remote_answers(visit))
		return explain(visit, "list the bucket");
	if (!s3client_send_to(visit->client, visit->name, &(struct s3client_request){"GET"}) &&
	    !remote_error_is(visit, "NoSuchKey"))
		return explain(visit, "read from the bucket");
	snprintf(traits->text, sizeof(traits->text), "%s", find_make(visit->client));
	return writable ? try_writing(visit) : STATUS_OK;
}

enum status remote_probe(struct backing *backing, struct backing_call *call, bool writable,
                         struct backing_traits *traits)
{
	uint64_t random;
	random_bytes(&random, sizeof(random));
	struct str key = arena_printf(&call->arena, ".stoker-probe-%016" PRIx64, random);
	struct remote_visit visit = remote_enter(remote_of(backing), call, key);
	struct s3client_patience brief = remote_patience(call);
	brief.attempts_max = 2;
	brief.retry_within_ms = 1000;
	brief.connect_timeout_ms = brief.stall_timeout_ms = 5000;
	s3client_set_patience(visit.client, brief);
	enum status status = try_all(&visit, writable, traits);
	remote_leave(&visit);
	return status;
}
