/*
 * Opening and closing. A crash needs no repair before serving: the index is whole, and what it
 * lists as reserved, garbage or dead is cleared away in the background.
 */
#include "store/internal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "store/assemble.h"
#include "store/readahead.h"
#include "store/tables.h"
#include "store/upkeep.h"

#define DISK_BYTES_MIN (96 * MIB)
#define DISK_BYTES_PER_DRIVE_MIN (32 * MIB)
#define PACK_BYTES_MIN (4 * MIB)
#define PACK_BYTES_MAX (32 * MIB)

enum {
	open_files_default = 512
};

static yields enum status reserve_file(void *context, uint64_t *id)
{
	return ledger_reserve_file(&((struct store *)context)->ledger, id);
}

static void settle_file(void *context, struct file_name name)
{
	struct store *store = context;
	ledger_settle(&store->ledger, name);
	store_wake_upkeep(store);
}

static enum status sum_file_bytes(struct index_txn *txn, void *argument)
{
	uint64_t *bytes = argument;
	if (tables_get_number(txn, META_BLOB_FILE_BYTES, bytes))
		*bytes = 0;
	struct index_row row;
	enum status status = index_seek(txn, TABLE_PACKS, STR(""), &row);
	for (; row.key.size; status = index_next(txn, TABLE_PACKS, &row)) {
		struct pack_record pack;
		if (!pack_decode(row.value, &pack))
			*bytes += pack.file_bytes;
	}
	return end_of_rows(status);
}

/* Dead files still take their space, and are refunded when they go. */
static enum status charge_dead_files(struct index_txn *txn, void *argument)
{
	struct store *store = argument;
	struct index_row row;
	for (index_seek(txn, TABLE_DEAD_FILES, STR(""), &row); row.key.size;
	     index_next(txn, TABLE_DEAD_FILES, &row)) {
		struct file_name name;
		if (dead_file_decode(row.value, &name) || !store->drives[name.drive].drive)
			continue;
		struct file_path path = file_path_of(name);
		int64_t size = io_execute(&(struct io){
			IO_SIZE, store->drives[name.drive].drive->folder.file, .path = path.text});
		store->budget.used_bytes += size > 0 ? (uint64_t)size : 0;
	}
	return STATUS_OK;
}

/* Data must leave the index room to grow for as long as other drives can take more. */
static void set_index_margin(struct store *store)
{
	uint64_t total_bytes = 0;
	for (size_t i = 0; i < store->present_count; i++)
		total_bytes += drive_measure(store->drives[store->present[i]].drive).total_bytes;
	struct drive *home = store->drives[store->home].drive;
	if (store->present_count > 1)
		home->margin_bytes =
			min_u64(total_bytes / 100, drive_measure(home).total_bytes / 8);
}

static bool open_ledger(struct store *store, struct problem *problem)
{
	uint64_t used_bytes = 0;
	enum status status = ledger_open(&store->ledger, store->index);
	if (!status)
		status = store_read(store, sum_file_bytes, &used_bytes);
	if (status)
		return problem_set(problem, "cannot use the index in %s: %s", store_home(store),
		                   status_text(status));
	store->budget.used_bytes = used_bytes;
	if (store->disk_bytes)
		store_read(store, charge_dead_files, store);
	set_index_margin(store);
	store->file_ledger = (struct file_ledger){reserve_file, settle_file, store};
	store_update_budget(store);
	return true;
}

/* Half for buffers, until they have all that many streams can use; the rest is cache. */
static bool divide_memory(struct store *store, uint64_t bytes, struct problem *problem)
{
	uint64_t pool_bytes = min_u64(bytes / 2, max_u64(256 * MIB, bytes / 8));
	store->pool = pool_create(pool_bytes, problem);
	/* The pool's books take 17 bytes for each 4 KiB. */
	store->cache =
		store->pool ? cache_create(bytes - pool_bytes - pool_bytes / 128, problem) : NULL;
	return store->cache != NULL;
}

static bool check_limits(const struct store_options *options, struct problem *problem)
{
	uint64_t disk_bytes_min =
		max_u64(DISK_BYTES_MIN, DISK_BYTES_PER_DRIVE_MIN * options->folder_count);
	if (options->memory_bytes < STORE_MEMORY_MIN)
		return problem_set(problem, "--memory must be at least %s",
		                   units_format_size(STORE_MEMORY_MIN).text);
	if (options->disk_bytes && options->disk_bytes < disk_bytes_min)
		return problem_set(problem, "--disk must be at least %s for these drives",
		                   units_format_size(disk_bytes_min).text);
	return true;
}

/* Under a small --disk, large packs and their reserve would take much of it. */
static uint64_t pack_bytes_for(const struct store_options *options)
{
	uint64_t share = options->disk_bytes / max_u64(options->folder_count, 1) / 64;
	return options->disk_bytes
	               ? min_u64(max_u64(align_down(share, MIB), PACK_BYTES_MIN), PACK_BYTES_MAX)
	               : PACK_BYTES_MAX;
}

