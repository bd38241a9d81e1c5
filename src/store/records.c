#include "store/records.h"

enum {
	record_version = 1,
	incompressible_flag = 0x80,
	block_shift_min = 12,
	composite_flag = 0x80,
	mark_pinned = 1,
	mark_clean = 2,
	mark_fetched = 4,
};

static struct row_key key_with(uint64_t id, uint64_t suffix, size_t suffix_size)
{
	struct row_key key = {.size = 8 + suffix_size};
	wire_store(key.bytes, id, 8);
	wire_store(key.bytes + 8, suffix, suffix_size);
	return key;
}

struct row_key key_of_id(uint64_t id)
{
	return key_with(id, 0, 0);
}

struct row_key key_of_blob(uint64_t id)
{
	return key_with(id, 'B', 1);
}

struct row_key key_of_manifest(uint64_t id)
{
	return key_with(id, 'M', 1);
}

struct row_key key_of_part(uint64_t manifest_id, uint32_t number)
{
	assert(number <= UINT16_MAX);
	return key_with(manifest_id, (uint64_t)'P' << 16 | number, 3);
}

void record_begin(struct text *out)
{
	out->size = 0;
	wire_put(out, record_version, 1);
}

struct wire record_open(struct str bytes)
{
	struct wire in = {bytes};
	in.failed |= wire_get(&in, 1) != record_version;
	return in;
}

enum status record_close(const struct wire *in)
{
	return in->failed || in->rest.size ? STATUS_DAMAGED : STATUS_OK;
}

void extent_append(struct text *extents, struct extent extent)
{
	wire_put(extents, extent.blob_id, 8);
	wire_put(extents, extent.offset, 4);
	wire_put(extents, extent.size, 4);
}

bool extent_next(struct str *extents, struct extent *extent)
{
	struct wire in = {*extents};
	extent->blob_id = wire_get(&in, 8);
	extent->offset = (uint32_t)wire_get(&in, 4);
	extent->size = (uint32_t)wire_get(&in, 4);
	*extents = in.rest;
	return !in.failed;
}

uint64_t extents_size(struct str extents)
{
	uint64_t size = 0;
	for (struct extent extent; extent_next(&extents, &extent);)
		size += extent.size;
	return size;
}

static struct str take_extents(struct wire *in)
{
	return wire_take(in, align_down(in->rest.size, extent_encoded_size));
}

void etag_encode(struct text *out, const struct etag *etag)
{
	wire_put_bytes(out, etag->bytes, etag_size);
	wire_put(out, etag->parts, 2);
}

void etag_decode(struct wire *in, struct etag *etag)
{
	wire_get_bytes(in, etag->bytes, etag_size);
	etag->parts = (uint16_t)wire_get(in, 2);
}

static void put_checksum_kind(struct text *out, enum checksum_kind kind, bool composite)
{
	wire_put(out, kind | (composite ? composite_flag : 0), 1);
}

static void get_checksum_kind(struct wire *in, enum checksum_kind *kind, bool *composite)
{
	uint64_t byte = wire_get(in, 1), number = byte & ~(uint64_t)composite_flag;
	in->failed |= number > CHECKSUM_MD5;
	*kind = in->failed ? CHECKSUM_NONE : (enum checksum_kind)number;
	*composite = byte & composite_flag;
}

static void put_checksum(struct text *out, const struct checksum *checksum)
{
	put_checksum_kind(out, checksum->kind, checksum->composite);
	wire_put_bytes(out, checksum->bytes, checksum_size(checksum->kind));
}

static void get_checksum(struct wire *in, struct checksum *checksum)
{
	*checksum = (struct checksum){0};
	get_checksum_kind(in, &checksum->kind, &checksum->composite);
	wire_get_bytes(in, checksum->bytes, checksum_size(checksum->kind));
}

static void put_attributes(struct text *out, const struct attributes *attributes)
{
	wire_put_str(out, attributes->headers, 2);
	wire_put_str(out, attributes->tags, 2);
}

static void get_attributes(struct wire *in, struct attributes *attributes)
{
	attributes->headers = wire_get_str(in, 2);
	attributes->tags = wire_get_str(in, 2);
}

static void put_mark(struct text *out, const struct tier_mark *mark)
{
	if (mark->pinned || mark->clean)
		wire_put(out,
		         (mark->pinned ? mark_pinned : 0) | (mark->clean ? mark_clean : 0) |
		                 (mark->fetched ? mark_fetched : 0),
		         1);
	if (!mark->clean)
		return;
	wire_put(out, mark->epoch, 8);
	wire_put(out, mark->sequence, 8);
	wire_put_str(out, mark->version, 1);
}

static void get_mark(struct wire *in, struct tier_mark *mark)
{
	*mark = (struct tier_mark){0};
	if (!in->rest.size)
		return;
	uint64_t flags = wire_get(in, 1);
	*mark = (struct tier_mark){flags & mark_pinned, flags & mark_clean, flags & mark_fetched};
	in->failed |= mark->clean ? flags >= 2 * (uint64_t)mark_fetched : flags != mark_pinned;
	if (!mark->clean)
		return;
	mark->epoch = wire_get(in, 8);
	mark->sequence = wire_get(in, 8);
	mark->version = wire_get_str(in, 1);
}

