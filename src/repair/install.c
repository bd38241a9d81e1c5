/* Puts objects in the new index, each blob at a place where it verifies if there is one. */
#include <inttypes.h>
#include <sys/stat.h>

#include "repair/rebuild.h"
#include "store/content.h"

/* What became of a blob or an object. A lower number is a better one. */
enum fate {
	FATE_WHOLE,
	FATE_DAMAGED, /* or on a retired drive */
	FATE_GONE,    /* its file is no longer on its drive */
	FATE_UNKNOWN, /* there is no record of it */
};

/* `best` is a fate, then the record that goes with it. */
static void consider(struct rebuild *rebuild, uint64_t id, struct str record, struct text *best)
{
	struct blob_record blob;
	struct descriptor descriptor;
	if (best->data[0] == FATE_WHOLE || blob_decode(record, &blob))
		return;
	enum status status = data_verify(&rebuild->reader, &blob);
	if (!blob.size &&
	    (!data_describe(&rebuild->reader, &blob, &descriptor) || descriptor.blob_id != id))
		return;
	if (status == STATUS_BUSY)
		rebuild->failed = !problem_set(rebuild->site->problem, "cannot open %s",
		                               rebuild->reader.fault.text);
	enum fate fate = !status                      ? FATE_WHOLE
	                 : status == STATUS_NOT_FOUND ? FATE_GONE
	                                              : FATE_DAMAGED;
	if (fate >= (enum fate)best->data[0])
		return;
	best->size = 0;
	wire_put(best, fate, 1);
	text_append(best, record);
}

/* `blob` is set unless the fate is unknown. */
static enum fate locate(struct rebuild *rebuild, uint64_t id, struct text *best,
                        struct blob_record *blob)
{
	struct row_key row = key_of_blob(id);
	struct str key = row_key_str(&row);
	if (!draft_get(&rebuild->scratch, SCRATCH_PLACES, key, best)) {
		struct text record = {0};
		best->size = 0;
		wire_put(best, FATE_UNKNOWN, 1);
		for (size_t i = 0; i < rebuild->site->source_count; i++)
			if (!tree_get(rebuild->site->sources[i].tree, TABLE_CONTENT, key, &record))
				consider(rebuild, id, text_str(&record), best);
		if (draft_get(&rebuild->scratch, SCRATCH_FOUND_BLOBS, key, &record))
			consider(rebuild, id, text_str(&record), best);
		draft_put(&rebuild->scratch, SCRATCH_PLACES, key, text_str(best));
		text_free(&record);
	}
	return blob_decode(str_skip(text_str(best), 1), blob) ? FATE_UNKNOWN
	                                                      : (enum fate)best->data[0];
}

struct assessment {
	bool any_damage, any_data;
};

static void assess(struct rebuild *rebuild, struct str extents, struct assessment *assessment)
{
	struct text bytes = {0};
	for (struct extent extent; extent_next(&extents, &extent);) {
		struct blob_record blob;
		enum fate fate = locate(rebuild, extent.blob_id, &bytes, &blob);
		assessment->any_data |= fate <= FATE_DAMAGED;
		if (!extent.size ||
		    (fate == FATE_WHOLE && (uint64_t)extent.offset + extent.size <= blob.size))
			continue;
		/* The damage may lie outside this range of the blob. */
		assessment->any_damage |= fate != FATE_DAMAGED ||
		                          data_read(&rebuild->reader, &blob, extent, NULL, NULL);
	}
	text_free(&bytes);
}

static uint64_t file_bytes_of(const struct rebuild *rebuild, const struct place *place)
{
	const struct folder *folder = rebuild->site->drives[place->file.drive];
	struct stat about;
	return folder && !fstatat(folder->file, file_path_of(place->file).text, &about, 0)
	               ? (uint64_t)about.st_size
	               : (uint64_t)place->offset + place->footprint;
}

static enum status hold_blob(struct rebuild *rebuild, struct extent extent, struct blob_record blob)
{
	uint64_t id = extent.blob_id;
	struct index_txn *txn = &rebuild->target.txn;
	struct blob_record held;
	enum status status = tables_get_blob(txn, id, &held);
	blob.references = status ? 1 : held.references + 1;
	int64_t shared_bytes = (int64_t)extent.size - (status ? blob.size : 0);
	if (status == STATUS_NOT_FOUND) {
		struct pack_record pack;
		const struct place *place = &blob.place;
		bool first = tables_get_pack(txn, place->file.id, &pack) == STATUS_NOT_FOUND;
		status = first ? tables_list_id(txn, TABLE_RESERVED, place->file.id) : STATUS_OK;
		if (!status && first) /* the blob had left it, but this copy is the better one */
			status = end_of_rows(index_delete(txn, TABLE_DEAD_FILES,
			                                  ROW(key_of_id(place->file.id))));
		if (!status)
			status = content_claim_blob(txn, &blob,
			                            first ? file_bytes_of(rebuild, place) : 0);
	}
	if (!status)
		status = content_count_saved(txn, META_SHARED_BYTES, shared_bytes);
	return status ? status : tables_put_blob(txn, id, &blob);
}

/* `held` is what the manifest may name. */
static void hold_blobs(struct rebuild *rebuild, struct str extents, struct text *held)
{
	struct text bytes = {0};
	held->size = 0;
	for (struct extent extent; !rebuild->target.failure && extent_next(&extents, &extent);) {
		struct blob_record blob;
		if (locate(rebuild, extent.blob_id, &bytes, &blob) != FATE_UNKNOWN)
			draft_note(&rebuild->target, hold_blob(rebuild, extent, blob));
		else if (extent.size)
			extent.blob_id = LOST_BLOB;
		else
			continue;
		extent_append(held, extent);
	}
	text_free(&bytes);
}

