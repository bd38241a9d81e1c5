#include "object.h"

#include <stdio.h>
#include <stdlib.h>

#include "door.h"
#include "url.h"

static void release(const struct lease *lease)
{
	if (lease->id)
		door_tell(lease->worker, lease->door_serial,
		          &(struct local_request){LOCAL_CLOSE, lease->id});
}

static bool ask_for_lease(struct worker *worker, const struct stoker_object *object,
                          struct lease *lease, struct door_reply *reply, struct failure *failure)
{
	struct local_request request = {LOCAL_OPEN, lease->id, .bucket = object->name.bucket,
	                                .key = object->name.key};
	if (!door_ask(worker, &request, reply, failure))
		return false;
	*lease = (struct lease){reply->answer.result ? 0 : reply->answer.lease, worker,
	                        worker->door_serial};
	snprintf(lease->obstacle.text, sizeof(lease->obstacle.text), "%.*s",
	         STR_ARG(reply->answer.text));
	return true;
}

static bool fail_not_found(const struct stoker_object *object, struct failure *failure)
{
	return failure_set(failure, STOKER_NOT_FOUND, "there is no %s", object->url);
}

static bool take_version(struct stoker_object *object, uint64_t size, struct str etag,
                         struct failure *failure)
{
	object->size = size;
	snprintf(object->etag.text, sizeof(object->etag.text), "%.*s", STR_ARG(etag));
	return (etag.size && etag.size <= s3client_etag_size_max) ||
	       failure_set(failure, STOKER_FAILED, "the server gives %s no usable ETag",
	                   object->url);
}

static bool open_over_s3(struct worker *worker, struct stoker_object *object,
                         struct failure *failure)
{
	struct s3client *s3 = worker_s3(worker);
	struct s3client_object found;
	if (s3client_head(s3, object->name, &found))
		return take_version(object, found.size, found.etag, failure);
	failure_from_s3(failure, s3);
	unsigned status = s3client_error(s3)->status;
	if (status == 404)
		return fail_not_found(object, failure);
	/* The answer to a HEAD has no body to say what is wrong. */
	if (status / 100 == 4 &&
	    !s3client_get(s3, object->name, (struct s3client_range){0, 1},
	                  (struct s3client_sink){0}) &&
	    s3client_error(s3)->status == status)
		failure_from_s3(failure, s3);
	return false;
}

static bool open_by_any_path(struct worker *worker, struct stoker_object *object,
                             struct failure *failure)
{
	if (object->flags & STOKER_NO_LOCAL) {
		object->lease.obstacle = (struct reason){"the caller has turned local reads off"};
		return open_over_s3(worker, object, failure);
	}
	struct door_reply reply;
	if (!ask_for_lease(worker, object, &object->lease, &reply, failure))
		return false;
	switch (reply.answer.result) {
	case LOCAL_OK:
	case LOCAL_ELSEWHERE:
		return take_version(object, reply.answer.size, reply.answer.etag, failure);
	case LOCAL_NOT_FOUND:
		return fail_not_found(object, failure);
	default:
		return open_over_s3(worker, object, failure);
	}
}

int stoker_open(struct stoker_client *client, const char *url, uint32_t flags,
                struct stoker_object **opened)
{
	if (opened)
		*opened = NULL;
	if (!client || !opened)
		return failure_publish_null("client or opened");
	struct failure failure = {0};
	struct s3client_name name;
	if (!failure_check_flags(&failure, flags, STOKER_NO_LOCAL | STOKER_NO_VERIFY) ||
	    !url_parse_object(url, &name, &failure))
		return failure_publish(&failure);

	struct stoker_object *object = must_calloc(1, sizeof(*object));
	client_retain(client);
	object->client = client;
	object->url = str_duplicate(str_from(url));
	object->flags = flags | client->flags;
	url_parse_object(object->url, &object->name, &failure);
	struct worker *worker = worker_take(client);
	bool found = open_by_any_path(worker, object, &failure);
	worker_give(worker);
	if (found)
		*opened = object;
	else
		stoker_close(object);
	return failure_publish(&failure);
}

void stoker_close(struct stoker_object *object)
{
	if (!object)
		return;
	release(&object->lease);
	stoker_disconnect(object->client);
	free(object->url);
	free(object);
}

uint64_t stoker_size(const struct stoker_object *object)
{
	return object ? object->size : 0;
}

const char *stoker_etag(const struct stoker_object *object)
{
	return object ? object->etag.text : "";
}

static bool is_lost(const struct lease *lease)
{
	return lease->id &&
	       (!lease->door_serial || lease->door_serial != lease->worker->door_serial);
}

static bool renew(struct stoker_object *object, struct lease *lease, struct failure *failure)
{
	struct door_reply reply;
	struct worker *worker = worker_take(object->client);
	bool answered = ask_for_lease(worker, object, lease, &reply, failure);
	worker_give(worker);
	if (!answered)
		return false;
	if (lease->id && (reply.answer.size != object->size ||
	                  !str_equal(reply.answer.etag, str_from(object->etag.text)))) {
		release(lease);
		*lease = (struct lease){.obstacle = {"the object was replaced"}};
	}
	struct lease spare = *lease;
	client_lock();
	if (is_lost(&object->lease)) {
		object->lease = *lease;
		spare.id = 0;
	}
	*lease = object->lease; /* another thread may have been first */
	client_unlock();
	release(&spare);
	return true;
}

bool object_lease(struct stoker_object *object, struct lease *lease, struct failure *failure)
{
	client_lock();
	*lease = object->lease;
	client_unlock();
	return !is_lost(lease) || renew(object, lease, failure);
}

void object_doubt_lease(struct stoker_object *object, uint64_t id)
{
	client_lock();
	if (object->lease.id == id)
		object->lease.door_serial = 0;
	client_unlock();
}

uint32_t stoker_alignment(struct stoker_object *object, uint64_t offset)
{
	struct failure failure;
	struct lease lease;
	if (!object || offset >= object->size || !object_lease(object, &lease, &failure) ||
	    !lease.id)
		return offset % STOKER_ALIGNMENT;
	struct door_reply reply;
	struct local_request request = {LOCAL_READ,          lease.id,        offset, 0,
	                                object->name.bucket, object->name.key};
	struct worker *worker = worker_take(object->client);
	if (door_ask(worker, &request, &reply, &failure) && !reply.answer.result)
		offset = reply.answer.file_offset;
	worker_give(worker);
	return offset % STOKER_ALIGNMENT;
}
