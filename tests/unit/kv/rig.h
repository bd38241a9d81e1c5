/* A store of the least memory whose one bucket is a cache bucket, with a clock that stands still.
 */
#pragma once

#include <stdatomic.h>

#include "kv/objects.h"
#include "kv/reader.h"
#include "kv/writer.h"
#include "store/fixture.h"

struct rig {
	struct fixture fixture;
	struct kv *kv;
	struct kv_limits limits;
	_Atomic uint64_t now_ms;
	atomic_bool drives_are_full; /* the files stay as large as they are */
};

/* On two drives. `seam` may be NULL. */
struct rig *rig_create(struct kv_limits limits, const struct disk_seam *seam);
void rig_destroy(struct rig *rig);

/* False if the start is refused. */
bool rig_start(struct rig *rig);
void rig_stop(struct rig *rig);

void rig_configure(struct rig *rig, struct kv_limits limits);
struct kv_report rig_report(struct rig *rig);

/* The rest may be called from any thread. A value's seed is kept in its headers. */
struct put {
	const char *key;
	struct content content;
	uint64_t ttl_ms;
	struct condition condition;
	bool hides_size;
};

enum status rig_put(struct rig *rig, struct put put);
enum status rig_stat(struct rig *rig, const char *key);
enum status rig_delete(struct rig *rig, const char *key);
enum status rig_rename(struct rig *rig, const char *from, const char *to);
enum status rig_open(struct rig *rig, const char *key, struct kv_reader **reader);
uint64_t rig_seed_of(const struct object_info *info);

/* STATUS_DAMAGED if a byte is not the one that was written. */
enum status rig_read(struct kv_reader *reader, uint64_t offset, uint64_t size);

/* Reads all of it, and tells what it was. */
enum status rig_get(struct rig *rig, const char *key, struct content *content);
