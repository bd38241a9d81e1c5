#include "disk/packer.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "disk/transfer.h"
#include "runtime/event.h"
#include "runtime/mutex.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	/* Smaller records are copied side by side; padding each would waste over an eighth. */
	written_in_place_bytes = 32 * 1024,
	staging_size = 512 * 1024,
	batch_bytes_max = 8 * 1024 * 1024,
	batch_pieces_max = 256,
	allocation_step_min = 256 * 1024,
	allocation_step_max = 8 * 1024 * 1024,
};

struct pack {
	struct list link;
	struct new_file file;
	uint64_t end;
	unsigned holds; /* its appends, and one while it is current or spare */
};

struct member {
	struct fair_item turn;
	struct list link; /* in its batch */
	struct pack_append *append;
	enum status status;
	bool leads;
	struct event woken;
};

struct packer {
	struct drive *drive;
	struct file_ledger ledger;
	bool with_reserve;

	pthread_mutex_t lock;
	struct fair_queue queue;
	struct list packs;
	bool led;

	struct mutex writing; /* guards the rest */
	struct pack *current, *spare;
	char *staging;
	struct iovec pieces[batch_pieces_max];
};

struct batch {
	struct list members;
	size_t count, piece_count;
	uint64_t bytes;
	struct ticket ticket; /* of its most urgent member */
};

struct packer *packer_create(struct drive *drive, const struct file_ledger *ledger,
                             bool with_reserve)
{
	struct packer *packer = must_calloc(1, sizeof(*packer));
	*packer = (struct packer){drive, *ledger, with_reserve, PTHREAD_MUTEX_INITIALIZER};
	fair_init(&packer->queue);
	list_init(&packer->packs);
	mutex_init(&packer->writing);
	packer->staging = must_allocate_aligned(disk_alignment, staging_size);
	return packer;
}

void packer_destroy(struct packer *packer)
{
	for (struct list *link; (link = list_pop(&packer->packs));) {
		struct pack *pack = CONTAINER_OF(link, struct pack, link);
		new_file_close(&pack->file);
		free(pack);
	}
	free(packer->staging);
	free(packer);
}

void packer_release(struct packer *packer, struct pack *pack)
{
	pthread_mutex_lock(&packer->lock);
	bool last = !--pack->holds;
	if (last)
		list_remove(&pack->link);
	pthread_mutex_unlock(&packer->lock);
	if (last) {
		packer->ledger.settle(packer->ledger.context, pack->file.name);
		free(pack);
	}
}

static void seal_current(struct packer *packer)
{
	if (!packer->current)
		return;
	new_file_close(&packer->current->file);
	packer_release(packer, packer->current);
	packer->current = NULL;
}

static yields enum status create_pack(struct packer *packer, uint64_t bytes, struct pack **created)
{
	struct new_file file;
	enum status status =
		new_file_create(&file, packer->drive, FILE_PACK, &packer->ledger, bytes);
	if (status)
		return status;
	if ((status = drive_sync_folder(packer->drive, file.name))) {
		new_file_close(&file);
		packer->ledger.settle(packer->ledger.context, file.name);
		return status;
	}
	struct pack *pack = *created = must_calloc(1, sizeof(*pack));
	pack->file = file;
	pack->holds = 1;
	pthread_mutex_lock(&packer->lock);
	list_append(&packer->packs, &pack->link);
	pthread_mutex_unlock(&packer->lock);
	return STATUS_OK;
}

static uint64_t full_size_of(const struct packer *packer)
{
	return min_u64(knob(KNOB_PACK_BYTES), packer->drive->budget->pack_bytes_max);
}

/* The packs of all drives take a step at about the same time, which a small --disk must bear. */
static uint64_t allocation_step(const struct packer *packer)
{
	uint64_t step = allocation_step_max;
	while (step > allocation_step_min && step > packer->drive->budget->limit_bytes / 256)
		step /= 2;
	return step;
}

