/* HEAD and GET. */
#include <inttypes.h>

#include "backing/s3.h"
#include "backing/s3_headers.h"

enum {
	/* Only an object that comes and goes between two requests needs more than two. */
	turns_max = 4
};

/* One range, over as many requests as it takes. */
struct reading {
	struct remote_visit *visit;
	const struct backing_sink *sink; /* or NULL */
	struct backing_object object;
	struct str version;     /* that every answer must have, once known */
	uint64_t position, end; /* of what the sink has yet to get */
	bool begun;

	/* Of the present request. */
	bool checked;
	enum status verdict;
	const char *fault;
};

/* Where the answer's body begins in the object, and the object's size. */
static bool read_extent(const struct s3client *client, uint64_t *first, uint64_t *size)
{
	*first = 0;
	if (s3client_status(client) != 206)
		return str_to_u64(s3client_header(client, STR("content-length")), size);
	struct str rest = s3client_header(client, STR("content-range"));
	uint64_t last;
	return str_equal(str_cut(&rest, ' '), STR("bytes")) &&
	       str_to_u64(str_cut(&rest, '-'), first) && str_to_u64(str_cut(&rest, '/'), &last) &&
	       str_to_u64(rest, size) && *first <= last && last < *size;
}

static bool read_object(struct remote_visit *visit, struct backing_object *object, uint64_t *first)
{
	*object = (struct backing_object){0};
	return read_extent(visit->client, first, &object->size) &&
	       remote_headers_read(s3client_headers(visit->client), &visit->call->arena, object);
}

static enum status begin(struct reading *reading, const struct backing_object *object)
{
	if (reading->version.size && !str_equal(reading->version, object->version))
		return STATUS_CHANGED;
	if (reading->begun)
		return object->size == reading->object.size ? STATUS_OK : STATUS_CHANGED;
	reading->begun = true;
	reading->object = *object;
	reading->version = object->version;
	reading->end = max_u64(reading->position, min_u64(reading->end, object->size));
	const struct backing_sink *sink = reading->sink;
	return sink && sink->begin ? sink->begin(sink->context, &reading->object) : STATUS_OK;
}

/* A store or a proxy may ignore If-Match or Range, so the answer has to show both. */
static bool check_answer(struct reading *reading)
{
	struct backing_object object;
	uint64_t first;
	reading->checked = true;
	if (!read_object(reading->visit, &object, &first))
		reading->fault = "lacks an ETag or a size";
	else if (first != reading->position && reading->position < object.size &&
	         (!reading->version.size || str_equal(reading->version, object.version)))
		reading->fault = "holds another range than was asked for";
	else
		reading->verdict = begin(reading, &object);
	return !reading->fault && !reading->verdict;
}

static bool take_bytes(void *context, uint64_t offset, const void *data, size_t size)
{
	(void)offset;
	struct reading *reading = context;
	if (!reading->checked && !check_answer(reading))
		return false;
	size_t wanted = min_u64(size, reading->end - reading->position);
	if (wanted && reading->sink)
		reading->verdict = reading->sink->write(reading->sink->context, data, wanted);
	reading->position += wanted;
	return !reading->verdict && wanted == size;
}

static bool send_get(struct reading *reading)
{
	struct remote_visit *visit = reading->visit;
	struct arena *arena = &visit->call->arena;
	struct sigv4_field headers[] = {
		{STR("range"), arena_printf(arena, "bytes=%" PRIu64 "-%" PRIu64, reading->position,
	                                    reading->end - 1)},
		{STR("if-match"), arena_printf(arena, "\"%.*s\"", STR_ARG(reading->version))},
	};
	struct s3client_request request = {"GET", .headers = headers,
	                                   .header_count = reading->version.size ? 2 : 1,
	                                   .sink = {take_bytes, reading, .resumes = true}};
	reading->checked = false;
	bool done = s3client_send_to(visit->client, visit->name, &request);
	if (done && !reading->checked)
		check_answer(reading);
	return done;
}

