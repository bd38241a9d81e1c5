/* The commands that read. A key that S3 cannot name is never there. */
#include "resp/reply.h"
#include "s3/address.h"
#include "telemetry/telemetry.h"
#include "tier/objects.h"
#include "tier/reader.h"

static_assert((int)store_chunk_pieces_max < (int)channel_pieces_max, "a chunk and CRLF fit");

/* In the steps that the key's terms ask for, and usually in one. Changes `chunk`. */
static yields void send_chunk(struct resp_connection *connection, struct store_chunk *chunk,
                              bool ends_value)
{
	for (struct iovec *next = chunk->pieces; chunk->size && !connection->channel.broken;) {
		size_t step = min_u64(chunk->size, tenant_step_bytes(&connection->visit)),
		       count = 0;
		struct iovec pieces[store_chunk_pieces_max + 1];
		for (size_t left = step; left;) {
			size_t size = min_u64(left, next->iov_len);
			pieces[count++] = (struct iovec){next->iov_base, size};
			*next = (struct iovec){(char *)next->iov_base + size, next->iov_len - size};
			next += !next->iov_len;
			left -= size;
		}
		chunk->size -= step;
		if (ends_value && !chunk->size)
			pieces[count++] = (struct iovec){"\r\n", 2};
		tenant_charge(&connection->visit, step);
		channel_write_pieces(&connection->channel, pieces, count);
		telemetry_add(COUNTER_SENT_BYTES, step);
		account_count(USAGE_SENT_BYTES, step);
		fiber_be_fair();
	}
}

/* The head waits for the first chunk, so a failure comes back only while it can be answered. */
static yields enum status send_value(struct resp_connection *connection, struct tier_reader *reader)
{
	struct channel *channel = &connection->channel;
	uint64_t size = tier_reader_info(reader)->size;
	if (!size) {
		resp_reply_bulk(connection, STR(""));
		return STATUS_OK;
	}
	tier_reader_select(reader, 0, size);
	for (uint64_t left = size; left && !channel->broken;) {
		struct store_chunk chunk;
		enum status status = tier_reader_next(reader, &chunk);
		if (status && left == size)
			return status;
		if (status) {
			channel_flush(channel);
			channel->broken = true;
			break;
		}
		assert(chunk.size && chunk.size <= left);
		if (left == size)
			resp_reply_bulk_head(connection, size);
		left -= chunk.size;
		send_chunk(connection, &chunk, !left);
	}
	return STATUS_OK;
}

static yields void reply_value(struct resp_connection *connection, struct str key)
{
	struct object_name name = {&connection->bucket, key};
	struct tier_reader *reader;
	enum status status = s3_key_check(key) ? STATUS_NOT_FOUND
	                                       : tier_reader_open(connection->door->service.tier,
	                                                          name, connection->identity.ticket,
	                                                          INTENT_FROM_START, &reader);
	if (!status) {
		status = send_value(connection, reader);
		tier_reader_close(reader);
	}
	/* The second is a value that a drive has lost. */
	if (status == STATUS_NOT_FOUND || status == STATUS_CHANGED)
		resp_reply_null(connection);
	else if (status)
		resp_reply_failure(connection, status);
}

yields void read_get(struct resp_connection *connection, struct resp_words words)
{
	reply_value(connection, resp_words_next(&words));
}

yields void read_mget(struct resp_connection *connection, struct resp_words words)
{
	resp_reply_array(connection, words.count);
	while (words.count && !connection->channel.broken) {
		reply_value(connection, resp_words_next(&words));
		channel_flush_if_old(&connection->channel);
		fiber_be_fair();
	}
}

static yields enum status find_size(struct resp_connection *connection, struct str key,
                                    uint64_t *size)
{
	if (s3_key_check(key))
		return STATUS_NOT_FOUND;
	struct arena arena = {0};
	struct object_info info;
	enum status status =
		tier_stat(connection->door->service.tier,
	                  (struct object_name){&connection->bucket, key}, &arena, &info);
	if (!status)
		*size = info.size;
	arena_clear(&arena);
	return status;
}

yields void read_exists(struct resp_connection *connection, struct resp_words words)
{
	int64_t count = 0;
	while (words.count) {
		uint64_t size;
		enum status status = find_size(connection, resp_words_next(&words), &size);
		if (status && status != STATUS_NOT_FOUND) {
			resp_reply_failure(connection, status);
			return;
		}
		count += !status;
		fiber_be_fair();
	}
	resp_reply_integer(connection, count);
}

yields void read_strlen(struct resp_connection *connection, struct resp_words words)
{
	uint64_t size = 0;
	enum status status = find_size(connection, resp_words_next(&words), &size);
	if (status && status != STATUS_NOT_FOUND)
		resp_reply_failure(connection, status);
	else
		resp_reply_integer(connection, (int64_t)size);
}