/* A step ahead if there is space for that, else just what is needed. */
static yields enum status allocate(struct packer *packer, uint64_t bytes)
{
	struct pack *pack = packer->current;
	if (pack && pack->end + bytes <= pack->file.allocated_bytes)
		return STATUS_OK;
	if (packer->drive->lacks_reserve && !packer->with_reserve)
		return STATUS_NO_SPACE;
	uint64_t needed = (pack ? pack->end : 0) + bytes;
	uint64_t ample = max_u64(needed, min_u64(align_up(needed, allocation_step(packer)),
	                                         align_down(full_size_of(packer), disk_alignment)));
	for (uint64_t size = ample;; size = needed) {
		enum status status = pack ? new_file_resize(&pack->file, size)
		                          : create_pack(packer, size, &packer->current);
		if (status != STATUS_NO_SPACE || size == needed)
			return status;
	}
}

static yields enum status make_room(struct packer *packer, uint64_t bytes)
{
	struct pack *pack = packer->current;
	if (pack && pack->end >= full_size_of(packer))
		seal_current(packer);
	enum status status = allocate(packer, bytes);
	if (status == STATUS_NO_SPACE && packer->spare) {
		seal_current(packer);
		packer->current = packer->spare;
		packer->spare = NULL;
		packer->drive->lacks_reserve = true;
		return STATUS_OK;
	}
	if (status && status != STATUS_NO_SPACE)
		seal_current(packer);
	return status;
}

static bool is_staged(const struct pack_append *append)
{
	return append->size < written_in_place_bytes;
}

static void join(struct batch *batch, struct member *member)
{
	if (!batch->count++ || member->append->ticket.class < batch->ticket.class)
		batch->ticket = member->append->ticket;
	list_append(&batch->members, &member->link);
}

/* The leader, and as many others as fit, in their turn. */
static void gather(struct packer *packer, struct batch *batch, struct member *leader)
{
	uint64_t bytes_max =
		min_u64(batch_bytes_max, 2 * sched_io_bytes(packer->drive->queue, CLASS_TRAINING));
	uint64_t bytes = leader->append->size, staged = is_staged(leader->append) ? bytes : 0;
	uint64_t pieces = 1 + !is_staged(leader->append);
	list_init(&batch->members);
	join(batch, leader);
	pthread_mutex_lock(&packer->lock);
	for (struct fair_item *next; (next = fair_next(&packer->queue, NULL, NULL));) {
		struct member *member = CONTAINER_OF(next, struct member, turn);
		staged += is_staged(member->append) ? member->append->size : 0;
		pieces += !is_staged(member->append);
		bytes += member->append->size;
		if (staged > staging_size || pieces > batch_pieces_max || bytes > bytes_max)
			break;
		fair_take(&packer->queue, next);
		join(batch, member);
	}
	pthread_mutex_unlock(&packer->lock);
}

static void add_piece(struct packer *packer, struct batch *batch, char *data, size_t size)
{
	size_t padded = align_up(size, disk_alignment);
	memset(data + size, 0, padded - size);
	packer->pieces[batch->piece_count++] = (struct iovec){data, padded};
	batch->bytes += padded;
}

/* Gives each member its offset within the batch: the large ones first, then the staged. */
static void lay_out(struct packer *packer, struct batch *batch)
{
	size_t staged = 0;
	list_for_each (link, &batch->members) {
		struct pack_append *append = CONTAINER_OF(link, struct member, link)->append;
		append->offset = batch->bytes;
		if (!is_staged(append))
			add_piece(packer, batch, append->records, append->size);
	}
	list_for_each (link, &batch->members) {
		struct pack_append *append = CONTAINER_OF(link, struct member, link)->append;
		if (!is_staged(append))
			continue;
		append->offset = batch->bytes + staged;
		memcpy(packer->staging + staged, append->records, append->size);
		staged += append->size;
	}
	if (staged)
		add_piece(packer, batch, packer->staging, staged);
}

static yields enum status write_and_sync(struct packer *packer, struct batch *batch)
{
	struct new_file *file = &packer->current->file;
	struct transfer write = {packer->drive,      file->name,          file->file,
	                         batch->ticket,      SCHED_WRITE,         packer->pieces,
	                         batch->piece_count, packer->current->end};
	transfer_start(&write);
	enum status status = transfer_wait(&write);
	if (status)
		return status;
	uint64_t started_ns = clock_steady_ns();
	int64_t result = drive_call(packer->drive, (struct io){IO_SYNC_DATA, file->file});
	telemetry_observe(HISTOGRAM_DRIVE_SYNC_NS, clock_steady_ns() - started_ns);
	return drive_status(packer->drive, file->name, "sync", result);
}