void object_encode(struct text *out, const struct object_record *object)
{
	record_begin(out);
	wire_put(out, object->manifest_id, 8);
	wire_put(out, object->info.size, 8);
	wire_put(out, object->info.modified_ms, 8);
	wire_put(out, object->info.part_count, 2);
	etag_encode(out, &object->info.etag);
	put_checksum(out, &object->info.checksum);
	put_attributes(out, &object->info.attributes);
	put_mark(out, &object->mark);
}

enum status object_decode(struct str bytes, struct object_record *object)
{
	struct wire in = record_open(bytes);
	object->manifest_id = wire_get(&in, 8);
	object->info.size = wire_get(&in, 8);
	object->info.modified_ms = wire_get(&in, 8);
	object->info.part_count = (uint32_t)wire_get(&in, 2);
	etag_decode(&in, &object->info.etag);
	get_checksum(&in, &object->info.checksum);
	get_attributes(&in, &object->info.attributes);
	get_mark(&in, &object->mark);
	object->info.has_alias = object->mark.clean;
	if (object->mark.clean)
		object->info.alias = etag_of_version(object->mark.version);
	return record_close(&in);
}

void upload_encode(struct text *out, const struct upload_info *upload)
{
	record_begin(out);
	wire_put(out, upload->id, 8);
	wire_put(out, upload->created_ms, 8);
	put_checksum_kind(out, upload->checksum_kind, upload->checksum_composite);
	put_attributes(out, &upload->attributes);
}

enum status upload_decode(struct str bytes, struct upload_info *upload)
{
	struct wire in = record_open(bytes);
	upload->id = wire_get(&in, 8);
	upload->created_ms = wire_get(&in, 8);
	get_checksum_kind(&in, &upload->checksum_kind, &upload->checksum_composite);
	get_attributes(&in, &upload->attributes);
	return record_close(&in);
}

void manifest_encode(struct text *out, const struct manifest_record *manifest)
{
	record_begin(out);
	wire_put(out, manifest->references, 8);
	wire_put(out, manifest->part_count, 2);
	text_append(out, manifest->extents);
}

enum status manifest_decode(struct str bytes, struct manifest_record *manifest)
{
	struct wire in = record_open(bytes);
	manifest->references = wire_get(&in, 8);
	manifest->part_count = (uint32_t)wire_get(&in, 2);
	manifest->extents = take_extents(&in);
	return record_close(&in);
}

void part_encode(struct text *out, const struct part_record *part)
{
	record_begin(out);
	wire_put(out, part->info.number, 2);
	wire_put(out, part->info.offset, 8);
	wire_put(out, part->info.size, 8);
	wire_put(out, part->info.modified_ms, 8);
	etag_encode(out, &part->info.etag);
	put_checksum(out, &part->info.checksum);
	text_append(out, part->extents);
}

enum status part_decode(struct str bytes, struct part_record *part)
{
	struct wire in = record_open(bytes);
	part->info.number = (uint32_t)wire_get(&in, 2);
	part->info.offset = wire_get(&in, 8);
	part->info.size = wire_get(&in, 8);
	part->info.modified_ms = wire_get(&in, 8);
	etag_decode(&in, &part->info.etag);
	get_checksum(&in, &part->info.checksum);
	part->extents = take_extents(&in);
	return record_close(&in);
}

static void put_file_name(struct text *out, struct file_name file)
{
	wire_put(out, file.kind, 1);
	wire_put(out, file.drive, 2);
	wire_put(out, file.id, 8);
}

static void get_file_name(struct wire *in, struct file_name *file)
{
	uint64_t kind = wire_get(in, 1);
	file->kind = kind == FILE_PACK ? FILE_PACK : FILE_BLOB;
	file->drive = (uint16_t)wire_get(in, 2);
	file->id = wire_get(in, 8);
	in->failed |= kind != file->kind || file->drive >= store_drives_max;
}

void blob_encode(struct text *out, const struct blob_record *blob)
{
	record_begin(out);
	wire_put(out, blob->references, 8);
	wire_put(out, codec_of(blob->frame_ends) | (blob->incompressible ? incompressible_flag : 0),
	         1);
	wire_put(out, blob->size, 4);
	wire_put(out, blob_stored_size(blob), 4);
	wire_put(out, blob->crc_kind, 1);
	wire_put(out, blob->block_shift, 1);
	wire_put(out, 1, 1); /* places */
	put_file_name(out, blob->place.file);
	wire_put(out, blob->place.offset, 4);
	wire_put(out, blob->place.footprint, 4);
	text_append(out, blob->block_checksums);
	text_append(out, blob->frame_ends);
}

