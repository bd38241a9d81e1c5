/* The file that a clean stop leaves, to and from bytes. docs/format.md has the layout. */
#pragma once

#include "base/wire.h"
#include "disk/drive.h"
#include "store/object.h"

enum {
	kv_format_version = 1,
	saved_piece_size = 1024 * 1024,
	saved_block_size = 64 * 1024,
};

/* The decoded strings point into the record. */
struct saved_value {
	uint64_t bucket_id, bucket_created_ms;
	uint64_t written_ms, expires_ms, used_ms, upload_id;
	struct str key;
	struct object_info info;
	struct str parts, pieces; /* encoded; taken apart by the functions below */
};

struct saved_piece {
	uint16_t drive;
	uint64_t offset;
	uint32_t size;
	uint32_t checksums[saved_piece_size / saved_block_size];
};

void saved_part_append(struct text *parts, const struct part_info *part);
void saved_piece_append(struct text *pieces, const struct saved_piece *piece);

/* Each takes the next one off a value that saved_next has given. False at the end. */
bool saved_part_next(struct saved_value *value, struct part_info *part);
bool saved_piece_next(struct saved_value *value, uint32_t number, struct saved_piece *piece);

/* Writes a file's records into `out`, of which the caller may take away the bytes at any time. */
struct saved_output {
	struct text out;
	uint32_t checksum;
};

void saved_begin(struct saved_output *output, const struct store_id *store);
void saved_add(struct saved_output *output, const struct saved_value *value);
void saved_end(struct saved_output *output);

struct saved_input {
	/* As pread. */
	int64_t (*read)(void *context, void *out, size_t size, uint64_t offset);
	void *context;

	struct text buffer;
	size_t taken;
	uint64_t offset;
	uint32_t checksum;
};

/* STATUS_DAMAGED; STATUS_INVALID if it is another store's, or of another version. */
enum status saved_open(struct saved_input *input, const struct store_id *store);

/* STATUS_NOT_FOUND at the end of a whole file. `value` lasts until the next call. */
enum status saved_next(struct saved_input *input, struct saved_value *value);

void saved_close(struct saved_input *input);

/* For a failure of those, to follow the file's name. */
const char *saved_fault_text(enum status status);