struct store *store_open(const struct store_options *options, struct problem *problem)
{
	struct store *store = must_allocate_aligned(alignof(struct store), sizeof(*store));
	*store = (struct store){.disk_bytes = options->disk_bytes,
	                        .budget.pack_bytes_max = pack_bytes_for(options),
	                        .damage.lock = PTHREAD_MUTEX_INITIALIZER,
	                        .waker_lock = PTHREAD_MUTEX_INITIALIZER};
	mutex_init(&store->damage.saving);
	pins_init(&store->pins);
	checkpoint_use_init(&store->checkpoints);
	store->readahead = readahead_create();
	store->open_files = open_files_create(options->open_files_max ? options->open_files_max
	                                                              : open_files_default);
	store->stripe_files_left =
		options->stripe_files_max ? options->stripe_files_max : open_files_default;
	if (!check_limits(options, problem) ||
	    !divide_memory(store, options->memory_bytes, problem) ||
	    !store_assemble(store, options, problem) || !open_ledger(store, problem)) {
		store_close(store);
		return NULL;
	}
	for (size_t i = 0; i < store->present_count; i++) {
		struct store_drive *drive = &store->drives[store->present[i]];
		drive->packer = packer_create(drive->drive, &store->file_ledger, false);
		drive->compactor = packer_create(drive->drive, &store->file_ledger, true);
	}
	return store;
}

void store_close(struct store *store)
{
	if (store->index)
		index_close(store->index); /* while its drive is still locked */
	open_files_destroy(store->open_files);
	for (size_t i = 0; i < store->present_count; i++) {
		struct store_drive *drive = &store->drives[store->present[i]];
		if (drive->packer) {
			packer_destroy(drive->packer);
			packer_destroy(drive->compactor);
		}
		drive_destroy(drive->drive);
	}
	ledger_close(&store->ledger);
	text_free(&store->damage.rows);
	readahead_destroy(store->readahead);
	if (store->cache)
		cache_destroy(store->cache);
	if (store->pool)
		pool_destroy(store->pool);
	checkpoint_use_free(&store->checkpoints);
	free(store);
}

struct index *store_index(struct store *store)
{
	return store->index;
}

struct pool *store_pool(struct store *store)
{
	return store->pool;
}

const char *store_home(const struct store *store)
{
	return store->drives[store->home].drive->folder.path;
}

bool store_is_new(const struct store *store)
{
	return store->is_new;
}

void store_update_budget(struct store *store)
{
	uint64_t copies = store->present_count > 1 ? 3 : 1; /* with its copy, and the next one */
	uint64_t index_bytes = min_u64(copies * index_disk_bytes(store->index), store->disk_bytes);
	store->budget.limit_bytes = store->disk_bytes ? store->disk_bytes - index_bytes : INT64_MAX;
}

void store_set_waker(struct store *store, void (*wake)(void *context), void *context)
{
	pthread_mutex_lock(&store->waker_lock);
	store->wake = wake;
	store->wake_context = context;
	pthread_mutex_unlock(&store->waker_lock);
}

void store_wake_upkeep(struct store *store)
{
	pthread_mutex_lock(&store->waker_lock);
	if (store->wake)
		store->wake(store->wake_context);
	pthread_mutex_unlock(&store->waker_lock);
}

yields enum status store_try_drives(struct store *store, size_t first,
                                    yields enum status (*attempt)(struct store_drive *drive,
                                                                  void *argument),
                                    void *argument)
{
	size_t count = store->present_count;
	assert(count > 0);
	uint64_t tried = 0;
	enum status status = STATUS_IO_ERROR;
	for (size_t i = 0; status && i < 2 * count; i++) {
		uint16_t number = store->present[(first + i) % count];
		if (tried >> number & 1 ||
		    (i < count && drive_is_troubled(store->drives[number].drive)))
			continue;
		tried |= UINT64_C(1) << number;
		status = attempt(&store->drives[number], argument);
		if (status == STATUS_NO_SPACE)
			store->drives[number].drive->last_full_ms = clock_steady_ms();
	}
	return status;
}

struct store_space store_measure(struct store *store)
{
	uint64_t used = store->budget.used_bytes, limit = store->budget.limit_bytes, free_bytes = 0;
	for (size_t i = 0; i < store->present_count; i++) {
		const struct drive *drive = store->drives[store->present[i]].drive;
		struct drive_space space = drive_measure(drive);
		uint64_t here = space.total_bytes ? space.free_bytes : INT64_MAX / store_drives_max;
		free_bytes += here - min_u64(here, drive->margin_bytes);
	}
	free_bytes = min_u64(free_bytes, limit - min_u64(limit, used));
	return (struct store_space){free_bytes, used + free_bytes};
}

struct etag store_make_etag(const struct store *store, const uint8_t *md5, uint64_t seed)
{
	struct etag etag = {.parts = !md5};
	if (md5) {
		memcpy(etag.bytes, md5, etag_size);
		return etag;
	}
	for (size_t at = 0; at < etag_size; at += 8)
		wire_store(etag.bytes + at,
		           mix_u64(seed ^ wire_load(store->record.id.bytes + at, 8)), 8);
	return etag;
}

enum status store_read(struct store *store, index_change *read, void *argument)
{
	struct index_txn *txn;
	enum status status = index_read_begin(store->index, &txn);
	if (status)
		return status;
	status = read(txn, argument);
	index_read_end(txn);
	return status;
}
