/* What is left to do for the tiers once every key has been decided. */
#include <inttypes.h>

#include "repair/rebuild.h"

/* Left empty, the key would show the backing store's older object as if nothing had happened. */
static void hold_lost_key(struct rebuild *rebuild, struct object_name name,
                          const struct pending *pending)
{
	struct text bytes = {0};
	struct object_record object;
	bool had_record =
		!buckets_look_up(rebuild, 0, name.bucket->name, objects_space, name.key, &bytes);
	text_free(&bytes);
	if (had_record || rebuild->target.failure ||
	    keys_get_object(&rebuild->target.txn, name, &object) != STATUS_NOT_FOUND)
		return;
	site_report(rebuild->site, FINDING_LOST, name.bucket->name, name.key,
	            "it had not been drained, and nothing tells which data is its own");
	struct plan plan = {0};
	for (uint64_t left = pending->size;
	     plan.extents.size < MIB && (left || !plan.extents.size);) {
		uint32_t size = (uint32_t)min_u64(left, UINT32_MAX);
		extent_append(&plan.extents, (struct extent){LOST_BLOB, 0, size});
		left -= size;
	}
	object = (struct object_record){++rebuild->highest_id,
	                                {pending->size, pending->since_ms, {.parts = 1}}};
	random_bytes(object.info.etag.bytes, etag_size);
	install_object(rebuild, name, &object, &plan, true);
	plan_free(&plan);
}

static void review_bucket(struct rebuild *rebuild, const struct bucket *old)
{
	struct tree *tree = rebuild->current->tree;
	struct bucket bucket = buckets_ensure(rebuild, old->name);
	struct catalog_cursor names;
	catalog_scan(&names, tree, pending_space(old));
	while (rebuild_step(rebuild) && catalog_next(&names)) {
		struct pending pending;
		if (!pending_decode(names.record, &pending) && !pending.tombstone &&
		    key_is_valid(names.name))
			hold_lost_key(rebuild, (struct object_name){&bucket, names.name}, &pending);
	}
	catalog_stop(&names);
	for (catalog_scan(&names, tree, stubs_space(old)); catalog_next(&names);) {
		struct stub stub;
		if (!stub_decode(names.record, &stub))
			tiers_drop_copy(rebuild, (struct object_name){&bucket, names.name},
			                &stub.object.mark);
	}
}

/* So that none is taken for an object that has lost its name. */
static void leave_pieces_out(struct rebuild *rebuild)
{
	struct tree_cursor rows;
	tree_scan(&rows, rebuild->current->tree, TABLE_TIER, TIER_PREFIX(TIER_ROW_PIECE));
	while (tree_next(&rows)) {
		struct piece piece;
		if (!piece_decode(&(struct index_row){rows.key, rows.value}, &piece) &&
		    rebuild_step(rebuild))
			draft_put(&rebuild->scratch, SCRATCH_LEFT_OUT,
			          ROW(key_of_id(piece.manifest_id)), STR(""));
	}
}

void tier_ends_review(struct rebuild *rebuild)
{
	if (!rebuild->current)
		return;
	struct draft_cursor rows = {0};
	for (struct bucket old; buckets_next(rebuild, 0, &rows, &old);)
		review_bucket(rebuild, &old);
	leave_pieces_out(rebuild);
}

/* As strays, they would keep most of a drive from the server. */
static void list_unused_copies(struct rebuild *rebuild)
{
	struct draft *target = &rebuild->target;
	struct text bytes = {0}, record = {0};
	struct draft_cursor rows = {0};
	while (rebuild_step(rebuild) &&
	       draft_next(&rebuild->scratch, SCRATCH_CACHED, CACHED_BLOB, &rows)) {
		struct row_key key = key_of_blob(wire_load(rows.key.data + 1, 8));
		struct blob_record blob;
		if (draft_get(target, TABLE_CONTENT, row_key_str(&key), NULL) ||
		    !draft_get(&rebuild->scratch, SCRATCH_FOUND_BLOBS, row_key_str(&key), &bytes) ||
		    blob_decode(text_str(&bytes), &blob) || blob.place.file.kind != FILE_BLOB)
			continue;
		key = key_of_id(blob.place.file.id);
		dead_file_encode(&record, blob.place.file);
		if (!draft_get(target, TABLE_RESERVED, row_key_str(&key), NULL))
			draft_put(target, TABLE_DEAD_FILES, row_key_str(&key), text_str(&record));
	}
	draft_stop(&rows);
	text_free(&bytes);
	text_free(&record);
}

static void warn_of_lost_backings(struct rebuild *rebuild)
{
	struct text bytes = {0};
	struct draft_cursor rows = {0};
	while (draft_next(&rebuild->scratch, SCRATCH_CACHED, CACHED_BUCKET, &rows)) {
		struct bucket bucket = {.name = str_skip(text_str(&rows.key), 1)};
		if (draft_get(&rebuild->target, TABLE_BUCKETS, bucket.name, &bytes))
			bucket_decode(text_str(&bytes), &bucket);
		if (!catalog_backing(&bucket).size &&
		    (!rebuild->current || tree_has(rebuild->current->tree, TABLE_BUCKETS,
		                                   bucket.name) == STATUS_DAMAGED))
			site_report(rebuild->site, FINDING_UNCERTAIN, bucket.name, STR_NONE,
			            "it has had a backing store, which no index "
			            "names. " BACKING_WARNING);
	}
	text_free(&bytes);
}

void tier_ends_finish(struct rebuild *rebuild)
{
	struct site *site = rebuild->site;
	list_unused_copies(rebuild);
	if (!rebuild_step(rebuild))
		return;
	warn_of_lost_backings(rebuild);
	if (rebuild->dropped_copies)
		site_say(site, FINDING_REPAIRED,
		         "dropped the cached copies of %" PRIu64
		         " objects: nothing is lost, as their backing stores have them",
		         rebuild->dropped_copies);
	if (rebuild->drained)
		site_say(site, FINDING_NOTE,
		         "%" PRIu64 " changes that were found had been drained, and are left out",
		         rebuild->drained);
	if (draft_get(&rebuild->target, TABLE_TIER, TIER_PREFIX(TIER_ROW_SEQUENCE), NULL) &&
	    (!rebuild->current || tree_flaws(rebuild->current->tree, TABLE_NAMES)))
		site_say(site, FINDING_NOTE,
		         "deletes that had not been drained and that no index lists are undone");
}
