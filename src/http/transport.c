#include "http/transport.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "runtime/net.h"

enum {
	handshake_send_timeout_ms = 5000,
	probe_interval_ns = 10 * 1000 * 1000, /* on each thread */
};

static enum http_result result_for(ssize_t failure)
{
	return failure == -ETIMEDOUT ? HTTP_TIMED_OUT : HTTP_CLOSED;
}

static yields ssize_t receive_secure(struct transport *transport, void *buffer, size_t size,
                                     bool wait_first, size_t due_size, uint64_t timeout_ms)
{
	if (!transport->tls)
		transport->tls = tls_create(transport->tls_service, transport->socket);
	if (!transport->tls)
		return -ENOMEM;
	ssize_t result = tls_receive(transport->tls, buffer, size, wait_first, due_size, timeout_ms,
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
	size_t due_size = wait == TRANSPORT_ALL_DUE ? size : 0;
	ssize_t result;
	if (transport->tls_service)
		result = receive_secure(transport, buffer, size, wait_first, due_size, timeout_ms);
	else if (wait_first)
		result = net_await(transport->socket, buffer, size, timeout_ms);
	else
		result = net_receive(transport->socket, buffer, size, due_size, timeout_ms);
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

void transport_probe(const struct transport *transport, struct account *account)
{
	static _Thread_local uint64_t next_ns;
	if (account->until_ns < next_ns || !account->tenant.number)
		return;
	next_ns = account->until_ns + probe_interval_ns;
	struct tcp_info info = {0};
	if (getsockopt(transport->socket, IPPROTO_TCP, TCP_INFO, &info,
	               &(socklen_t){sizeof(info)}) ||
	    info.tcpi_min_rtt == UINT32_MAX)
		return;
	/* The smoothed round trip would include the delayed acknowledgements of an idle client. */
	uint64_t transit_us = info.tcpi_min_rtt;
	uint64_t left_bytes =
		info.tcpi_notsent_bytes + (uint64_t)info.tcpi_unacked * info.tcpi_snd_mss;
	if (info.tcpi_delivery_rate &&
	    (info.tcpi_notsent_bytes || !info.tcpi_delivery_rate_app_limited))
		transit_us += min_u64(left_bytes, account->usage.counts[USAGE_SENT_BYTES]) *
		              1000000 / info.tcpi_delivery_rate;
	account->usage.counts[USAGE_TRANSIT_PROBES] = 1;
	account->usage.counts[USAGE_TRANSIT_US] = transit_us;
}
