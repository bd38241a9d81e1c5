/* What the descriptors on the drives say, gathered in the scratch index. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "disk/pack_scan.h"
#include "repair/rebuild.h"

/* No store gets this far, so a file with a higher name is none of its own. */
#define FILE_ID_MAX (UINT64_C(1) << 62)

enum {
	block_shift_min = 12,
	parts_key_size = 18,
	gap_read_size = 64 * 1024,
};

static void put_write(struct rebuild *rebuild, const struct descriptor *descriptor, uint64_t size)
{
	struct row_key key = key_of_id(descriptor->write_id);
	if (!descriptor->last &&
	    draft_get(&rebuild->scratch, SCRATCH_WRITES, row_key_str(&key), NULL))
		return;
	struct text record = {0};
	wire_put(&record, descriptor->upload_id, 8);
	wire_put(&record, descriptor->written_ms, 8);
	wire_put(&record, descriptor->part_number, 2);
	wire_put(&record, descriptor->last, 1);
	wire_put(&record, descriptor->conditional, 1);
	wire_put(&record, descriptor->cached, 1);
	wire_put(&record, descriptor->offset + size, 8);
	wire_put_str(&record, descriptor->etag, 1);
	wire_put_str(&record, descriptor->bucket, 1);
	wire_put_str(&record, descriptor->key, 2);
	wire_put_str(&record, descriptor->headers, 2);
	draft_put(&rebuild->scratch, SCRATCH_WRITES, row_key_str(&key), text_str(&record));
	text_free(&record);
}

static void list_cached(struct rebuild *rebuild, const struct descriptor *descriptor)
{
	struct text key = {0};
	text_append(&key, CACHED_BLOB);
	wire_put(&key, descriptor->blob_id, 8);
	draft_put(&rebuild->scratch, SCRATCH_CACHED, text_str(&key), STR(""));
	key.size = 0;
	text_append(&key, CACHED_BUCKET);
	text_append(&key, descriptor->bucket);
	draft_put(&rebuild->scratch, SCRATCH_CACHED, text_str(&key), STR(""));
	text_free(&key);
}

bool remains_blob_is_cached(struct rebuild *rebuild, uint64_t id)
{
	char key[1 + 8] = {CACHED_BLOB.data[0]};
	wire_store(key + 1, id, 8);
	return draft_get(&rebuild->scratch, SCRATCH_CACHED, (struct str){key, sizeof(key)}, NULL);
}

bool remains_write(struct rebuild *rebuild, uint64_t id, struct text *bytes,
                   struct found_write *write)
{
	if (!draft_get(&rebuild->scratch, SCRATCH_WRITES, ROW(key_of_id(id)), bytes))
		return false;
	struct wire in = {text_str(bytes)};
	write->id = id;
	write->upload_id = wire_get(&in, 8);
	write->written_ms = wire_get(&in, 8);
	write->part_number = (uint32_t)wire_get(&in, 2);
	write->ended = wire_get(&in, 1);
	write->conditional = wire_get(&in, 1);
	write->cached = wire_get(&in, 1);
	write->size = wire_get(&in, 8);
	etag_decode(&(struct wire){wire_get_str(&in, 1)}, &write->etag);
	write->bucket = wire_get_str(&in, 1);
	write->key = wire_get_str(&in, 2);
	write->headers = wire_get_str(&in, 2);
	return true;
}

/* A recipe outlives its object, and may then name blobs that are gone. */
static bool blobs_were_found(struct rebuild *rebuild, struct str extents)
{
	for (struct extent extent; extent_next(&extents, &extent);)
		if (!draft_get(&rebuild->scratch, SCRATCH_FOUND_BLOBS,
		               ROW(key_of_blob(extent.blob_id)), NULL))
			return false;
	return true;
}

bool remains_extents(struct rebuild *rebuild, const struct found_write *write, struct text *extents)
{
	uint64_t offset = 0;
	bool joined = write->ended;
	struct draft_cursor rows = {0};
	while (draft_next(&rebuild->scratch, SCRATCH_EXTENTS, ROW(key_of_id(write->id)), &rows)) {
		joined &= wire_load(rows.key.data + 8, 8) == offset &&
		          blobs_were_found(rebuild, text_str(&rows.value));
		offset += extents_size(text_str(&rows.value));
		text_append(extents, text_str(&rows.value));
	}
	return joined && offset == write->size;
}

static enum status append(struct str bytes, void *text)
{
	text_append(text, bytes);
	return STATUS_OK;
}