/* STATUS_TOO_LARGE if the range begins after the object's end, which says nothing of the object. */
static enum status fetch(struct reading *reading)
{
	struct remote_visit *visit = reading->visit;
	const struct s3client_error *error = s3client_error(visit->client);
	for (;;) {
		uint64_t start = reading->position;
		bool done = send_get(reading);
		if (reading->fault)
			return remote_fail_answer(visit, reading->fault);
		if (reading->verdict || (reading->begun && reading->position == reading->end))
			return reading->verdict;
		if (reading->position > start && (visit->call->patient || !error->unreachable))
			continue;
		if (done)
			return remote_fail_answer(visit, "lacks the bytes that were asked for");
		if (remote_error_is(visit, "NoSuchKey") || remote_name_is_invalid(visit))
			return reading->version.size ? STATUS_CHANGED : STATUS_NOT_FOUND;
		if (error->status == 412 || (error->status == 416 && reading->begun))
			return STATUS_CHANGED;
		return error->status == 416 ? STATUS_TOO_LARGE : remote_fail(visit);
	}
}

static enum status fail_unsteady(struct remote_visit *visit)
{
	return remote_fail_answer(visit, "to HEAD does not agree with that to GET");
}

/*
 * A 404 to HEAD has no body, so it may be about the bucket, or from a proxy. A GET of one byte says
 * which, but costs the store a read if the key exists. So each call begins with the request that
 * would have been enough for the last.
 */
enum status remote_look(struct remote_visit *visit, struct backing_object *object)
{
	atomic_bool *expects_miss = &visit->remote->expects_miss;
	bool by_get = atomic_load_explicit(expects_miss, memory_order_relaxed);
	for (unsigned turn = 0; turn < turns_max; turn++, by_get = !by_get) {
		enum status status = STATUS_OK;
		uint64_t first;
		if (by_get) {
			struct reading reading = {visit, .end = 1};
			status = fetch(&reading);
			*object = reading.object;
			if (status == STATUS_TOO_LARGE)
				continue;
		} else if (!s3client_send_to(visit->client, visit->name,
		                             &(struct s3client_request){"HEAD"})) {
			if (s3client_status(visit->client) / 100 == 4)
				continue;
			status = remote_fail(visit);
		} else if (!read_object(visit, object, &first)) {
			status = remote_fail_answer(visit, "lacks an ETag or a size");
		}
		atomic_store_explicit(expects_miss, status == STATUS_NOT_FOUND,
		                      memory_order_relaxed);
		return status;
	}
	return fail_unsteady(visit);
}

enum status remote_head(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_object *object)
{
	struct remote_visit visit = remote_enter(remote_of(backing), call, key);
	enum status status = remote_look(&visit, object);
	remote_leave(&visit);
	return status;
}

static enum status read_range(struct reading *reading)
{
	for (unsigned turn = 0; turn < turns_max; turn++) {
		bool is_empty = reading->position >= reading->end;
		enum status status = is_empty ? STATUS_TOO_LARGE : fetch(reading);
		if (status != STATUS_TOO_LARGE || reading->begun)
			return status;
		struct backing_object object = {0};
		status = remote_look(reading->visit, &object);
		if (status)
			return status == STATUS_NOT_FOUND && reading->version.size ? STATUS_CHANGED
			                                                           : status;
		if (is_empty || object.size <= reading->position)
			return begin(reading, &object);
	}
	return fail_unsteady(reading->visit);
}

enum status remote_get(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_range range, const struct backing_sink *sink)
{
	/* Stores read the numbers of a range as signed. */
	uint64_t start = min_u64(range.offset, INT64_MAX);
	struct remote_visit visit = remote_enter(remote_of(backing), call, key);
	struct reading reading = {&visit, sink, .version = range.version, .position = start,
	                          .end = start + min_u64(range.size, INT64_MAX - start)};
	enum status status = read_range(&reading);
	remote_leave(&visit);
	return status;
}
