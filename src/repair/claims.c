/* Decides which object each key gets, then installs the winners. */
#include "codec/date.h"
#include "repair/rebuild.h"

enum {
	/* The longest that a write is taken to wait between its last byte and its commit. */
	commit_delay_ms_max = 10 * 60 * 1000
};

bool claims_source_covers(const struct source *source, const struct found_write *write)
{
	return source->current || (write->id < source->newest_id &&
	                           write->written_ms + commit_delay_ms_max < source->newest_ms);
}

/* The current index is certain that no key holds this manifest. */
static bool is_dead(const struct rebuild *rebuild, uint64_t id)
{
	struct tree *tree = rebuild->current ? rebuild->current->tree : NULL;
	return tree &&
	       (tree_has(tree, TABLE_CONTENT, ROW(key_of_manifest(id))) == STATUS_NOT_FOUND ||
	        !tree_has(tree, TABLE_GARBAGE, ROW(key_of_id(id))));
}

/* A tombstone or a stub shows that the key has no object, even if its place cannot be read. */
static bool is_certain(struct rebuild *rebuild, size_t source, struct str bucket, struct str key)
{
	struct text record = {0};
	struct pending pending;
	bool certain =
		buckets_look_up(rebuild, source, bucket, objects_space, key, &record) !=
			STATUS_DAMAGED ||
		!buckets_look_up(rebuild, source, bucket, stubs_space, key, &record) ||
		(!tiers_find_pending(rebuild, source, bucket, key, &pending) && pending.tombstone);
	text_free(&record);
	return certain;
}

/* The first of the sources before `end` that is certain of the key, or `end`. */
static size_t find_judge(struct rebuild *rebuild, size_t end, struct str bucket, struct str key)
{
	size_t source = 0;
	while (source < end && !is_certain(rebuild, source, bucket, key))
		source++;
	return source;
}

static void put_claim(struct rebuild *rebuild, struct str bucket_name, struct str key,
                      const struct claim *claim)
{
	struct draft *scratch = &rebuild->scratch;
	struct bucket bucket = buckets_ensure(rebuild, bucket_name);
	struct text record = {0};
	object_encode(&record, &claim->object);
	wire_put(&record, claim->origin, 1);
	wire_put(&record, claim->source, 1);
	wire_put(&record, claim->since_ms, 8);
	if (rebuild_step(rebuild))
		draft_note(scratch, names_put(&scratch->txn, bucket.id, key, text_str(&record)));
	text_free(&record);
}

static enum status decode_claim(struct str bytes, struct claim *claim)
{
	struct wire in = {bytes};
	struct str object = wire_take(&in, bytes.size - (1 + 1 + 8));
	claim->origin = (enum origin)wire_get(&in, 1);
	claim->source = wire_get(&in, 1);
	claim->since_ms = wire_get(&in, 8);
	return object_decode(object, &claim->object);
}

static struct claim claim_of(const struct rebuild *rebuild, size_t source)
{
	bool current = rebuild->site->sources[source].current;
	return (struct claim){current ? ORIGIN_CURRENT_INDEX : ORIGIN_OLDER_INDEX, source};
}

static void claim_from_index(struct rebuild *rebuild, size_t source, const struct bucket *bucket)
{
	const struct source *from = &rebuild->site->sources[source];
	struct catalog_cursor names;
	catalog_scan(&names, from->tree, objects_space(bucket));
	while (rebuild_step(rebuild) && catalog_next(&names)) {
		struct claim claim = claim_of(rebuild, source);
		struct pending pending;
		site_progress(rebuild->site, "reading names", names.rows, 0);
		if (object_decode(names.record, &claim.object) || !key_is_valid(names.name) ||
		    find_judge(rebuild, source, bucket->name, names.name) != source ||
		    (!from->current && is_dead(rebuild, claim.object.manifest_id)))
			continue;
		if (!from->current &&
		    !tiers_find_pending(rebuild, source, bucket->name, names.name, &pending))
			claim.since_ms = pending.since_ms;
		put_claim(rebuild, bucket->name, names.name, &claim);
	}
	catalog_stop(&names);
}

/* Whether a fresher source knows what became of a delete, or any up to its own has the key. */
static bool is_overruled(struct rebuild *rebuild, size_t source, struct str bucket, struct str key)
{
	struct text record = {0};
	bool overruled = false;
	for (size_t i = 0; !overruled && i <= source; i++)
		overruled = !buckets_look_up(rebuild, i, bucket, objects_space, key, &record) ||
		            (i < source &&
		             (!buckets_look_up(rebuild, i, bucket, stubs_space, key, &record) ||
		              buckets_look_up(rebuild, i, bucket, pending_space, key, &record) !=
		                      STATUS_DAMAGED));
	text_free(&record);
	return overruled;
}

