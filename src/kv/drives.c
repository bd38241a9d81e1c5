#include "kv/drives.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "kv/entry.h"
#include "kv/value.h"

#define STEP_BYTES_LAST (4 * MIB) /* what is tried when a whole step is refused */
#define STEP_BYTES_MIN (32 * MIB)
#define STEP_BYTES_MAX (256 * MIB)
#define SLICE_BYTES (32 * MIB)

enum {
	refused_for_ms = 500,
	holder_waits_max = 20,
	holder_wait_ms = 5,
	leases_withheld_ms = 1000,
	/* A value that is more times the size of a hole is not evicted for lying beside it. */
	neighbour_factor_max = 4,
};

/* How far a file goes to shrink. */
enum urge {
	URGE_MOVE,
	URGE_EVICT,
	URGE_END_LEASES,
};

static yields enum status open_file(struct new_file *file, int flags)
{
	struct drive *drive = file->drive;
	struct file_path path = file_path_of(file->name);
	int64_t result =
		drive_call(drive, (struct io){IO_OPEN, drive->folder.file,
	                                      O_RDWR | drive->open_flags | flags, path.text});
	if (result >= 0)
		file->file = (int)result;
	return result == -ENOENT && !flags ? STATUS_NOT_FOUND
	                                   : drive_status(drive, file->name, "open", result);
}

void drives_open(struct kv *kv)
{
	struct store *store = kv->store;
	kv->drive_count = store->present_count;
	kv->drives = must_calloc(kv->drive_count, sizeof(*kv->drives));
	for (size_t i = 0; i < kv->drive_count; i++) {
		struct drive *drive = store->drives[store->present[i]].drive;
		struct new_file *file = &kv->drives[i].file;
		*file = (struct new_file){drive, {0, drive->number, FILE_CACHE_VALUES}, .file = -1};
		space_init(&kv->drives[i].space);
		if (faccessat(drive->folder.file, file_path_of(file->name).text, F_OK, 0) ||
		    open_file(file, 0))
			continue;
		int64_t size = drive_call(drive, (struct io){IO_SIZE, file->file});
		file->allocated_bytes = size > 0 ? (uint64_t)size : 0;
		drive->budget->used_bytes += file->allocated_bytes;
		kv->drive_bytes += file->allocated_bytes;
	}
}

static yields enum status resize(struct kv *kv, struct new_file *file, uint64_t bytes)
{
	uint64_t before = file->allocated_bytes;
	enum status status = new_file_resize(file, bytes);
	kv->drive_bytes += file->allocated_bytes - before;
	return status;
}

void drives_fit_files(struct kv *kv)
{
	for (struct kv_drive *drive = kv->drives; drive < kv->drives + kv->drive_count; drive++) {
		struct new_file *file = &drive->file;
		if (file->file < 0 || resize(kv, file, drive->space.size) || drive->space.size)
			continue;
		new_file_close(file);
		drive_remove_file(file->drive, file->name, false);
	}
}

void drives_close(struct kv *kv)
{
	for (struct kv_drive *drive = kv->drives; drive < kv->drives + kv->drive_count; drive++) {
		drive->file.drive->budget->used_bytes -= drive->file.allocated_bytes;
		new_file_close(&drive->file);
		space_destroy(&drive->space);
	}
	free(kv->drives);
}

struct transfer drives_transfer(const struct run *run, enum sched_direction direction,
                                struct iovec *place, struct ticket ticket)
{
	const struct new_file *file = &drive_of(run)->file;
	return (struct transfer){.drive = file->drive,
	                         .name = file->name,
	                         .file = file->file,
	                         .ticket = ticket,
	                         .direction = direction,
	                         .pieces = place,
	                         .count = 1,
	                         .offset = run->offset};
}

