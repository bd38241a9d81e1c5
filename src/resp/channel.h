/*
 * A connection's bytes, in and out. Small writes gather until the client is next waited for, so a
 * pipeline's replies leave together. Large reads and writes pass the buffers by.
 *
 * Once the client is gone or has stalled, `broken` is set and every call does nothing.
 */
#pragma once

#include "http/transport.h"
#include "resp/spool.h"

enum {
	channel_buffer_size = 16 * 1024,
	channel_pieces_max = 32,
};

struct channel {
	struct transport *transport;
	struct pace pace;
	struct spool spool;
	bool broken;
	struct str unread; /* in `input`; the caller skips what it has used */
	size_t output_size;
	uint64_t output_began_ms;
	char input[channel_buffer_size], output[channel_buffer_size];
};

/* Once for each connection. */
void channel_tune_socket(const struct transport *transport);

void channel_open(struct channel *channel, struct transport *transport, struct spool spool);
void channel_close(struct channel *channel);

/* Starts the clock of http/pace.h anew. */
void channel_set_patience(struct channel *channel, uint64_t stall_timeout_ms, bool may_spool);

/* Whether anything has left the socket that has not been used. */
bool channel_has_input(const struct channel *channel);

/* Both refill `unread`, which is empty. The client owes the bytes, or else may stay silent. */
yields void channel_fill(struct channel *channel);
yields void channel_await(struct channel *channel, enum transport_wait wait, uint64_t timeout_ms);

/* At least one byte, unless it breaks. A NULL `buffer` discards them. */
yields size_t channel_read(struct channel *channel, void *buffer, size_t size);

yields void channel_write(struct channel *channel, struct str bytes);
yields void channel_write_pieces(struct channel *channel, const struct iovec *pieces, size_t count);
/* For between slow steps, whose replies should not all wait for the last. */
yields void channel_flush_if_old(struct channel *channel);
yields void channel_flush(struct channel *channel);
