#include "store/tier_rows.h"

#define SEQUENCE_KEY STR("N")

enum {
	short_key_size = 9,
	long_key_size = 17
};

struct tier_key tier_key_of(enum tier_row_kind kind, uint64_t first)
{
	struct tier_key key = {{(char)kind}, short_key_size};
	wire_store(key.bytes + 1, first, 8);
	return key;
}

struct tier_key tier_key_of_pair(enum tier_row_kind kind, uint64_t first, uint64_t second)
{
	struct tier_key key = tier_key_of(kind, first);
	wire_store(key.bytes + short_key_size, second, 8);
	key.size = long_key_size;
	return key;
}

struct tier_key key_of_resident(bool fetched, uint64_t sequence)
{
	return fetched ? tier_key_of(TIER_ROW_FETCHED, ~sequence)
	               : tier_key_of(TIER_ROW_WRITTEN, sequence);
}

void backlog_encode(struct text *out, const struct backlog *backlog)
{
	record_begin(out);
	wire_put(out, backlog->epoch, 8);
	wire_put(out, backlog->rework, 1);
	wire_put(out, backlog->pending_keys, 8);
	wire_put(out, backlog->dirty_bytes, 8);
	wire_put(out, backlog->cached_bytes, 8);
	wire_put(out, backlog->pinned_bytes, 8);
}

enum status backlog_decode(struct str bytes, struct backlog *backlog)
{
	struct wire in = record_open(bytes);
	backlog->epoch = wire_get(&in, 8);
	uint64_t rework = wire_get(&in, 1);
	in.failed |= rework > REWORK_KEEP_ALL;
	backlog->rework = in.failed ? REWORK_NONE : (enum rework)rework;
	backlog->pending_keys = wire_get(&in, 8);
	backlog->dirty_bytes = wire_get(&in, 8);
	backlog->cached_bytes = wire_get(&in, 8);
	backlog->pinned_bytes = wire_get(&in, 8);
	return record_close(&in);
}

void pending_encode(struct text *out, const struct pending *pending)
{
	record_begin(out);
	wire_put(out, pending->tombstone ? 1 : 2 * pending->cleared, 1);
	wire_put(out, pending->generation, 8);
	wire_put(out, pending->position, 8);
	wire_put(out, pending->since_ms, 8);
	wire_put(out, pending->size, 8);
}

enum status pending_decode(struct str bytes, struct pending *pending)
{
	struct wire in = record_open(bytes);
	uint64_t kind = wire_get(&in, 1);
	in.failed |= kind > 2;
	pending->tombstone = kind == 1;
	pending->cleared = kind == 2;
	pending->generation = wire_get(&in, 8);
	pending->position = wire_get(&in, 8);
	pending->since_ms = wire_get(&in, 8);
	pending->size = wire_get(&in, 8);
	return record_close(&in);
}

static struct str get_key(struct wire *in)
{
	struct str key = wire_get_str(in, 2);
	in->failed |= !key.size || key.size > store_key_size_max;
	return key;
}

void queue_entry_encode(struct text *out, struct str key)
{
	record_begin(out);
	wire_put_str(out, key, 2);
}

enum status queue_entry_decode(struct str bytes, struct str *key)
{
	struct wire in = record_open(bytes);
	*key = get_key(&in);
	return record_close(&in);
}

void stub_encode(struct text *out, const struct stub *stub)
{
	object_encode(out, &stub->object);
	wire_put(out, stub->held_bytes, 8);
}

enum status stub_decode(struct str bytes, struct stub *stub)
{
	if (bytes.size < 8)
		return STATUS_DAMAGED;
	stub->held_bytes = wire_load(bytes.data + bytes.size - 8, 8);
	enum status status = object_decode(str_head(bytes, bytes.size - 8), &stub->object);
	return status || stub->object.mark.clean ? status : STATUS_DAMAGED;
}

void piece_encode(struct text *out, const struct piece *piece)
{
	record_begin(out);
	wire_put(out, piece->start, 8);
	wire_put(out, piece->manifest_id, 8);
	wire_put(out, piece->sequence, 8);
}

enum status piece_decode(const struct index_row *row, struct piece *piece)
{
	if (row->key.size != long_key_size)
		return STATUS_DAMAGED;
	struct wire in = record_open(row->value);
	piece->end = wire_load(row->key.data + short_key_size, 8);
	piece->start = wire_get(&in, 8);
	piece->manifest_id = wire_get(&in, 8);
	piece->sequence = wire_get(&in, 8);
	in.failed |= piece->start >= piece->end;
	return record_close(&in);
}

void resident_encode(struct text *out, const struct resident *resident)
{
	record_begin(out);
	wire_put(out, resident->bucket_id, 8);
	wire_put_str(out, resident->key, 2);
	wire_put(out, resident->object_size, 8);
	wire_put(out, resident->start, 8);
	wire_put(out, resident->end, 8);
}

enum status resident_decode(const struct index_row *row, struct resident *resident)
{
	if (row->key.size != short_key_size)
		return STATUS_DAMAGED;
	struct wire in = record_open(row->value);
	uint64_t number = wire_load(row->key.data + 1, 8);
	resident->fetched = row->key.data[0] == TIER_ROW_FETCHED;
	resident->sequence = resident->fetched ? ~number : number;
	resident->bucket_id = wire_get(&in, 8);
	resident->key = get_key(&in);
	resident->object_size = wire_get(&in, 8);
	resident->start = wire_get(&in, 8);
	resident->end = wire_get(&in, 8);
	in.failed |= resident->start > resident->end;
	return record_close(&in);
}