static void put_part(struct rebuild *rebuild, uint64_t id, uint32_t number, struct part_record part)
{
	struct draft *target = &rebuild->target;
	struct text held = {0};
	hold_blobs(rebuild, part.extents, &held);
	part.extents = text_str(&held);
	if (!target->failure)
		draft_note(target, tables_put_part(&target->txn, id, number, &part));
	text_free(&held);
}

static bool next_part(struct wire *parts, struct part_record *part)
{
	return parts->rest.size && !part_decode(wire_get_str(parts, 4), part);
}

static void put_manifest(struct rebuild *rebuild, const struct object_record *object,
                         const struct plan *plan)
{
	struct draft *target = &rebuild->target;
	struct wire parts = {text_str(&plan->parts)};
	/* The parts up to the first that is lacking: after it, their positions are not known. */
	struct part_record part;
	uint64_t offset = 0;
	for (uint32_t number = 1; next_part(&parts, &part) && part.info.offset == offset;
	     number++) {
		put_part(rebuild, object->manifest_id, number, part);
		offset += part.info.size;
	}
	struct text held = {0};
	struct assessment list = {0}; /* of its parts, which an object can do without */
	if (object->info.part_count)
		assess(rebuild, text_str(&plan->extents), &list);
	hold_blobs(rebuild, list.any_damage ? STR("") : text_str(&plan->extents), &held);
	struct manifest_record manifest = {1, object->info.part_count, text_str(&held)};
	if (!target->failure)
		draft_note(target,
		           tables_put_manifest(&target->txn, object->manifest_id, &manifest));
	text_free(&held);
}

static bool is_left_out(struct rebuild *rebuild, struct object_name name,
                        const struct tier_mark *mark, const struct plan *plan, bool vouched)
{
	struct assessment assessment = {.any_damage = !plan->whole};
	struct wire parts = {text_str(&plan->parts)};
	if (!plan->info.part_count)
		assess(rebuild, text_str(&plan->extents), &assessment);
	for (struct part_record part; next_part(&parts, &part);)
		assess(rebuild, part.extents, &assessment);
	if (!assessment.any_damage)
		return false;
	if (mark->clean) {
		tiers_drop_copy(rebuild, name, mark);
		return true;
	}
	if (!vouched && !assessment.any_data) {
		site_report(
			rebuild->site, FINDING_LOST, name.bucket->name, name.key,
			"an older index lists it, but none of its data is on the drives: it was "
			"deleted or replaced since, or is lost");
		return true;
	}
	if (rebuild->site->options->drop_damaged)
		site_report(rebuild->site, FINDING_DROPPED, name.bucket->name, name.key,
		            "it cannot be read whole");
	return rebuild->site->options->drop_damaged;
}

bool install_object(struct rebuild *rebuild, struct object_name name,
                    const struct object_record *object, const struct plan *plan, bool vouched)
{
	struct draft *target = &rebuild->target;
	uint64_t id = object->manifest_id;
	site_progress(rebuild->site, "restoring objects", rebuild->installed,
	              rebuild->reader.bytes_read);
	if (is_left_out(rebuild, name, &object->mark, plan, vouched)) {
		draft_put(&rebuild->scratch, SCRATCH_LEFT_OUT, ROW(key_of_id(id)), STR(""));
		return false;
	}
	struct key_state state;
	if (target->failure ||
	    !draft_note(target, keys_inspect(&target->txn, name, NULL, &state)) || state.occupied)
		return false; /* a key in lost+found, which an earlier repair had made too */
	if (draft_get(target, TABLE_CONTENT, ROW(key_of_manifest(id)), NULL))
		draft_note(target, content_hold_manifest(&target->txn, id));
	else
		put_manifest(rebuild, object, plan);
	rebuild->installed++;
	state.mark.pinned = object->mark.pinned; /* a dirty object gets the pin of its key */
	return !target->failure && draft_note(target, keys_replace(&target->txn, &state, object));
}

void install_tombstone(struct rebuild *rebuild, struct object_name name)
{
	struct draft *target = &rebuild->target;
	struct key_state state;
	if (!target->failure &&
	    draft_note(target, keys_inspect(&target->txn, name, NULL, &state)) && !state.occupied)
		draft_note(target, keys_replace(&target->txn, &state, NULL));
}

void install_upload(struct rebuild *rebuild, struct object_name name, struct str record)
{
	struct draft *target = &rebuild->target;
	struct upload_info upload;
	struct upload_name buffer;
	if (upload_decode(record, &upload) || target->failure ||
	    !draft_note(target, names_put(&target->txn, uploads_space(name.bucket),
	                                  upload_name_of(&buffer, name.key, upload.id), record)))
		return;
	struct tree_cursor rows;
	for (catalog_scan_parts(&rows, rebuild->current->tree, upload.id); tree_next(&rows);) {
		struct part_record part;
		struct assessment assessment = {0};
		if (part_decode(rows.value, &part))
			continue;
		assess(rebuild, part.extents, &assessment);
		if (assessment.any_damage && rebuild->site->options->drop_damaged)
			site_report(rebuild->site, FINDING_DROPPED, name.bucket->name, name.key,
			            "part %" PRIu32 " of an open upload cannot be read whole",
			            part.info.number);
		else
			put_part(rebuild, upload.id, part.info.number, part);
	}
}
