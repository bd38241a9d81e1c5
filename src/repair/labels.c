#include "repair/labels.h"

#include "repair/data.h"

/* What a folder's data files say of the drive. */
struct evidence {
	bool has_store, has_number;
	struct label label;
};

static bool find_number(struct tree *tree, struct file_name name, uint64_t blob_id,
                        uint32_t *number)
{
	struct text bytes = {0};
	struct pack_record pack;
	struct blob_record blob;
	bool found = true;
	if (name.kind == FILE_BLOB && !catalog_blob(tree, blob_id, &bytes, &blob))
		*number = blob.place.file.drive;
	else if (!tree_get(tree, TABLE_PACKS, ROW(key_of_id(name.id)), &bytes) &&
	         !pack_decode(text_str(&bytes), &pack))
		*number = pack.drive;
	else
		found = false;
	text_free(&bytes);
	return found;
}

static struct evidence gather(struct site *site, const struct folder *folder)
{
	struct evidence evidence = {0};
	struct text bytes = {0};
	struct file_walk walk;
	for (file_walk_begin(&walk, folder); file_walk_next(&walk);) {
		struct descriptor descriptor;
		if (!walk.name.id)
			continue;
		bool described = (!evidence.has_store || !evidence.has_number) &&
		                 data_describe_file(folder, walk.name, &bytes, &descriptor);
		uint64_t blob_id = described ? descriptor.blob_id : walk.name.id;
		if (!evidence.has_store && described) {
			evidence.has_store = true;
			evidence.label.store = descriptor.store;
		}
		if (!evidence.has_number && site->index)
			evidence.has_number =
				find_number(site->index, walk.name, blob_id, &evidence.label.drive);
		for (size_t i = 0; !evidence.has_number && i < site->source_count; i++)
			evidence.has_number = find_number(site->sources[i].tree, walk.name, blob_id,
			                                  &evidence.label.drive);
	}
	text_free(&bytes);
	return evidence;
}

bool labels_find_store(struct site *site)
{
	for (size_t i = 0; i < site->folder_count; i++) {
		if (site->folders[i].state == FOLDER_LABELLED) {
			site->record.id = site->folders[i].label.store;
			return true;
		}
	}
	struct store_record record;
	if (site->index && !catalog_store(site->index, &record)) {
		site->record.id = record.id;
		return true;
	}
	for (size_t i = 0; i < site->folder_count; i++) {
		if (!label_is_damaged(&site->folders[i]))
			continue;
		struct evidence evidence = gather(site, &site->folders[i]);
		site->record.id = evidence.label.store;
		if (evidence.has_store)
			return true;
	}
	const struct folder *first = &site->folders[0];
	return problem_set(site->problem, "there is no store in %s%s: %s", first->path,
	                   site->folder_count > 1 ? " or the other folders" : "",
	                   label_is_damaged(first)                      ? "its label is damaged"
	                   : first->file >= 0 && first->error == ENOENT ? "it is empty"
	                   : first->error                               ? strerror(first->error)
	                                                                : "it was never finished");
}

static void seat(struct site *site, struct folder *folder, uint32_t number)
{
	folder->label = (struct label){site->record.id, number};
	site->drives[number] = folder;
	site->unlabelled |= UINT64_C(1) << number;
}

bool labels_deduce(struct site *site)
{
	struct folder *unplaced = NULL;
	size_t unplaced_count = 0;
	for (size_t i = 0; i < site->folder_count; i++) {
		struct folder *folder = &site->folders[i];
		if (!label_is_damaged(folder))
			continue;
		struct evidence evidence = gather(site, folder);
		if (evidence.has_store &&
		    memcmp(evidence.label.store.bytes, site->record.id.bytes, store_id_size))
			return problem_set(site->problem, "%s holds the data of another store",
			                   folder->path);
		if (!evidence.has_number) {
			unplaced = folder;
			unplaced_count++;
		} else if (site_missing_drives(site) >> evidence.label.drive & 1) {
			seat(site, folder, evidence.label.drive);
		} else {
			return problem_set(
				site->problem,
				"%s is a retired drive or a copy of drive %u: leave it out",
				folder->path, evidence.label.drive);
		}
	}
	uint64_t missing = site_missing_drives(site);
	if (unplaced_count == 1 && __builtin_popcountll(missing) == 1)
		seat(site, unplaced, (uint32_t)__builtin_ctzll(missing));
	return true;
}

bool labels_write(struct site *site)
{
	for (uint32_t number = 0; number < store_drives_max; number++) {
		if (!(site->unlabelled >> number & 1))
			continue;
		struct folder *folder = site->drives[number];
		struct label label = folder->label;
		if (!folder_draft(folder, &label, site->problem) ||
		    !folder_finish(folder, site->problem))
			return false;
		site_say(site, FINDING_REPAIRED, "labelled %s as drive %u", folder->path, number);
	}
	site->unlabelled = 0;
	return true;
}
