/*
 * A listener and its roster, with the thread that accepts connections and watches the parked ones.
 * It knows no protocol: each door has a gate, and http.h describes the calls of the same names.
 */
#pragma once

#include "http/roster.h"

struct gate;

struct gate *gate_create(const struct http_options *options, struct problem *problem);

/* HOST:PORT, with the port that was bound. */
const char *gate_address(const struct gate *gate);

/* What a connection has to keep to, with the defaults filled in. */
struct gate_timeouts {
	uint64_t idle_ms, head_ms, stall_ms;
};

struct gate_timeouts gate_timeouts(const struct gate *gate);

bool gate_start(struct gate *gate, peer_server *serve, void *context, struct problem *problem);
bool gate_reload_tls(struct gate *gate, struct problem *problem);

/* Stops accepting and closes idle connections, so that several gates can share one grace. */
void gate_close(struct gate *gate);
void gate_destroy(struct gate *gate, uint64_t grace_ms);