bool remains_read(struct rebuild *rebuild, struct str extents, struct text *bytes)
{
	struct text record = {0};
	bool read = true;
	for (struct extent extent; read && extent_next(&extents, &extent);) {
		struct blob_record blob;
		read = draft_get(&rebuild->scratch, SCRATCH_FOUND_BLOBS,
		                 ROW(key_of_blob(extent.blob_id)), &record) &&
		       !blob_decode(text_str(&record), &blob) &&
		       !data_read(&rebuild->reader, &blob, extent, append, bytes);
	}
	text_free(&record);
	return read;
}

bool remains_next_upload(struct rebuild *rebuild, uint64_t *upload_id, struct text *bytes,
                         struct found_write *write)
{
	struct draft_cursor rows = {0};
	wire_put(&rows.key, *upload_id + 1, 8);
	bool found = draft_next(&rebuild->scratch, SCRATCH_PARTS, STR(""), &rows) &&
	             remains_write(rebuild, wire_load(rows.key.data + parts_key_size - 8, 8), bytes,
	                           write);
	draft_stop(&rows);
	if (found)
		*upload_id = write->upload_id;
	return found;
}

static bool is_usable(const struct rebuild *rebuild, const struct descriptor *descriptor)
{
	return !memcmp(descriptor->store.bytes, rebuild->site->record.id.bytes, store_id_size) &&
	       descriptor->block_shift >= block_shift_min && key_is_valid(descriptor->key) &&
	       descriptor->bucket.size && descriptor->bucket.size <= store_bucket_name_size_max &&
	       descriptor->part_number <= store_parts_max;
}

static void add_to_write(struct rebuild *rebuild, const struct descriptor *descriptor,
                         struct str recipe)
{
	struct draft *scratch = &rebuild->scratch;
	struct text extents = {0};
	text_append(&extents, str_head(recipe, align_down(recipe.size, extent_encoded_size)));
	extent_append(&extents, (struct extent){descriptor->blob_id, 0,
	                                        descriptor->recipe ? 0 : descriptor->size});
	put_write(rebuild, descriptor, extents_size(text_str(&extents)));
	if (descriptor->cached)
		list_cached(rebuild, descriptor);

	char key[parts_key_size];
	wire_store(key, descriptor->write_id, 8);
	wire_store(key + 8, descriptor->offset, 8);
	draft_put(scratch, SCRATCH_EXTENTS, (struct str){key, 16}, text_str(&extents));
	text_free(&extents);
	if (!descriptor->upload_id)
		return;
	wire_store(key, descriptor->upload_id, 8);
	wire_store(key + 8, descriptor->part_number, 2);
	wire_store(key + 10, descriptor->write_id, 8);
	draft_put(scratch, SCRATCH_PARTS, (struct str){key, parts_key_size}, STR(""));
}

/* Compaction or compression may have left a blob twice: a whole copy is preferred. */
static void add_blob(struct rebuild *rebuild, const struct descriptor *descriptor,
                     struct place place)
{
	struct draft *scratch = &rebuild->scratch;
	struct blob_record blob = {0,
	                           descriptor->size,
	                           descriptor->crc_kind,
	                           descriptor->block_shift,
	                           place,
	                           descriptor->block_checksums,
	                           descriptor->frame_ends};
	struct row_key blob_key = key_of_blob(descriptor->blob_id);
	if (!is_usable(rebuild, descriptor) ||
	    (draft_get(scratch, SCRATCH_FOUND_BLOBS, row_key_str(&blob_key), NULL) &&
	     data_verify(&rebuild->reader, &blob)))
		return;
	rebuild->highest_id =
		max_u64(rebuild->highest_id, max_u64(descriptor->blob_id, descriptor->write_id));
	struct text value = {0};
	blob_encode(&value, &blob);
	draft_put(scratch, SCRATCH_FOUND_BLOBS, row_key_str(&blob_key), text_str(&value));
	text_free(&value);
	struct text recipe = {0};
	struct extent whole = {descriptor->blob_id, 0, blob.size};
	if (!descriptor->gathered &&
	    !(descriptor->recipe && data_read(&rebuild->reader, &blob, whole, append, &recipe)))
		add_to_write(rebuild, descriptor, text_str(&recipe));
	text_free(&recipe);
}

/* Then no live blob needs its descriptor to be found. */
static bool knows_every_blob(const struct rebuild *rebuild)
{
	return rebuild->current && !tree_flaws(rebuild->current->tree, TABLE_CONTENT);
}

static void report_undescribed(struct rebuild *rebuild, const struct folder *folder,
                               struct file_name name, uint64_t offset)
{
	site_say(rebuild->site, FINDING_LOST,
	         "nothing tells whose data lies in %s/%s from byte %" PRIu64
	         ": that write was cut short or is damaged. Unless an index lists it, its key is "
	         "missing or holds something older",
	         folder->path, file_path_of(name).text, offset);
}

