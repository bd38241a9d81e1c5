#include "store/checkpoint_rows.h"

#include "base/clock.h"
#include "store/tier_rows.h"

bool checkpoint_get_rules(struct index_txn *txn, const struct bucket *bucket,
                          struct checkpoint_rules *rules)
{
	struct str bytes;
	struct bucket now;
	bool known = !index_get(txn, TABLE_BUCKETS, bucket->name, &bytes) &&
	             !bucket_decode(bytes, &now) && now.id == bucket->id;
	return checkpoint_rules_of(known ? now.settings : STR(""), rules);
}

bool checkpoint_bucket_is_backed(struct index_txn *txn, const struct bucket *bucket)
{
	struct backlog backlog;
	return !tier_rows_get_backlog(txn, bucket->id, &backlog) && backlog.epoch;
}

enum status checkpoint_next_tick(struct index_txn *txn, uint64_t *tick)
{
	uint64_t last;
	enum status status = tables_get_number(txn, META_CHECKPOINT_TICK, &last);
	if (status && status != STATUS_DAMAGED)
		return status;
	*tick = max_u64(status ? 0 : last + 1, clock_wall_ms());
	return tables_put_number(txn, META_CHECKPOINT_TICK, *tick);
}

enum status checkpoint_get(struct index_txn *txn, struct checkpoint *checkpoint)
{
	struct str bytes;
	enum status status =
		names_get(txn, checkpoints_space(checkpoint->bucket), checkpoint->folder, &bytes);
	if (!status)
		status = checkpoint_decode(bytes, &checkpoint->record);
	if (status != STATUS_DAMAGED)
		return status;
	checkpoint->record = (struct checkpoint_record){CHECKPOINT_TORN, MARKER_DCP};
	return STATUS_OK;
}

enum status checkpoint_put(struct index_txn *txn, const struct checkpoint *checkpoint)
{
	struct text record = {0};
	checkpoint_encode(&record, &checkpoint->record);
	enum status status = names_put(txn, checkpoints_space(checkpoint->bucket),
	                               checkpoint->folder, text_str(&record));
	text_free(&record);
	return status;
}

/* Among the folders whose names are longer than `outer_size`. */
static enum status get_owner_within(struct index_txn *txn, struct checkpoint *checkpoint,
                                    struct str key, size_t outer_size)
{
	checkpoint->folder = str_ends_with(key, STR("/")) ? key : key_folder(key);
	for (; checkpoint->folder.size > outer_size;
	     checkpoint->folder = key_folder(checkpoint->folder)) {
		enum status status = checkpoint_get(txn, checkpoint);
		if (status != STATUS_NOT_FOUND)
			return status;
	}
	return STATUS_NOT_FOUND;
}

enum status checkpoint_get_owner(struct index_txn *txn, struct checkpoint *checkpoint,
                                 struct str key)
{
	return get_owner_within(txn, checkpoint, key, 0);
}

enum status checkpoint_check_unpinned(struct index_txn *txn, struct object_name name)
{
	struct checkpoint owner = {name.bucket};
	enum status status = checkpoint_get_owner(txn, &owner, name.key);
	while (!status && !(owner.record.flags & CHECKPOINT_PINNED))
		status = checkpoint_get_owner(txn, &owner, key_folder(owner.folder));
	return status ? end_of_rows(status) : STATUS_CONDITION_FAILED;
}

enum status checkpoint_reload(struct index_txn *txn, struct checkpoint *checkpoint)
{
	struct checkpoint now = *checkpoint;
	enum status status = checkpoint_get(txn, &now);
	if (end_of_rows(status))
		return status;
	if (status || now.record.state != checkpoint->record.state ||
	    now.record.changed != checkpoint->record.changed)
		return STATUS_CHANGED;
	*checkpoint = now;
	return STATUS_OK;
}

enum status checkpoint_put_file(struct index_txn *txn, struct object_name name,
                                struct checkpoint_file file)
{
	struct text record = {0};
	checkpoint_file_encode(&record, &file);
	enum status status =
		names_put(txn, checkpoint_files_space(name.bucket), name.key, text_str(&record));
	text_free(&record);
	return status;
}

enum status checkpoint_forget_file(struct index_txn *txn, struct object_name name)
{
	return end_of_rows(names_delete(txn, checkpoint_files_space(name.bucket), name.key));
}

static bool is_vital(const struct checkpoint *checkpoint, struct str key)
{
	struct str name = str_skip(key, checkpoint->folder.size);
	if (checkpoint->record.kind == MARKER_OWN)
		return true;
	if (checkpoint->record.kind != MARKER_ORBAX)
		return !(checkpoint->record.flags & CHECKPOINT_SHARDED) || checkpoint_is_shard(key);
	/* TensorStore gives the files in `d` new names with every save. */
	struct str folder = key_folder(name);
	if (folder.size)
		return !str_equal(folder, STR("d/")) && !str_ends_with(folder, STR("/d/"));
	return str_starts_with(name, STR("_")) || str_ends_with(name, STR(".ocdbt"));
}

