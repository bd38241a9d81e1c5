/*
 * One connection's TLS session. OpenSSL only ever reads and writes buffers here, and the socket is
 * served between its calls: so no fiber yields inside the library, and one system call moves many
 * records. Results are those of runtime/net.h.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "http/certificate.h"
#include "http/pace.h"

enum {
	tls_narrow_buffer_size = 17 * 1024, /* one record */
	tls_wide_buffer_size = 16 * (16 * 1024 + 32),
};

/* What all the sessions of a server share. */
struct tls_service {
	struct certificate *certificate;
	_Atomic int64_t
		wide_buffers_left; /* for bulk transfers; the others make do with narrow ones */
};

struct tls;

struct tls *tls_create(struct tls_service *service, int socket);
void tls_free(struct tls *tls);

/*
 * Shakes hands first if need be. `timeout_ms` is for the whole call, and the call can be repeated
 * after it. -ENOPROTOOPT means that the client opened with something other than TLS.
 */
yields ssize_t tls_receive(struct tls *tls, void *buffer, size_t size, bool wait_first,
                           size_t due_size, uint64_t timeout_ms, uint64_t send_timeout_ms);
yields int tls_send(struct tls *tls, const struct iovec *pieces, size_t count, struct pace *pace);

/* Sends close_notify if the socket takes it at once. */
void tls_say_goodbye(struct tls *tls);

bool tls_is_established(const struct tls *tls);

/* Whether bytes have left the socket that tls_receive has not yet dealt with. */
bool tls_has_input(const struct tls *tls);

/* Frees the buffers of a session that has no such input. */
void tls_shrink(struct tls *tls);
