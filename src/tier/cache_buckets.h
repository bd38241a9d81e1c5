/* What cache buckets need of the store: their settings, uploads, copies, and room on the drives. */
#pragma once

#include "kv/kv.h"
#include "store/upload.h"
#include "tier/reader.h"

bool cache_buckets_start(struct tier *tier, struct problem *problem);

/* Whether a bucket may go from its settings to these. Every failure has words. */
enum status cache_buckets_check(struct tier *tier, const struct bucket *bucket, struct str settings,
                                struct problem *problem);

/* Gives up space that others wait for, unless clean copies should go first. */
yields bool cache_buckets_make_room(struct tier *tier, uint64_t bytes, bool write_waits);

/* Into or out of a cache bucket, or within one. Unless it is a rename, the bytes are copied. */
yields enum status cache_buckets_copy(struct tier *tier, const struct copy_request *request,
                                      struct ticket ticket, struct object_info *info);
yields enum status cache_buckets_copy_part(struct tier *tier, const struct part_copy *copy,
                                           struct tier_reader *source, struct ticket ticket,
                                           struct part_info *part);

/* The parts lie in the store like any others, and are copied into a value here. */
yields enum status cache_buckets_complete(struct tier *tier, const struct completion *completion,
                                          struct object_info *info);