/* A job writes its own marker last, so if it looks so, what the save left alone was meant to be. */
static bool marker_vouches(const struct checkpoint_record *record)
{
	return record->kind == MARKER_OWN && record->marked == record->order &&
	       record->since < record->marked;
}

enum status checkpoint_judge_file(struct index_txn *txn, const struct checkpoint *checkpoint,
                                  struct str key, struct file_facts *facts)
{
	struct checkpoint inner = *checkpoint;
	*facts = (struct file_facts){ROLE_FOREIGN};
	enum status status = get_owner_within(txn, &inner, key, checkpoint->folder.size);
	if (status != STATUS_NOT_FOUND)
		return status;

	struct str bytes;
	struct checkpoint_file file = {0};
	status = names_get(txn, checkpoint_files_space(checkpoint->bucket), key, &bytes);
	if (status == STATUS_IO_ERROR)
		return status;
	if (status || checkpoint_file_decode(bytes, &file))
		file = (struct checkpoint_file){0};
	facts->written = file.written;
	if (key_folder(key).size == checkpoint->folder.size &&
	    checkpoint_marker_kind(checkpoint->rules, key))
		facts->role = ROLE_MARKER;
	else if (file.extra || str_ends_with(key, STR("/")) || str_ends_with(key, STR(".tmp")))
		facts->role = ROLE_EXTRA;
	else
		facts->role = ROLE_MEMBER;
	facts->vital = facts->role == ROLE_MEMBER && is_vital(checkpoint, key);
	facts->stale = facts->vital && file.written < checkpoint->record.since &&
	               !marker_vouches(&checkpoint->record);
	return STATUS_OK;
}

enum status checkpoint_walk(struct index_txn *txn, uint64_t space, struct str prefix,
                            name_visitor *visit, void *context)
{
	struct names_cursor cursor = {txn, space};
	char after[sizeof(cursor.bytes) + 1];
	for (struct str from = prefix;;) {
		enum status status = names_seek(&cursor, from);
		if (status && status != STATUS_DAMAGED)
			return end_of_rows(status);
		if (!str_starts_with(cursor.name, prefix))
			return STATUS_OK;
		if ((status = visit(txn, cursor.name, status ? STR("") : cursor.record, context)))
			return end_of_rows(status);
		memcpy(after, cursor.name.data, cursor.name.size);
		after[cursor.name.size] = 0;
		from = (struct str){after, cursor.name.size + 1};
	}
}

struct forgetting {
	const struct checkpoint *checkpoint;
	bool extras_too;
};

static enum status forget_own_file(struct index_txn *txn, struct str key, struct str record,
                                   void *context)
{
	(void)record;
	const struct forgetting *forgetting = context;
	struct file_facts facts;
	enum status status = checkpoint_judge_file(txn, forgetting->checkpoint, key, &facts);
	if (status || facts.role == ROLE_FOREIGN ||
	    (facts.role == ROLE_EXTRA && !forgetting->extras_too))
		return status;
	return checkpoint_forget_file(txn, checkpoint_name(forgetting->checkpoint, key));
}

static enum status forget_files(struct index_txn *txn, const struct checkpoint *checkpoint,
                                bool extras_too)
{
	return checkpoint_walk(txn, checkpoint_files_space(checkpoint->bucket), checkpoint->folder,
	                       forget_own_file, &(struct forgetting){checkpoint, extras_too});
}

enum status checkpoint_forget_save(struct index_txn *txn, const struct checkpoint *checkpoint)
{
	return forget_files(txn, checkpoint, false);
}

enum status checkpoint_forget(struct index_txn *txn, const struct checkpoint *checkpoint)
{
	enum status status = forget_files(txn, checkpoint, true);
	return status ? status
	              : end_of_rows(names_delete(txn, checkpoints_space(checkpoint->bucket),
	                                         checkpoint->folder));
}

static enum status delete_name(struct index_txn *txn, struct str name, struct str record,
                               void *space)
{
	(void)record;
	return names_delete(txn, *(uint64_t *)space, name);
}

enum status checkpoint_forget_all(struct index_txn *txn, const struct bucket *bucket)
{
	uint64_t folders = checkpoints_space(bucket), files = checkpoint_files_space(bucket);
	enum status status = checkpoint_walk(txn, folders, STR(""), delete_name, &folders);
	return status ? status : checkpoint_walk(txn, files, STR(""), delete_name, &files);
}
