/* Moves the bytes of a put from the source's cursors to the store. */
#include "backing/s3.h"
#include "telemetry/knobs.h"

enum {
	helpers_max = 31
};

static void close_cursor(struct remote_body *body)
{
	if (body->has_cursor)
		body->source->close(body->cursor);
	body->has_cursor = false;
}

static bool read_body(void *context, uint64_t offset, void *out, size_t size)
{
	struct remote_body *body = context;
	const struct backing_source *source = body->source;
	if (!body->has_cursor || offset != body->position) {
		close_cursor(body);
		body->cursor = source->open(source->context, body->offset + offset,
		                            body->body.size - offset);
		body->has_cursor = true;
		body->unread = STR_NONE;
	}
	body->position = offset + size;
	for (char *end = out; size;) {
		if (!body->unread.size) {
			body->status = source->next(body->cursor, &body->unread);
			if (!body->status && !body->unread.size)
				body->status = STATUS_IO_ERROR;
			if (body->status)
				return false;
		}
		size_t taken = min_u64(size, body->unread.size);
		end = mempcpy(end, body->unread.data, taken);
		body->unread = str_skip(body->unread, taken);
		size -= taken;
	}
	return true;
}

enum status remote_body_open(struct remote_body *body, const struct backing_source *source,
                             uint64_t offset, uint64_t size)
{
	*body = (struct remote_body){{size, .read = read_body, .context = body}, source, offset};
	if (!size)
		return STATUS_OK;
	uint64_t crc = 0;
	enum status status = source->crc(source->context, offset, size, &crc);
	body->body.checksum = checksum_from_crc((enum checksum_kind)source->crc_kind, crc);
	return status;
}

enum status remote_body_close(struct remote_body *body)
{
	close_cursor(body);
	return body->status;
}

uint64_t remote_part_size(uint64_t object_size)
{
	return max_u64(align_down(knob(KNOB_UPLOAD_PART_BYTES), MIB),
	               align_up((object_size + s3client_parts_max - 1) / s3client_parts_max, MIB));
}

/* The threads of one upload. The first to fail stops the others. */
struct crew {
	struct remote *remote;
	struct backing_call *call;
	const struct remote_parts *parts;
	atomic_size_t next;
	_Atomic enum status status;
};

static bool crew_is_cancelled(void *context)
{
	struct crew *crew = context;
	return atomic_load(&crew->status) || remote_is_cancelled(crew->call);
}

static enum status send_part(struct crew *crew, struct backing_call *call, size_t index)
{
	const struct remote_parts *parts = crew->parts;
	uint64_t offset = index * parts->part_size;
	struct remote_body body;
	enum status status = remote_body_open(&body, parts->source, offset,
	                                      min_u64(parts->part_size, parts->size - offset));
	if (!status)
		status = remote_take_slot(crew->remote, call);
	if (status)
		return status;
	struct remote_visit visit = remote_enter(crew->remote, call, STR_NONE);
	bool done = s3client_upload_part(visit.client, parts->upload, index + 1, &body.body,
	                                 &parts->parts[index]);
	status = remote_body_close(&body);
	remote_give_slot(&visit);
	if (!done && !status)
		status = remote_error_is(&visit, "NoSuchUpload") ? STATUS_NO_UPLOAD
		                                                 : remote_fail(&visit);
	remote_leave(&visit);
	return status;
}

static void *send_some(void *context)
{
	struct crew *crew = context;
	struct backing_call call = {crew_is_cancelled, crew, crew->call->patient};
	enum status status = STATUS_OK, none = STATUS_OK;
	while (!status && !atomic_load(&crew->status)) {
		size_t index = atomic_fetch_add(&crew->next, 1);
		if (index >= crew->parts->count)
			break;
		status = send_part(crew, &call, index);
	}
	if (status && atomic_compare_exchange_strong(&crew->status, &none, status))
		crew->call->problem = call.problem;
	arena_clear(&call.arena);
	return NULL;
}

enum status remote_send_parts(struct remote *remote, struct backing_call *call,
                              const struct remote_parts *parts)
{
	struct crew crew = {remote, call, parts};
	pthread_t helpers[helpers_max];
	size_t wanted =
		min_u64(min_u64(parts->count, knob(KNOB_UPLOAD_CONCURRENCY)) - 1, helpers_max);
	size_t started = 0;
	/* With fewer threads it only takes longer. */
	while (started < wanted && !pthread_create(&helpers[started], NULL, send_some, &crew))
		started++;
	send_some(&crew);
	while (started)
		pthread_join(helpers[--started], NULL);
	return atomic_load(&crew.status);
}
