#include "kv/entry.h"

#include <stdlib.h>

#include "codec/crc.h"
#include "kv/ram.h"
#include "kv/value.h"

static uint64_t footprint(const struct entry *entry)
{
	const struct attributes *attributes = &entry->info.attributes;
	return sizeof(*entry) + sizeof(struct value) + 64 + entry->node.name.key.size +
	       attributes->headers.size + attributes->tags.size;
}

static struct str keep(char **room, struct str string)
{
	struct str kept = {*room, string.size};
	if (string.size)
		memcpy(*room, string.data, string.size);
	*room += string.size;
	return kept;
}

struct entry *entry_create(struct object_name name, const struct object_info *info)
{
	const struct attributes *attributes = &info->attributes;
	struct entry *entry =
		must_realloc(NULL, sizeof(*entry) + name.key.size + attributes->headers.size +
	                                   attributes->tags.size);
	*entry = (struct entry){.info = *info};
	char *room = entry->strings;
	entry->node.name = (struct treap_name){name.bucket->id, keep(&room, name.key)};
	entry->info.attributes.headers = keep(&room, attributes->headers);
	entry->info.attributes.tags = keep(&room, attributes->tags);
	list_init(&entry->by_use);
	return entry;
}

static struct kv_shard *entry_shard(struct kv *kv, struct str key)
{
	return &kv->shards[mix_u64(crc_update(CRC_32C, 0, key.data, key.size)) % kv_shard_count];
}

bool entry_is_expired(const struct entry *entry, uint64_t now_ms)
{
	if (entry->expires_ms)
		return entry->expires_ms <= now_ms;
	uint64_t ttl_ms = entry->bucket->ttl_ms;
	return (ttl_ms && entry->written_ms + ttl_ms <= now_ms) ||
	       entry->written_ms <= entry->bucket->expired_until_ms;
}

static struct entry *find_in(struct kv_shard *shard, struct object_name name)
{
	struct treap_node *node =
		treap_find(shard->root, (struct treap_name){name.bucket->id, name.key});
	return node ? CONTAINER_OF(node, struct entry, node) : NULL;
}

bool entry_is_missing(struct kv *kv, struct object_name name)
{
	struct kv_shard *shard = entry_shard(kv, name.key);
	pthread_mutex_lock(&shard->lock);
	bool missing = !find_in(shard, name);
	pthread_mutex_unlock(&shard->lock);
	struct kv_bucket *bucket = missing ? kv_bucket_find(kv, name.bucket->id) : NULL;
	if (bucket)
		kv_count_lookup(bucket, false);
	return bucket;
}

struct entry *entry_find(struct kv *kv, struct object_name name)
{
	return find_in(entry_shard(kv, name.key), name);
}

enum status entry_judge(struct kv *kv, const struct entry *entry, struct condition condition)
{
	if (!condition.check)
		return STATUS_OK;
	bool is_there = entry && !entry_is_expired(entry, kv_now_ms(kv));
	return condition.check(is_there ? &entry->info : NULL, condition.argument);
}

static struct entry *first_of(const struct list *list)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an entry is unlisted before it is freed */
	return list_is_empty(list) ? NULL : CONTAINER_OF(list->next, struct entry, by_use);
}

static void unlist(struct entry *entry)
{
	entry->bucket->leased_bytes -= entry->leased_until_ms ? entry->info.size : 0;
	entry->leased_until_ms = 0;
	list_remove(&entry->by_use);
}

/* The end of a lease counts as a use. */
static void end_leases(struct kv_bucket *bucket, uint64_t now_ms)
{
	for (struct entry *entry;
	     (entry = first_of(&bucket->leased)) && !entry_is_leased(entry, now_ms);) {
		entry->used_ms = entry->leased_until_ms;
		unlist(entry);
		list_append(&bucket->unleased, &entry->by_use);
	}
}

void entry_use(struct kv *kv, struct entry *entry)
{
	uint64_t now_ms = kv_now_ms(kv);
	end_leases(entry->bucket, now_ms);
	if (entry_is_leased(entry, now_ms))
		return;
	entry->used_ms = now_ms;
	unlist(entry);
	list_append(&entry->bucket->unleased, &entry->by_use);
}

void entry_lease(struct entry *entry, uint64_t until_ms)
{
	unlist(entry);
	entry->leased_until_ms = until_ms;
	entry->bucket->leased_bytes += entry->info.size;
	list_append(&entry->bucket->leased, &entry->by_use);
}

/* Of an entry that is out of its tree. */
static void discard(struct kv *kv, struct entry *entry)
{
	struct kv_bucket *bucket = entry->bucket;
	unlist(entry);
	list_remove(&entry->in_sweep);
	bucket->values--;
	bucket->bytes -= entry->info.size;
	bucket->values_with_ttl -= entry->expires_ms > 0;
	kv->ram.index_bytes -= footprint(entry);
	value_set_entry(entry->value, NULL);
	value_release(kv, entry->value);
	free(entry);
}

