/*
 * The store's records in the index, to and from bytes. docs/format.md has the layouts. Decoded
 * strings point into the encoded record. A decoder returns STATUS_DAMAGED for what it cannot read.
 */
#pragma once

#include "base/wire.h"
#include "disk/descriptor.h"
#include "disk/drive.h"
#include "store/upload.h"

/* An id as the key of a row, with what may follow it. */
struct row_key {
	char bytes[12];
	size_t size;
};

struct row_key key_of_id(uint64_t id);
struct row_key key_of_blob(uint64_t id);
struct row_key key_of_manifest(uint64_t id);
struct row_key key_of_part(uint64_t manifest_id, uint32_t number);

/* The key as a string, for as long as the enclosing block lasts. */
#define ROW(key) row_key_str((const struct row_key[]){key})

static inline struct str row_key_str(const struct row_key *key)
{
	return (struct str){key->bytes, key->size};
}

struct object_record {
	uint64_t manifest_id;
	struct object_info info;
	struct tier_mark mark;
};

struct extent {
	uint64_t blob_id;
	uint32_t offset, size; /* within the blob */
};

enum {
	extent_encoded_size = 16,
	part_extents_max = 16384
};

/*
 * An object that was put whole has its extents here. One from an upload has them in its parts, and
 * here holds only the blob that lists those parts for a salvage, if it has one.
 */
struct manifest_record {
	uint64_t references;
	uint32_t part_count;
	struct str extents;
};

struct part_record {
	struct part_info info;
	struct str extents;
};

struct place {
	struct file_name file;
	uint32_t offset;    /* of the data */
	uint32_t footprint; /* of its record in a pack, or of its whole file */
};

struct blob_record {
	uint64_t references;
	uint32_t size;
	enum crc_kind crc_kind;
	uint8_t block_shift;
	struct place place;
	struct str block_checksums; /* of the data as it was written, compressed or not */
	struct str frame_ends;      /* empty unless it is compressed */
	bool incompressible;        /* that was tried, and gained too little */
};

/* If so, its place holds a frame for each block, and not the bytes that a reader wants. */
static inline bool blob_is_compressed(const struct blob_record *blob)
{
	return blob->frame_ends.size != 0;
}

static inline uint32_t blob_stored_size(const struct blob_record *blob)
{
	return stored_size_of(blob->size, blob->frame_ends);
}

static inline uint32_t blob_saved_bytes(const struct blob_record *blob)
{
	return blob->size - blob_stored_size(blob);
}

/* Within its file. */
static inline uint64_t blob_descriptor_offset(const struct blob_record *blob)
{
	uint64_t end = (uint64_t)blob->place.offset + blob_stored_size(blob);
	return blob->place.file.kind == FILE_PACK ? end : align_up(end, trailer_alignment);
}

struct pack_record {
	uint16_t drive;
	uint64_t file_bytes;
	uint64_t committed_bytes; /* of all records that were ever committed to it */
	uint64_t live_bytes;
};

struct store_record {
	struct store_id id;
	uint32_t drive_count;
	uint64_t retired_drives; /* a bit for each drive that was given up for lost */
};

/* Every record starts with its version. Closing one fails if any field did, or if more follows. */
void record_begin(struct text *out);
struct wire record_open(struct str bytes);
enum status record_close(const struct wire *in);

/* Makes the record outlast what it was decoded from, by moving its lists to `lists`. */
void blob_keep(struct blob_record *blob, struct text *lists);

void extent_append(struct text *extents, struct extent extent);
bool extent_next(struct str *extents, struct extent *extent);
uint64_t extents_size(struct str extents);

void etag_encode(struct text *out, const struct etag *etag);
void etag_decode(struct wire *in, struct etag *etag);

void object_encode(struct text *out, const struct object_record *object);
void upload_encode(struct text *out, const struct upload_info *upload);
void manifest_encode(struct text *out, const struct manifest_record *manifest);
void part_encode(struct text *out, const struct part_record *part);
void blob_encode(struct text *out, const struct blob_record *blob);
void pack_encode(struct text *out, const struct pack_record *pack);
void bucket_encode(struct text *out, const struct bucket *bucket);
void usage_encode(struct text *out, const struct bucket_usage *usage);
void dead_file_encode(struct text *out, struct file_name file);
void store_encode(struct text *out, const struct store_record *store);
void number_encode(struct text *out, uint64_t number);

enum status object_decode(struct str bytes, struct object_record *object);
enum status upload_decode(struct str bytes, struct upload_info *upload);
enum status manifest_decode(struct str bytes, struct manifest_record *manifest);
enum status part_decode(struct str bytes, struct part_record *part);
enum status blob_decode(struct str bytes, struct blob_record *blob);
enum status pack_decode(struct str bytes, struct pack_record *pack);
enum status bucket_decode(struct str bytes, struct bucket *bucket); /* all but the name */
enum status usage_decode(struct str bytes, struct bucket_usage *usage);
enum status dead_file_decode(struct str bytes, struct file_name *file);
enum status store_decode(struct str bytes, struct store_record *store);
/* That row's version is the format of the whole index. A later one must not pass for damage. */
bool store_check_format(struct str bytes, const char *path, struct problem *problem);
enum status number_decode(struct str bytes, uint64_t *number);
