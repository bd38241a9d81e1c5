/* Which extents make an object: from any index's rows, since a manifest never changes, or the data.
 */
#include "repair/rebuild.h"

void plan_free(struct plan *plan)
{
	text_free(&plan->extents);
	text_free(&plan->parts);
	*plan = (struct plan){0};
}

static void add_part(struct plan *plan, struct checksum_state *md5, const struct part_record *part)
{
	struct text record = {0};
	part_encode(&record, part);
	wire_put_str(&plan->parts, text_str(&record), 4);
	text_free(&record);
	checksum_update(md5, part->info.etag.bytes, etag_size);
	plan->info.size += part->info.size;
	plan->info.modified_ms = max_u64(plan->info.modified_ms, part->info.modified_ms);
}

static void end_parts(struct plan *plan, struct checksum_state *md5)
{
	struct checksum sum = checksum_end(md5);
	memcpy(plan->info.etag.bytes, sum.bytes, etag_size);
	plan->info.etag.parts = (uint16_t)plan->info.part_count;
}

static bool find_manifest(struct rebuild *rebuild, uint64_t id, struct text *bytes,
                          struct manifest_record *manifest)
{
	for (size_t i = 0; i < rebuild->site->source_count; i++)
		if (!catalog_manifest(rebuild->site->sources[i].tree, id, bytes, manifest))
			return true;
	return false;
}

bool plan_find_manifest(struct rebuild *rebuild, uint64_t id, uint32_t *part_count)
{
	struct text bytes = {0};
	struct manifest_record manifest;
	bool found = find_manifest(rebuild, id, &bytes, &manifest);
	*part_count = found ? manifest.part_count : 0;
	text_free(&bytes);
	return found;
}

/* Completion renumbers the parts, so those of a source in which the upload was open do not count.
 */
static bool find_part(struct rebuild *rebuild, uint64_t id, uint32_t number, struct text *bytes,
                      struct part_record *part)
{
	for (size_t i = 0; i < rebuild->site->source_count; i++) {
		const struct source *source = &rebuild->site->sources[i];
		if ((source->current ||
		     !tree_has(source->tree, TABLE_CONTENT, ROW(key_of_manifest(id)))) &&
		    !catalog_part(source->tree, id, number, bytes, part))
			return true;
	}
	return false;
}

void plan_from_indexes(struct rebuild *rebuild, uint64_t manifest_id, uint32_t part_count,
                       struct plan *plan)
{
	struct text bytes = {0};
	struct manifest_record manifest;
	*plan = (struct plan){.info.part_count = part_count, .whole = part_count > 0};
	if (find_manifest(rebuild, manifest_id, &bytes, &manifest)) {
		text_append(&plan->extents, manifest.extents);
		plan->info.size = part_count ? 0 : extents_size(manifest.extents);
		plan->whole = true;
	}
	struct checksum_state md5;
	checksum_begin(&md5, CHECKSUM_MD5);
	for (uint32_t number = 1; number <= part_count; number++) {
		struct part_record part;
		if (!find_part(rebuild, manifest_id, number, &bytes, &part)) {
			plan->whole = false;
			continue;
		}
		plan->whole &= part.info.offset == plan->info.size;
		add_part(plan, &md5, &part);
	}
	end_parts(plan, &md5);
	text_free(&bytes);
}

struct part_prefix {
	char bytes[10];
};

static struct part_prefix prefix_of(uint64_t upload_id, uint64_t number)
{
	struct part_prefix prefix;
	wire_store(prefix.bytes, upload_id, 8);
	wire_store(prefix.bytes + 8, number, 2);
	return prefix;
}

/* Of the part's whole writes; with `etag`, of those that have it. */
static bool find_latest_part(struct rebuild *rebuild, uint64_t upload_id, uint64_t number,
                             const char *etag, struct text *extents, struct part_record *part)
{
	struct part_prefix key = prefix_of(upload_id, number);
	struct str prefix = {key.bytes, sizeof(key.bytes)};
	struct text bytes = {0}, found = {0};
	struct draft_cursor rows = {0};
	bool any = false;
	while (draft_next(&rebuild->scratch, SCRATCH_PARTS, prefix, &rows)) {
		struct found_write write;
		found.size = 0;
		if (!remains_write(rebuild, wire_load(rows.key.data + prefix.size, 8), &bytes,
		                   &write) ||
		    (etag && memcmp(etag, write.etag.bytes, etag_size)) ||
		    !remains_extents(rebuild, &write, &found) ||
		    (any && write.written_ms < part->info.modified_ms))
			continue;
		any = true;
		extents->size = 0;
		text_append(extents, text_str(&found));
		*part = (struct part_record){
			{write.part_number, 0, write.size, write.written_ms, write.etag},
			text_str(extents)};
	}
	text_free(&bytes);
	text_free(&found);
	return any;
}

