#include "write.h"

#include <stdlib.h>

#include "crew.h"
#include "place.h"
#include "url.h"

#define PART_SIZE_MIN (8 * MIB)
#define PART_SIZE_USUAL_MAX (64 * MIB) /* one blob of the server's */
#define OBJECT_SIZE_MAX (5 * TIB)
#define STAGED_BYTES_MAX GIB /* parts from GPUs that are in host memory at once */

enum {
	abort_timeout_ms = 5000,
	element_size_max = 4,
};

static const struct sigv4_field if_absent = {STR_INIT("if-none-match"), STR_INIT("*")};

/* A piece that is not empty. */
struct source {
	uint64_t start, end; /* in the object */
	const char *memory;
	struct device_memory device;
	enum tensor_kind kind; /* in which it crosses the bus */
};

struct writing {
	const struct write_request *request;
	struct tally *tally;
	struct source *sources;
	size_t source_count;
	bool has_device;
	uint64_t size, part_size;
	struct s3client_upload upload;
	struct s3client_part *parts;
};

static bool gather(struct writing *writing, struct failure *failure)
{
	const struct write_request *request = writing->request;
	if (request->count > place_pieces_max)
		return failure_set(failure, STOKER_INVALID, "a call takes at most %d pieces",
		                   place_pieces_max);
	if (!(writing->sources = calloc(request->count + 1, sizeof(*writing->sources))))
		return failure_no_memory(failure);
	struct place_check check = {0};
	for (size_t i = 0; i < request->count; i++) {
		const struct stoker_piece *piece = &request->pieces[i];
		if (!piece->size)
			continue;
		if (piece->size > OBJECT_SIZE_MAX - writing->size)
			return failure_set(failure, STOKER_INVALID, "an object has at most 5 TiB");
		struct source *source = &writing->sources[writing->source_count++];
		*source =
			(struct source){writing->size, writing->size + piece->size, piece->memory};
		writing->size = source->end;
		if (!place_kind_of(piece->type, &source->kind, failure) ||
		    !place_find(&check, piece->memory, piece->size, piece->place, &source->device,
		                failure))
			return false;
		if (!(request->flags & STOKER_COMPRESS_ON_BUS))
			source->kind = TENSOR_RAW;
		writing->has_device |= source->device.device != NULL;
	}
	return true;
}