void leftover_encode(struct text *out, const struct leftover *leftover)
{
	record_begin(out);
	wire_put_str(out, leftover->key, 2);
	wire_put_str(out, leftover->token, 2);
}

enum status leftover_decode(struct str bytes, struct leftover *leftover)
{
	struct wire in = record_open(bytes);
	leftover->key = get_key(&in);
	leftover->token = wire_get_str(&in, 2);
	return record_close(&in);
}

enum status tier_rows_peek_sequence(struct index_txn *txn, uint64_t *sequence)
{
	struct str bytes;
	*sequence = 1;
	enum status status = index_get(txn, TABLE_TIER, SEQUENCE_KEY, &bytes);
	return status ? end_of_rows(status) : number_decode(bytes, sequence);
}

enum status tier_rows_next_sequence(struct index_txn *txn, uint64_t *sequence)
{
	enum status status = tier_rows_peek_sequence(txn, sequence);
	if (status)
		return status;
	struct text record = {0};
	number_encode(&record, *sequence + 1);
	return tables_put(txn, TABLE_TIER, SEQUENCE_KEY, &record);
}

enum status tier_rows_get_backlog(struct index_txn *txn, uint64_t bucket_id,
                                  struct backlog *backlog)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_TIER,
	                               TIER_ROW(tier_key_of(TIER_ROW_BACKLOG, bucket_id)), &bytes);
	return status ? status : backlog_decode(bytes, backlog);
}

enum status tier_rows_put_backlog(struct index_txn *txn, uint64_t bucket_id,
                                  const struct backlog *backlog)
{
	struct text record = {0};
	backlog_encode(&record, backlog);
	return tables_put(txn, TABLE_TIER, TIER_ROW(tier_key_of(TIER_ROW_BACKLOG, bucket_id)),
	                  &record);
}

static enum status put_name(struct index_txn *txn, uint64_t space, struct str key,
                            struct text *record)
{
	enum status status = names_put(txn, space, key, text_str(record));
	text_free(record);
	return status;
}

enum status tier_rows_get_pending(struct index_txn *txn, struct object_name name,
                                  struct pending *pending)
{
	struct str bytes;
	enum status status = names_get(txn, pending_space(name.bucket), name.key, &bytes);
	return status ? status : pending_decode(bytes, pending);
}

enum status tier_rows_put_pending(struct index_txn *txn, struct object_name name,
                                  const struct pending *pending)
{
	struct text record = {0};
	pending_encode(&record, pending);
	return put_name(txn, pending_space(name.bucket), name.key, &record);
}

enum status tier_rows_get_stub(struct index_txn *txn, struct object_name name, struct stub *stub)
{
	struct str bytes;
	enum status status = names_get(txn, stubs_space(name.bucket), name.key, &bytes);
	return status ? status : stub_decode(bytes, stub);
}

enum status tier_rows_put_stub(struct index_txn *txn, struct object_name name,
                               const struct stub *stub)
{
	struct text record = {0};
	stub_encode(&record, stub);
	return put_name(txn, stubs_space(name.bucket), name.key, &record);
}

enum status tier_rows_put_piece(struct index_txn *txn, uint64_t set, const struct piece *piece)
{
	struct text record = {0};
	piece_encode(&record, piece);
	return tables_put(txn, TABLE_TIER,
	                  TIER_ROW(tier_key_of_pair(TIER_ROW_PIECE, set, piece->end)), &record);
}

enum status tier_rows_put_resident(struct index_txn *txn, const struct resident *resident)
{
	struct text record = {0};
	resident_encode(&record, resident);
	return tables_put(txn, TABLE_TIER,
	                  TIER_ROW(key_of_resident(resident->fetched, resident->sequence)),
	                  &record);
}

enum status tier_rows_seek(struct index_txn *txn, enum tier_row_kind kind, uint64_t first,
                           uint64_t *second, struct index_row *row)
{
	struct tier_key from = tier_key_of_pair(kind, first, *second);
	enum status status = index_seek(txn, TABLE_TIER, tier_key_str(&from), row);
	if (status && status != STATUS_DAMAGED)
		return status;
	if (row->key.size != long_key_size || memcmp(row->key.data, from.bytes, short_key_size))
		return STATUS_NOT_FOUND;
	*second = wire_load(row->key.data + short_key_size, 8);
	return status;
}

enum status tier_rows_find_piece(struct index_txn *txn, uint64_t set, uint64_t offset,
                                 struct piece *piece)
{
	for (;;) { /* a damaged piece is as good as none */
		struct index_row row;
		offset++;
		enum status status = tier_rows_seek(txn, TIER_ROW_PIECE, set, &offset, &row);
		if (!status)
			status = piece_decode(&row, piece);
		if (status != STATUS_DAMAGED)
			return status;
	}
}

enum status tier_rows_delete(struct index_txn *txn, struct tier_key key)
{
	return end_of_rows(index_delete(txn, TABLE_TIER, tier_key_str(&key)));
}
