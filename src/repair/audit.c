#include "repair/audit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "repair/labels.h"
#include "repair/pass.h"

static bool miscounts(struct pass *pass, const char *what, uint64_t id, uint64_t stored,
                      uint64_t actual)
{
	if (!pass->sound || stored == actual)
		return false;
	pass_fault(pass, FINDING_COUNT,
	           "%s %016" PRIx64 ": the index counts %" PRIu64 ", not %" PRIu64, what, id,
	           stored, actual);
	return true;
}

static uint64_t id_of(struct str key)
{
	return wire_load(key.data, min_u64(key.size, 8));
}

/* The same id on another drive, or as another kind, is another file. */
static uint64_t tag_of(struct file_name name)
{
	return mix_u64(name.id) + ((uint64_t)name.drive << 2 | name.kind);
}

static void check_drives(struct pass *pass)
{
	const struct site *site = pass->site;
	uint64_t missing = site_missing_drives(site);
	for (unsigned number = 0; number < store_drives_max; number++) {
		if (missing >> number & 1)
			pass_fault(
				pass, FINDING_DRIVE,
				"drive %u is missing: name its folder, or if it is gone for good "
				"repair with --retire-drive %u",
				number, number);
		if (site->unlabelled >> number & 1)
			pass_fault(pass, FINDING_LABEL,
			           "the label of %s, which is drive %u, is damaged",
			           site->drives[number]->path, number);
	}
	for (size_t i = 0; i < site->folder_count; i++) {
		const struct folder *folder = &site->folders[i];
		if (folder->state != FOLDER_UNREADABLE ||
		    site->drives[folder->label.drive % store_drives_max] == folder)
			continue;
		pass_fault(pass, FINDING_DRIVE, "cannot use %s: %s", folder->path,
		           label_is_damaged(folder)
		                   ? "its label is damaged, and nothing tells which drive it is"
		                   : strerror(folder->error));
	}
}

static void check_pages(struct pass *pass)
{
	if (!tree_is_latest(pass->tree))
		pass_fault(pass, FINDING_INDEX, "the index file is a copy, or its head is damaged");
	for (unsigned table = 0; table < tree_count; table++) {
		uint64_t flaws = tree_flaws(pass->tree, table);
		if (flaws)
			pass_fault(pass, FINDING_INDEX,
			           "the index's %s%s is damaged in %" PRIu64 " place%s",
			           table < index_table_count ? "table " : "",
			           tree_table_name(table), flaws, flaws == 1 ? "" : "s");
	}
	pass->sound = tree_is_sound(pass->tree);
	if (pass->sound && pass->site->record_is_deduced)
		pass_fault(pass, FINDING_INDEX, "the index does not say which store it belongs to");
}

static void check_usage(struct pass *pass, const struct bucket *bucket, struct bucket_usage actual)
{
	struct bucket_usage stored = {0};
	struct row_key key = key_of_id(bucket->id);
	bool read = !tree_get(pass->tree, TABLE_USAGE, row_key_str(&key), &pass->bytes) &&
	            !usage_decode(text_str(&pass->bytes), &stored);
	if (!pass->sound ||
	    (read && stored.objects == actual.objects && stored.bytes == actual.bytes))
		return;
	pass_fault_in(pass, FINDING_COUNT, bucket->name, STR_NONE,
	              "the index counts %" PRIu64 " objects and %" PRIu64 " bytes, not %" PRIu64
	              " and %" PRIu64,
	              stored.objects, stored.bytes, actual.objects, actual.bytes);
	struct text record = {0};
	usage_encode(&record, &actual);
	pass_correct(pass, TABLE_USAGE, row_key_str(&key), &record);
}

