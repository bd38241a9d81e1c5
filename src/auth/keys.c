#include <ctype.h>

#include "auth/internal.h"
#include "base/clock.h"
#include "base/wire.h"
#include "sched/tenant.h"

enum {
	counts_version = 1
};

struct counts {
	uint32_t next_tenant; /* never reused: a new key must not inherit an old one's share */
	uint32_t keys;
};

/* The commit thread fills `result` while the caller waits, and may do so more than once. */
struct key_operation {
	struct str name;
	const struct key_change *change;
	struct credentials fresh;
	uint64_t now_ms;
	struct arena scratch;
	struct text result;
	uint32_t deleted_tenant;
};

/* Letters, digits and . _ - @, starting with a letter or digit, and not "root". */
static bool auth_name_is_valid(struct str name)
{
	if (!name.size || name.size > auth_name_size_max || str_equal_nocase(name, STR("root")))
		return false;
	for (size_t i = 0; i < name.size; i++) {
		unsigned char byte = (unsigned char)name.data[i];
		if (!isalnum(byte) && !(i && byte && strchr("._-@", byte)))
			return false;
	}
	return true;
}

static bool grants_fit(const struct key_change *change)
{
	size_t size = 0;
	for (size_t i = 0; i < change->grant_count; i++) {
		if (change->grants[i].bucket.size > UINT8_MAX)
			return false;
		size += change->grants[i].bucket.size + change->grants[i].prefix.size;
	}
	return change->grant_count <= auth_grants_max && size <= auth_grants_size_max;
}

static enum status get_row(struct index_txn *txn, enum row_kind kind, struct str id,
                           struct str *value)
{
	struct row_key room;
	struct str row = key_row(&room, kind, id);
	return row.data ? index_get(txn, TABLE_ACCESS_KEYS, row, value) : STATUS_NOT_FOUND;
}

static enum status put_row(struct index_txn *txn, enum row_kind kind, struct str id,
                           struct str value)
{
	struct row_key room;
	struct str row = key_row(&room, kind, id);
	return row.data ? index_put(txn, TABLE_ACCESS_KEYS, row, value) : STATUS_INVALID;
}

static enum status delete_row(struct index_txn *txn, enum row_kind kind, struct str id)
{
	struct row_key room;
	struct str row = key_row(&room, kind, id);
	enum status status = row.data ? index_delete(txn, TABLE_ACCESS_KEYS, row) : STATUS_OK;
	return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

static enum status load_counts(struct index_txn *txn, struct counts *counts)
{
	*counts = (struct counts){.next_tenant = tenant_root + 1};
	struct wire in = {0};
	enum status status = get_row(txn, ROW_COUNTS, STR(""), &in.rest);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_OK : status;
	uint64_t version = wire_get(&in, 1);
	counts->next_tenant = (uint32_t)wire_get(&in, 4);
	counts->keys = (uint32_t)wire_get(&in, 4);
	return in.failed || version != counts_version ? STATUS_DAMAGED : STATUS_OK;
}

static enum status save_counts(struct index_txn *txn, struct counts counts)
{
	char record[9] = {counts_version};
	wire_store(record + 1, counts.next_tenant, 4);
	wire_store(record + 5, counts.keys, 4);
	return put_row(txn, ROW_COUNTS, STR(""), (struct str){record, sizeof(record)});
}

static enum status save_changed(struct index_txn *txn, struct key_operation *operation,
                                struct tenant_key *key)
{
	const struct key_change *change = operation->change;
	if (change->set_class)
		key->identity.ticket.class = change->class;
	if (change->set_grants) {
		key->identity.grants = change->grants;
		key->identity.grant_count = change->grant_count;
	}
	for (enum key_term term = 0; term < key_term_count; term++)
		if (change->set_terms[term])
			key->terms[term] = change->terms[term];
	if (change->renew_secret)
		key->identity.secret_key = operation->fresh.secret_key;
	operation->result.size = 0;
	key_record_encode(&operation->result, key);
	return put_row(txn, ROW_KEY, key->identity.access_key, text_str(&operation->result));
}

static enum status apply_create(struct index_txn *txn, void *argument)
{
	struct key_operation *operation = argument;
	struct str existing;
	enum status status = get_row(txn, ROW_NAME, operation->name, &existing);
	if (status != STATUS_NOT_FOUND)
		return status ? status : STATUS_EXISTS;

	struct counts counts;
	status = load_counts(txn, &counts);
	if (status)
		return status;
	if (counts.keys >= auth_keys_max || counts.next_tenant == UINT32_MAX)
		return STATUS_TOO_MANY;

