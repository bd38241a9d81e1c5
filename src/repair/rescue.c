/*
 * Data that may be live but is not known to be what any key holds. It goes under
 * lost+found/ID/KEY in the bucket that it was written to, and never under the key itself.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "repair/rebuild.h"

#define UNKNOWN_BUCKET STR("lost-and-found")

static bool has_manifest(struct rebuild *rebuild, uint64_t id)
{
	return draft_get(&rebuild->target, TABLE_CONTENT, ROW(key_of_manifest(id)), NULL);
}

static bool is_listed(struct rebuild *rebuild, enum index_table table, uint64_t id)
{
	return draft_get(&rebuild->scratch, table, ROW(key_of_id(id)), NULL);
}

static void shelve(struct rebuild *rebuild, const struct found_write *write,
                   const struct object_record *object, const struct plan *plan, const char *why)
{
	struct text key = {0};
	text_printf(&key, LOST_AND_FOUND "%016" PRIx64 "/", object->manifest_id);
	text_append(&key, write->key);
	if (key.size > store_key_size_max) {
		key.size = store_key_size_max;
		while (((unsigned char)key.data[key.size] & 0xc0) == 0x80)
			key.size--; /* to the start of a character */
	}
	struct bucket bucket = buckets_ensure(rebuild, write->bucket);
	struct object_name name = {&bucket, text_str(&key)};
	if (rebuild_step(rebuild) && install_object(rebuild, name, object, plan, false))
		site_report(rebuild->site, FINDING_UNCERTAIN, write->bucket, write->key,
		            "%s; it is kept as %.*s", why, STR_ARG(name.key));
	text_free(&key);
}

static void shelve_plan(struct rebuild *rebuild, const struct found_write *write, uint64_t id,
                        const struct plan *plan, const char *why)
{
	struct object_record object = {has_manifest(rebuild, id) ? ++rebuild->highest_id : id,
	                               plan->info};
	object.info.attributes.headers = write->headers;
	shelve(rebuild, write, &object, plan, why);
}

void rescue_displaced(struct rebuild *rebuild, const struct found_write *write,
                      const struct claim *claim)
{
	if (claim->object.manifest_id == TOMBSTONE || claim->object.mark.clean)
		return;
	enum remote held = remote_compare(rebuild, write->bucket, write->key, claim);
	if (held == REMOTE_SAME || held == REMOTE_NEWER)
		return;
	struct plan plan;
	plan_for_object(rebuild, &claim->object, &plan);
	shelve(rebuild, write, &claim->object, &plan,
	       "a conditional write that may have been refused has replaced an earlier object");
	plan_free(&plan);
}

void rescue_doubtful(struct rebuild *rebuild, struct object_name name,
                     const struct object_record *object, const struct plan *plan)
{
	shelve(rebuild, &(struct found_write){.bucket = name.bucket->name, .key = name.key}, object,
	       plan, "a write that may have been refused would replace the backing store's object");
}

static enum remote compare_plan(struct rebuild *rebuild, const struct found_write *write,
                                const struct plan *plan)
{
	return remote_compare(rebuild, write->bucket, write->key,
	                      &(struct claim){ORIGIN_DRIVES, .object.info = plan->info});
}

/* It was fetched, or the backing store has it and no change of its key waits. */
static bool is_copy(struct rebuild *rebuild, const struct found_write *write,
                    const struct plan *plan)
{
	struct str extents = text_str(&plan->extents);
	struct extent first;
	struct pending pending;
	return write->cached ||
	       (extent_next(&extents, &first) && remains_blob_is_cached(rebuild, first.blob_id)) ||
	       (tiers_find_pending(rebuild, 0, write->bucket, write->key, &pending) &&
	        compare_plan(rebuild, write, plan) == REMOTE_SAME);
}

static void find_origin(struct rebuild *rebuild, uint64_t id, struct text *bytes,
                        struct found_write *write)
{
	uint64_t upload_id = id - 1;
	if (remains_write(rebuild, id, bytes, write) ||
	    (remains_next_upload(rebuild, &upload_id, bytes, write) && upload_id == id))
		return;
	*write = (struct found_write){
		.written_ms = clock_wall_ms(), .bucket = UNKNOWN_BUCKET, .key = STR("unknown")};
}

static void rescue_manifest(struct rebuild *rebuild, uint64_t id, const struct manifest_record *old,
                            const struct found_write *write)
{
	struct manifest_record restored;
	if (!tables_get_manifest(&rebuild->target.txn, id, &restored)) {
		if (restored.references < old->references && !tree_is_sound(rebuild->current->tree))
			site_report(rebuild->site, FINDING_LOST, write->bucket, write->key,
			            "the names of %" PRIu64
			            " copies of what was written under this key",
			            old->references - restored.references);
		return;
	}
	struct plan plan;
	plan_from_indexes(rebuild, id, old->part_count, &plan);
	if (!old->part_count) {
		plan.info.modified_ms = write->written_ms;
		plan.info.etag = write->etag;
		if (!write->ended) {
			random_bytes(plan.info.etag.bytes, etag_size);
			plan.info.etag.parts = 1; /* not an MD5 */
		}
	}
	if (plan.whole && !is_copy(rebuild, write, &plan))
		shelve_plan(
			rebuild, write, id, &plan,
			"an object that was written under this key has lost the name that it had "
			"since");
	plan_free(&plan);
}

