/*
 * Versions of objects that stay readable between requests, at any door, for a client that has them
 * open. A lease pins a manifest and grants nothing: each use is authorised by the object's name.
 * Leases live in memory only. Any fiber may call.
 */
#pragma once

#include "tier/reader.h"

enum {
	lease_owner_count_max = 4096,       /* of one owner */
	leases_size_max = 16 * 1024 * 1024, /* of all, at about 1 KiB each */
};

struct leases;

/* One fiber at a time uses an owner. A zeroed one has no leases. */
struct lease_owner {
	struct lease *first;
	size_t count;
};

struct leases *leases_create(struct tier *tier);
/* Before the store is closed, and once no fiber runs. Does not touch the owners. */
void leases_destroy(struct leases *leases);

/* Of the version that `reader` has. STATUS_TOO_MANY. */
enum status lease_grant(struct leases *leases, struct lease_owner *owner, struct object_name name,
                        const struct store_reader *reader, uint64_t *id);

/* As tier_reader_open. STATUS_NOT_FOUND unless there is such a lease on that name. */
yields enum status lease_open(struct leases *leases, uint64_t id, struct object_name name,
                              struct ticket ticket, struct tier_reader **reader);

/* Does nothing to another owner's lease. */
yields void lease_release(struct leases *leases, struct lease_owner *owner, uint64_t id);
yields void lease_release_all(struct leases *leases, struct lease_owner *owner);
