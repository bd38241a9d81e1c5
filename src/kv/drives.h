/*
 * The one file of values on each drive. It is allocated ahead in large steps, rewritten in place
 * and never synced while serving: after a crash nothing knows what it holds, and it is emptied.
 */
#pragma once

#include "disk/transfer.h"
#include "kv/internal.h"

/* Opens the files that are there, and counts them in the budget. */
void drives_open(struct kv *kv);

/* Cuts each file down to the runs that its space has, and removes those without any. */
void drives_fit_files(struct kv *kv);
void drives_close(struct kv *kv);

static inline struct kv_drive *drive_of(const struct run *run)
{
	return CONTAINER_OF(run->space, struct kv_drive, space);
}

/* Ready to be started, from the run's first byte. */
struct transfer drives_transfer(const struct run *run, enum sched_direction direction,
                                struct iovec *place, struct ticket ticket);

/* All of a run that the caller holds, in steps that the drive's queue chooses. */
yields enum status drives_carry(const struct run *run, enum sched_direction direction, char *data,
                                struct ticket ticket);

/* The rest run under the lock, and those that yield let go of it meanwhile. */

/* From one working drive after another, or NULL. */
struct run *drives_take(struct kv *kv, size_t size);

/* Whether evicting could make a run free. */
bool drives_have_space(const struct kv *kv);

/*
 * Evicts the oldest value, and the neighbours that keep its place from taking `size` bytes. False
 * if all are leased.
 */
bool drives_evict_for(struct kv *kv, size_t size);

/* False if no file could grow. */
yields bool drives_grow(struct kv *kv);

/* Gives back a slice of any file that is mostly holes. */
yields void drives_keep(struct kv *kv);