/* Between a pack's records there are only zeros. */
static void check_gap(struct rebuild *rebuild, const struct pack_scan *scan, uint64_t from,
                      uint64_t to)
{
	char bytes[gap_read_size];
	for (; from < to && !knows_every_blob(rebuild); from += sizeof(bytes)) {
		size_t size = min_u64(sizeof(bytes), to - from);
		if (pread(scan->file, bytes, size, (off_t)from) != (ssize_t)size || bytes[0] ||
		    memcmp(bytes, bytes + 1, size - 1)) {
			report_undescribed(rebuild, &scan->drive->folder, scan->name, from);
			return;
		}
	}
}

static void check_undescribed_file(struct rebuild *rebuild, const struct folder *folder,
                                   struct file_name name)
{
	bool listed = false;
	for (size_t i = 0; i < rebuild->site->source_count; i++)
		listed |= !tree_has(rebuild->site->sources[i].tree, TABLE_CONTENT,
		                    ROW(key_of_blob(name.id)));
	if (!listed && !knows_every_blob(rebuild))
		report_undescribed(rebuild, folder, name, 0);
}

static void scan_pack(struct rebuild *rebuild, struct drive *drive, struct file_name name, int file)
{
	struct pack_scan scan = {drive, name, file, TICKET_BACKGROUND};
	struct scanned_record record;
	enum status status = pack_scan_begin(&scan);
	uint64_t end = 0;
	while (!status && rebuild_step(rebuild) && pack_scan_next(&scan, &record)) {
		check_gap(rebuild, &scan, end, record.offset);
		end = record.offset + record.bytes.size;
		add_blob(rebuild, &record.descriptor,
		         (struct place){name, (uint32_t)record.offset + pack_head_size,
		                        (uint32_t)record.bytes.size});
	}
	if (rebuild_step(rebuild))
		check_gap(rebuild, &scan, end, scan.file_bytes);
	if (status || scan.skipped_unreadable)
		site_say(rebuild->site, FINDING_NOTE, "some of %s/%s cannot be read",
		         drive->folder.path, file_path_of(name).text);
	pack_scan_end(&scan);
}

static void scan_blob_file(struct rebuild *rebuild, const struct folder *folder,
                           struct file_name name)
{
	struct text bytes = {0};
	struct descriptor descriptor;
	if (data_describe_file(folder, name, &bytes, &descriptor))
		add_blob(rebuild, &descriptor,
		         (struct place){name, 0, (uint32_t)descriptor_file_size(&descriptor)});
	else
		check_undescribed_file(rebuild, folder, name);
	text_free(&bytes);
}

static void give_up(struct rebuild *rebuild, const struct folder *folder, const char *path,
                    int error)
{
	rebuild->failed = !problem_set(rebuild->site->problem, "cannot read %s/%s: %s",
	                               folder->path, path, strerror(error));
}

static void scan_drive(struct rebuild *rebuild, const struct folder *folder, uint64_t *count)
{
	struct drive drive = {*folder, (uint16_t)folder->label.drive,
	                      .queue = sched_queue_create()};
	struct file_walk walk;
	for (file_walk_begin(&walk, folder); file_walk_next(&walk);) {
		if (!walk.name.id || walk.name.id > FILE_ID_MAX || !rebuild_step(rebuild))
			continue;
		site_progress(rebuild->site, "searching files", ++*count, 0);
		rebuild->highest_id = max_u64(rebuild->highest_id, walk.name.id);
		int file = data_open(folder, walk.name);
		if (file < 0) {
			if (errno == EACCES || status_from_errno(errno) == STATUS_BUSY)
				give_up(rebuild, folder, walk.path, errno);
			else
				check_undescribed_file(rebuild, folder, walk.name);
			continue;
		}
		if (walk.name.kind == FILE_PACK)
			scan_pack(rebuild, &drive, walk.name, file);
		else
			scan_blob_file(rebuild, folder, walk.name);
		close(file);
	}
	/* Files that could not be listed now would be taken for strays later. */
	if (walk.error && walk.error != ENOENT)
		give_up(rebuild, folder, FOLDER_BLOBS " or " FOLDER_PACKS, walk.error);
	sched_queue_destroy(drive.queue);
}

void remains_scan(struct rebuild *rebuild)
{
	uint64_t count = 0;
	for (size_t number = 0; number < store_drives_max; number++)
		if (rebuild->site->drives[number])
			scan_drive(rebuild, rebuild->site->drives[number], &count);
}
