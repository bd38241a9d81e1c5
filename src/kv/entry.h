/* Which keys a bucket has: use, leases, expiry and eviction. Under the lock, unless it says not. */
#pragma once

#include "kv/internal.h"

/* These three need no lock. An entry has its own copy of the strings. */
struct entry *entry_create(struct object_name name, const struct object_info *info);
bool entry_is_expired(const struct entry *entry, uint64_t now_ms);

/* Takes only the shard's lock, and counts the miss. */
bool entry_is_missing(struct kv *kv, struct object_name name);

/* Expired or not. */
struct entry *entry_find(struct kv *kv, struct object_name name);

/* Shows the condition what a HEAD would find. */
enum status entry_judge(struct kv *kv, const struct entry *entry, struct condition condition);

/* Takes over the entry and a hold on the value, in place of `old` or NULL, whose lease goes on. */
void entry_install(struct kv *kv, struct kv_bucket *bucket, struct entry *entry,
                   struct value *value, struct entry *old);
void entry_remove(struct kv *kv, struct entry *entry);

void entry_use(struct kv *kv, struct entry *entry);
void entry_lease(struct entry *entry, uint64_t until_ms);

static inline bool entry_is_leased(const struct entry *entry, uint64_t now_ms)
{
	return entry->leased_until_ms > now_ms;
}

void entry_evict(struct kv *kv, struct entry *entry);

/* The least recently used of all buckets that is not leased, or NULL. */
struct entry *entries_oldest(struct kv *kv);

/* False if there is none. */
bool entries_evict_oldest(struct kv *kv);

enum admission {
	ADMISSION_GRANTED,
	ADMISSION_UNDER_WAY, /* a slice was evicted: ask again */
	ADMISSION_BLOCKED,   /* by leases */
};

/* Evicts until the bucket could take `size` bytes in place of `old`, which it spares. */
enum admission entries_make_room(struct kv *kv, struct kv_bucket *bucket, uint64_t size,
                                 struct entry *old);

/* Evicts a slice of what is beyond the bucket's size, the leased last. False if nothing is. */
bool entries_cut_down(struct kv *kv, struct kv_bucket *bucket);

/* Looks at the next slice of the bucket, and returns how many expired entries it removed. */
size_t entries_sweep(struct kv *kv, struct kv_bucket *bucket);