static void count_names(struct pass *pass, const struct bucket *bucket)
{
	struct repair_summary *summary = &pass->audit->summary;
	struct bucket_usage usage = {0};
	struct catalog_cursor names;
	for (catalog_scan(&names, pass->tree, objects_space(bucket)); catalog_next(&names);) {
		struct object_record object;
		if (object_decode(names.record, &object)) {
			pass_undecodable(pass, TABLE_NAMES);
			continue;
		}
		ids_add(&pass->manifest_holds, object.manifest_id);
		usage.objects++;
		usage.bytes += object.info.size;
		site_progress(pass->site, "reading names", ++summary->objects, 0);
	}
	pass->name_rows += names.rows;
	for (catalog_scan(&names, pass->tree, uploads_space(bucket)); catalog_next(&names);) {
		struct upload_info upload;
		if (upload_decode(names.record, &upload))
			pass_undecodable(pass, TABLE_NAMES);
		else
			ids_add(&pass->uploads, upload.id);
	}
	pass->name_rows += names.rows;
	pass->highest_space = max_u64(pass->highest_space, bucket->id + bucket_space_count - 1);
	summary->buckets++;
	summary->bytes += usage.bytes;
	check_usage(pass, bucket, usage);
}

static void each_bucket(struct pass *pass, void (*visit)(struct pass *, const struct bucket *))
{
	struct tree_cursor rows;
	for (tree_scan(&rows, pass->tree, TABLE_BUCKETS, STR("")); tree_next(&rows);) {
		struct bucket bucket = {.name = rows.key};
		if (bucket_decode(rows.value, &bucket))
			pass_undecodable(pass, TABLE_BUCKETS);
		else
			visit(pass, &bucket);
	}
}

static enum status describe_first(struct extent extent, void *context)
{
	struct pass *pass = context;
	struct blob_record blob;
	struct descriptor descriptor;
	if (catalog_blob(pass->tree, extent.blob_id, &pass->bytes, &blob) ||
	    !data_describe(&pass->reader, &blob, &descriptor))
		return STATUS_OK;
	pass_fault_in(pass, FINDING_DAMAGED, descriptor.bucket, descriptor.key,
	              "the index holds data that was written under this key, but no name for it");
	return STATUS_EXISTS;
}

/* Only the data can still say whose it is. */
static void report_orphan(struct pass *pass, uint64_t id, struct str extents)
{
	enum status status = STATUS_OK;
	for (struct extent extent; !status && extent_next(&extents, &extent);)
		status = describe_first(extent, pass);
	if (pass->sound)
		pass_fault(pass, FINDING_INDEX, "nothing holds the manifest %016" PRIx64, id);
}

static void check_references(struct pass *pass, struct str key, struct manifest_record manifest)
{
	uint64_t id = id_of(key), holds = ids_count(&pass->manifest_holds, id);
	audit_shrink_count_clones(pass, id, &manifest, holds);
	if (!holds || !miscounts(pass, "keys of manifest", id, manifest.references, holds))
		return;
	struct text record = {0};
	manifest.references = holds;
	manifest_encode(&record, &manifest);
	pass_correct(pass, TABLE_CONTENT, key, &record);
}

static void check_manifests(struct pass *pass)
{
	struct tree_cursor rows;
	uint64_t orphan = 0;
	for (tree_scan(&rows, pass->tree, TABLE_CONTENT, STR("")); tree_next(&rows);) {
		uint64_t id = id_of(rows.key);
		char kind = catalog_kind_of(rows.key);
		struct manifest_record manifest = {0};
		struct part_record part = {0};
		pass->highest_id = max_u64(pass->highest_id, id);
		if (kind == 'B')
			continue;
		if (!kind || (kind == 'M' ? manifest_decode(rows.value, &manifest)
		                          : part_decode(rows.value, &part))) {
			pass_undecodable(pass, TABLE_CONTENT);
			continue;
		}
		if (kind == 'M')
			check_references(pass, rows.key, manifest);
		struct str extents = kind == 'M' ? manifest.extents : part.extents;
		if (!manifest.part_count && id != orphan && !ids_count(&pass->manifest_holds, id) &&
		    !ids_count(&pass->uploads, id) &&
		    tree_has(pass->tree, TABLE_GARBAGE, ROW(key_of_id(id))) == STATUS_NOT_FOUND)
			report_orphan(pass, orphan = id, extents);
		for (struct extent extent; extent_next(&extents, &extent);) {
			ids_add(&pass->blob_holds, extent.blob_id);
			pass->shared_bytes += extent.blob_id == LOST_BLOB ? 0 : extent.size;
		}
	}
	ids_sort(&pass->blob_holds);
}

