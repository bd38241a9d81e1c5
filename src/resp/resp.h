/*
 * The Redis-protocol door onto one cache bucket, with the keys and grants of S3. Every command
 * looks up its access key and the bucket anew, so either may come, change or go at any time.
 *
 * Connections are parked and capped as those of HTTP are. But some clients never connect a second
 * time, so one that has authenticated is closed neither for being idle nor to make room.
 */
#pragma once

#include "auth/auth.h"
#include "http/http.h"
#include "tier/tier.h"

struct resp_door;

/* All of it must outlive the door. */
struct resp_service {
	struct store *store;
	struct tier *tier;
	struct auth *auth;
	struct str bucket;
	uint64_t memory_bytes; /* the store's: sets how much of its pool pipelines may borrow */
};

/* These are as in http.h. The address reads "redis://127.0.0.1:6379", or "rediss://" with TLS. */
struct resp_door *resp_door_create(const struct http_options *options, struct problem *problem);
const char *resp_door_address(const struct resp_door *door);
bool resp_door_start(struct resp_door *door, const struct resp_service *service,
                     struct problem *problem);
bool resp_door_reload_tls(struct resp_door *door, struct problem *problem);

/* Takes no more connections or commands, and returns at once. */
void resp_door_close(struct resp_door *door);
void resp_door_destroy(struct resp_door *door, uint64_t grace_ms);
