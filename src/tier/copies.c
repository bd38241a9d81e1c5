#include "tier/copies.h"

#include "store/content.h"

enum {
	rows_per_slice = 512
};

enum status copies_look(struct index_txn *txn, struct object_name name, struct known *known)
{
	*known = (struct known){KEY_UNKNOWN};
	enum status status = keys_get_object(txn, name, &known->stub.object);
	if (status != STATUS_NOT_FOUND) {
		known->kind = known->stub.object.mark.clean ? KEY_CLEAN : KEY_DIRTY;
		return status;
	}
	struct pending pending;
	status = tier_rows_get_pending(txn, name, &pending);
	if (status != STATUS_NOT_FOUND) {
		known->kind = KEY_TOMBSTONE;
		return status || pending.tombstone ? status : STATUS_DAMAGED;
	}
	status = tier_rows_get_stub(txn, name, &known->stub);
	known->kind = status ? KEY_UNKNOWN : KEY_PARTIAL;
	return status == STATUS_DAMAGED ? STATUS_OK : end_of_rows(status);
}

enum status copies_drop(struct index_txn *txn, struct object_name name, uint64_t sequence)
{
	struct known known;
	struct key_state state;
	enum status status = copies_look(txn, name, &known);
	if (status)
		return status;
	if (known.kind < KEY_CLEAN || known.stub.object.mark.sequence != sequence)
		return STATUS_NOT_FOUND;
	status = keys_inspect(txn, name, NULL, &state);
	return status ? status : keys_forget(txn, &state);
}

static enum status remove_piece(struct index_txn *txn, uint64_t set, const struct piece *piece)
{
	enum status status =
		tier_rows_delete(txn, tier_key_of_pair(TIER_ROW_PIECE, set, piece->end));
	if (status || (status = tier_rows_delete(txn, key_of_resident(true, piece->sequence))))
		return status;
	return content_release_manifest(txn, piece->manifest_id);
}

/* Its strings must not lie in the index. */
static enum status put_stub(struct index_txn *txn, struct object_name name, const struct stub *stub,
                            uint64_t held_before, bool pinned_before)
{
	struct backlog backlog;
	enum status status = must_exist(tier_rows_get_backlog(txn, name.bucket->id, &backlog));
	if (status)
		return status;
	backlog_remove_cached(&backlog, held_before, pinned_before);
	backlog_add_cached(&backlog, stub->held_bytes, stub->object.mark.pinned);
	if ((status = tier_rows_put_backlog(txn, name.bucket->id, &backlog)))
		return status;
	return stub->held_bytes ? tier_rows_put_stub(txn, name, stub)
	                        : names_delete(txn, stubs_space(name.bucket), name.key);
}

static enum status get_stub_of_set(struct index_txn *txn, struct object_name name, uint64_t set,
                                   struct arena *arena, struct stub *stub)
{
	enum status status = tier_rows_get_stub(txn, name, stub);
	if (status || stub->object.manifest_id != set)
		return status == STATUS_IO_ERROR ? status : STATUS_NOT_FOUND;
	object_keep(arena, &stub->object);
	return STATUS_OK;
}

enum status copies_drop_piece(struct index_txn *txn, struct object_name name, uint64_t set,
                              uint64_t end)
{
	struct arena arena = {0};
	struct stub stub;
	struct piece piece;
	enum status status = get_stub_of_set(txn, name, set, &arena, &stub);
	if (!status && !(status = tier_rows_find_piece(txn, set, end - 1, &piece)))
		status = piece.end == end ? remove_piece(txn, set, &piece) : STATUS_NOT_FOUND;
	if (!status) {
		uint64_t held = stub.held_bytes;
		stub.held_bytes -= min_u64(held, piece.end - piece.start);
		status = put_stub(txn, name, &stub, held, stub.object.mark.pinned);
	}
	arena_clear(&arena);
	return status;
}

static enum status check_place_is_free(struct index_txn *txn, uint64_t set,
                                       const struct piece *piece)
{
	struct str nothing;
	struct piece next;
	enum status status =
		index_get(txn, TABLE_TIER, TIER_ROW(tier_key_of(TIER_ROW_DROPPED, set)), &nothing);
	if (status != STATUS_NOT_FOUND)
		return STATUS_EXISTS;
	status = tier_rows_find_piece(txn, set, piece->start, &next);
	return !status && next.start < piece->end ? STATUS_EXISTS : end_of_rows(status);
}

