/*
 * The manifests that are being read, whose blobs must stay even if their keys go. Pin inside the
 * snapshot that named the manifest: reclaiming waits for older snapshots, and then looks here.
 */
#pragma once

#include <pthread.h>
#include <stdalign.h>

#include "base/list.h"

enum {
	pin_shard_count = 64
};

struct pin {
	struct list link;
	uint64_t manifest_id;
};

struct pins {
	struct pin_shard {
		alignas(64) pthread_mutex_t lock;
		struct list pins;
	} shards[pin_shard_count];
};

void pins_init(struct pins *pins);
void pins_add(struct pins *pins, struct pin *pin, uint64_t manifest_id);
void pins_remove(struct pins *pins, struct pin *pin);
bool pins_hold(struct pins *pins, uint64_t manifest_id);