void plan_from_parts(struct rebuild *rebuild, uint64_t upload_id, struct plan *plan)
{
	*plan = (struct plan){0};
	struct checksum_state md5;
	checksum_begin(&md5, CHECKSUM_MD5);
	struct text extents = {0};
	struct draft_cursor rows = {0};
	for (uint64_t last = 0;
	     draft_next(&rebuild->scratch, SCRATCH_PARTS, ROW(key_of_id(upload_id)), &rows);) {
		struct part_record part;
		uint64_t number = wire_load(rows.key.data + 8, 2);
		if (number == last)
			continue;
		last = number;
		bool found = find_latest_part(rebuild, upload_id, number, NULL, &extents, &part);
		plan->has_gaps |= !found || number != plan->info.part_count + 1;
		if (!found)
			continue;
		part.info.offset = plan->info.size;
		plan->info.part_count++;
		add_part(plan, &md5, &part);
	}
	end_parts(plan, &md5);
	plan->whole = plan->info.part_count > 0;
	text_free(&extents);
}

/* The list is written before the completion is judged, so it is judged again here. */
static void plan_from_list(struct rebuild *rebuild, const struct found_write *write,
                           struct plan *plan)
{
	*plan = (struct plan){.completion_id = write->id};
	struct text list = {0}, extents = {0};
	plan->whole = write->size &&
	              write->size <= (uint64_t)store_parts_max * part_list_entry_size &&
	              write->size % part_list_entry_size == 0 &&
	              remains_extents(rebuild, write, &plan->extents) &&
	              remains_read(rebuild, text_str(&plan->extents), &list);
	struct checksum_state md5;
	checksum_begin(&md5, CHECKSUM_MD5);
	for (struct wire in = {text_str(&list)}; plan->whole && in.rest.size;) {
		struct part_record part;
		uint64_t number = wire_get(&in, 2);
		const char *etag = wire_take(&in, etag_size).data;
		plan->whole = find_latest_part(rebuild, write->upload_id, number, etag, &extents,
		                               &part) &&
		              (!in.rest.size || part.info.size >= STORE_PART_SIZE_MIN);
		if (!plan->whole)
			break;
		part.info.offset = plan->info.size;
		plan->info.part_count++;
		add_part(plan, &md5, &part);
	}
	end_parts(plan, &md5);
	plan->info.modified_ms = write->written_ms;
	text_free(&list);
	text_free(&extents);
}

void plan_from_completion(struct rebuild *rebuild, uint64_t upload_id, const struct etag *etag,
                          struct plan *plan)
{
	*plan = (struct plan){0};
	struct part_prefix key = prefix_of(upload_id, 0);
	struct str prefix = {key.bytes, sizeof(key.bytes)};
	struct text bytes = {0};
	struct draft_cursor rows = {0};
	while (draft_next(&rebuild->scratch, SCRATCH_PARTS, prefix, &rows)) {
		struct found_write write;
		struct plan listed;
		if (!remains_write(rebuild, wire_load(rows.key.data + prefix.size, 8), &bytes,
		                   &write) ||
		    (etag && memcmp(etag->bytes, write.etag.bytes, etag_size)))
			continue;
		plan_from_list(rebuild, &write, &listed);
		plan_free(listed.whole ? plan : &listed);
		if (listed.whole)
			*plan = listed;
	}
	text_free(&bytes);
}

static void plan_from_write(struct rebuild *rebuild, uint64_t id, struct plan *plan)
{
	struct text bytes = {0};
	struct found_write write;
	*plan = (struct plan){0};
	plan->whole = remains_write(rebuild, id, &bytes, &write) &&
	              remains_extents(rebuild, &write, &plan->extents);
	plan->info.size = extents_size(text_str(&plan->extents));
	text_free(&bytes);
}

static bool fits(const struct plan *plan, const struct object_info *info)
{
	return plan->whole && plan->info.size == info->size &&
	       plan->info.part_count == info->part_count;
}

void plan_for_object(struct rebuild *rebuild, const struct object_record *object, struct plan *plan)
{
	const struct object_info *info = &object->info;
	plan_from_indexes(rebuild, object->manifest_id, info->part_count, plan);
	if ((plan->whole = fits(plan, info)))
		return;
	struct plan found;
	if (info->part_count)
		plan_from_completion(rebuild, object->manifest_id, &info->etag, &found);
	else
		plan_from_write(rebuild, object->manifest_id, &found);
	if (info->part_count && !found.whole)
		plan_from_parts(rebuild, object->manifest_id, &found);
	/* A multipart ETag is a digest of the parts' ETags, so it proves that these were chosen. */
	if (fits(&found, info) &&
	    (!info->part_count || !memcmp(found.info.etag.bytes, info->etag.bytes, etag_size))) {
		plan_free(plan);
		*plan = found;
		return;
	}
	plan_free(&found);
	if (info->part_count)
		draft_put(&rebuild->scratch, SCRATCH_UNJOINED, ROW(key_of_id(object->manifest_id)),
		          STR(""));
}
