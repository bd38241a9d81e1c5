#include "store/reader.h"

#include <stdlib.h>

#include "store/keys.h"
#include "store/readahead.h"

struct store_reader {
	struct object_name name;
	struct object_record object;
	struct stream stream;
	enum status failure;
	char attributes[];
};

static struct str keep(char *room, struct str string)
{
	if (string.size)
		memcpy(room, string.data, string.size);
	return (struct str){room, string.size};
}

static struct store_reader *open_record(struct store *store, const struct object_record *object,
                                        struct object_name name, struct ticket ticket)
{
	struct str headers = object->info.attributes.headers, tags = object->info.attributes.tags;
	struct store_reader *opened = must_realloc(
		NULL, sizeof(*opened) + headers.size + tags.size + object->mark.version.size);
	opened->name = name;
	opened->object = *object;
	opened->object.mark.version =
		keep(opened->attributes + headers.size + tags.size, object->mark.version);
	opened->object.info.attributes.headers = keep(opened->attributes, headers);
	opened->object.info.attributes.tags = keep(opened->attributes + headers.size, tags);
	opened->failure = STATUS_OK;
	stream_open(&opened->stream, store, object->manifest_id, object->info.part_count, ticket);
	return opened;
}

struct store_reader *store_reader_copy(const struct store_reader *reader, struct object_name name,
                                       struct ticket ticket)
{
	return open_record(reader->stream.store, &reader->object, name, ticket);
}

enum status store_reader_open(struct store *store, struct object_name name, struct ticket ticket,
                              struct store_reader **reader)
{
	struct index_txn *txn;
	struct object_record object;
	*reader = NULL;
	enum status status = index_read_begin(store->index, &txn);
	if (status)
		return status;
	if (!(status = keys_get_object(txn, name, &object)))
		*reader = open_record(store, &object, name, ticket);
	index_read_end(txn);
	return status;
}

const struct object_info *store_reader_info(const struct store_reader *reader)
{
	return &reader->object.info;
}

enum status store_reader_part(struct store_reader *reader, uint32_t number, struct part_info *part)
{
	if (!number || number > reader->object.info.part_count)
		return STATUS_NOT_FOUND;
	struct index_txn *txn;
	enum status status = index_read_begin(reader->stream.store->index, &txn);
	if (status)
		return status;
	struct part_record record;
	status = must_exist(
		tables_get_part(txn, reader->stream.layout.manifest_id, number, &record));
	index_read_end(txn);
	if (!status)
		*part = record.info;
	return status;
}

void store_reader_select(struct store_reader *reader, uint64_t offset, uint64_t size)
{
	assert(offset <= reader->object.info.size && size <= reader->object.info.size - offset);
	stream_select(&reader->stream, offset, size, stream_purpose_of(size));
	readahead_observe(reader->stream.store->readahead, &reader->stream,
	                  reader->object.info.size);
}

yields enum status store_reader_next(struct store_reader *reader, struct store_chunk *chunk)
{
	const struct window *window = NULL;
	chunk->count = chunk->size = 0;
	if (reader->failure)
		return reader->failure;
	if ((reader->failure = stream_next(&reader->stream, &window))) {
		stream_report_failure(&reader->stream, reader->name, reader->failure);
		stream_release_windows(&reader->stream);
	} else if (window) {
		window_to_chunk(window, chunk);
	}
	return reader->failure;
}

yields void store_reader_close(struct store_reader *reader)
{
	if (!reader)
		return;
	stream_close(&reader->stream);
	free(reader);
}

struct layout *store_reader_layout(struct store_reader *reader)
{
	return &reader->stream.layout;
}

const struct object_record *store_reader_record(const struct store_reader *reader)
{
	return &reader->object;
}

struct stream *store_reader_stream(struct store_reader *reader)
{
	return &reader->stream;
}

yields enum status store_reader_verify(const struct store_reader *reader, uint64_t offset,
                                       uint64_t size)
{
	struct stream stream;
	stream_open(&stream, reader->stream.store, reader->object.manifest_id,
	            reader->object.info.part_count, reader->stream.ticket);
	stream_select(&stream, offset, size, STREAM_SCRUB);
	const struct window *window;
	enum status status;
	while (!(status = stream_next(&stream, &window)) && window)
		;
	if (status)
		stream_report_failure(&stream, reader->name, status);
	stream_close(&stream);
	return status;
}