static void use_file(struct pass *pass, struct file_name name)
{
	struct row_key key = key_of_id(name.id);
	ids_add(&pass->audit->files, tag_of(name));
	pass->highest_id = max_u64(pass->highest_id, name.id);
	if (!tree_has(pass->tree, TABLE_RESERVED, row_key_str(&key)) ||
	    !tree_has(pass->tree, TABLE_DEAD_FILES, row_key_str(&key)))
		pass_fault(pass, FINDING_INDEX, "%s is both in use and listed for removal",
		           file_path_of(name).text);
}

static void list_packs(struct pass *pass)
{
	struct tree_cursor rows;
	for (tree_scan(&rows, pass->tree, TABLE_PACKS, STR("")); tree_next(&rows);) {
		struct pack_record pack;
		if (rows.key.size != 8 || pack_decode(rows.value, &pack)) {
			pass_undecodable(pass, TABLE_PACKS);
			continue;
		}
		ids_add(&pass->packs, id_of(rows.key));
		use_file(pass, (struct file_name){id_of(rows.key), pack.drive, FILE_PACK});
	}
	pass->live_bytes = must_calloc(pass->packs.count + 1, sizeof(*pass->live_bytes));
}

static void count_place(struct pass *pass, uint64_t id, const struct place *place)
{
	if (place->file.kind == FILE_BLOB) {
		use_file(pass, place->file);
		pass->blob_file_bytes += place->footprint;
	} else if (ids_count(&pass->packs, place->file.id)) {
		pass->live_bytes[ids_find(&pass->packs, place->file.id)] += place->footprint;
	} else if (pass->sound) {
		pass_fault(pass, FINDING_INDEX,
		           "blob %016" PRIx64 " lies in a pack that has no record", id);
	}
}

static void read_blob(struct pass *pass, uint64_t id, const struct blob_record *blob)
{
	struct descriptor descriptor;
	enum status status = data_verify(&pass->reader, blob);
	if (status == STATUS_BUSY)
		pass->failed = !problem_set(pass->site->problem, "cannot open %s",
		                            pass->reader.fault.text);
	else if (status)
		ids_add(&pass->damaged_blobs, id);
	else if (blob->size &&
	         (!data_describe(&pass->reader, blob, &descriptor) || descriptor.blob_id != id))
		site_say(pass->site, FINDING_NOTE,
		         "blob %016" PRIx64 " in %s/%s is whole, but its descriptor is damaged: it "
		         "could not be found without the index",
		         id, pass->site->drives[blob->place.file.drive]->path,
		         file_path_of(blob->place.file).text);
}

static void check_blobs(struct pass *pass)
{
	struct tree_cursor rows;
	uint64_t count = 0;
	tree_scan(&rows, pass->tree, TABLE_CONTENT, STR(""));
	while (!pass->failed && tree_next(&rows)) {
		struct blob_record blob;
		if (catalog_kind_of(rows.key) != 'B')
			continue;
		if (blob_decode(rows.value, &blob)) {
			pass_undecodable(pass, TABLE_CONTENT);
			continue;
		}
		uint64_t id = id_of(rows.key), holds = ids_count(&pass->blob_holds, id);
		count_place(pass, id, &blob.place);
		pass->compression_saved_bytes += blob_saved_bytes(&blob);
		pass->shared_bytes -= blob.size;
		if (!holds && pass->sound)
			pass_fault(pass, FINDING_INDEX, "nothing holds the blob %016" PRIx64, id);
		if (holds && miscounts(pass, "holders of blob", id, blob.references, holds)) {
			struct text record = {0};
			blob.references = holds;
			blob_encode(&record, &blob);
			pass_correct(pass, TABLE_CONTENT, rows.key, &record);
		}
		if (pass->audit->reads_data)
			read_blob(pass, id, &blob);
		site_progress(pass->site, "checking blobs", ++count, pass->reader.bytes_read);
	}
	tree_stop(&rows);
}

static void check_packs(struct pass *pass)
{
	struct tree_cursor rows;
	for (tree_scan(&rows, pass->tree, TABLE_PACKS, STR("")); tree_next(&rows);) {
		struct pack_record pack;
		uint64_t id = id_of(rows.key), live = pass->live_bytes[ids_find(&pass->packs, id)];
		if (pack_decode(rows.value, &pack) ||
		    !miscounts(pass, "live bytes of pack", id, pack.live_bytes, live))
			continue;
		struct text record = {0};
		pack.live_bytes = live;
		pack.committed_bytes = max_u64(pack.committed_bytes, live);
		pack_encode(&record, &pack);
		pass_correct(pass, TABLE_PACKS, rows.key, &record);
	}
}

