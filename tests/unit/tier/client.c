#include "tier/client.h"

#include "tier/audit.h"

static enum status check_absent(const struct object_info *current, const void *argument)
{
	(void)argument;
	return current ? STATUS_CONDITION_FAILED : STATUS_OK;
}

const struct condition if_absent = {check_absent};

enum status node_write(struct node *node, struct write_request request, struct content content,
                       uint64_t offset, struct write_commit commit, struct object_info *info)
{
	struct tier_writer writer;
	request.ticket = TEST_TICKET;
	enum status status = tier_writer_open(node->tier, &request, &writer);
	if (status)
		return status;
	for (uint64_t done = 0; done < content.size;) {
		void *space;
		size_t room;
		if ((status = tier_writer_space(&writer, &space, &room)))
			break;
		room = min_u64(room, content.size - done);
		content_fill(content.seed, offset + done, space, room);
		store_writer_advance(writer.local, room);
		done += room;
	}
	if (!status) {
		commit.checksum = checksum_from_crc(request.crc_kind == CRC_32 ? CHECKSUM_CRC32
		                                                               : CHECKSUM_CRC32C,
		                                    store_writer_crc(writer.local));
		status = tier_writer_commit(&writer, &commit, info);
	}
	tier_writer_close(&writer);
	return status;
}

enum status node_put(struct node *node, const char *key, struct content content)
{
	struct write_request request = {fixture_name(&node->fixture, key), .size = content.size};
	struct object_info info;
	return node_write(node, request, content, 0, (struct write_commit){0}, &info);
}

enum status node_delete(struct node *node, const char *key)
{
	struct deletion deletion = {str_from(key)};
	enum status status = tier_delete(node->tier, &node->fixture.bucket, &deletion, 1);
	return status ? status : deletion.status;
}

enum status node_open(struct node *node, const char *key, enum tier_intent intent,
                      struct tier_reader **reader)
{
	return tier_reader_open(node->tier, fixture_name(&node->fixture, key), TEST_TICKET, intent,
	                        reader);
}

static bool piece_is_right(struct iovec piece, uint64_t seed, uint64_t offset)
{
	char wanted[16 * KIB];
	for (size_t done = 0, step; done < piece.iov_len; done += step) {
		step = min_u64(piece.iov_len - done, sizeof(wanted));
		content_fill(seed, offset + done, wanted, step);
		if (memcmp((const char *)piece.iov_base + done, wanted, step))
			return false;
	}
	return true;
}

enum status reader_compare(struct tier_reader *reader, uint64_t seed, uint64_t offset,
                           uint64_t size)
{
	struct store_chunk chunk;
	enum status status;
	uint64_t done = 0;
	while (!(status = tier_reader_next(reader, &chunk)) && chunk.size) {
		for (size_t i = 0; i < chunk.count; i++) {
			if (!piece_is_right(chunk.pieces[i], seed, offset + done))
				return STATUS_INVALID;
			done += chunk.pieces[i].iov_len;
		}
	}
	return status || done == size ? status : STATUS_INVALID;
}

enum status node_read(struct node *node, const char *key, struct content expected)
{
	struct tier_reader *reader;
	enum status status = node_open(node, key, INTENT_FROM_START, &reader);
	if (status)
		return status;
	status = STATUS_INVALID;
	if (tier_reader_info(reader)->size == expected.size) {
		tier_reader_select(reader, 0, expected.size);
		status = reader_compare(reader, expected.seed, 0, expected.size);
	}
	tier_reader_close(reader);
	return status;
}

enum status node_prefetch(struct node *node, const char *key, bool pin)
{
	struct tier_prefetch prefetch = {.size = UINT64_MAX, .pin = pin};
	return tier_prefetch(node->tier, fixture_name(&node->fixture, key), &prefetch);
}

static bool flush_has_ended(struct node *node, struct tier_flush *flush)
{
	assert_int_equal(tier_flush(node->tier, &node->fixture.bucket, flush, 20), STATUS_OK);
	return !flush->keys || flush->stuck;
}

struct tier_flush node_try_flush(struct node *node, const char *prefix)
{
	struct tier_flush flush = {str_from(prefix)};
	AWAIT(flush_has_ended(node, &flush));
	return flush;
}

void node_flush(struct node *node)
{
	assert_int_equal(node_try_flush(node, "").keys, 0);
}

struct tier_eviction node_evict(struct node *node, const char *prefix)
{
	struct tier_eviction sums = {0}, slice = {str_from(prefix)};
	do {
		assert_int_equal(
			tier_evict(node->tier, &node->fixture.bucket, &node->fixture.arena, &slice),
			STATUS_OK);
		sums.objects += slice.objects;
		sums.bytes += slice.bytes;
		sums.dirty_objects += slice.dirty_objects;
	} while (slice.more);
	return sums;
}

struct tier_report node_report(struct node *node)
{
	struct tier_report report;
	assert_int_equal(
		tier_report(node->tier, &node->fixture.bucket, &node->fixture.arena, &report),
		STATUS_OK);
	return report;
}

/* A miss finds out at once what the next ping would. */
void node_end_outage(struct node *node)
{
	fake_set_down(node->fake, false);
	audit_await_quiet(node, true);
	expect_read(node, "no such key", NOTHING);
	assert_int_equal(node_report(node).outage.size, 0);
}