enum status copies_add_piece(struct index_txn *txn, struct object_name name, struct stub *stub,
                             struct piece *piece)
{
	struct object_record *object = &stub->object;
	uint64_t held = stub->held_bytes;
	enum status status = check_place_is_free(txn, object->manifest_id, piece);
	if (status || (!held && (status = tier_rows_next_sequence(txn, &object->mark.sequence))) ||
	    (status = tier_rows_next_sequence(txn, &piece->sequence)) ||
	    (status = tier_rows_put_piece(txn, object->manifest_id, piece)))
		return status;
	struct resident resident = {true,      piece->sequence,   name.bucket->id,
	                            name.key,  object->info.size, piece->start,
	                            piece->end};
	if (!object->mark.pinned && (status = tier_rows_put_resident(txn, &resident)))
		return status;
	stub->held_bytes += piece->end - piece->start;
	return put_stub(txn, name, stub, held, object->mark.pinned);
}

static enum status collect_extents(struct index_txn *txn, const struct stub *stub,
                                   struct text *extents)
{
	struct piece piece = {0};
	for (uint64_t offset = 0; offset < stub->object.info.size; offset = piece.end) {
		struct manifest_record manifest;
		enum status status =
			tier_rows_find_piece(txn, stub->object.manifest_id, offset, &piece);
		if (status || piece.start != offset)
			return status ? status : STATUS_NOT_FOUND;
		if ((status = must_exist(tables_get_manifest(txn, piece.manifest_id, &manifest))))
			return status;
		text_append(extents, manifest.extents);
	}
	return STATUS_OK;
}

enum status copies_join_pieces(struct index_txn *txn, struct object_name name, uint64_t set,
                               uint64_t manifest_id)
{
	struct arena arena = {0};
	struct text extents = {0};
	struct stub stub;
	struct key_state state;
	enum status status = get_stub_of_set(txn, name, set, &arena, &stub);
	if (!status && !(status = collect_extents(txn, &stub, &extents)) &&
	    !(status = index_check_room(txn)) &&
	    !(status = keys_inspect(txn, name, NULL, &state)) &&
	    !(status = content_add_manifest(txn, manifest_id, text_str(&extents)))) {
		stub.object.manifest_id = manifest_id;
		status = keys_replace(txn, &state, &stub.object);
	}
	text_free(&extents);
	arena_clear(&arena);
	return status;
}

static enum status pin_object(struct index_txn *txn, struct object_name name,
                              struct object_record *object)
{
	struct backlog backlog;
	enum status status = STATUS_OK;
	if (object->mark.clean &&
	    !(status = must_exist(tier_rows_get_backlog(txn, name.bucket->id, &backlog))) &&
	    !(status = tracking_remove_copy(txn, &backlog, object->info.size, &object->mark))) {
		backlog_add_cached(&backlog, object->info.size, true);
		status = tier_rows_put_backlog(txn, name.bucket->id, &backlog);
	}
	object->mark.pinned = true;
	return status ? status : keys_put_object(txn, name, object);
}

/* The residents of a stub's pieces are left for the evictor, which drops them when it meets them.
 */
enum status copies_pin(struct index_txn *txn, struct object_name name)
{
	struct known known;
	enum status status = copies_look(txn, name, &known);
	if (status || known.kind < KEY_DIRTY)
		return status ? status : STATUS_NOT_FOUND;
	if (known.stub.object.mark.pinned)
		return STATUS_OK;
	struct arena arena = {0};
	object_keep(&arena, &known.stub.object);
	if (known.kind == KEY_PARTIAL) {
		known.stub.object.mark.pinned = true;
		status = put_stub(txn, name, &known.stub, known.stub.held_bytes, false);
	} else {
		status = pin_object(txn, name, &known.stub.object);
	}
	arena_clear(&arena);
	return status;
}

/* A damaged row may name a set that is in use. */
static enum status first_dropped(struct index_txn *txn, uint64_t *set)
{
	struct tier_key from = tier_key_of(TIER_ROW_DROPPED, 0);
	struct index_row row;
	enum status status = index_seek(txn, TABLE_TIER, tier_key_str(&from), &row);
	while (status == STATUS_DAMAGED)
		status = index_next(txn, TABLE_TIER, &row);
	if (status || row.key.size != from.size || row.key.data[0] != TIER_ROW_DROPPED)
		return status ? status : STATUS_NOT_FOUND;
	*set = wire_load(row.key.data + 1, 8);
	return STATUS_OK;
}

bool copies_any_dropped(struct index_txn *txn)
{
	uint64_t set;
	return !first_dropped(txn, &set);
}

enum status copies_clear_dropped(struct index_txn *txn, void *unused)
{
	(void)unused;
	enum status status = STATUS_OK;
	for (size_t rows = 0; !status && rows < rows_per_slice; rows++) {
		uint64_t set;
		struct piece piece;
		if ((status = first_dropped(txn, &set)))
			return rows ? end_of_rows(status) : status;
		status = tier_rows_find_piece(txn, set, 0, &piece);
		if (!status)
			status = remove_piece(txn, set, &piece);
		else if (status == STATUS_NOT_FOUND)
			status = tier_rows_delete(txn, tier_key_of(TIER_ROW_DROPPED, set));
	}
	return status;
}