/* A row that is not believed here would make the server delete the wrong thing. */
static void check_lists(struct pass *pass)
{
	struct tree_cursor rows;
	for (tree_scan(&rows, pass->tree, TABLE_GARBAGE, STR("")); tree_next(&rows);) {
		uint64_t id = id_of(rows.key);
		if (ids_count(&pass->manifest_holds, id) || ids_count(&pass->uploads, id))
			pass_fault(pass, FINDING_INDEX,
			           "manifest %016" PRIx64 " is both in use and listed as garbage",
			           id);
	}
	for (tree_scan(&rows, pass->tree, TABLE_DEAD_FILES, STR("")); tree_next(&rows);) {
		struct file_name name;
		if (dead_file_decode(rows.value, &name) || name.id != id_of(rows.key))
			pass_undecodable(pass, TABLE_DEAD_FILES);
	}
	for (tree_scan(&rows, pass->tree, TABLE_NAMES, STR("")); tree_next(&rows);)
		pass->highest_space = max_u64(pass->highest_space, id_of(rows.key));
}

static void check_bytes(struct pass *pass, struct str name, const char *what, uint64_t actual)
{
	uint64_t bytes;
	enum status status = catalog_number(pass->tree, name, &bytes);
	if (!end_of_rows(status) && bytes == actual)
		return;
	pass_fault(pass, FINDING_COUNT, "%s: the index counts %" PRIu64 ", not %" PRIu64, what,
	           bytes, actual);
	struct text record = {0};
	number_encode(&record, actual);
	pass_correct(pass, TABLE_META, name, &record);
}

static void check_numbers(struct pass *pass)
{
	uint64_t id_limit, next_space;
	catalog_number(pass->tree, META_ID_LIMIT, &id_limit);
	catalog_number(pass->tree, META_NEXT_SPACE, &next_space);
	if (id_limit <= pass->highest_id || next_space <= pass->highest_space)
		pass_fault(pass, FINDING_INDEX, "the index would give out ids that are in use");
	if (pass->name_rows != tree_row_count(pass->tree, TABLE_NAMES))
		pass_fault(pass, FINDING_INDEX, "the index holds names that belong to no bucket");
	check_bytes(pass, META_BLOB_FILE_BYTES, "bytes of blob files", pass->blob_file_bytes);
	check_bytes(pass, META_COMPRESSION_SAVED, "bytes saved by compression",
	            pass->compression_saved_bytes);
}

static void check_upload(struct pass *pass, const struct bucket *bucket, struct str key,
                         uint64_t id)
{
	struct tree_cursor rows;
	for (catalog_scan_parts(&rows, pass->tree, id); tree_next(&rows);) {
		struct part_record part;
		enum status status = part_decode(rows.value, &part);
		problem_set(&pass->cause, "the index has lost some of its records");
		for (struct extent extent; !status && extent_next(&part.extents, &extent);)
			status = pass_check_extent(extent, pass);
		if (status)
			pass_fault_in(pass, FINDING_DAMAGED, bucket->name, key,
			              "part %" PRIu32 " of an open upload: %s", part.info.number,
			              pass->cause.text);
	}
}

static void check_objects(struct pass *pass, const struct bucket *bucket)
{
	struct backlog backlog;
	catalog_backlog(pass->tree, bucket, &backlog);
	struct catalog_cursor names;
	for (catalog_scan(&names, pass->tree, objects_space(bucket)); catalog_next(&names);) {
		struct object_record object;
		site_progress(pass->site, "checking objects", names.rows, 0);
		if (object_decode(names.record, &object))
			pass_fault_in(pass, FINDING_DAMAGED, bucket->name, names.name,
			              "its record cannot be decoded");
		else if (pass_object_is_whole(pass, &object))
			continue;
		else if (catalog_is_copy(&backlog, &object.mark))
			pass_fault_in(pass, FINDING_CACHED, bucket->name, names.name,
			              "%s; " ONLY_A_COPY, pass->cause.text);
		else
			pass_fault_in(pass, FINDING_DAMAGED, bucket->name, names.name, "%s",
			              pass->cause.text);
	}
	for (catalog_scan(&names, pass->tree, uploads_space(bucket)); catalog_next(&names);) {
		struct upload_info upload;
		if (!upload_decode(names.record, &upload))
			check_upload(pass, bucket, catalog_upload_key(names.name), upload.id);
	}
}

