#include "tier/lease.h"

#include <pthread.h>
#include <stdlib.h>

#include "store/layout.h"

enum {
	slot_count = 4096,
	reader_cost = 768,
};

struct lease {
	uint64_t id;
	struct lease *next_in_slot, *next_of_owner;
	struct store_reader *reader; /* only ever copied */
	size_t cost;
	uint64_t bucket_id;
	size_t key_size;
	char key[];
};

struct leases {
	struct tier *tier;
	pthread_mutex_t lock;
	size_t size;
	struct lease *slots[slot_count];
};

struct leases *leases_create(struct tier *tier)
{
	struct leases *leases = must_calloc(1, sizeof(*leases));
	leases->tier = tier;
	pthread_mutex_init(&leases->lock, NULL);
	return leases;
}

static yields void free_lease(struct lease *lease)
{
	store_reader_close(lease->reader);
	free(lease);
}

void leases_destroy(struct leases *leases)
{
	for (size_t i = 0; leases && i < slot_count; i++) {
		for (struct lease *lease; (lease = leases->slots[i]);) {
			leases->slots[i] = lease->next_in_slot;
			free_lease(lease);
		}
	}
	free(leases);
}

static struct lease **find_link(struct leases *leases, uint64_t id)
{
	struct lease **link = &leases->slots[id % slot_count];
	while (*link && (*link)->id != id)
		link = &(*link)->next_in_slot;
	return link;
}

/* Ids are random, so that one from before a restart names nothing. */
static bool enlist(struct leases *leases, struct lease *lease)
{
	pthread_mutex_lock(&leases->lock);
	bool fits = leases->size + lease->cost <= leases_size_max;
	while (fits && (!lease->id || *find_link(leases, lease->id)))
		lease->id++;
	if (fits) {
		*find_link(leases, lease->id) = lease;
		leases->size += lease->cost;
	}
	pthread_mutex_unlock(&leases->lock);
	return fits;
}

enum status lease_grant(struct leases *leases, struct lease_owner *owner, struct object_name name,
                        const struct store_reader *reader, uint64_t *id)
{
	if (owner->count == lease_owner_count_max)
		return STATUS_TOO_MANY;
	const struct attributes *attributes = &store_reader_info(reader)->attributes;
	struct lease *lease = must_calloc(1, sizeof(*lease) + name.key.size);
	random_bytes(&lease->id, sizeof(lease->id));
	lease->reader = store_reader_copy(reader, (struct object_name){0}, TICKET_BACKGROUND);
	lease->cost = sizeof(*lease) + name.key.size + reader_cost + attributes->headers.size +
	              attributes->tags.size;
	lease->bucket_id = name.bucket->id;
	lease->key_size = name.key.size;
	memcpy(lease->key, name.key.data, name.key.size);
	if (!enlist(leases, lease)) {
		free_lease(lease);
		return STATUS_TOO_MANY;
	}
	lease->next_of_owner = owner->first;
	owner->first = lease;
	owner->count++;
	*id = lease->id;
	return STATUS_OK;
}

yields enum status lease_open(struct leases *leases, uint64_t id, struct object_name name,
                              struct ticket ticket, struct tier_reader **reader)
{
	struct store_reader *copy = NULL;
	*reader = NULL;
	pthread_mutex_lock(&leases->lock);
	const struct lease *lease = *find_link(leases, id);
	if (lease && lease->bucket_id == name.bucket->id &&
	    str_equal((struct str){lease->key, lease->key_size}, name.key))
		copy = store_reader_copy(lease->reader, name, ticket);
	pthread_mutex_unlock(&leases->lock);
	return copy ? tier_reader_adopt(leases->tier, name, ticket, copy, reader)
	            : STATUS_NOT_FOUND;
}

static yields void release(struct leases *leases, struct lease_owner *owner, struct lease **link)
{
	struct lease *lease = *link;
	*link = lease->next_of_owner;
	owner->count--;
	pthread_mutex_lock(&leases->lock);
	*find_link(leases, lease->id) = lease->next_in_slot;
	leases->size -= lease->cost;
	pthread_mutex_unlock(&leases->lock);
	free_lease(lease);
}

yields void lease_release(struct leases *leases, struct lease_owner *owner, uint64_t id)
{
	struct lease **link = &owner->first;
	while (*link && (*link)->id != id)
		link = &(*link)->next_of_owner;
	if (*link)
		release(leases, owner, link);
}

yields void lease_release_all(struct leases *leases, struct lease_owner *owner)
{
	while (owner->first)
		release(leases, owner, &owner->first);
}
