#include "resp/channel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/clock.h"
#include "runtime/net.h"
#include "runtime/runtime.h"

enum {
	direct_read_size_min = 4096,
	/* A client that reads at all has made room by then, and needs no spool. */
	spool_after_ms = 50,
	output_age_max_ms = 5,
	unsent_size_max = 256 * 1024,
};

static yields int await_room(struct pace *pace, uint64_t timeout_ms)
{
	struct channel *channel = CONTAINER_OF(pace, struct channel, pace);
	int socket = channel->transport->socket;
	uint64_t brief_ms = min_u64(timeout_ms, spool_after_ms);
	if (!channel->spool.first) {
		int error = net_poll(socket, POLLOUT, brief_ms);
		if (error != -ETIMEDOUT)
			return error;
	}
	enum spool_result result = spool_receive(&channel->spool, socket);
	if (result == SPOOL_STUCK)
		return net_poll(socket, POLLOUT, brief_ms);
	if (result == SPOOL_QUIET)
		return net_poll(socket, POLLIN | POLLOUT, timeout_ms);
	fiber_be_fair();
	return 0;
}

/*
 * Bytes that queue in the socket have left the CPU's cache by the time that they are sent. Under
 * TLS the queue stays long, as nothing else holds the replies to a client that is still sending.
 */
void channel_tune_socket(const struct transport *transport)
{
	if (!transport->tls_service)
		setsockopt(transport->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
		           &(int){unsent_size_max}, sizeof(int));
}

void channel_open(struct channel *channel, struct transport *transport, struct spool spool)
{
	channel->transport = transport;
	channel->spool = spool;
	channel->broken = false;
	channel->unread = STR("");
	channel->output_size = 0;
}

void channel_close(struct channel *channel)
{
	spool_clear(&channel->spool);
}

void channel_set_patience(struct channel *channel, uint64_t stall_timeout_ms, bool may_spool)
{
	channel->pace = pace_begin(stall_timeout_ms);
	/* OpenSSL cannot be handed bytes in the midst of a send. */
	if (may_spool && !channel->transport->tls_service)
		channel->pace.await_room = await_room;
}

bool channel_has_input(const struct channel *channel)
{
	return channel->unread.size || channel->spool.first ||
	       !transport_is_at_rest(channel->transport);
}

/* For bytes that the client owes. It may be waiting for earlier replies first. */
static yields size_t receive(struct channel *channel, void *buffer, size_t size)
{
	channel_flush(channel);
	fiber_be_fair();
	uint64_t patience_ms = pace_patience_ms(&channel->pace), start_ns = clock_steady_ns();
	channel->broken |= !patience_ms;
	if (channel->broken)
		return 0;
	size_t got = spool_read(&channel->spool, buffer, size);
	if (!got && transport_receive(channel->transport, buffer, size, TRANSPORT_TRY_FIRST,
	                              patience_ms, &got))
		channel->broken = true;
	pace_record(&channel->pace, clock_steady_ns() - start_ns, got);
	return got;
}

yields void channel_fill(struct channel *channel)
{
	assert(!channel->unread.size);
	size_t got = receive(channel, channel->input, sizeof(channel->input));
	channel->unread = (struct str){channel->input, got};
}

yields void channel_await(struct channel *channel, enum transport_wait wait, uint64_t timeout_ms)
{
	assert(!channel_has_input(channel) && !channel->output_size);
	size_t got;
	channel->broken |=
		transport_receive(channel->transport, channel->input, sizeof(channel->input), wait,
	                          timeout_ms, &got) == HTTP_CLOSED;
	channel->unread = (struct str){channel->input, got};
}

yields size_t channel_read(struct channel *channel, void *buffer, size_t size)
{
	if (!channel->unread.size && buffer && size >= direct_read_size_min)
		return receive(channel, buffer, size);
	if (!channel->unread.size)
		channel_fill(channel);
	struct str bytes = str_head(channel->unread, size);
	if (buffer)
		memcpy(buffer, bytes.data, bytes.size);
	channel->unread = str_skip(channel->unread, bytes.size);
	return bytes.size;
}

static yields void send_after_output(struct channel *channel, const struct iovec *pieces,
                                     size_t count)
{
	assert(count <= channel_pieces_max);
	struct iovec all[1 + channel_pieces_max] = {{channel->output, channel->output_size}};
	for (size_t i = 0; i < count; i++)
		all[1 + i] = pieces[i];
	channel->output_size = 0;
	if (!channel->broken && transport_send(channel->transport, all, 1 + count, &channel->pace))
		channel->broken = true;
}

yields void channel_write_pieces(struct channel *channel, const struct iovec *pieces, size_t count)
{
	size_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += pieces[i].iov_len;
	if (size > sizeof(channel->output) - channel->output_size) {
		send_after_output(channel, pieces, count);
		return;
	}
	if (!channel->output_size)
		channel->output_began_ms = clock_steady_ms();
	for (size_t i = 0; i < count; i++) {
		memcpy(channel->output + channel->output_size, pieces[i].iov_base,
		       pieces[i].iov_len);
		channel->output_size += pieces[i].iov_len;
	}
}

yields void channel_write(struct channel *channel, struct str bytes)
{
	channel_write_pieces(channel, &(struct iovec){(char *)bytes.data, bytes.size}, 1);
}

yields void channel_flush_if_old(struct channel *channel)
{
	if (channel->output_size && !clock_was_within(channel->output_began_ms, output_age_max_ms))
		channel_flush(channel);
}

yields void channel_flush(struct channel *channel)
{
	if (channel->output_size)
		send_after_output(channel, NULL, 0);
}
