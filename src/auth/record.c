#include <inttypes.h>
#include <stdio.h>

#include "auth/internal.h"
#include "base/pairs.h"
#include "base/wire.h"
#include "sched/tenant.h"

enum {
	record_version = 1,
	grant_flag_write = 1,
};

struct str key_row(struct row_key *room, enum row_kind kind, struct str id)
{
	if (id.size >= sizeof(room->bytes))
		return STR_NONE;
	room->bytes[0] = (char)kind;
	if (id.size)
		memcpy(room->bytes + 1, id.data, id.size);
	return (struct str){room->bytes, 1 + id.size};
}

const char *key_term_name(enum key_term term)
{
	static const char *const names[] = {"weight", "bytes_per_second", "requests_per_second"};
	return names[term];
}

static enum key_term term_named(struct str name)
{
	enum key_term term = 0;
	while (term < key_term_count && !str_equal(name, str_from(key_term_name(term))))
		term++;
	return term;
}

static void encode_options(struct text *out, const struct tenant_key *key)
{
	struct text options = {0};
	for (struct str rest = key->options, name, value; pairs_next(&rest, &name, &value);)
		if (term_named(name) == key_term_count)
			pairs_append(&options, name, value);
	for (enum key_term term = 0; term < key_term_count; term++) {
		char value[24];
		snprintf(value, sizeof(value), "%" PRIu64, key->terms[term]);
		if (key->terms[term])
			pairs_append(&options, str_from(key_term_name(term)), str_from(value));
	}
	wire_put_str(out, text_str(&options), 4);
	text_free(&options);
}

static void decode_terms(struct tenant_key *key)
{
	for (struct str rest = key->options, name, value; pairs_next(&rest, &name, &value);)
		if (term_named(name) < key_term_count)
			str_to_u64(value, &key->terms[term_named(name)]);
	key->identity.ticket.weight = (uint32_t)min_u64(key->terms[KEY_WEIGHT], tenant_weight_max);
}

void key_record_encode(struct text *out, const struct tenant_key *key)
{
	const struct identity *identity = &key->identity;
	wire_put(out, record_version, 1);
	wire_put(out, identity->ticket.tenant, 4);
	wire_put(out, identity->ticket.class, 1);
	wire_put(out, key->created_ms, 8);
	wire_put_str(out, identity->name, 1);
	wire_put_str(out, identity->access_key, 1);
	wire_put_str(out, identity->secret_key, 1);
	encode_options(out, key);
	wire_put(out, identity->grant_count, 2);
	for (size_t i = 0; i < identity->grant_count; i++) {
		wire_put(out, identity->grants[i].write ? grant_flag_write : 0, 1);
		wire_put_str(out, identity->grants[i].bucket, 1);
		wire_put_str(out, identity->grants[i].prefix, 2);
	}
}

static bool decode_grants(struct wire *in, struct arena *arena, struct identity *identity)
{
	size_t count = wire_get(in, 2);
	if (count > in->rest.size)
		return false;
	struct grant *grants = arena_allocate(arena, count * sizeof(*grants));
	for (size_t i = 0; i < count; i++) {
		uint64_t flags = wire_get(in, 1);
		/* A flag that is not known here might narrow the grant. */
		if (flags & ~(uint64_t)grant_flag_write)
			return false;
		grants[i].write = flags & grant_flag_write;
		grants[i].bucket = wire_get_str(in, 1);
		grants[i].prefix = wire_get_str(in, 2);
	}
	identity->grants = grants;
	identity->grant_count = count;
	return true;
}

bool key_record_decode(struct str record, struct arena *arena, struct tenant_key *key)
{
	*key = (struct tenant_key){0};
	struct identity *identity = &key->identity;
	struct wire in = {record};
	if (wire_get(&in, 1) != record_version)
		return false;
	identity->ticket.tenant = (uint32_t)wire_get(&in, 4);
	uint64_t class = wire_get(&in, 1);
	if (class >= class_count)
		return false;
	identity->ticket.class = (enum sched_class)(class);
	key->created_ms = wire_get(&in, 8);
	identity->name = wire_get_str(&in, 1);
	identity->access_key = wire_get_str(&in, 1);
	identity->secret_key = wire_get_str(&in, 1);
	key->options = wire_get_str(&in, 4);
	decode_terms(key);
	return decode_grants(&in, arena, identity) && !in.failed && !in.rest.size;
}

enum status key_record_load(struct index_txn *txn, struct str access_key, struct arena *arena,
                            struct tenant_key *key)
{
	struct row_key room;
	struct str row = key_row(&room, ROW_KEY, access_key), record;
	if (!row.data)
		return STATUS_NOT_FOUND;
	enum status status = index_get(txn, TABLE_ACCESS_KEYS, row, &record);
	if (status)
		return status;
	return key_record_decode(arena_copy(arena, record), arena, key) ? STATUS_OK
	                                                                : STATUS_DAMAGED;
}