yields enum status drives_carry(const struct run *run, enum sched_direction direction, char *data,
                                struct ticket ticket)
{
	struct sched_queue *queue = drive_of(run)->file.drive->queue;
	enum status status = STATUS_OK;
	for (uint64_t done = 0, size; !status && done < run->size; done += size) {
		size = min_u64(run->size - done, sched_io_bytes(queue, ticket.class));
		struct iovec place = {data + done, size};
		struct transfer transfer = drives_transfer(run, direction, &place, ticket);
		transfer.offset += done;
		transfer_start(&transfer);
		status = transfer_wait(&transfer);
	}
	return status;
}

struct run *drives_take(struct kv *kv, size_t size)
{
	struct run *run = NULL;
	for (size_t i = 0; !run && i < kv->drive_count; i++) {
		struct kv_drive *drive = &kv->drives[kv->next_drive++ % kv->drive_count];
		if (!drive_is_faulty(drive->file.drive))
			run = space_take(&drive->space, size);
	}
	return run;
}

bool drives_have_space(const struct kv *kv)
{
	for (size_t i = 0; i < kv->drive_count; i++)
		if (kv->drives[i].space.used_bytes && !drive_is_faulty(kv->drives[i].file.drive))
			return true;
	return false;
}

struct hole_wish {
	uint64_t size, now_ms;
};

static uint64_t rank_neighbour(const struct run *run, const void *context)
{
	const struct hole_wish *wish = context;
	const struct value *value = run->owner->value;
	const struct entry *entry = value->entry;
	if (!entry || value->holds > 1 || run->holds > 1 || entry_is_leased(entry, wish->now_ms) ||
	    entry->info.size > neighbour_factor_max * wish->size)
		return RUN_BARRED;
	return entry->used_ms;
}

bool drives_evict_for(struct kv *kv, size_t size)
{
	struct entry *oldest = entries_oldest(kv);
	if (!oldest)
		return false;
	struct run *seed = value_drive_run(oldest->value);
	struct hole_wish wish = {align_up(size, run_unit), kv_now_ms(kv)};
	struct site site;
	site.count = 0;
	if (seed && rank_neighbour(seed, &wish) != RUN_BARRED &&
	    !drive_is_faulty(drive_of(seed)->file.drive))
		space_find_site(seed, size, rank_neighbour, &wish, &site);
	/* Held, because one value may have several of them. */
	for (size_t i = 0; i < site.count; i++)
		site.runs[i]->holds++;
	entry_evict(kv, oldest);
	for (size_t i = 0; i < site.count; i++) {
		if (site.runs[i]->owner)
			entry_evict(kv, site.runs[i]->owner->value->entry);
		space_release(site.runs[i]);
	}
	return true;
}

static yields bool grow_by(struct kv *kv, struct kv_drive *drive, uint64_t bytes)
{
	struct new_file *file = &drive->file;
	if (drive_is_faulty(file->drive) || file->drive->lacks_reserve ||
	    (kv->options.may_grow && !kv->options.may_grow(kv->options.context, bytes)) ||
	    (file->file < 0 && open_file(file, O_CREAT)) ||
	    resize(kv, file, align_down(file->allocated_bytes + bytes, MIB)))
		return false;
	kv_lock(kv);
	space_extend(&drive->space, file->allocated_bytes);
	kv_unlock(kv);
	return true;
}

/* All grow together, so that neighbouring pieces lie on different drives. */
yields bool drives_grow(struct kv *kv)
{
	if (clock_was_within(kv->refused_ms, refused_for_ms))
		return false;
	if (!mutex_try_lock(&kv->resizing)) {
		kv_pause(kv, 1);
		return true;
	}
	kv_unlock(kv);
	bool grown = false;
	for (struct kv_drive *drive = kv->drives; drive < kv->drives + kv->drive_count; drive++) {
		uint64_t step = min_u64(max_u64(drive->file.allocated_bytes / 8, STEP_BYTES_MIN),
		                        STEP_BYTES_MAX);
		grown |= grow_by(kv, drive, step) || grow_by(kv, drive, STEP_BYTES_LAST);
	}
	kv_lock(kv);
	kv->refused_ms = grown ? 0 : clock_steady_ms();
	mutex_unlock(&kv->resizing);
	return grown;
}

