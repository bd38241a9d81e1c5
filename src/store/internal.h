/* The store as its own files see it. */
#pragma once

#include "cache/cache.h"
#include "disk/open_files.h"
#include "disk/packer.h"
#include "runtime/pool.h"
#include "store/checkpoint_use.h"
#include "store/damage.h"
#include "store/ledger.h"
#include "store/pins.h"
#include "store/records.h"

struct store_drive {
	struct drive *drive; /* NULL if it is missing or retired */
	struct packer *packer;
	struct packer *compactor; /* what outlived one pack is kept apart from new blobs */
};

struct store {
	struct pins pins;
	struct store_record record;
	bool is_new;
	struct index *index;
	struct ledger ledger;
	struct file_ledger file_ledger;

	struct store_drive drives[store_drives_max]; /* by number */
	uint16_t present[store_drives_max];
	size_t present_count;
	uint16_t home; /* the drive with the index */
	/* Clients' large writes take turns of their own, which packs and fills do not upset. */
	atomic_size_t next_drive, next_stripe;
	uint64_t disk_bytes;
	struct disk_budget budget;
	atomic_bool packs_are_wasteful; /* eviction has left holes that it cannot use */
	atomic_bool compaction_yields; /* to eviction, which frees room sooner: nothing is copied */

	struct pool *pool;
	struct cache *cache;
	struct open_files *open_files;
	atomic_size_t stripe_files_left; /* of store_options.stripe_files_max */
	struct readahead *readahead;
	struct damage_inbox damage;
	struct checkpoint_use checkpoints;

	pthread_mutex_t waker_lock;
	void (*wake)(void *context);
	void *wake_context;

	/* Set before serving, if at all. A write that got no space tries again after STATUS_OK. */
	yields enum status (*await_room)(void *context, uint64_t bytes, unsigned refusals);
	void *room_context;
};

/* There may be space to reclaim. */
void store_wake_upkeep(struct store *store);

/*
 * Calls `attempt` on one drive after another until it succeeds, from the one at `first` in
 * `present`, which wraps. Drives that have just failed or filled come last.
 */
yields enum status store_try_drives(struct store *store, size_t first,
                                    yields enum status (*attempt)(struct store_drive *drive,
                                                                  void *argument),
                                    void *argument);

/* A `first` in turn between callers. */
static inline size_t store_next_drive(struct store *store)
{
	return store->present_count > 1 ? store->next_drive++ : 0;
}

struct store_space {
	uint64_t free_bytes;     /* that data files may still take */
	uint64_t capacity_bytes; /* that, and what they have */
};

struct store_space store_measure(struct store *store);

/* The MD5 if there is one, else bytes that no other seed or store gives, to be shown with "-1". */
struct etag store_make_etag(const struct store *store, const uint8_t *md5, uint64_t seed);

static inline uint64_t part_etag_seed(uint64_t upload_id, uint32_t number, uint64_t size)
{
	return mix_u64(mix_u64(upload_id) ^ size << 16 ^ number);
}

/* `changes` are pairs, in which an empty value removes its setting. */
void store_merge_settings(struct text *settings, struct str old, struct str changes);
enum status store_change_settings(struct index_txn *txn, const struct bucket *known,
                                  struct str changes);

/* Runs `read` in a snapshot. */
enum status store_read(struct store *store, index_change *read, void *argument);
