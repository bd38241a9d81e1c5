#include "store/pins.h"

static struct pin_shard *lock_shard(struct pins *pins, uint64_t manifest_id)
{
	struct pin_shard *shard = &pins->shards[mix_u64(manifest_id) % pin_shard_count];
	pthread_mutex_lock(&shard->lock);
	return shard;
}

void pins_init(struct pins *pins)
{
	for (size_t i = 0; i < pin_shard_count; i++) {
		pthread_mutex_init(&pins->shards[i].lock, NULL);
		list_init(&pins->shards[i].pins);
	}
}

void pins_add(struct pins *pins, struct pin *pin, uint64_t manifest_id)
{
	pin->manifest_id = manifest_id;
	struct pin_shard *shard = lock_shard(pins, manifest_id);
	list_append(&shard->pins, &pin->link);
	pthread_mutex_unlock(&shard->lock);
}

void pins_remove(struct pins *pins, struct pin *pin)
{
	struct pin_shard *shard = lock_shard(pins, pin->manifest_id);
	list_remove(&pin->link);
	pthread_mutex_unlock(&shard->lock);
}

bool pins_hold(struct pins *pins, uint64_t manifest_id)
{
	bool held = false;
	struct pin_shard *shard = lock_shard(pins, manifest_id);
	list_for_each (link, &shard->pins)
		held |= CONTAINER_OF(link, struct pin, link)->manifest_id == manifest_id;
	pthread_mutex_unlock(&shard->lock);
	return held;
}