static const struct source *source_at(const struct writing *writing, uint64_t offset)
{
	size_t low = 0, high = writing->source_count - 1;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (writing->sources[middle].end <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return &writing->sources[low];
}

/* The stage holds whole elements, wherever the part begins and ends. */
static bool copy_from_device(const struct source *source, uint64_t offset, char *out, size_t size,
                             struct failure *failure)
{
	uint64_t start = align_down(offset, element_size_max);
	uint64_t end = min_u64(align_up(offset + size, element_size_max), source->device.size);
	struct device_stage *stage;
	enum status status = device_stage_open(
		&stage, device_memory_part(source->device, start, end - start), &failure->problem);
	if (!status) {
		if (source->kind != TENSOR_RAW)
			device_stage_compress(stage, source->kind);
		device_stage_read(stage, offset - start, out, size);
		status = device_stage_close(stage, &failure->problem);
	}
	return failure_check_device(failure, status);
}

struct part {
	const struct writing *writing;
	uint64_t start;
	struct failure *failure;
};

static bool read_part(void *context, uint64_t offset, void *buffer, size_t size)
{
	const struct part *part = context;
	char *out = buffer;
	uint64_t at = part->start + offset, end = at + size;
	for (const struct source *source = source_at(part->writing, at); at < end; source++) {
		size_t count = min_u64(source->end, end) - at;
		if (!source->device.device)
			memcpy(out, source->memory + (at - source->start), count);
		else if (!copy_from_device(source, at - source->start, out, count, part->failure))
			return false;
		out += count;
		at += count;
	}
	return true;
}

/* False if some of the bytes are on a GPU. */
static bool checksum_in_place(const struct part *part, uint64_t size, uint64_t *crc)
{
	uint64_t at = part->start, end = at + size;
	*crc = 0;
	for (const struct source *source = source_at(part->writing, at); at < end; source++) {
		if (source->device.device)
			return false;
		size_t count = min_u64(source->end, end) - at;
		*crc = crc_update(CRC_32C, *crc, source->memory + (at - source->start), count);
		at += count;
	}
	return true;
}

/* The checksum goes ahead of the bytes, so a GPU's come to the host first, and cross the bus once.
 */
static bool prepare_body(struct part *part, struct worker *worker, struct s3client_body *body)
{
	const struct writing *writing = part->writing;
	uint64_t size = min_u64(writing->part_size, writing->size - part->start), crc = 0;
	*body = (struct s3client_body){size, .read = read_part, .context = part};
	if (size && !checksum_in_place(part, size, &crc)) {
		char *buffer = worker_buffer(worker, size);
		if (!buffer)
			return failure_no_memory(part->failure);
		if (!read_part(part, 0, buffer, size))
			return false;
		body->data = buffer;
		crc = crc_update(CRC_32C, 0, buffer, size);
		writing->tally->paths |= STOKER_PATH_PINNED;
	}
	body->checksum = checksum_from_crc(CHECKSUM_CRC32C, crc);
	return true;
}

static bool fail_exists(struct failure *failure)
{
	return failure_set(failure, STOKER_EXISTS, "it exists already");
}

static bool fail_commit(const struct s3client *s3, struct failure *failure)
{
	return s3client_error(s3)->status == 412 ? fail_exists(failure)
	                                         : failure_from_s3(failure, s3);
}

static bool put_whole(void *context, size_t index, struct worker *worker, struct failure *failure)
{
	(void)index;
	const struct writing *writing = context;
	const struct write_request *wanted = writing->request;
	struct sigv4_field headers[write_headers_max + 1];
	struct s3client_request request = {"PUT", .headers = headers};
	for (size_t i = 0; i < wanted->header_count; i++)
		headers[request.header_count++] = wanted->headers[i];
	if (wanted->flags & STOKER_IF_ABSENT)
		headers[request.header_count++] = if_absent;
	struct part part = {writing, 0, failure};
	if (!prepare_body(&part, worker, &request.body))
		return false;
	if (!s3client_send_to(worker_s3(worker), wanted->name, &request))
		return fail_commit(worker->s3, failure);
	tally_s3(writing->tally, writing->size);
	return true;
}

static bool put_part(void *context, size_t index, struct worker *worker, struct failure *failure)
{
	const struct writing *writing = context;
	struct part part = {writing, index * writing->part_size, failure};
	struct s3client_body body;
	if (!prepare_body(&part, worker, &body))
		return false;
	if (!s3client_upload_part(worker_s3(worker), &writing->upload, (unsigned)index + 1, &body,
	                          &writing->parts[index]))
		return failure_from_s3(failure, worker->s3);
	tally_s3(writing->tally, body.size);
	return true;
}

static bool begin_upload(struct stoker_client *client, struct writing *writing,
                         struct failure *failure)
{
	const struct write_request *request = writing->request;
	writing->upload = (struct s3client_upload){
		request->name,
		CHECKSUM_CRC32C,
		.headers = request->headers,
		.conditions = &if_absent,
		.header_count = request->header_count,
		.condition_count = request->flags & STOKER_IF_ABSENT ? 1 : 0,
	};
	struct worker *worker = worker_take(client);
	bool begun = s3client_upload_begin(worker_s3(worker), &writing->upload) ||
	             failure_from_s3(failure, worker->s3);
	worker_give(worker);
	return begun;
}

/* A completion that got no answer is left alone: on some stores an abort would race with it. */
static bool end_upload(struct stoker_client *client, struct writing *writing, size_t count,
                       bool sent, struct failure *failure)
{
	struct worker *worker = worker_take(client);
	struct s3client *s3 = worker_s3(worker);
	bool done = sent &&
	            (s3client_upload_complete(s3, &writing->upload, writing->parts, count, NULL) ||
	             fail_commit(s3, failure));
	if (!done && (!sent || s3client_error(s3)->status)) {
		worker_limit_patience(worker, abort_timeout_ms);
		s3client_upload_abort(s3, &writing->upload);
		worker_limit_patience(worker, UINT64_MAX);
	}
	worker_give(worker);
	return done;
}

/* Enough parts to keep every worker busy, and no more: each costs the server a file and a sync. */
static uint64_t part_size_of(const struct stoker_client *client, const struct writing *writing)
{
	uint64_t share = writing->has_device ? 0 : writing->size / client->worker_count;
	uint64_t usual = max_u64(min_u64(share, PART_SIZE_USUAL_MAX), PART_SIZE_MIN);
	return align_up(
		max_u64(usual, (writing->size + s3client_parts_max - 1) / s3client_parts_max), MIB);
}

/*
 * Some servers ignore If-None-Match, and none looks at it before the last part has been sent. A key
 * that may not look finds out by writing.
 */
static bool check_absent(struct stoker_client *client, const struct writing *writing,
                         struct failure *failure)
{
	if (!(writing->request->flags & STOKER_IF_ABSENT))
		return true;
	struct server server;
	struct worker *worker = worker_take(client);
	bool answered = server_learn(worker, false, &server, failure);
	bool exists = answered && (!server.is_stoker || writing->size > writing->part_size) &&
	              s3client_head(worker_s3(worker), writing->request->name,
	                            &(struct s3client_object){0});
	worker_give(worker);
	return exists ? fail_exists(failure) : answered;
}

static bool send_all(struct stoker_client *client, struct writing *writing, struct failure *failure)
{
	writing->part_size = part_size_of(client, writing);
	if (!check_absent(client, writing, failure))
		return false;
	if (writing->size <= writing->part_size)
		return crew_run(client, (struct crew_job){put_whole, writing, 1}, failure);
	size_t count = (writing->size - 1) / writing->part_size + 1;
	if (!(writing->parts = calloc(count, sizeof(*writing->parts))))
		return failure_no_memory(failure);
	if (!begin_upload(client, writing, failure))
		return false;
	size_t width = writing->has_device ? STAGED_BYTES_MAX / writing->part_size : 0;
	bool sent = crew_run(client, (struct crew_job){put_part, writing, count, width}, failure);
	return end_upload(client, writing, count, sent, failure);
}

bool write_object(struct stoker_client *client, const struct write_request *request,
                  struct tally *tally, struct failure *failure)
{
	struct writing writing = {request, tally};
	bool done = gather(&writing, failure) && send_all(client, &writing, failure);
	tally->bytes_asked = writing.size;
	free(writing.sources);
	free(writing.parts);
	free(writing.upload.id);
	return done ||
	       failure_set(failure, failure->code, "cannot write s3://%.*s/%.*s: %s",
	                   STR_ARG(request->name.bucket), STR_ARG(str_head(request->name.key, 200)),
	                   failure->problem.text);
}

int stoker_write(struct stoker_client *client, const char *url, const struct stoker_piece *pieces,
                 size_t count, uint32_t flags, struct stoker_report *report)
{
	if (!client || (count && !pieces))
		return failure_publish_null("client or pieces");
	struct failure failure = {0};
	struct tally tally = {0};
	struct write_request request = {.pieces = pieces, .count = count, .flags = flags};
	if (tally_check_report(report, &failure) &&
	    failure_check_flags(&failure, flags, STOKER_IF_ABSENT | STOKER_COMPRESS_ON_BUS) &&
	    url_parse_object(url, &request.name, &failure))
		write_object(client, &request, &tally, &failure);
	tally_report(&tally, report);
	return failure_publish(&failure);
}
