#include "http/peer.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/net.h"

enum {
	linger_silence_max_ms = 2000,
	linger_max_ms = 30 * 1000,
	linger_read_size = 4 * 1024 * 1024,
};

yields void peer_linger(struct peer *peer)
{
	transport_finish(&peer->transport);
	int socket = peer->transport.socket;
	uint64_t start_ms = clock_steady_ms(), heard_ms = start_ms;
	for (;;) {
		/* With MSG_TRUNC, TCP drops the bytes. The sanitizers' recv would want a buffer. */
		long got = syscall(SYS_recvfrom, socket, NULL, (size_t)linger_read_size,
		                   MSG_TRUNC | MSG_DONTWAIT, NULL, NULL);
		if (!got || (got < 0 && errno != EAGAIN))
			return;
		uint64_t now_ms = clock_steady_ms();
		heard_ms = got > 0 ? now_ms : heard_ms;
		if (now_ms - heard_ms >= linger_silence_max_ms ||
		    now_ms - start_ms >=
		            (peer_is_pressed(peer) ? peer_pressed_patience_ms : linger_max_ms))
			return;
		if (got > 0)
			fiber_be_fair();
		else
			net_poll(socket, POLLIN, peer_park_after_ms);
	}
}
