#include "store/checkpoint_use.h"

#include <stdlib.h>

#include "base/clock.h"
#include "codec/crc.h"
#include "store/internal.h"

void checkpoint_use_init(struct checkpoint_use *use)
{
	use->started_wall_ms = clock_wall_ms();
	use->started_ms = clock_steady_ms();
	pthread_mutex_init(&use->lock, NULL);
	list_init(&use->arrivals);
	use->read_ms = must_calloc(checkpoint_read_slots, sizeof(*use->read_ms));
}

void checkpoint_use_free(struct checkpoint_use *use)
{
	free(use->read_ms);
}

void arrival_begin(struct store *store, struct arrival *arrival, struct object_name name)
{
	struct checkpoint_rules rules;
	*arrival = (struct arrival){0};
	if (!checkpoint_rules_of(name.bucket->settings, &rules))
		return;
	arrival->name = name;
	pthread_mutex_lock(&store->checkpoints.lock);
	list_append(&store->checkpoints.arrivals, &arrival->link);
	pthread_mutex_unlock(&store->checkpoints.lock);
}

void arrival_end(struct store *store, struct arrival *arrival)
{
	if (!arrival->name.bucket)
		return;
	pthread_mutex_lock(&store->checkpoints.lock);
	list_remove(&arrival->link);
	arrival->name.bucket = NULL;
	pthread_mutex_unlock(&store->checkpoints.lock);
}

static read_note note_of(struct store *store, const struct checkpoint *checkpoint)
{
	uint64_t hash = crc_update(CRC_32C, 0, checkpoint->folder.data, checkpoint->folder.size);
	return &store->checkpoints.read_ms[mix_u64(hash ^ checkpoint->bucket->id << 32) %
	                                   checkpoint_read_slots];
}

void checkpoint_note_read(read_note note)
{
	if (note)
		atomic_store_explicit(note, clock_steady_ms(), memory_order_relaxed);
}

enum status checkpoint_admit_read(struct store *store, struct object_name name, read_note *note)
{
	struct checkpoint_rules rules;
	struct checkpoint checkpoint = {name.bucket, &rules};
	struct file_facts facts = {ROLE_FOREIGN};
	struct index_txn *txn;
	*note = NULL;
	bool kept = checkpoint_rules_of(name.bucket->settings, &rules);
	/* The setting may be about to be turned on, or the folder to be found. */
	if (checkpoint_is_shard(name.key) || str_ends_with(name.key, ORBAX_STEP_FILE)) {
		checkpoint.folder = key_folder(name.key);
		checkpoint_note_read(*note = note_of(store, &checkpoint));
	}
	if (!kept)
		return STATUS_OK;
	enum status status = index_read_begin(store->index, &txn);
	if (status)
		return status;
	if (!(status = checkpoint_get_owner(txn, &checkpoint, name.key)))
		status = checkpoint_judge_file(txn, &checkpoint, name.key, &facts);
	struct str bytes;
	bool refused = facts.stale && checkpoint.record.state == CHECKPOINT_WAITING &&
	               (!names_get(txn, objects_space(name.bucket), name.key, &bytes) ||
	                checkpoint_bucket_is_backed(txn, name.bucket));
	index_read_end(txn);
	/* A save reads back its own temporary files. */
	if (facts.role != ROLE_FOREIGN && checkpoint.record.state != CHECKPOINT_SAVING &&
	    !str_ends_with(name.key, STR(".tmp")))
		checkpoint_note_read(*note = note_of(store, &checkpoint));
	return refused ? STATUS_STALE : end_of_rows(status);
}

bool checkpoint_is_being_read(struct store *store, const struct checkpoint *checkpoint)
{
	uint64_t read_ms = *note_of(store, checkpoint);
	if (checkpoint->record.written_ms <= store->checkpoints.started_wall_ms)
		read_ms = max_u64(read_ms, store->checkpoints.started_ms);
	return read_ms && clock_steady_ms() < read_ms + checkpoint->rules->grace_ms;
}

/* Either way, so that a clock that was set back holds nothing up. */
static uint64_t distance_from_now_ms(uint64_t time_ms)
{
	uint64_t now_ms = clock_wall_ms();
	return max_u64(now_ms, time_ms) - min_u64(now_ms, time_ms);
}

struct upload_search {
	const struct checkpoint *checkpoint;
	enum activity activity;
};

static enum status judge_upload(struct index_txn *txn, struct str name, struct str record,
                                void *context)
{
	struct upload_search *search = context;
	struct upload_info upload;
	struct object_record object;
	if (name.size <= upload_suffix_size || upload_decode(record, &upload))
		return STATUS_OK;
	uint64_t last_ms = upload.created_ms, quiet_ms = search->checkpoint->rules->quiet_ms;
	struct part_record part;
	for (uint32_t number = 0; !tables_next_part(txn, upload.id, &number, &part);)
		last_ms = max_u64(last_ms, part.info.modified_ms);
	struct str key = str_head(name, name.size - upload_suffix_size);
	bool overtaken = !keys_get_object(txn, checkpoint_name(search->checkpoint, key), &object) &&
	                 object.info.modified_ms > last_ms;
	uint64_t idle_ms = distance_from_now_ms(last_ms);
	if (overtaken || idle_ms >= quiet_ms * checkpoint_patience)
		return STATUS_OK;
	search->activity = idle_ms < quiet_ms ? ACTIVITY_WRITING : ACTIVITY_IDLE_UPLOAD;
	return search->activity == ACTIVITY_WRITING ? STATUS_NOT_FOUND : STATUS_OK;
}

enum activity checkpoint_activity(struct store *store, struct index_txn *txn,
                                  const struct checkpoint *checkpoint)
{
	bool arriving = false;
	pthread_mutex_lock(&store->checkpoints.lock);
	list_for_each (link, &store->checkpoints.arrivals) {
		struct object_name name = CONTAINER_OF(link, struct arrival, link)->name;
		arriving |= name.bucket->id == checkpoint->bucket->id &&
		            str_starts_with(name.key, checkpoint->folder);
	}
	pthread_mutex_unlock(&store->checkpoints.lock);
	struct upload_search search = {checkpoint};
	if (arriving || checkpoint_walk(txn, uploads_space(checkpoint->bucket), checkpoint->folder,
	                                judge_upload, &search))
		return ACTIVITY_WRITING;
	return search.activity;
}

bool checkpoint_is_quiet(struct store *store, const struct checkpoint *checkpoint)
{
	uint64_t quiet_ms = checkpoint->rules->quiet_ms;
	return checkpoint->record.flags & CHECKPOINT_FOUND ||
	       (distance_from_now_ms(checkpoint->record.written_ms) >= quiet_ms &&
	        clock_steady_ms() - store->checkpoints.started_ms >= quiet_ms);
}
