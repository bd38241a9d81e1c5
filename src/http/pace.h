/*
 * How long a body may wait for its client. It starts with the stall time-out in hand, spends it by
 * waiting, and earns it back, up to that much, with each byte. So a client may pause for the whole
 * time-out, but one that stays below http_bytes_per_second_min runs out and frees its buffers.
 */
#pragma once

#include "http/http.h"

struct pace {
	int64_t credit_ns, credit_max_ns;
	/* Optional: waits for room to send in place of net_poll, and may return early. */
	yields int (*await_room)(struct pace *pace, uint64_t timeout_ms);
};

struct pace pace_begin(uint64_t stall_timeout_ms);

/* 0 once the credit is spent. */
uint64_t pace_patience_ms(const struct pace *pace);

void pace_record(struct pace *pace, uint64_t waited_ns, uint64_t bytes);

/* Sends everything, and changes `pieces`. 0, -ETIMEDOUT or another negated errno. */
yields int pace_send(struct pace *pace, int socket, struct iovec *pieces, size_t count);