void entry_install(struct kv *kv, struct kv_bucket *bucket, struct entry *entry,
                   struct value *value, struct entry *old)
{
	entry->bucket = bucket;
	entry->value = value;
	entry->node.priority = mix_u64(kv->seed + ++kv->serial);
	struct kv_shard *shard = entry_shard(kv, entry->node.name.key);
	pthread_mutex_lock(&shard->lock);
	if (old)
		treap_remove(&shard->root, &old->node);
	treap_insert(&shard->root, &entry->node);
	pthread_mutex_unlock(&shard->lock);

	if (old && old->leased_until_ms) {
		entry->leased_until_ms = old->leased_until_ms;
		bucket->leased_bytes += entry->info.size;
		list_append(&old->by_use, &entry->by_use);
	}
	if (old)
		discard(kv, old);
	entry_use(kv, entry);
	list_append(&bucket->sweep, &entry->in_sweep);
	bucket->values++;
	bucket->bytes += entry->info.size;
	bucket->values_with_ttl += entry->expires_ms > 0;
	kv->ram.index_bytes += footprint(entry);
	value_set_entry(value, entry);
}

void entry_remove(struct kv *kv, struct entry *entry)
{
	struct kv_shard *shard = entry_shard(kv, entry->node.name.key);
	pthread_mutex_lock(&shard->lock);
	treap_remove(&shard->root, &entry->node);
	pthread_mutex_unlock(&shard->lock);
	discard(kv, entry);
}

void entry_evict(struct kv *kv, struct entry *entry)
{
	if (entry_is_expired(entry, kv_now_ms(kv)))
		entry->bucket->expirations++;
	else
		entry->bucket->evictions++;
	entry_remove(kv, entry);
}

static struct entry *oldest_in(struct kv_bucket *bucket, const struct entry *spared)
{
	struct entry *oldest = first_of(&bucket->unleased);
	if (!oldest || oldest != spared)
		return oldest;
	struct list *link = spared->by_use.next;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): as in first_of */
	return link == &bucket->unleased ? NULL : CONTAINER_OF(link, struct entry, by_use);
}

static struct entry *oldest_of_all(struct kv *kv, const struct entry *spared)
{
	struct entry *oldest = NULL;
	uint64_t now_ms = kv->stopping ? UINT64_MAX : kv_now_ms(kv);
	for (size_t i = 0; i < kv->slot_count; i++) {
		end_leases(kv->buckets[i], now_ms);
		struct entry *entry = oldest_in(kv->buckets[i], spared);
		if (entry && (!oldest || entry->used_ms < oldest->used_ms))
			oldest = entry;
	}
	return oldest;
}

struct entry *entries_oldest(struct kv *kv)
{
	return oldest_of_all(kv, NULL);
}

bool entries_evict_oldest(struct kv *kv)
{
	struct entry *oldest = entries_oldest(kv);
	if (oldest)
		entry_evict(kv, oldest);
	return oldest;
}

enum admission entries_make_room(struct kv *kv, struct kv_bucket *bucket, uint64_t size,
                                 struct entry *old)
{
	end_leases(bucket, kv_now_ms(kv));
	uint64_t freed = old ? old->info.size : 0;
	/* Nothing is evicted for a value that could not get in anyway. */
	if (bucket->leased_bytes - (old && old->leased_until_ms ? freed : 0) + size >
	    bucket->size_bytes)
		return ADMISSION_BLOCKED;
	for (size_t i = 0; i < entries_per_slice; i++) {
		bool is_full = bucket->bytes - freed + size > bucket->size_bytes;
		if (!is_full && !ram_has_too_many_entries(kv))
			return ADMISSION_GRANTED;
		struct entry *victim = is_full ? oldest_in(bucket, old) : oldest_of_all(kv, old);
		if (!victim)
			return ADMISSION_BLOCKED;
		entry_evict(kv, victim);
	}
	return ADMISSION_UNDER_WAY;
}

bool entries_cut_down(struct kv *kv, struct kv_bucket *bucket)
{
	end_leases(bucket, kv_now_ms(kv));
	for (size_t i = 0; i < entries_per_slice; i++) {
		if (bucket->size_bytes ? bucket->bytes <= bucket->size_bytes : !bucket->values)
			return false;
		struct entry *victim = first_of(&bucket->unleased);
		entry_evict(kv, victim ? victim : first_of(&bucket->leased));
	}
	return true;
}

size_t entries_sweep(struct kv *kv, struct kv_bucket *bucket)
{
	uint64_t now_ms = kv_now_ms(kv);
	end_leases(bucket, now_ms);
	if (!bucket->ttl_ms && !bucket->values_with_ttl && !bucket->expired_until_ms)
		return 0;
	size_t removed = 0;
	for (uint64_t left = min_u64(bucket->values, entries_per_slice); left; left--) {
		struct list *link = list_pop(&bucket->sweep);
		list_append(&bucket->sweep, link);
		struct entry *entry = CONTAINER_OF(link, struct entry, in_sweep);
		if (entry_is_expired(entry, now_ms) && !entry_is_leased(entry, now_ms)) {
			entry_evict(kv, entry);
			removed++;
		}
	}
	return removed;
}
