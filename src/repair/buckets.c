/* Buckets are matched between sources by name, and get new ids in the new index. */
#include "base/clock.h"
#include "repair/rebuild.h"
#include "store/shrink_rows.h"

struct space_key {
	char bytes[1 + index_key_size_max];
};

static struct str space_key_of(struct space_key *key, size_t source, struct str bucket)
{
	key->bytes[0] = (char)source;
	memcpy(key->bytes + 1, bucket.data, bucket.size);
	return (struct str){key->bytes, 1 + bucket.size};
}

static bool find_space(struct rebuild *rebuild, size_t source, struct str bucket, uint64_t *space)
{
	struct space_key key;
	struct text value = {0};
	bool found = draft_get(&rebuild->scratch, SCRATCH_SPACES,
	                       space_key_of(&key, source, bucket), &value);
	*space = wire_load(value.data, value.size);
	text_free(&value);
	return found;
}

static void set_space(struct rebuild *rebuild, size_t source, struct str bucket, uint64_t space)
{
	struct space_key key;
	draft_put(&rebuild->scratch, SCRATCH_SPACES, space_key_of(&key, source, bucket),
	          ROW(key_of_id(space)));
}

bool buckets_next(struct rebuild *rebuild, size_t source, struct draft_cursor *cursor,
                  struct bucket *bucket)
{
	char prefix = (char)source;
	if (!draft_next(&rebuild->scratch, SCRATCH_SPACES, (struct str){&prefix, 1}, cursor))
		return false;
	*bucket = (struct bucket){wire_load(cursor->value.data, 8),
	                          str_skip(text_str(&cursor->key), 1)};
	return true;
}

bool buckets_next_restored(struct rebuild *rebuild, struct draft_cursor *cursor,
                           struct bucket *bucket)
{
	while (draft_next(&rebuild->target, TABLE_BUCKETS, STR(""), cursor)) {
		bucket->name = text_str(&cursor->key);
		if (draft_note(&rebuild->target, bucket_decode(text_str(&cursor->value), bucket)))
			return true;
	}
	return false;
}

bool buckets_find(struct rebuild *rebuild, size_t source, struct str name, struct bucket *bucket)
{
	*bucket = (struct bucket){.name = name};
	return find_space(rebuild, source, name, &bucket->id);
}

enum status buckets_look_up(struct rebuild *rebuild, size_t source, struct str bucket,
                            uint64_t (*space_of)(const struct bucket *bucket), struct str name,
                            struct text *record)
{
	struct tree *tree = rebuild->site->sources[source].tree;
	struct bucket found;
	if (buckets_find(rebuild, source, bucket, &found))
		return catalog_name(tree, space_of(&found), name, record);
	return tree_has(tree, TABLE_BUCKETS, bucket) == STATUS_NOT_FOUND ? STATUS_NOT_FOUND
	                                                                 : STATUS_DAMAGED;
}

static void create(struct rebuild *rebuild, struct bucket *bucket)
{
	struct draft *target = &rebuild->target;
	if (target->failure ||
	    !draft_note(target, names_new_spaces(&target->txn, bucket_space_count, &bucket->id)))
		return;
	struct text record = {0};
	bucket_encode(&record, bucket);
	if (draft_note(target, tables_put(&target->txn, TABLE_BUCKETS, bucket->name, &record)))
		draft_note(target,
		           tables_put_usage(&target->txn, bucket->id, &(struct bucket_usage){0}));
	/* No row of that table is taken over: each object is queued again as it is installed. */
	if (!target->failure)
		draft_note(target, shrink_rows_configure(&target->txn, bucket));
}

struct bucket buckets_ensure(struct rebuild *rebuild, struct str name)
{
	struct text bytes = {0};
	struct bucket bucket = {.created_ms = clock_wall_ms(), .name = name};
	if (draft_get(&rebuild->target, TABLE_BUCKETS, name, &bytes)) {
		draft_note(&rebuild->target, bucket_decode(text_str(&bytes), &bucket));
	} else {
		create(rebuild, &bucket);
		site_report(rebuild->site, FINDING_UNCERTAIN, name, STR_NONE,
		            "no index has this bucket's record: it is made anew, with default "
		            "settings and no backing store. If it had one, take "
		            "care. " BACKING_WARNING);
	}
	bucket.settings = STR("");
	text_free(&bytes);
	return bucket;
}

static bool is_decided_before(struct rebuild *rebuild, size_t source, struct str bucket)
{
	for (size_t i = 0; i < source; i++)
		if (tree_has(rebuild->site->sources[i].tree, TABLE_BUCKETS, bucket) !=
		    STATUS_DAMAGED)
			return true;
	return false;
}

static void read_rows(struct rebuild *rebuild, size_t source)
{
	struct tree_cursor rows;
	tree_scan(&rows, rebuild->site->sources[source].tree, TABLE_BUCKETS, STR(""));
	while (tree_next(&rows)) {
		struct bucket bucket = {.name = rows.key};
		if (bucket_decode(rows.value, &bucket) ||
		    bucket.name.size > store_bucket_name_size_max)
			continue;
		set_space(rebuild, source, bucket.name, bucket.id);
		if (!is_decided_before(rebuild, source, bucket.name))
			create(rebuild, &bucket);
	}
}

