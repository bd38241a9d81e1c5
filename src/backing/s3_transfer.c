/* Moves the bytes of a put from the source's cursors to the store. */
#include "backing/s3.h"
#include "base/wait.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	senders_max = 32,
	muster_interval_ms = 50,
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
	remote_heed_slots(body->remote, body->call);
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
	telemetry_add(COUNTER_DRAINED_BYTES, body->position - offset);
	return true;
}

enum status remote_body_open(struct remote_body *body, struct remote *remote,
                             const struct backing_call *call, const struct backing_source *source,
                             uint64_t offset, uint64_t size)
{
	*body = (struct remote_body){
		{size, .read = read_body, .context = body}, source, remote, call, offset};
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
	pthread_mutex_t lock;
	pthread_cond_t shrunk;
	size_t size, next; /* of its threads, and of the parts */
	_Atomic enum status status;
};

struct sender {
	struct crew *crew; /* NULL while there is no thread */
	pthread_t thread;
	bool has_left;
};

static size_t parts_left(const struct crew *crew)
{
	return crew->status ? 0 : crew->parts->count - crew->next;
}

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
	enum status status = remote_body_open(&body, crew->remote, call, parts->source, offset,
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

/* Takes the next part, unless there is none or the crew is larger than the knob now allows. */
static bool stays_on(struct sender *sender, size_t *index)
{
	struct crew *crew = sender->crew;
	pthread_mutex_lock(&crew->lock);
	bool stays = parts_left(crew) && crew->size <= knob(KNOB_UPLOAD_CONCURRENCY);
	if (stays) {
		*index = crew->next++;
	} else {
		sender->has_left = true;
		crew->size--;
		pthread_cond_signal(&crew->shrunk);
	}
	pthread_mutex_unlock(&crew->lock);
	return stays;
}

static void *send_some(void *context)
{
	struct sender *sender = context;
	struct crew *crew = sender->crew;
	struct backing_call call = {crew_is_cancelled, crew, crew->call->patient};
	for (size_t index; stays_on(sender, &index);) {
		enum status status = send_part(crew, &call, index), none = STATUS_OK;
		if (status && atomic_compare_exchange_strong(&crew->status, &none, status))
			crew->call->problem = call.problem;
	}
	arena_clear(&call.arena);
	return NULL;
}

/* Under the lock: joins the senders that have left, and starts as many as are missing. */
static void muster(struct crew *crew, struct sender *senders)
{
	size_t unclaimed = parts_left(crew);
	for (struct sender *sender = senders; sender < senders + senders_max; sender++) {
		if (sender->has_left) {
			pthread_join(sender->thread, NULL);
			*sender = (struct sender){0};
		}
		if (sender->crew || !unclaimed || crew->size >= knob(KNOB_UPLOAD_CONCURRENCY))
			continue;
		sender->crew = crew;
		if (pthread_create(&sender->thread, NULL, send_some, sender)) {
			sender->crew = NULL; /* with fewer threads it only takes longer */
			continue;
		}
		crew->size++;
		unclaimed--;
	}
}

/* The calling thread sends only if it can start no other, so it is free to follow the knob. */
enum status remote_send_parts(struct remote *remote, struct backing_call *call,
                              const struct remote_parts *parts)
{
	struct crew crew = {remote, call, parts, PTHREAD_MUTEX_INITIALIZER,
	                    PTHREAD_COND_INITIALIZER};
	struct sender senders[senders_max] = {0};
	pthread_mutex_lock(&crew.lock);
	for (muster(&crew, senders); crew.size; muster(&crew, senders))
		wait_until_ms(&crew.shrunk, &crew.lock, clock_steady_ms() + muster_interval_ms);
	crew.size = 1;
	pthread_mutex_unlock(&crew.lock);
	send_some(&(struct sender){&crew});
	return atomic_load(&crew.status);
}
