#include "tier/watch.h"

#include <stdlib.h>

#include "codec/crc.h"

uint64_t name_hash(uint64_t bucket_id, struct str key)
{
	return mix_u64(crc_update(CRC_64NVME, mix_u64(bucket_id), key.data, key.size));
}

void watches_init(struct watches *watches)
{
	for (size_t i = 0; i < watch_shard_count; i++) {
		pthread_mutex_init(&watches->shards[i].lock, NULL);
		list_init(&watches->shards[i].watches);
	}
}

static struct watch *add(struct watch_shard *shard, struct object_name name, uint64_t hash)
{
	struct watch *watch = must_calloc(1, sizeof(*watch) + name.key.size);
	mutex_init(&watch->writing);
	mutex_init(&watch->sending);
	mutex_init(&watch->asking);
	pthread_mutex_init(&watch->lock, NULL);
	watch->shard = shard;
	watch->bucket_id = name.bucket->id;
	watch->hash = hash;
	if (name.key.size)
		memcpy(watch->bytes, name.key.data, name.key.size);
	watch->key = (struct str){watch->bytes, name.key.size};
	list_append(&shard->watches, &watch->in_shard);
	return watch;
}

static struct watch *find(struct watch_shard *shard, struct object_name name, uint64_t hash)
{
	list_for_each (item, &shard->watches) {
		struct watch *watch = CONTAINER_OF(item, struct watch, in_shard);
		if (watch->hash == hash && watch->bucket_id == name.bucket->id &&
		    str_equal(watch->key, name.key))
			return watch;
	}
	return add(shard, name, hash);
}

struct watch *watch_get(struct watches *watches, struct object_name name)
{
	uint64_t hash = name_hash(name.bucket->id, name.key);
	struct watch_shard *shard = &watches->shards[hash % watch_shard_count];
	pthread_mutex_lock(&shard->lock);
	struct watch *watch = find(shard, name, hash);
	watch->references++;
	pthread_mutex_unlock(&shard->lock);
	return watch;
}

struct watch *watch_hold(struct watch *watch)
{
	pthread_mutex_lock(&watch->shard->lock);
	watch->references++;
	pthread_mutex_unlock(&watch->shard->lock);
	return watch;
}

void watch_release(struct watch *watch)
{
	if (!watch)
		return;
	struct watch_shard *shard = watch->shard;
	pthread_mutex_lock(&shard->lock);
	bool last = !--watch->references;
	if (last)
		list_remove(&watch->in_shard);
	pthread_mutex_unlock(&shard->lock);
	if (!last)
		return;
	pthread_mutex_t *locks[] = {&watch->writing.guard, &watch->sending.guard,
	                            &watch->asking.guard, &watch->lock};
	for (size_t i = 0; i < COUNT_OF(locks); i++)
		pthread_mutex_destroy(locks[i]);
	free(watch);
}

yields void watch_begin_write(struct watch *watch, bool through)
{
	mutex_lock(&watch->writing);
	if (through)
		mutex_lock_for(&watch->sending, WAIT_BACKING);
	watch->changes++;
}

void watch_end_write(struct watch *watch, bool through)
{
	watch->changes++;
	if (through)
		mutex_unlock(&watch->sending);
	mutex_unlock(&watch->writing);
}
