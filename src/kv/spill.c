#include "kv/spill.h"

#include "kv/drives.h"
#include "kv/entry.h"
#include "kv/ram.h"
#include "kv/value.h"
#include "telemetry/telemetry.h"

enum {
	blocked_ms = 10
};

/* Once a client waits for it, a spill is no longer in the background. */
static struct ticket ticket_of(const struct kv *kv)
{
	struct ticket ticket = TICKET_BACKGROUND;
	if (kv->stopping || !list_is_empty(&kv->ram.waiters))
		ticket.class = CLASS_TRAINING;
	return ticket;
}

static void write_piece(struct kv *kv, struct piece *piece, struct run *target)
{
	struct value *value = piece->value;
	struct run *source = piece->ram;
	uint64_t used_tick = piece->used_tick;
	value->holds++;
	source->holds++;
	piece_set_state(kv, piece, PIECE_SPILLING);
	struct ticket ticket = ticket_of(kv);
	kv_unlock(kv);

	piece_take_checksums(piece, ram_data(kv, source));
	enum status status = drives_carry(target, SCHED_WRITE, ram_data(kv, source), ticket);
	telemetry_add(COUNTER_SPILLED_BYTES, status ? 0 : piece->size);
	/* A file system that copies on write can be full inside a file that was allocated. */
	if (status)
		drive_of(target)->file.drive->last_fault_ms = clock_steady_ms();

	kv_lock(kv);
	if (status)
		space_release(target);
	else
		piece_set_drive(piece, target);
	piece_set_state(kv, piece,
	                status || piece->used_tick != used_tick ? PIECE_WARM : PIECE_COLD);
	space_release(source);
	value_release(kv, value);
}

/* With no drive to spill to, only evicting what is in RAM does any good. */
static bool evict_from_ram(struct kv *kv)
{
	uint64_t now_ms = kv_now_ms(kv);
	list_for_each (link, &kv->ram.warm) {
		struct piece *piece = CONTAINER_OF(link, struct piece, link);
		struct entry *entry = piece->value->entry;
		if (piece->drive) {
			piece_set_state(kv, piece, PIECE_COLD);
			return true;
		}
		if (entry && (kv->stopping || !entry_is_leased(entry, now_ms))) {
			entry_evict(kv, entry);
			return true;
		}
	}
	return false;
}

/* Gets one step nearer to having the piece on a drive. False if nothing can be done just now. */
static bool spill(struct kv *kv, struct piece *piece)
{
	if (piece->drive) {
		piece_set_state(kv, piece, PIECE_COLD);
		return true;
	}
	struct run *target = drives_take(kv, piece->size);
	if (target)
		write_piece(kv, piece, target);
	return target || drives_grow(kv) ||
	       (drives_have_space(kv) ? drives_evict_for(kv, piece->size) : evict_from_ram(kv));
}

void *spill_run(void *argument)
{
	struct kv *kv = argument;
	struct list *warm = &kv->ram.warm;
	kv_lock(kv);
	while (!kv->stopping) {
		if (!ram_wants_spill(kv))
			pthread_cond_wait(&kv->spill_wanted, &kv->lock);
		else
			kv_pause(kv, spill(kv, ram_next_to_spill(kv)) ? 0 : blocked_ms);
	}
	while (!list_is_empty(warm) && clock_steady_ms() < kv->save_until_ms &&
	       spill(kv, CONTAINER_OF(warm->previous, struct piece, link)))
		;
	kv_unlock(kv);
	return NULL;
}
