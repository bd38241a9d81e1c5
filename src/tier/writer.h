/*
 * store/writer.h for any bucket. On drives that are full of copies and dirty data, a writer waits
 * for eviction and the drain. It gets STATUS_UNAVAILABLE once the drain has stood still for 30 s.
 * In a cache bucket see kv/writer.h.
 */
#pragma once

#include "store/checkpoint_use.h"
#include "store/writer.h"
#include "tier/room.h"
#include "tier/tier.h"

struct tier_writer {
	struct store_writer *local;
	struct kv_writer *cached; /* in its place, for a whole value of a cache bucket */
	struct tier *tier;
	const struct write_request *request;
	struct room_claim claim;
	bool has_claim;
	struct arrival arrival;
};

/* `request` must outlive the writer. After a failure there is nothing to close. */
yields enum status tier_writer_open(struct tier *tier, const struct write_request *request,
                                    struct tier_writer *writer);
yields enum status tier_writer_space(struct tier_writer *writer, void **space, size_t *size);
void tier_writer_advance(struct tier_writer *writer, size_t size);
uint64_t tier_writer_crc(const struct tier_writer *writer);
yields enum status tier_writer_commit(struct tier_writer *writer, const struct write_commit *commit,
                                      struct object_info *info);
yields void tier_writer_close(struct tier_writer *writer);