/* The current index has manifests that were live, and whose names it has lost. */
static void rescue_manifests(struct rebuild *rebuild)
{
	struct tree *tree = rebuild->current->tree;
	struct text bytes = {0};
	struct tree_cursor rows;
	tree_scan(&rows, tree, TABLE_CONTENT, STR(""));
	while (rebuild_step(rebuild) && tree_next(&rows)) {
		struct manifest_record manifest;
		struct found_write write;
		if (catalog_kind_of(rows.key) != 'M' || manifest_decode(rows.value, &manifest))
			continue;
		uint64_t id = wire_load(rows.key.data, 8);
		if (!tree_has(tree, TABLE_GARBAGE, ROW(key_of_id(id))) ||
		    is_listed(rebuild, SCRATCH_LEFT_OUT, id))
			continue;
		find_origin(rebuild, id, &bytes, &write);
		if (rebuild_step(rebuild))
			rescue_manifest(rebuild, id, &manifest, &write);
	}
	tree_stop(&rows);
	text_free(&bytes);
}

/* False if an index shows what became of the upload. Else `record` is its own, if one has it. */
static bool is_unaccounted(struct rebuild *rebuild, const struct found_write *part,
                           struct text *record)
{
	uint64_t id = part->upload_id;
	if (is_listed(rebuild, SCRATCH_UNJOINED, id))
		return !rebuild->current || !tree_is_sound(rebuild->current->tree);
	if (has_manifest(rebuild, id) || is_listed(rebuild, SCRATCH_COMPLETED, id) ||
	    is_listed(rebuild, SCRATCH_LEFT_OUT, id))
		return false;
	struct upload_name buffer;
	struct str name = upload_name_of(&buffer, part->key, id);
	for (size_t i = 0; i < rebuild->site->source_count; i++) {
		const struct source *source = &rebuild->site->sources[i];
		enum status open =
			buckets_look_up(rebuild, i, part->bucket, uploads_space, name, record);
		if (!open)
			return !source->current;
		record->size = 0;
		enum status completed =
			tree_has(source->tree, TABLE_CONTENT, ROW(key_of_manifest(id)));
		bool names_are_whole = !tree_flaws(source->tree, TABLE_NAMES) &&
		                       !tree_flaws(source->tree, TABLE_BUCKETS);
		if (!tree_has(source->tree, TABLE_GARBAGE, ROW(key_of_id(id))) ||
		    (!completed && names_are_whole) ||
		    (open == STATUS_NOT_FOUND &&
		     (names_are_whole || completed == STATUS_NOT_FOUND) &&
		     claims_source_covers(source, part)))
			return false;
	}
	return true;
}

/* Deduplication gives an upload's object a later manifest, and leaves some of its parts' blobs. */
static bool was_deduplicated(struct rebuild *rebuild, const struct found_write *write)
{
	struct index_txn *txn = &rebuild->target.txn;
	struct bucket bucket;
	struct object_record object;
	struct str bytes;
	if (index_get(txn, TABLE_BUCKETS, write->bucket, &bytes) || bucket_decode(bytes, &bucket) ||
	    keys_get_object(txn, (struct object_name){&bucket, write->key}, &object) ||
	    object.manifest_id <= write->upload_id)
		return false;
	if (!write->part_number)
		return etag_equal(&write->etag, &object.info.etag);
	struct part_record part;
	for (uint32_t number = 0; !tables_next_part(txn, object.manifest_id, &number, &part);)
		if (part.info.number == write->part_number)
			return write->ended && etag_equal(&write->etag, &part.info.etag);
	return false;
}

static void rescue_upload(struct rebuild *rebuild, struct found_write *part, struct str record)
{
	struct upload_info upload;
	if (!upload_decode(record, &upload))
		part->headers = upload.attributes.headers;
	struct plan plan;
	plan_from_parts(rebuild, part->upload_id, &plan);
	struct problem why;
	problem_set(&why,
	            "a multipart upload has left %" PRIu32 " parts, %s, and nothing shows whether "
	            "it was completed with just these",
	            plan.info.part_count,
	            plan.has_gaps ? "with gaps between them" : "numbered from 1 without a gap");
	plan.info.modified_ms = max_u64(plan.info.modified_ms, part->written_ms);
	enum remote held = compare_plan(rebuild, part, &plan);
	if (held == REMOTE_SAME || held == REMOTE_NEWER) /* what eviction leaves of an object */
		rebuild->drained++;
	else if (plan.whole)
		shelve_plan(rebuild, part, part->upload_id, &plan, why.text);
	else
		site_report(rebuild->site, FINDING_LOST, part->bucket, part->key,
		            "no part of a multipart upload is whole on the drives: it was deleted "
		            "or is lost");
	plan_free(&plan);
}

void rescue_nameless(struct rebuild *rebuild)
{
	if (rebuild->current)
		rescue_manifests(rebuild);
	struct text bytes = {0}, record = {0};
	struct found_write part;
	for (uint64_t id = 0;
	     rebuild_step(rebuild) && remains_next_upload(rebuild, &id, &bytes, &part);) {
		record.size = 0;
		if (is_unaccounted(rebuild, &part, &record) && !was_deduplicated(rebuild, &part))
			rescue_upload(rebuild, &part, text_str(&record));
	}
	text_free(&bytes);
	text_free(&record);
}
