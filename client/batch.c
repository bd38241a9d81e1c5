/* Whole small objects: in groups by Stoker's batch read, and whatever that leaves by plain GETs. */
#include <inttypes.h>
#include <stdlib.h>

#include "codec/encoding.h"
#include "codec/tar.h"
#include "crew.h"
#include "place.h"
#include "tally.h"
#include "url.h"

enum {
	group_size_min = 16,
	group_size_max = 256,
	unread = -1, /* an item's code until it is settled */
};

struct batch {
	struct stoker_item *items;
	struct s3client_name *names;
	bool *allocated;
	size_t count, group_size;
	struct tally tally;
	pthread_mutex_t lock;
	size_t first_failed;
	struct failure first_failure;
};

static void settle(struct batch *batch, size_t index, const struct failure *failure)
{
	struct stoker_item *item = &batch->items[index];
	item->code = failure->code;
	if (!item->code) {
		batch->tally.bytes_asked += item->size;
		tally_s3(&batch->tally, item->size);
		return;
	}
	if (batch->allocated[index]) {
		free(item->memory);
		item->memory = NULL;
		item->capacity = 0;
	}
	pthread_mutex_lock(&batch->lock);
	if (index < batch->first_failed) {
		batch->first_failed = index;
		batch->first_failure = *failure;
	}
	pthread_mutex_unlock(&batch->lock);
}

/* May be called again, for another attempt. */
static bool make_room(struct batch *batch, size_t index, uint64_t size, struct failure *failure)
{
	struct stoker_item *item = &batch->items[index];
	item->size = size;
	if (item->memory && !batch->allocated[index])
		return size <= item->capacity ||
		       failure_set(failure, STOKER_TOO_SMALL,
		                   "%.300s has %" PRIu64 " bytes, and its buffer only %" PRIu64,
		                   item->url, size, item->capacity);
	free(item->memory);
	batch->allocated[index] = true;
	item->memory = size < TIB ? malloc(size + 1) : NULL;
	item->capacity = item->memory ? size : 0;
	return item->memory || failure_no_memory(failure);
}

static void note_missing(const struct stoker_item *item, struct failure *failure)
{
	failure_set(failure, STOKER_NOT_FOUND, "there is no %s", item->url);
}

/* The answer to a batch read, as it arrives. */
struct stream {
	struct batch *batch;
	size_t next, end; /* items */
	char head[tar_head_size_max];
	size_t head_size;
	uint64_t at, size; /* within the entry's data and padding */
	bool in_data;
	struct failure failure; /* of the item at hand */
};

static bool begin_entry(struct stream *stream)
{
	struct batch *batch = stream->batch;
	struct tar_entry entry;
	struct str key = batch->names[stream->next].key;
	if (!tar_read_head((struct str){stream->head, stream->head_size}, &entry) ||
	    !str_ends_with(entry.name, key))
		return false;
	stream->failure.code = STOKER_OK;
	if (entry.name.size != key.size)
		note_missing(&batch->items[stream->next], &stream->failure);
	else
		make_room(batch, stream->next, entry.size, &stream->failure);
	stream->size = entry.size;
	stream->at = stream->head_size = 0;
	stream->in_data = true;
	return true;
}

static size_t head_size_wanted(const struct stream *stream)
{
	return stream->head_size < tar_block_size ? tar_block_size
	                                          : tar_head_size_from(stream->head);
}

static bool take_head(struct stream *stream, struct str *rest)
{
	struct str bytes = str_head(*rest, head_size_wanted(stream) - stream->head_size);
	memcpy(stream->head + stream->head_size, bytes.data, bytes.size);
	stream->head_size += bytes.size;
	*rest = str_skip(*rest, bytes.size);
	return stream->head_size < head_size_wanted(stream) || begin_entry(stream);
}

static void take_data(struct stream *stream, struct str *rest)
{
	uint64_t padded_size = align_up(stream->size, tar_block_size);
	struct str bytes = str_head(*rest, padded_size - stream->at);
	if (!stream->failure.code && stream->at < stream->size)
		memcpy((char *)stream->batch->items[stream->next].memory + stream->at, bytes.data,
		       min_u64(bytes.size, stream->size - stream->at));
	*rest = str_skip(*rest, bytes.size);
	if ((stream->at += bytes.size) < padded_size)
		return;
	settle(stream->batch, stream->next++, &stream->failure);
	stream->in_data = false;
}

static bool take_stream(void *context, uint64_t offset, const void *data, size_t size)
{
	(void)offset;
	struct stream *stream = context;
	for (struct str rest = {data, size}; rest.size && stream->next < stream->end;) {
		if (!stream->in_data && !take_head(stream, &rest))
			return false;
		if (stream->in_data)
			take_data(stream, &rest);
	}
	return true;
}

