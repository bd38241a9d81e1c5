/*
 * The admin door: JSON under /_stoker/, for the root key, and a few calls for any key. It runs on
 * the request's fiber, after the S3 door has verified the signature. docs/operating.md has the
 * calls.
 */
#pragma once

#include <stdatomic.h>

#include "codec/local_message.h"
#include "runtime/mutex.h"
#include "s3/s3.h"

struct admin {
	struct store *store;
	struct tier *tier;
	struct auth *auth;
	struct jobs *jobs;
	struct monitor *monitor; /* NULL with --telemetry off */
	struct control *control;
	uint64_t started_ms; /* on the steady clock */
	uint64_t started_wall_ms;
	uint64_t memory_bytes, disk_bytes;
	struct local_token id;    /* of this run */
	const char *local_socket; /* or NULL */
	atomic_bool backing_up;
	struct mutex diagnosing;
};

/* For s3_service.extension; its context is a `struct admin`. */
yields void admin_handle(void *admin, const struct s3_signed_request *request);
