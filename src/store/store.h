/*
 * The store: buckets of objects on one or more drives. This header opens it and manages buckets;
 * object.h, writer.h, reader.h, upload.h and listing.h have the rest.
 *
 * Any fiber or thread may call. Whatever changes something is durable when it returns STATUS_OK.
 * Strings that are returned live in the arena that was passed.
 */
#pragma once

#include "base/arena.h"
#include "base/status.h"

enum {
	store_drives_max = 64,
	store_buckets_max = 10000,
	store_bucket_name_size_max = 63,
	store_key_size_max = 1024,
	store_setting_size_max = 256 * 1024,
	store_attributes_size_max = 32 * 1024, /* of an object's headers, and of its tags */
	store_parts_max = 10000,
	store_deletions_max = 1000, /* in one call */
};

#define STORE_PART_SIZE_MIN (5 * MIB)
#define STORE_WRITE_SIZE_MAX (5 * GIB) /* of one PUT or part */
#define STORE_MEMORY_MIN (32 * MIB)

struct store;

struct store_options {
	const char *const *folders; /* one per drive, in any order; made if missing */
	size_t folder_count;
	uint64_t memory_bytes;   /* buffers and RAM cache together */
	uint64_t disk_bytes;     /* the most to use on the drives; 0 for no limit */
	unsigned open_files_max; /* data files kept open for reuse; 0 for the default */
	unsigned
		stripe_files_max; /* more of them, for writes to several drives at once; likewise */
	const struct disk_seam *seam; /* NULL, except in tests */
};

/* Formats empty folders and recovers from a crash. Needs no runtime. */
struct store *store_open(const struct store_options *options, struct problem *problem);
/* After runtime_stop, or once no fiber uses the store. */
void store_close(struct store *store);

struct index *store_index(struct store *store);
struct pool *store_pool(struct store *store);
const char *store_home(const struct store *store); /* the folder of the drive with the index */
bool store_is_new(const struct store *store);      /* this open formatted it */

/* Calls that take a bucket give STATUS_NO_BUCKET if it was deleted since it was looked up. */
struct bucket {
	uint64_t id;
	struct str name;
	uint64_t created_ms;
	struct str settings; /* pairs */
};

struct bucket_usage {
	uint64_t objects, bytes;
};

/* STATUS_EXISTS, STATUS_TOO_MANY. The caller has checked the name against S3's rules. */
yields enum status store_bucket_create(struct store *store, struct str name);

/* STATUS_NOT_EMPTY while it has objects. Its open uploads are aborted. */
yields enum status store_bucket_delete(struct store *store, struct str name);

enum status store_bucket_find(struct store *store, struct str name, struct arena *arena,
                              struct bucket *bucket);

/* In order of name. */
enum status store_bucket_list(struct store *store, struct arena *arena, struct bucket **buckets,
                              size_t *count);

enum status store_bucket_usage(struct store *store, const struct bucket *bucket,
                               struct bucket_usage *usage);

/*
 * A bucket's documents are settings too large to load with every request, such as lifecycle rules.
 * They go when the bucket does. An empty `content` removes one; a missing one is STATUS_NOT_FOUND.
 */
yields enum status store_bucket_put_document(struct store *store, const struct bucket *bucket,
                                             struct str name, struct str content);
enum status store_bucket_get_document(struct store *store, const struct bucket *bucket,
                                      struct str name, struct arena *arena, struct str *content);
