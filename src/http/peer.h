/* What a connection's fiber does alike in every protocol. */
#pragma once

#include "http/roster.h"

enum {
	peer_park_after_ms = 250,
	/* How long a client may keep a fiber to no purpose while others wait for one. */
	peer_pressed_patience_ms = 1000,
};

static inline bool peer_is_pressed(const struct peer *peer)
{
	return peer->refused || roster_is_pressed(peer->roster);
}

/*
 * Closing a socket with unread bytes resets it, which can destroy the answer before the client has
 * read it. Many clients read only once they have sent their whole body.
 */
yields void peer_linger(struct peer *peer);
