#include "tier/audit.h"

#include "store/keys.h"
#include "tier/internal.h"

static struct index_txn *begin(struct node *node)
{
	struct index_txn *txn;
	assert_int_equal(index_read_begin(store_index(node->fixture.store), &txn), STATUS_OK);
	return txn;
}

static bool is_found(enum status status)
{
	assert_true(status == STATUS_OK || status == STATUS_NOT_FOUND);
	return !status;
}

static enum key_status status_of(struct index_txn *txn, struct object_name name)
{
	struct object_record object;
	struct pending pending;
	struct stub stub;
	bool has_object = is_found(keys_get_object(txn, name, &object));
	bool has_stub = is_found(tier_rows_get_stub(txn, name, &stub));
	bool waits = is_found(tier_rows_get_pending(txn, name, &pending));
	assert_false(has_stub && (has_object || waits));
	if (waits) {
		assert_int_equal(pending.tombstone, !has_object);
		assert_int_equal(pending.size, has_object ? object.info.size : 0);
	}
	if (!has_object)
		return waits ? KEY_TOMBSTONE : has_stub ? KEY_PARTIAL : KEY_UNKNOWN;
	assert_int_equal(object.mark.clean, !waits);
	return waits ? KEY_DIRTY : KEY_CLEAN;
}

enum key_status audit_key(struct node *node, const char *key)
{
	struct index_txn *txn = begin(node);
	enum key_status status = status_of(txn, fixture_name(&node->fixture, key));
	index_read_end(txn);
	return status;
}

static uint64_t count_rows(struct index_txn *txn, enum tier_row_kind kind)
{
	uint64_t count = 0;
	struct index_row row;
	enum status status = index_seek(txn, TABLE_TIER, (struct str){&(char){kind}, 1}, &row);
	for (; is_found(status) && row.key.data[0] == (char)kind; count++)
		status = index_next(txn, TABLE_TIER, &row);
	return count;
}

static void expect_row(struct index_txn *txn, struct tier_key key)
{
	struct str value;
	assert_int_equal(index_get(txn, TABLE_TIER, tier_key_str(&key), &value), STATUS_OK);
}

static void add_pending(struct index_txn *txn, const struct bucket *bucket, struct str record,
                        struct backlog *sums)
{
	struct pending pending;
	assert_int_equal(pending_decode(record, &pending), STATUS_OK);
	expect_row(txn, tier_key_of_pair(TIER_ROW_QUEUE, bucket->id, pending.position));
	sums->pending_keys++;
	sums->dirty_bytes += pending.size;
}

/* A copy that is not on offer would never be evicted. */
static void add_object(struct index_txn *txn, const struct bucket *bucket, struct str record,
                       struct backlog *sums)
{
	(void)bucket;
	struct object_record object;
	assert_int_equal(object_decode(record, &object), STATUS_OK);
	if (!object.mark.clean)
		return;
	assert_int_equal(object.mark.epoch, sums->epoch);
	if (!object.mark.pinned)
		expect_row(txn, key_of_resident(object.mark.fetched, object.mark.sequence));
	sums->cached_bytes += object.info.size;
	sums->pinned_bytes += object.mark.pinned ? object.info.size : 0;
}

static void add_stub(struct index_txn *txn, const struct bucket *bucket, struct str record,
                     struct backlog *sums)
{
	(void)bucket;
	struct stub stub;
	struct piece piece = {0};
	uint64_t held_bytes = 0;
	assert_int_equal(stub_decode(record, &stub), STATUS_OK);
	assert_int_equal(stub.object.mark.epoch, sums->epoch);
	for (uint64_t at = 0;
	     is_found(tier_rows_find_piece(txn, stub.object.manifest_id, at, &piece));
	     at = piece.end) {
		assert_in_range(piece.start, at, piece.end);
		assert_true(piece.end <= stub.object.info.size);
		if (!stub.object.mark.pinned)
			expect_row(txn, key_of_resident(true, piece.sequence));
		held_bytes += piece.end - piece.start;
	}
	assert_int_equal(stub.held_bytes, held_bytes);
	sums->cached_bytes += held_bytes;
	sums->pinned_bytes += stub.object.mark.pinned ? held_bytes : 0;
}

static void add_space(struct index_txn *txn, const struct bucket *bucket, uint64_t space,
                      void (*add)(struct index_txn *txn, const struct bucket *bucket,
                                  struct str record, struct backlog *sums),
                      struct backlog *sums)
{
	struct names_cursor cursor = {txn, space};
	for (enum status status = names_seek(&cursor, STR("")); is_found(status);
	     status = names_next(&cursor))
		add(txn, bucket, cursor.record, sums);
}

void audit_books(struct node *node)
{
	const struct bucket *bucket = &node->fixture.bucket;
	struct index_txn *txn = begin(node);
	struct backlog backlog;
	assert_int_equal(tier_rows_get_backlog(txn, bucket->id, &backlog), STATUS_OK);
	struct backlog sums = {backlog.epoch};
	add_space(txn, bucket, pending_space(bucket), add_pending, &sums);
	add_space(txn, bucket, objects_space(bucket), add_object, &sums);
	add_space(txn, bucket, stubs_space(bucket), add_stub, &sums);
	uint64_t queued = count_rows(txn, TIER_ROW_QUEUE);
	index_read_end(txn);
	assert_int_equal(backlog.pending_keys, sums.pending_keys);
	assert_int_equal(queued, sums.pending_keys);
	assert_int_equal(backlog.dirty_bytes, sums.dirty_bytes);
	assert_int_equal(backlog.cached_bytes, sums.cached_bytes);
	assert_int_equal(backlog.pinned_bytes, sums.pinned_bytes);
}

uint64_t audit_loose_rows(struct node *node)
{
	struct index_txn *txn = begin(node);
	uint64_t count = index_count(txn, TABLE_TIER) - count_rows(txn, TIER_ROW_BACKLOG) -
	                 count_rows(txn, TIER_ROW_SEQUENCE);
	index_read_end(txn);
	return count;
}

static bool lane_is_empty(struct errands *errands, enum lane lane)
{
	return !errands->running[lane] && !errands->lanes[lane].count;
}

static bool is_quiet(struct errands *errands, bool drain)
{
	pthread_mutex_lock(&errands->lock);
	bool quiet = lane_is_empty(errands, LANE_DEMAND) && lane_is_empty(errands, LANE_AHEAD) &&
	             (!drain || lane_is_empty(errands, LANE_DRAIN));
	pthread_mutex_unlock(&errands->lock);
	return quiet;
}

void audit_await_quiet(struct node *node, bool drain)
{
	AWAIT(is_quiet(&node->tier->errands, drain));
}