/* The checksums stay as they are, so whoever reads the piece next still finds any damage. */
static yields bool move(struct kv *kv, struct run *old, struct run *run)
{
	old->holds++;
	kv_unlock(kv);
	/* Not from the pool, whose holders may be waiting for this very room. */
	char *data = must_allocate_aligned(disk_alignment, old->size);
	bool moved = !drives_carry(old, SCHED_READ, data, TICKET_BACKGROUND) &&
	             !drives_carry(run, SCHED_WRITE, data, TICKET_BACKGROUND);
	free(data);
	kv_lock(kv);
	if (moved && old->owner) {
		piece_set_drive(old->owner, run);
	} else {
		space_release(run);
		if (old->owner && old->owner->value->entry)
			entry_evict(kv, old->owner->value->entry);
	}
	space_release(old);
	return moved;
}

/* Moves what lies beyond the limit into holes, which it may make by evicting the oldest values. */
static yields void clear_end(struct kv *kv, struct kv_drive *drive, enum urge urge)
{
	struct space *space = &drive->space;
	for (unsigned waits = 0; waits < holder_waits_max && !kv_is_out_of_time(kv);) {
		space_trim(space);
		if (space->size <= space->limit)
			return;
		struct run *old = space_last_in_the_way(space);
		bool can_move = old && !drive_is_faulty(drive->file.drive);
		struct run *run = can_move ? drives_take(kv, old->size) : NULL;
		if (run) {
			waits += !move(kv, old, run);
		} else if (can_move && urge >= URGE_EVICT && drives_evict_for(kv, old->size)) {
			kv_pause(kv, 0);
		} else {
			if (can_move && urge == URGE_END_LEASES)
				kv->leases_withheld_until_ms = kv_now_ms(kv) + leases_withheld_ms;
			kv_pause(kv, holder_wait_ms);
			waits++;
		}
	}
}

/* With `resizing`. Returns what it gave back. */
static yields uint64_t shrink(struct kv *kv, struct kv_drive *drive, uint64_t bytes, enum urge urge)
{
	struct space *space = &drive->space;
	uint64_t before = drive->file.allocated_bytes;
	space_set_limit(space, align_down(space->size - min_u64(space->size, bytes), MIB));
	clear_end(kv, drive, urge);
	space_set_limit(space, UINT64_MAX);
	uint64_t size = space->size;
	kv_unlock(kv);
	resize(kv, &drive->file, size);
	kv_lock(kv);
	return before - drive->file.allocated_bytes;
}

yields void drives_keep(struct kv *kv)
{
	for (struct kv_drive *drive = kv->drives; drive < kv->drives + kv->drive_count; drive++) {
		uint64_t used = drive->space.used_bytes, size = drive->space.size;
		if (size <= 2 * used + STEP_BYTES_MIN || !mutex_try_lock(&kv->resizing))
			continue;
		uint64_t excess = size - used - used / 2;
		shrink(kv, drive, used ? min_u64(excess, SLICE_BYTES) : excess, URGE_MOVE);
		mutex_unlock(&kv->resizing);
	}
}

uint64_t kv_drive_bytes(struct kv *kv)
{
	return kv->drive_bytes;
}

yields bool kv_shrink(struct kv *kv, uint64_t bytes, bool write_waits)
{
	/* Whoever has it may be waiting for the caller to make room. */
	if (!mutex_try_lock(&kv->resizing))
		return false;
	kv_lock(kv);
	uint64_t freed = 0, share = min_u64(bytes / kv->drive_count + 1, STEP_BYTES_MAX);
	for (size_t i = 0; i < kv->drive_count; i++)
		freed += shrink(kv, &kv->drives[i], share,
		                write_waits ? URGE_END_LEASES : URGE_EVICT);
	kv_unlock(kv);
	mutex_unlock(&kv->resizing);
	return freed;
}