	struct tenant_key key = {.created_ms = operation->now_ms};
	key.identity = (struct identity){
		.name = operation->name,
		.access_key = operation->fresh.access_key,
		.secret_key = operation->fresh.secret_key,
		.ticket = {counts.next_tenant++, CLASS_TRAINING},
	};
	counts.keys++;
	status = save_changed(txn, operation, &key);
	if (!status)
		status = put_row(txn, ROW_NAME, operation->name, key.identity.access_key);
	return status ? status : save_counts(txn, counts);
}

static enum status apply_update(struct index_txn *txn, void *argument)
{
	struct key_operation *operation = argument;
	struct str access_key;
	struct tenant_key key;
	enum status status = get_row(txn, ROW_NAME, operation->name, &access_key);
	if (!status)
		status = key_record_load(txn, access_key, &operation->scratch, &key);
	return status ? status : save_changed(txn, operation, &key);
}

static enum status apply_delete(struct index_txn *txn, void *argument)
{
	struct key_operation *operation = argument;
	struct str access_key;
	struct tenant_key key;
	enum status status = get_row(txn, ROW_NAME, operation->name, &access_key);
	if (!status && !key_record_load(txn, access_key, &operation->scratch, &key))
		operation->deleted_tenant = key.identity.ticket.tenant;
	if (!status)
		status = delete_row(txn, ROW_KEY, access_key);
	if (!status)
		status = delete_row(txn, ROW_NAME, operation->name);
	if (status)
		return status;

	/* Damaged counts must not keep a leaked key alive. */
	struct counts counts;
	if (load_counts(txn, &counts) || !counts.keys)
		return STATUS_OK;
	counts.keys--;
	return save_counts(txn, counts);
}

static yields enum status commit_key(struct auth *auth, index_change *apply, struct str name,
                                     const struct key_change *change, struct arena *arena,
                                     struct tenant_key *key)
{
	if (!grants_fit(change))
		return STATUS_TOO_LARGE;
	struct key_operation operation = {name, change, credentials_generate(arena),
	                                  clock_wall_ms()};
	mutex_lock(&auth->changing);
	enum status status = index_commit(auth->index, apply, &operation);
	if (!status &&
	    !key_record_decode(arena_copy(arena, text_str(&operation.result)), arena, key))
		status = STATUS_DAMAGED;
	if (!status)
		key_enforce(key);
	mutex_unlock(&auth->changing);
	text_free(&operation.result);
	arena_clear(&operation.scratch);
	return status;
}

yields enum status auth_key_create(struct auth *auth, struct str name,
                                   const struct key_change *change, struct arena *arena,
                                   struct tenant_key *key)
{
	if (!auth_name_is_valid(name))
		return STATUS_INVALID;
	return commit_key(auth, apply_create, name, change, arena, key);
}

yields enum status auth_key_update(struct auth *auth, struct str name,
                                   const struct key_change *change, struct arena *arena,
                                   struct tenant_key *key)
{
	return commit_key(auth, apply_update, name, change, arena, key);
}

yields enum status auth_key_delete(struct auth *auth, struct str name)
{
	struct key_operation operation = {name};
	mutex_lock(&auth->changing);
	enum status status = index_commit(auth->index, apply_delete, &operation);
	if (!status)
		tenant_forget(operation.deleted_tenant);
	mutex_unlock(&auth->changing);
	arena_clear(&operation.scratch);
	return status;
}

static void visit_row(struct index_txn *txn, const struct index_row *row, bool damaged,
                      key_visitor *visit, void *context)
{
	struct arena arena = {0};
	struct tenant_key key;
	damaged = damaged || key_record_load(txn, row->value, &arena, &key);
	visit(str_skip(row->key, 1), damaged ? NULL : &key, context);
	arena_clear(&arena);
}

enum status auth_key_list(struct auth *auth, struct str after, size_t limit, key_visitor *visit,
                          void *context, bool *truncated)
{
	*truncated = false;
	struct row_key room;
	struct str start = key_row(&room, ROW_NAME, str_head(after, auth_name_size_max));
	struct index_txn *txn;
	enum status status = index_read_begin(auth->index, &txn);
	if (status)
		return status;

	struct index_row row;
	status = index_seek(txn, TABLE_ACCESS_KEYS, start, &row);
	while ((!status || status == STATUS_DAMAGED) &&
	       str_starts_with(row.key, str_head(start, 1))) {
		if (!str_equal(row.key, start)) {
			*truncated = !limit--;
			if (*truncated)
				break;
			visit_row(txn, &row, status == STATUS_DAMAGED, visit, context);
		}
		status = index_next(txn, TABLE_ACCESS_KEYS, &row);
	}
	index_read_end(txn);
	return status == STATUS_NOT_FOUND || status == STATUS_DAMAGED ? STATUS_OK : status;
}
