/* The calls of store/object.h and store/listing.h for a cache bucket. None of them does I/O. */
#pragma once

#include "kv/kv.h"
#include "store/listing.h"

/*
 * Leases the key: for KNOB_CACHE_LEASE_MS, neither eviction nor expiry takes it from a reader. A
 * key that cannot be leased (see kv_shrink) is not found.
 */
enum status kv_stat(struct kv *kv, struct object_name name, struct arena *arena,
                    struct object_info *info);

/* For the server's own needs: it leases nothing, and counts as no use, hit or miss. */
enum status kv_peek(struct kv *kv, struct object_name name, struct arena *arena,
                    struct object_info *info);

enum status kv_delete(struct kv *kv, const struct bucket *bucket, struct deletion *deletions,
                      size_t count);

/* A rename within a bucket, or a copy of a key onto itself. The ttl runs on. */
enum status kv_move(struct kv *kv, const struct copy_request *request, struct object_info *info);

/* Not from one snapshot: a key that changes meanwhile shows as it was at some moment. */
enum status kv_list(struct kv *kv, const struct list_request *request, list_visitor *visit,
                    void *context, bool *truncated);