/* One key that is refused fails the whole request. Plain GETs then find out which it was. */
static bool read_together(struct batch *batch, size_t first, size_t end, struct worker *worker,
                          struct failure *failure)
{
	struct text document = {0};
	text_append(&document, STR("<Batch>"));
	for (size_t i = first; i < end; i++) {
		text_append(&document, STR("<Object><Key>"));
		xml_append_escaped(&document, batch->names[i].key);
		text_append(&document, STR("</Key></Object>"));
	}
	text_append(&document, STR("</Batch>"));
	struct stream stream = {batch, first, end};
	struct s3client_request request = {
		"POST",
		.query = &(struct sigv4_field){STR("batch"), STR("")},
		.query_count = 1,
		.body = {document.size, document.data},
		.sink = {take_stream, &stream, .resumes = true},
		.repeatable = true,
	};
	struct s3client *s3 = worker_s3(worker);
	bool sent =
		s3client_send_to(s3, (struct s3client_name){batch->names[first].bucket}, &request);
	text_free(&document);
	return sent || !s3client_error(s3)->unreachable || failure_from_s3(failure, s3);
}

struct single {
	struct batch *batch;
	size_t index;
	const struct s3client *s3;
	struct failure failure;
};

static bool take_single(void *context, uint64_t offset, const void *data, size_t size)
{
	struct single *single = context;
	struct stoker_item *item = &single->batch->items[single->index];
	uint64_t length;
	if (!offset && !str_to_u64(s3client_header(single->s3, STR("content-length")), &length))
		return failure_set(&single->failure, STOKER_FAILED, "%.300s comes without a length",
		                   item->url);
	if ((!offset && !make_room(single->batch, single->index, length, &single->failure)) ||
	    !item->memory || offset + size > item->size)
		return false;
	memcpy((char *)item->memory + offset, data, size);
	return true;
}

static bool read_alone(struct batch *batch, size_t index, struct worker *worker,
                       struct failure *failure)
{
	struct s3client *s3 = worker_s3(worker);
	struct single single = {batch, index, s3};
	if (make_room(batch, index, 0, &single.failure) &&
	    !s3client_get(s3, batch->names[index], (struct s3client_range){0},
	                  (struct s3client_sink){take_single, &single}) &&
	    !single.failure.code) {
		if (s3client_error(s3)->unreachable || *worker->cancelled)
			return failure_from_s3(failure, s3);
		failure_from_s3(&single.failure, s3);
		if (single.failure.code == STOKER_NOT_FOUND)
			note_missing(&batch->items[index], &single.failure);
	}
	settle(batch, index, &single.failure);
	return true;
}

static bool can_join(const struct batch *batch, size_t first, size_t index)
{
	return batch->items[index].code == unread && xml_can_hold(batch->names[index].key) &&
	       str_equal(batch->names[index].bucket, batch->names[first].bucket);
}

static bool read_group(void *context, size_t index, struct worker *worker, struct failure *failure)
{
	struct batch *batch = context;
	size_t first = index * batch->group_size;
	size_t last = min_u64(first + batch->group_size, batch->count);
	for (size_t end; first < last; first = end) {
		for (end = first; end < last && can_join(batch, first, end);)
			end++;
		if (end - first > 1 && !read_together(batch, first, end, worker, failure))
			return false;
		end = max_u64(end, first + 1);
		for (size_t i = first; i < end; i++)
			if (batch->items[i].code == unread &&
			    !read_alone(batch, i, worker, failure))
				return false;
	}
	return true;
}

static bool read_all(struct stoker_client *client, struct batch *batch, struct failure *failure)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct failure fault;
		if (batch->items[i].reserved
		            ? !failure_set(&fault, STOKER_INVALID,
		                           "an item's reserved field is not 0")
		            : !url_parse_object(batch->items[i].url, &batch->names[i], &fault))
			settle(batch, i, &fault);
	}
	struct server server;
	struct worker *worker = worker_take(client);
	bool answered = server_learn(worker, false, &server, failure);
	worker_give(worker);
	if (!answered)
		return false;
	size_t share = (batch->count - 1) / client->worker_count + 1;
	batch->group_size =
		server.is_stoker ? max_u64(min_u64(share, group_size_max), group_size_min) : 1;
	if (!server.is_stoker)
		tally_explain(&batch->tally, str_from(server.obstacle.text));
	size_t groups = (batch->count - 1) / batch->group_size + 1;
	return crew_run(client, (struct crew_job){read_group, batch, groups}, failure);
}

int stoker_read_objects(struct stoker_client *client, struct stoker_item *items, size_t count,
                        struct stoker_report *report)
{
	if (!client || (count && !items))
		return failure_publish_null("client or items");
	struct failure failure = {0};
	if (count > place_pieces_max)
		failure_set(&failure, STOKER_INVALID, "a call takes at most %d items",
		            place_pieces_max);
	if (failure.code || !tally_check_report(report, &failure))
		return failure_publish(&failure);

	struct batch batch = {items,
	                      calloc(count + 1, sizeof(*batch.names)),
	                      calloc(count + 1, sizeof(*batch.allocated)),
	                      count,
	                      .lock = PTHREAD_MUTEX_INITIALIZER,
	                      .first_failed = SIZE_MAX};
	bool has_memory = batch.names && batch.allocated;
	for (size_t i = 0; i < count; i++) {
		items[i].code = has_memory ? unread : STOKER_NO_MEMORY;
		items[i].size = 0;
	}
	if (!has_memory)
		failure_no_memory(&batch.first_failure);
	else if (count && !read_all(client, &batch, &failure))
		for (size_t i = 0; i < count; i++)
			if (items[i].code == unread)
				settle(&batch, i, &failure);
	free(batch.names);
	free(batch.allocated);
	tally_report(&batch.tally, report);
	return failure_publish(&batch.first_failure);
}