static yields enum status write_batch(struct packer *packer, struct batch *batch)
{
	lay_out(packer, batch);
	enum status status = make_room(packer, batch->bytes);
	if (status)
		return status;
	if ((status = write_and_sync(packer, batch))) {
		/* After a failed sync the kernel calls the pages clean: a retry would lie. */
		seal_current(packer);
		return status;
	}
	struct pack *pack = packer->current;
	list_for_each (link, &batch->members) {
		struct pack_append *append = CONTAINER_OF(link, struct member, link)->append;
		append->pack = pack;
		append->file = pack->file.name;
		append->offset += pack->end;
		append->file_bytes = pack->file.allocated_bytes;
	}
	pack->end += batch->bytes;
	pthread_mutex_lock(&packer->lock);
	pack->holds += (unsigned)batch->count;
	pthread_mutex_unlock(&packer->lock);
	telemetry_add(COUNTER_PACK_BATCHES, 1);
	telemetry_add(COUNTER_PACKED_BLOBS, batch->count);
	return STATUS_OK;
}

static void pass_lead(struct packer *packer)
{
	pthread_mutex_lock(&packer->lock);
	struct fair_item *next = fair_next(&packer->queue, NULL, NULL);
	packer->led = next != NULL;
	if (next)
		fair_take(&packer->queue, next);
	pthread_mutex_unlock(&packer->lock);
	if (next) {
		struct member *member = CONTAINER_OF(next, struct member, turn);
		member->leads = true;
		event_set(&member->woken);
	}
}

static yields enum status lead(struct packer *packer, struct member *leader)
{
	struct batch batch = {0};
	mutex_lock_for(&packer->writing, WAIT_DRIVE);
	gather(packer, &batch, leader);
	enum status status = write_batch(packer, &batch);
	mutex_unlock(&packer->writing);
	pass_lead(packer);

	list_pop(&batch.members); /* the leader itself */
	for (struct list *link; (link = list_pop(&batch.members));) {
		struct member *member = CONTAINER_OF(link, struct member, link);
		member->status = status;
		event_set(&member->woken);
	}
	return status;
}

yields enum status packer_append(struct packer *packer, struct pack_append *append)
{
	assert(append->size <= batch_bytes_max);
	struct member member = {.append = append};
	pthread_mutex_lock(&packer->lock);
	bool first = !packer->led;
	if (!first)
		fair_add(&packer->queue, &member.turn, append->ticket, append->size);
	packer->led = true;
	pthread_mutex_unlock(&packer->lock);
	if (!first)
		event_wait_for(&member.woken, WAIT_DRIVE);
	return first || member.leads ? lead(packer, &member) : member.status;
}

bool packer_uses(struct packer *packer, uint64_t pack_id)
{
	bool found = false;
	pthread_mutex_lock(&packer->lock);
	list_for_each (link, &packer->packs)
		found |= CONTAINER_OF(link, struct pack, link)->file.name.id == pack_id;
	pthread_mutex_unlock(&packer->lock);
	return found;
}

yields void packer_seal(struct packer *packer, uint64_t pack_id)
{
	mutex_lock(&packer->writing);
	if (packer->current && packer->current->file.name.id == pack_id)
		seal_current(packer);
	mutex_unlock(&packer->writing);
}

yields enum status packer_restock(struct packer *packer)
{
	mutex_lock(&packer->writing);
	enum status status = packer->spare
	                             ? STATUS_OK
	                             : create_pack(packer, packer->drive->budget->pack_bytes_max,
	                                           &packer->spare);
	packer->drive->lacks_reserve = status == STATUS_NO_SPACE;
	mutex_unlock(&packer->writing);
	return status;
}

yields bool packer_trim(struct packer *packer, uint64_t *pack_id, uint64_t *file_bytes)
{
	mutex_lock(&packer->writing);
	struct pack *pack = packer->current;
	bool trimmed = pack && pack->end < pack->file.allocated_bytes &&
	               !new_file_resize(&pack->file, pack->end);
	if (trimmed) {
		*pack_id = pack->file.name.id;
		*file_bytes = pack->end;
	}
	mutex_unlock(&packer->writing);
	return trimmed;
}
