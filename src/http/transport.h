/* A connection's stream of bytes, plain or in TLS. One fiber or thread at a time uses it. */
#pragma once

#include "http/http.h"
#include "http/tls.h"
#include "runtime/account.h"

struct transport {
	int socket;                      /* not owned */
	struct tls_service *tls_service; /* NULL for plain HTTP */
	struct tls *tls; /* made at the first receive, so a silent client costs none */
	bool lacks_tls;  /* the client should have spoken TLS: it is answered in plain text */
};

enum transport_wait {
	TRANSPORT_TRY_FIRST,  /* the bytes have probably arrived */
	TRANSPORT_WAIT_FIRST, /* they probably have not */
	TRANSPORT_ALL_DUE,    /* the client owes enough to fill the buffer */
};

/* At least one byte, or a failure. After HTTP_TIMED_OUT the stream is still whole. */
yields enum http_result transport_receive(struct transport *transport, void *buffer, size_t size,
                                          enum transport_wait wait, uint64_t timeout_ms,
                                          size_t *got);

/* Sends everything. Changes `pieces`. */
yields enum http_result transport_send(struct transport *transport, struct iovec *pieces,
                                       size_t count, struct pace *pace);

/* Whether only the socket turning readable can bring the next byte, with no handshake under way. */
bool transport_is_at_rest(const struct transport *transport);

/* Gives back the buffers of a transport that is at rest. */
void transport_shrink(struct transport *transport);

/* Ends the outgoing stream and frees all but the socket. Never waits, and can be repeated. */
void transport_finish(struct transport *transport);

/*
 * An answer that fits the socket's buffer waits for no network, however slow. So now and then,
 * before an account closes, this enters TCP's estimate of what the client has yet to wait.
 */
void transport_probe(const struct transport *transport, struct account *account);
