#include "store/reader.h"

#include <stdlib.h>

#include "store/keys.h"
#include "store/readahead.h"

/* Up to here a read is worth a place in the cache on its first use. */
#define SMALL_READ_BYTES (64 * KIB)

struct store_reader {
	struct object_name name;
	struct object_info info;
	struct stream stream;
	enum status failure;
	char attributes[];
};

_Static_assert((int)store_chunk_pieces_max >= (int)window_blocks_max, "a window fits in a chunk");

static struct str keep(char *room, struct str string)
{
	memcpy(room, string.data, string.size);
	return (struct str){room, string.size};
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
	if (!(status = keys_get_object(txn, name, &object))) {
		struct str headers = object.info.attributes.headers,
			   tags = object.info.attributes.tags;
		struct store_reader *opened = *reader =
			must_realloc(NULL, sizeof(*opened) + headers.size + tags.size);
		opened->name = name;
		opened->info = object.info;
		opened->info.attributes.headers = keep(opened->attributes, headers);
		opened->info.attributes.tags = keep(opened->attributes + headers.size, tags);
		opened->failure = STATUS_OK;
		stream_open(&opened->stream, store, object.manifest_id, object.info.part_count,
		            ticket);
	}
	index_read_end(txn);
	return status;
}

const struct object_info *store_reader_info(const struct store_reader *reader)
{
	return &reader->info;
}

enum status store_reader_part(struct store_reader *reader, uint32_t number, struct part_info *part)
{
	if (!number || number > reader->info.part_count)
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
	assert(offset <= reader->info.size && size <= reader->info.size - offset);
	stream_select(&reader->stream, offset, size,
	              size <= SMALL_READ_BYTES ? STREAM_SMALL_READ : STREAM_LARGE_READ);
	readahead_observe(reader->stream.store->readahead, &reader->stream, reader->info.size);
}

/* Cuts the blocks down to the range, and joins those that are neighbours in memory. */
static void fill_chunk(struct store_chunk *chunk, const struct window *window)
{
	size_t skip = window->skipped;
	for (uint32_t i = 0; i < window->block_count; i++, skip = 0) {
		struct str bytes =
			str_head(str_skip(window->blocks[i], skip), window->wanted - chunk->size);
		struct iovec *last = chunk->count ? &chunk->pieces[chunk->count - 1] : NULL;
		if (last && (char *)last->iov_base + last->iov_len == bytes.data)
			last->iov_len += bytes.size;
		else
			chunk->pieces[chunk->count++] =
				(struct iovec){(void *)bytes.data, bytes.size};
		chunk->size += bytes.size;
	}
}

yields enum status store_reader_next(struct store_reader *reader, struct store_chunk *chunk)
{
	const struct window *window = NULL;
	chunk->count = chunk->size = 0;
	if (reader->failure)
		return reader->failure;
	if ((reader->failure = stream_next(&reader->stream, &window)))
		stream_report_failure(&reader->stream, reader->name, reader->failure);
	else if (window)
		fill_chunk(chunk, window);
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