static void claim_tombstones(struct rebuild *rebuild, size_t source, const struct bucket *bucket)
{
	struct catalog_cursor names;
	catalog_scan(&names, rebuild->site->sources[source].tree, pending_space(bucket));
	while (rebuild_step(rebuild) && catalog_next(&names)) {
		struct pending pending;
		if (pending_decode(names.record, &pending) || !pending.tombstone ||
		    !key_is_valid(names.name) ||
		    is_overruled(rebuild, source, bucket->name, names.name))
			continue;
		struct claim claim = claim_of(rebuild, source);
		claim.object = (struct object_record){TOMBSTONE, {.modified_ms = pending.since_ms}};
		put_claim(rebuild, bucket->name, names.name, &claim);
	}
	catalog_stop(&names);
}

/* What has claimed the write's key so far. Its strings are in `bytes`. */
static bool find_rival(struct rebuild *rebuild, const struct found_write *write, struct text *bytes,
                       struct claim *rival)
{
	struct bucket bucket;
	struct str record;
	if (!draft_get(&rebuild->target, TABLE_BUCKETS, write->bucket, bytes) ||
	    bucket_decode(text_str(bytes), &bucket) || rebuild->scratch.failure ||
	    names_get(&rebuild->scratch.txn, bucket.id, write->key, &record))
		return false;
	bytes->size = 0;
	text_append(bytes, record);
	return !decode_claim(text_str(bytes), rival);
}

/* A fetched object's time is that of another clock, so there the backing store decides. */
static bool is_later(const struct object_record *object, uint64_t id, uint64_t written_ms)
{
	return !object->mark.fetched &&
	       (object->info.modified_ms > written_ms ||
	        (object->info.modified_ms == written_ms && object->manifest_id > id));
}

/* Whether the key is claimed for this very manifest, or for something later. */
static bool is_outdone(struct rebuild *rebuild, const struct found_write *write)
{
	struct text bytes = {0};
	struct claim rival;
	bool claimed = find_rival(rebuild, write, &bytes, &rival);
	text_free(&bytes);
	return claimed && (rival.object.manifest_id == write->id ||
	                   is_later(&rival.object, write->id, write->written_ms));
}

/* Whether the write that made this manifest may be what its key holds, for all the indexes know. */
static bool may_be_live(struct rebuild *rebuild, const struct found_write *write, uint64_t id)
{
	const struct site *site = rebuild->site;
	if (is_dead(rebuild, id))
		return false;
	size_t judge = find_judge(rebuild, site->source_count, write->bucket, write->key);
	if (judge == site->source_count)
		return true;
	const struct source *source = &site->sources[judge];
	/* An upload may be completed long after its parts were sent. */
	return !(write->part_number ? source->current : claims_source_covers(source, write)) &&
	       tree_has(source->tree, TABLE_CONTENT, ROW(key_of_manifest(id))) != STATUS_OK;
}

/* Writes are met in the order in which they began, and so either of two may be the later one. */
static void claim_from_drives(struct rebuild *rebuild, const struct found_write *write,
                              const struct object_record *object)
{
	uint64_t id = object->manifest_id;
	struct text bytes = {0};
	struct claim claim = {ORIGIN_DRIVES, .object = *object}, rival;
	bool claimed = find_rival(rebuild, write, &bytes, &rival);
	bool same = claimed && rival.object.manifest_id == id;
	if (!claimed || (!same && !is_later(&rival.object, id, object->info.modified_ms))) {
		uint32_t part_count;
		bool doubtful = write->conditional && !plan_find_manifest(rebuild, id, &part_count);
		if (doubtful && claimed)
			rescue_displaced(rebuild, write, &rival);
		claim.origin = doubtful ? ORIGIN_DOUBTFUL_WRITE : ORIGIN_DRIVES;
		put_claim(rebuild, write->bucket, write->key, &claim);
	} else if (!same && rival.origin == ORIGIN_DOUBTFUL_WRITE) {
		rescue_displaced(rebuild, write, &claim);
	}
	text_free(&bytes);
}

/* Claims the whole writes, or else reports the broken ones that would have won. */
static void visit_writes(struct rebuild *rebuild, bool whole)
{
	struct text bytes = {0}, extents = {0};
	struct draft_cursor rows = {0};
	uint64_t count = 0;
	while (rebuild_step(rebuild) &&
	       draft_next(&rebuild->scratch, SCRATCH_WRITES, STR(""), &rows)) {
		struct found_write write;
		extents.size = 0;
		site_progress(rebuild->site, "weighing writes", ++count, 0);
		if (!remains_write(rebuild, wire_load(rows.key.data, 8), &bytes, &write) ||
		    write.upload_id || write.cached ||
		    remains_extents(rebuild, &write, &extents) != whole ||
		    !may_be_live(rebuild, &write, write.id))
			continue;
		struct object_record object = {
			write.id,
			{write.size, write.written_ms, write.etag, .attributes = {write.headers}}};
		if (whole)
			claim_from_drives(rebuild, &write, &object);
		else if (!is_outdone(rebuild, &write))
			site_report(rebuild->site, FINDING_LOST, write.bucket, write.key,
			            "only pieces of the write of %s are on the drives: it was cut "
			            "short, "
			            "deleted or is lost. What the key holds, if anything, is older",
			            date_format_iso(write.written_ms).text);
	}
	draft_stop(&rows);
	text_free(&bytes);
	text_free(&extents);
}

