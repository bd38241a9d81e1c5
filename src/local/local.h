/*
 * The local door: a Unix socket at which libstoker opens objects, and is given descriptors of their
 * files, one read at a time. Every request looks up its key anew, and every read is paced and takes
 * its turn at the drive as if the server made it. docs/library.md has the protocol.
 */
#pragma once

#include "auth/auth.h"
#include "codec/local_message.h"
#include "tier/lease.h"

enum {
	local_connections_max = 4096,
	local_memory_bytes = 8 * 1024 * 1024,
};

struct local_door;

/* All of it must outlive the door. */
struct local_service {
	struct store *store;
	struct tier *tier;
	struct auth *auth;
	struct leases *leases;
};

/*
 * `socket` is a path, "@NAME", or NULL for an abstract name of its own. `id` tells this run of the
 * server from any other. Each connection may take two descriptors.
 */
struct local_door *local_door_create(const char *socket, const struct local_token *id,
                                     unsigned connections_max, struct problem *problem);
const char *local_door_address(const struct local_door *door);
bool local_door_start(struct local_door *door, const struct local_service *service,
                      struct problem *problem);

/* Clients are not waited for: they go on over S3. */
void local_door_destroy(struct local_door *door);