static bool lacks(struct rebuild *rebuild, size_t source, struct str bucket)
{
	uint64_t space;
	return tree_has(rebuild->site->sources[source].tree, TABLE_BUCKETS, bucket) ==
	               STATUS_DAMAGED &&
	       !find_space(rebuild, source, bucket, &space);
}

/* No id is ever that of two buckets, and a usage row shows that the bucket was still there. */
static void borrow_spaces(struct rebuild *rebuild, size_t source)
{
	struct tree *tree = rebuild->site->sources[source].tree;
	for (size_t other = 0; other < rebuild->site->source_count; other++) {
		struct draft_cursor rows = {0};
		for (struct bucket bucket; buckets_next(rebuild, other, &rows, &bucket);)
			if (lacks(rebuild, source, bucket.name) &&
			    !tree_has(tree, TABLE_USAGE, ROW(key_of_id(bucket.id))))
				set_space(rebuild, source, bucket.name, bucket.id);
	}
}

/* An object that was never copied or renamed lies in the bucket that its descriptor names. */
static bool names_its_bucket(struct rebuild *rebuild, struct tree *tree, struct str key,
                             struct str record, struct text *bytes, struct found_write *write)
{
	struct object_record object;
	struct manifest_record manifest;
	if (object_decode(record, &object) ||
	    catalog_manifest(tree, object.manifest_id, bytes, &manifest) ||
	    manifest.references != 1)
		return false;
	uint64_t upload_id = object.manifest_id - 1;
	if (object.info.part_count ? !remains_next_upload(rebuild, &upload_id, bytes, write) ||
	                                     upload_id != object.manifest_id
	                           : !remains_write(rebuild, object.manifest_id, bytes, write))
		return false;
	return str_equal(write->key, key);
}

static void deduce_space(struct rebuild *rebuild, size_t source, uint64_t space)
{
	struct tree *tree = rebuild->site->sources[source].tree;
	struct text bytes = {0}, name = {0};
	bool agreed = true;
	struct catalog_cursor names;
	for (catalog_scan(&names, tree, space); agreed && catalog_next(&names);) {
		struct found_write write;
		if (!names_its_bucket(rebuild, tree, names.name, names.record, &bytes, &write))
			continue;
		if (!name.size)
			text_append(&name, write.bucket);
		agreed = str_equal(write.bucket, text_str(&name));
	}
	catalog_stop(&names);
	if (agreed && name.size && lacks(rebuild, source, text_str(&name)))
		set_space(rebuild, source, text_str(&name), space);
	text_free(&bytes);
	text_free(&name);
}

static bool is_placed(struct rebuild *rebuild, size_t source, uint64_t space)
{
	bool placed = false;
	struct draft_cursor rows = {0};
	for (struct bucket bucket; buckets_next(rebuild, source, &rows, &bucket);)
		placed |= bucket.id == space;
	return placed;
}

static void find_lost_spaces(struct rebuild *rebuild, size_t source)
{
	borrow_spaces(rebuild, source);
	struct tree_cursor rows;
	tree_scan(&rows, rebuild->site->sources[source].tree, TABLE_USAGE, STR(""));
	while (tree_next(&rows))
		if (rows.key.size == 8 && !is_placed(rebuild, source, wire_load(rows.key.data, 8)))
			deduce_space(rebuild, source, wire_load(rows.key.data, 8));
}

/* Only from a current index: an old lifecycle rule would delete what no one now asks it to. */
static void restore_documents(struct rebuild *rebuild, size_t source, const struct bucket *old)
{
	const struct source *from = &rebuild->site->sources[source];
	struct text bytes = {0}, key = {0};
	struct bucket bucket;
	struct tree_cursor rows;
	for (tree_scan(&rows, from->tree, TABLE_USAGE, ROW(key_of_id(old->id)));
	     tree_next(&rows);) {
		if (rows.key.size == 8 ||
		    !draft_get(&rebuild->target, TABLE_BUCKETS, old->name, &bytes) ||
		    bucket_decode(text_str(&bytes), &bucket))
			continue;
		struct str name = str_skip(rows.key, 8);
		key.size = 0;
		wire_put(&key, bucket.id, 8);
		text_append(&key, name);
		if (from->current)
			draft_put(&rebuild->target, TABLE_USAGE, text_str(&key), rows.value);
		else if (!draft_get(&rebuild->target, TABLE_USAGE, text_str(&key), NULL) &&
		         (!rebuild->current || tree_has(rebuild->current->tree, TABLE_USAGE,
		                                        rows.key) == STATUS_DAMAGED))
			site_report(
				rebuild->site, FINDING_LOST, old->name, STR_NONE,
				"its %.*s rules are only in %s, which may be out of date: set them "
				"again if they are still wanted",
				STR_ARG(name), from->name);
	}
	text_free(&bytes);
	text_free(&key);
}

void buckets_restore(struct rebuild *rebuild)
{
	const struct site *site = rebuild->site;
	for (size_t i = 0; i < site->source_count; i++)
		read_rows(rebuild, i);
	for (size_t i = 0; i < site->source_count; i++) {
		if (tree_flaws(site->sources[i].tree, TABLE_BUCKETS))
			find_lost_spaces(rebuild, i);
		struct draft_cursor rows = {0};
		for (struct bucket bucket; buckets_next(rebuild, i, &rows, &bucket);) {
			if (site->sources[i].current)
				buckets_ensure(rebuild, bucket.name);
			restore_documents(rebuild, i, &bucket);
		}
	}
}
