#include "repair/catalog.h"

#include "base/pairs.h"

enum {
	space_size = 8,
	link_key_size = space_size + name_segment_size + 1
};

enum status catalog_store(struct tree *tree, struct store_record *store)
{
	struct text bytes = {0};
	enum status status = tree_get(tree, TABLE_META, META_STORE, &bytes);
	if (!status)
		status = store_decode(text_str(&bytes), store);
	text_free(&bytes);
	return status;
}

bool catalog_check_format(struct tree *tree, const char *path, struct problem *problem)
{
	struct text bytes = {0};
	bool known = tree_get(tree, TABLE_META, META_STORE, &bytes) ||
	             store_check_format(text_str(&bytes), path, problem);
	text_free(&bytes);
	return known;
}

enum status catalog_number(struct tree *tree, struct str name, uint64_t *number)
{
	struct text bytes = {0};
	enum status status = tree_get(tree, TABLE_META, name, &bytes);
	if (!status)
		status = number_decode(text_str(&bytes), number);
	if (status)
		*number = 0;
	text_free(&bytes);
	return status;
}

enum status catalog_name(struct tree *tree, uint64_t space, struct str name, struct text *bytes)
{
	for (;; name = str_skip(name, name_segment_size)) {
		char key[link_key_size] = {0};
		wire_store(key, space, space_size);
		memcpy(key + space_size, name.data, min_u64(name.size, name_segment_size));
		size_t size = min_u64(space_size + name.size, link_key_size);
		enum status status = tree_get(tree, TABLE_NAMES, (struct str){key, size}, bytes);
		if (status || size < link_key_size ||
		    (status = number_decode(text_str(bytes), &space)))
			return status;
	}
}

enum status catalog_blob(struct tree *tree, uint64_t id, struct text *bytes,
                         struct blob_record *blob)
{
	enum status status = tree_get(tree, TABLE_CONTENT, ROW(key_of_blob(id)), bytes);
	return status ? status : blob_decode(text_str(bytes), blob);
}

enum status catalog_manifest(struct tree *tree, uint64_t id, struct text *bytes,
                             struct manifest_record *manifest)
{
	enum status status = tree_get(tree, TABLE_CONTENT, ROW(key_of_manifest(id)), bytes);
	return status ? status : manifest_decode(text_str(bytes), manifest);
}

enum status catalog_part(struct tree *tree, uint64_t id, uint32_t number, struct text *bytes,
                         struct part_record *part)
{
	enum status status = tree_get(tree, TABLE_CONTENT, ROW(key_of_part(id, number)), bytes);
	return status ? status : part_decode(text_str(bytes), part);
}

struct str catalog_backing(const struct bucket *bucket)
{
	return pairs_find(bucket->settings, STR("backing"));
}

enum status catalog_backlog(struct tree *tree, const struct bucket *bucket, struct backlog *backlog)
{
	struct text bytes = {0};
	enum status status = tree_get(tree, TABLE_TIER,
	                              TIER_ROW(tier_key_of(TIER_ROW_BACKLOG, bucket->id)), &bytes);
	if (status || (status = backlog_decode(text_str(&bytes), backlog)))
		*backlog = (struct backlog){0};
	text_free(&bytes);
	return status;
}

uint64_t catalog_next_sequence(struct tree *tree)
{
	struct text bytes = {0};
	uint64_t sequence;
	if (tree_get(tree, TABLE_TIER, TIER_PREFIX(TIER_ROW_SEQUENCE), &bytes) ||
	    number_decode(text_str(&bytes), &sequence))
		sequence = 1;
	text_free(&bytes);
	return sequence;
}

bool catalog_is_copy(const struct backlog *backlog, const struct tier_mark *mark)
{
	return mark->clean &&
	       (mark->epoch == backlog->epoch || backlog->rework == REWORK_DROP_CLEAN ||
	        (backlog->rework == REWORK_KEEP_WRITTEN && mark->fetched));
}

char catalog_kind_of(struct str key)
{
	if (key.size == key_of_blob(0).size && (key.data[8] == 'B' || key.data[8] == 'M'))
		return key.data[8];
	return key.size == key_of_part(0, 0).size && key.data[8] == 'P' ? 'P' : 0;
}

void catalog_scan_parts(struct tree_cursor *cursor, struct tree *tree, uint64_t id)
{
	tree_scan(cursor, tree, TABLE_CONTENT, str_head(ROW(key_of_part(id, 0)), 9));
}

enum status catalog_visit_extents(struct tree *tree, const struct object_record *object,
                                  enum status (*visit)(struct extent extent, void *context),
                                  void *context)
{
	struct text bytes = {0};
	struct manifest_record manifest = {0};
	enum status status =
		must_exist(catalog_manifest(tree, object->manifest_id, &bytes, &manifest));
	if (manifest.part_count != object->info.part_count)
		status = STATUS_DAMAGED;
	uint64_t offset = 0;
	for (uint32_t number = 1; !status && number <= max_u64(manifest.part_count, 1); number++) {
		struct part_record part = {{.size = object->info.size}, manifest.extents};
		if (manifest.part_count)
			status = must_exist(
				catalog_part(tree, object->manifest_id, number, &bytes, &part));
		if (status || part.info.offset != offset ||
		    extents_size(part.extents) != part.info.size)
			status = STATUS_DAMAGED;
		for (struct extent extent; !status && extent_next(&part.extents, &extent);)
			status = visit(extent, context);
		offset += part.info.size;
	}
	text_free(&bytes);
	return status || offset == object->info.size ? status : STATUS_DAMAGED;
}

void catalog_scan(struct catalog_cursor *cursor, struct tree *tree, uint64_t space)
{
	cursor->rows = 0;
	cursor->depth = 1;
	tree_scan(&cursor->levels[0], tree, TABLE_NAMES, ROW(key_of_id(space)));
}

bool catalog_next(struct catalog_cursor *cursor)
{
	while (cursor->depth) {
		struct tree_cursor *level = &cursor->levels[cursor->depth - 1];
		if (!tree_next(level)) {
			cursor->depth--;
			continue;
		}
		cursor->rows++;
		size_t before = (cursor->depth - 1) * name_segment_size;
		struct str segment = str_head(str_skip(level->key, space_size), name_segment_size);
		memcpy(cursor->bytes + before, segment.data, segment.size);
		if (level->key.size < link_key_size) {
			cursor->name = (struct str){cursor->bytes, before + segment.size};
			cursor->record = level->value;
			return true;
		}
		uint64_t inner;
		if (cursor->depth < name_depth_max && !number_decode(level->value, &inner))
			tree_scan(&cursor->levels[cursor->depth++], level->tree, TABLE_NAMES,
			          ROW(key_of_id(inner)));
	}
	return false;
}

void catalog_stop(struct catalog_cursor *cursor)
{
	while (cursor->depth)
		tree_stop(&cursor->levels[--cursor->depth]);
}
