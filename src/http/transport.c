#include "http/transport.h"

#include <errno.h>
#include <sys/socket.h>

#include "runtime/net.h"

enum {
	handshake_send_timeout_ms = 5000
};

static enum http_result result_for(ssize_t failure)
{
	return failure == -ETIMEDOUT ? HTTP_TIMED_OUT : HTTP_CLOSED;
}

static yields ssize_t receive_secure(struct transport *transport, void *buffer, size_t size,
                                     bool wait_first, uint64_t timeout_ms)
{
	if (!transport->tls)
		transport->tls = tls_create(transport->tls_service, transport->socket);
	if (!transport->tls)
		return -ENOMEM;
	ssize_t result = tls_receive(transport->tls, buffer, size, wait_first, timeout_ms,
	                             handshake_send_timeout_ms);
	if (result == -ENOPROTOOPT) {
		tls_free(transport->tls);
		*transport = (struct transport){.socket = transport->socket, .lacks_tls = true};
	}
	return result;
}

yields enum http_result transport_receive(struct transport *transport, void *buffer, size_t size,
                                          enum transport_wait wait, uint64_t timeout_ms,
                                          size_t *got)
{
	assert(size && timeout_ms);
	bool wait_first = wait == TRANSPORT_WAIT_FIRST;
	ssize_t result;
	if (transport->tls_service)
		result = receive_secure(transport, buffer, size, wait_first, timeout_ms);
	else if (wait_first)
		result = net_await(transport->socket, buffer, size, timeout_ms);
	else
		result = net_receive(transport->socket, buffer, size, timeout_ms);
	*got = result > 0 ? (size_t)result : 0;
	return result > 0 ? HTTP_OK : result_for(result);
}

yields enum http_result transport_send(struct transport *transport, struct iovec *pieces,
                                       size_t count, struct pace *pace)
{
	int result = -EPIPE;
	if (!transport->tls_service)
		result = pace_send(pace, transport->socket, pieces, count);
	else if (transport->tls)
		result = tls_send(transport->tls, pieces, count, pace);
	return result ? result_for(result) : HTTP_OK;
}

bool transport_is_at_rest(const struct transport *transport)
{
	return !transport->tls ||
	       (tls_is_established(transport->tls) && !tls_has_input(transport->tls));
}

void transport_shrink(struct transport *transport)
{
	if (transport->tls)
		tls_shrink(transport->tls);
}

void transport_finish(struct transport *transport)
{
	if (transport->tls)
		tls_say_goodbye(transport->tls);
	tls_free(transport->tls);
	transport->tls = NULL;
	shutdown(transport->socket, SHUT_WR);
}