static bool is_still_open(struct rebuild *rebuild, const struct found_write *write)
{
	struct upload_name name;
	struct text record = {0};
	bool open = rebuild->current &&
	            !buckets_look_up(rebuild, 0, write->bucket, uploads_space,
	                             upload_name_of(&name, write->key, write->upload_id), &record);
	text_free(&record);
	return open;
}

/* Which parts made the object is told by a manifest in any index, or by the list on the drives. */
static void claim_completed_uploads(struct rebuild *rebuild)
{
	struct text bytes = {0};
	struct found_write write;
	for (uint64_t id = 0;
	     rebuild_step(rebuild) && remains_next_upload(rebuild, &id, &bytes, &write);) {
		uint32_t part_count;
		struct plan plan = {0};
		if (plan_find_manifest(rebuild, id, &part_count))
			plan_from_indexes(rebuild, id, part_count, &plan);
		if (!plan.whole && !is_still_open(rebuild, &write)) {
			plan_free(&plan);
			plan_from_completion(rebuild, id, NULL, &plan);
			if (plan.whole)
				remains_write(rebuild, plan.completion_id, &bytes, &write);
		}
		struct object_record object = {id, plan.info};
		object.info.attributes.headers = write.headers;
		if (plan.whole)
			draft_put(&rebuild->scratch, SCRATCH_COMPLETED, ROW(key_of_id(id)),
			          STR(""));
		if (plan.whole && may_be_live(rebuild, &write, id))
			claim_from_drives(rebuild, &write, &object);
		plan_free(&plan);
	}
	text_free(&bytes);
}

static void install_claim(struct rebuild *rebuild, const struct standing *standing,
                          struct object_name name, struct str record)
{
	struct claim claim;
	const struct object_record *object = &claim.object;
	if (!draft_note(&rebuild->scratch, decode_claim(record, &claim)))
		return;
	enum verdict verdict = tiers_judge(rebuild, standing, name, &claim);
	if (verdict == VERDICT_DROP)
		draft_put(&rebuild->scratch, SCRATCH_LEFT_OUT, ROW(key_of_id(object->manifest_id)),
		          STR(""));
	if (verdict == VERDICT_DROP || verdict == VERDICT_SKIP || rebuild->failed)
		return;
	struct plan plan = {0};
	if (object->manifest_id == TOMBSTONE) {
		install_tombstone(rebuild, name);
	} else {
		plan_for_object(rebuild, object, &plan);
		if (verdict == VERDICT_SHELVE)
			rescue_doubtful(rebuild, name, object, &plan);
		else if (install_object(rebuild, name, object, &plan,
		                        claim.origin == ORIGIN_CURRENT_INDEX))
			rebuild->salvaged += claim.origin >= ORIGIN_DRIVES;
	}
	if (standing->backed)
		tiers_keep_place(rebuild, name, &claim);
	plan_free(&plan);
}

static void install_claims(struct rebuild *rebuild, const struct bucket *bucket)
{
	struct names_cursor names = {&rebuild->scratch.txn, bucket->id};
	struct standing standing = tiers_standing(rebuild, bucket);
	struct text after = {0}, claim = {0};
	while (rebuild_step(rebuild)) {
		enum status status = names_seek(&names, text_str(&after));
		if (status == STATUS_NOT_FOUND || !draft_note(&rebuild->scratch, status))
			break;
		after.size = claim.size = 0;
		text_append(&claim, names.record);
		text_append(&after, names.name);
		install_claim(rebuild, &standing, (struct object_name){bucket, text_str(&after)},
		              text_str(&claim));
		text_append_char(&after, 0);
	}
	text_free(&after);
	text_free(&claim);
}

/* An upload that is open in an older index may have been completed since: see rescue.c. */
static void restore_uploads(struct rebuild *rebuild, const struct bucket *old)
{
	struct bucket bucket = buckets_ensure(rebuild, old->name);
	struct catalog_cursor names;
	catalog_scan(&names, rebuild->current->tree, uploads_space(old));
	while (rebuild_step(rebuild) && catalog_next(&names))
		install_upload(rebuild,
		               (struct object_name){&bucket, catalog_upload_key(names.name)},
		               names.record);
	catalog_stop(&names);
}

void claims_restore(struct rebuild *rebuild)
{
	struct draft_cursor rows = {0};
	struct bucket bucket;
	for (size_t source = 0; source < rebuild->site->source_count; source++)
		while (buckets_next(rebuild, source, &rows, &bucket)) {
			claim_from_index(rebuild, source, &bucket);
			claim_tombstones(rebuild, source, &bucket);
		}
	visit_writes(rebuild, true);
	claim_completed_uploads(rebuild);
	visit_writes(rebuild, false);

	while (buckets_next_restored(rebuild, &rows, &bucket))
		install_claims(rebuild, &bucket);
	while (rebuild->current && buckets_next(rebuild, 0, &rows, &bucket))
		restore_uploads(rebuild, &bucket);
}