enum status blob_decode(struct str bytes, struct blob_record *blob)
{
	struct wire in = record_open(bytes);
	blob->references = wire_get(&in, 8);
	uint64_t codec = wire_get(&in, 1);
	blob->incompressible = codec == (CODEC_NONE | incompressible_flag);
	blob->size = (uint32_t)wire_get(&in, 4);
	uint64_t stored_size = wire_get(&in, 4);
	uint64_t crc_kind = wire_get(&in, 1);
	blob->crc_kind = crc_kind == CRC_32 ? CRC_32 : CRC_32C;
	blob->block_shift = (uint8_t)wire_get(&in, 1);
	in.failed |= wire_get(&in, 1) != 1;
	if (crc_kind != blob->crc_kind || blob->block_shift < block_shift_min ||
	    blob->block_shift > block_shift)
		return STATUS_DAMAGED;
	get_file_name(&in, &blob->place.file);
	blob->place.offset = (uint32_t)wire_get(&in, 4);
	blob->place.footprint = (uint32_t)wire_get(&in, 4);
	blob->block_checksums =
		wire_take(&in, block_count_of(blob->size, blob->block_shift) * block_checksum_size);
	blob->frame_ends = frame_ends_take(&in, blob->incompressible ? CODEC_NONE : codec,
	                                   blob->size, blob->block_shift);
	in.failed |= stored_size != blob_stored_size(blob);
	return record_close(&in);
}

void blob_keep(struct blob_record *blob, struct text *lists)
{
	lists->size = 0;
	text_append(lists, blob->block_checksums);
	text_append(lists, blob->frame_ends);
	blob->frame_ends = str_skip(text_str(lists), blob->block_checksums.size);
	blob->block_checksums = str_head(text_str(lists), blob->block_checksums.size);
}

void pack_encode(struct text *out, const struct pack_record *pack)
{
	record_begin(out);
	wire_put(out, pack->drive, 2);
	wire_put(out, pack->file_bytes, 8);
	wire_put(out, pack->committed_bytes, 8);
	wire_put(out, pack->live_bytes, 8);
}

enum status pack_decode(struct str bytes, struct pack_record *pack)
{
	struct wire in = record_open(bytes);
	pack->drive = (uint16_t)wire_get(&in, 2);
	pack->file_bytes = wire_get(&in, 8);
	pack->committed_bytes = wire_get(&in, 8);
	pack->live_bytes = wire_get(&in, 8);
	in.failed |= pack->drive >= store_drives_max;
	return record_close(&in);
}

void bucket_encode(struct text *out, const struct bucket *bucket)
{
	record_begin(out);
	wire_put(out, bucket->id, 8);
	wire_put(out, bucket->created_ms, 8);
	wire_put_str(out, bucket->settings, 4);
}

enum status bucket_decode(struct str bytes, struct bucket *bucket)
{
	struct wire in = record_open(bytes);
	bucket->id = wire_get(&in, 8);
	bucket->created_ms = wire_get(&in, 8);
	bucket->settings = wire_get_str(&in, 4);
	return record_close(&in);
}

void usage_encode(struct text *out, const struct bucket_usage *usage)
{
	record_begin(out);
	wire_put(out, usage->objects, 8);
	wire_put(out, usage->bytes, 8);
}

enum status usage_decode(struct str bytes, struct bucket_usage *usage)
{
	struct wire in = record_open(bytes);
	usage->objects = wire_get(&in, 8);
	usage->bytes = wire_get(&in, 8);
	return record_close(&in);
}

void dead_file_encode(struct text *out, struct file_name file)
{
	record_begin(out);
	put_file_name(out, file);
}

enum status dead_file_decode(struct str bytes, struct file_name *file)
{
	struct wire in = record_open(bytes);
	get_file_name(&in, file);
	return record_close(&in);
}

void store_encode(struct text *out, const struct store_record *store)
{
	record_begin(out);
	wire_put_bytes(out, store->id.bytes, store_id_size);
	wire_put(out, store->drive_count, 2);
	wire_put(out, store->retired_drives, 8);
}

enum status store_decode(struct str bytes, struct store_record *store)
{
	struct wire in = record_open(bytes);
	wire_get_bytes(&in, store->id.bytes, store_id_size);
	store->drive_count = (uint32_t)wire_get(&in, 2);
	store->retired_drives = wire_get(&in, 8);
	in.failed |= store->drive_count > store_drives_max;
	return record_close(&in);
}

bool store_check_format(struct str bytes, const char *path, struct problem *problem)
{
	unsigned format = (unsigned)wire_get(&(struct wire){bytes}, 1);
	return format <= record_version ||
	       problem_set(problem,
	                   "the index in %s has format %u, which this release does not know: use a "
	                   "later one",
	                   path, format);
}

void number_encode(struct text *out, uint64_t number)
{
	record_begin(out);
	wire_put(out, number, 8);
}

enum status number_decode(struct str bytes, uint64_t *number)
{
	struct wire in = record_open(bytes);
	*number = wire_get(&in, 8);
	return record_close(&in);
}