bool audit_is_stray(const struct audit *audit, struct file_name name)
{
	struct row_key key = key_of_id(name.id);
	return !name.id || (!ids_count(&audit->files, tag_of(name)) &&
	                    tree_has(audit->site->index, TABLE_RESERVED, row_key_str(&key)) &&
	                    tree_has(audit->site->index, TABLE_DEAD_FILES, row_key_str(&key)));
}

/* The store wrote this file with an id that the index had not yet given out. */
static bool is_later_than_index(struct pass *pass, const struct folder *folder,
                                struct file_name name)
{
	uint64_t id_limit;
	struct descriptor descriptor;
	return !catalog_number(pass->tree, META_ID_LIMIT, &id_limit) && name.id >= id_limit &&
	       data_describe_file(folder, name, &pass->bytes, &descriptor) &&
	       (descriptor.blob_id >= id_limit || descriptor.frame_ends.size) &&
	       !memcmp(descriptor.store.bytes, pass->site->record.id.bytes, store_id_size);
}

static void check_files(struct pass *pass, const struct folder *folder)
{
	struct audit *audit = pass->audit;
	struct file_walk walk;
	for (file_walk_begin(&walk, folder); file_walk_next(&walk);) {
		if (!audit->index_is_stale && is_later_than_index(pass, folder, walk.name)) {
			audit->index_is_stale = true;
			pass_fault(pass, FINDING_INDEX,
			           "the index is older than the data, such as %s/%s", folder->path,
			           walk.path);
		}
		if (!pass->sound || !audit_is_stray(audit, walk.name))
			continue;
		audit->stray_count++;
		pass_fault(pass, FINDING_STRAY, "the index does not know %s/%s", folder->path,
		           walk.path);
	}
	if (walk.error == ENOENT)
		audit->drives_lacking_folders |= UINT64_C(1) << folder->label.drive;
	if (walk.error)
		pass_fault(pass, FINDING_DRIVE, "cannot list a folder of data in %s: %s",
		           folder->path, strerror(walk.error));
}

static void check_index(struct pass *pass)
{
	check_pages(pass);
	each_bucket(pass, count_names);
	each_bucket(pass, audit_checkpoints);
	each_bucket(pass, audit_tier_keys);
	audit_tier_rows(pass);
	ids_sort(&pass->manifest_holds);
	ids_sort(&pass->uploads);
	check_manifests(pass);
	list_packs(pass);
	check_blobs(pass);
	if (pass->failed)
		return;
	check_packs(pass);
	check_lists(pass);
	if (pass->sound) {
		check_numbers(pass);
		audit_shrink(pass);
	}
	each_bucket(pass, check_objects);
	each_bucket(pass, audit_tier_pieces);
	ids_sort(&pass->audit->files);
	for (size_t number = 0; number < store_drives_max; number++)
		if (pass->site->drives[number])
			check_files(pass, pass->site->drives[number]);
}

bool audit_run(struct audit *audit)
{
	struct site *site = audit->site;
	struct pass pass = {audit, site, site->index, {site}};
	check_drives(&pass);
	if (site->index)
		check_index(&pass);
	else
		pass_fault(&pass, FINDING_INDEX, "%s", site->index_problem.text);
	ids_free(&pass.manifest_holds);
	ids_free(&pass.blob_holds);
	ids_free(&pass.uploads);
	ids_free(&pass.damaged_blobs);
	ids_free(&pass.packs);
	ids_free(&pass.piece_sets);
	free(pass.live_bytes);
	text_free(&pass.bytes);
	data_reader_close(&pass.reader);
	return !pass.failed;
}

void audit_free(struct audit *audit)
{
	text_free(&audit->corrections);
	ids_free(&audit->files);
}
