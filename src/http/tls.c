#include "http/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "runtime/net.h"
#include "runtime/runtime.h"

/* Encrypted bytes on their way from or to the socket. */
struct records {
	char *data;
	size_t capacity, start, end;
};

struct tls {
	struct tls_service *service;
	int socket;
	SSL *session;
	struct records in, out;
	bool has_heard; /* from the client */
	bool ended;     /* the client said goodbye */
	int failure;    /* a negated errno, after which the session is of no use */
};

static void records_free(struct tls *tls, struct records *records)
{
	if (records->capacity == tls_wide_buffer_size)
		atomic_fetch_add(&tls->service->wide_buffers_left, 1);
	free(records->data);
	*records = (struct records){0};
}

static bool take_wide_buffer(struct tls_service *service)
{
	int64_t left = atomic_load(&service->wide_buffers_left);
	while (left > 0)
		if (atomic_compare_exchange_weak(&service->wide_buffers_left, &left, left - 1))
			return true;
	return false;
}

static void records_reserve(struct tls *tls, struct records *records, bool wide)
{
	size_t capacity = max_u64(records->capacity, tls_narrow_buffer_size);
	if (wide && capacity < tls_wide_buffer_size && take_wide_buffer(tls->service))
		capacity = tls_wide_buffer_size;
	if (capacity != records->capacity)
		records->data = must_realloc(records->data, capacity);
	records->capacity = capacity;
}

static int bio_read(BIO *bio, char *buffer, size_t size, size_t *got)
{
	struct records *in = &((struct tls *)BIO_get_data(bio))->in;
	BIO_clear_retry_flags(bio);
	*got = min_u64(size, in->end - in->start);
	if (!*got) {
		BIO_set_retry_read(bio);
		return 0;
	}
	memcpy(buffer, in->data + in->start, *got);
	in->start += *got;
	return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *taken)
{
	struct tls *tls = BIO_get_data(bio);
	struct records *out = &tls->out;
	BIO_clear_retry_flags(bio);
	records_reserve(tls, out, out->end + size > tls_narrow_buffer_size);
	*taken = min_u64(size, out->capacity - out->end);
	if (!*taken) {
		BIO_set_retry_write(bio);
		return 0;
	}
	memcpy(out->data + out->end, bytes, *taken);
	out->end += *taken;
	return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	(void)bio, (void)number, (void)pointer;
	return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void make_bio_method(void)
{
	bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "records");
	if (!bio_method)
		return;
	BIO_meth_set_read_ex(bio_method, bio_read);
	BIO_meth_set_write_ex(bio_method, bio_write);
	BIO_meth_set_ctrl(bio_method, bio_control);
}

struct tls *tls_create(struct tls_service *service, int socket)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_bio_method);
	SSL *session = certificate_new_session(service->certificate);
	BIO *bio = session && bio_method ? BIO_new(bio_method) : NULL;
	if (!bio) {
		SSL_free(session);
		return NULL;
	}
	struct tls *tls = must_calloc(1, sizeof(*tls));
	*tls = (struct tls){.service = service, .socket = socket, .session = session};
	BIO_set_data(bio, tls);
	BIO_set_init(bio, 1);
	SSL_set_bio(session, bio, bio);
	SSL_set_accept_state(session);
	return tls;
}

void tls_free(struct tls *tls)
{
	if (!tls)
		return;
	SSL_free(tls->session);
	records_free(tls, &tls->in);
	records_free(tls, &tls->out);
	free(tls);
}

static yields int flush(struct tls *tls, struct pace *pace)
{
	if (!tls->out.end)
		return 0;
	struct iovec piece = {tls->out.data, tls->out.end};
	int result = pace_send(pace, tls->socket, &piece, 1);
	tls->out.end = 0;
	if (result)
		tls->failure = result == -ETIMEDOUT ? -ECONNABORTED : result;
	return result;
}

static void flush_without_waiting(struct tls *tls)
{
	if (tls->out.end)
		send(tls->socket, tls->out.data, tls->out.end, MSG_DONTWAIT | MSG_NOSIGNAL);
	tls->out.end = 0;
}

static yields ssize_t fill(struct tls *tls, bool wait_first, size_t due_size, uint64_t timeout_ms)
{
	struct records *in = &tls->in;
	records_reserve(tls, in, in->capacity && in->end == in->capacity);
	in->start = in->end = 0;
	/* OpenSSL may hold most of a record already. */
	due_size -= min_u64(due_size, tls_narrow_buffer_size);
	ssize_t got =
		wait_first ? net_await(tls->socket, in->data, in->capacity, timeout_ms)
			   : net_receive(tls->socket, in->data, in->capacity, due_size, timeout_ms);
	if (got <= 0)
		return got;
	if (!tls->has_heard && in->data[0] != SSL3_RT_HANDSHAKE)
		return -ENOPROTOOPT;
	tls->has_heard = true;
	in->end = (size_t)got;
	return got;
}

/* Decrypts what has arrived. Returns what SSL_get_error said of the call that ended that. */
static int decrypt(struct tls *tls, char *buffer, size_t size, size_t *done)
{
	ERR_clear_error();
	for (size_t got; *done < size; *done += got) {
		if (SSL_read_ex(tls->session, buffer + *done, size - *done, &got))
			continue;
		int error = SSL_get_error(tls->session, 0);
		if (error == SSL_ERROR_ZERO_RETURN) {
			tls->ended = true;
		} else if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
			tls->failure = -EPROTO;
			ERR_clear_error();
			flush_without_waiting(tls); /* the alert tells the client why */
		}
		return error;
	}
	return SSL_ERROR_NONE;
}

yields ssize_t tls_receive(struct tls *tls, void *buffer, size_t size, bool wait_first,
                           size_t due_size, uint64_t timeout_ms, uint64_t send_timeout_ms)
{
	uint64_t now_ms = clock_steady_ms(), deadline_ms = now_ms + timeout_ms;
	bool needs_input = !tls_has_input(tls), has_tried = false;
	struct pace pace = pace_begin(send_timeout_ms);
	while (!tls->failure && !tls->ended) {
		if (needs_input) {
			if (has_tried && now_ms >= deadline_ms)
				return -ETIMEDOUT;
			ssize_t got = fill(tls, wait_first, due_size,
			                   has_tried ? deadline_ms - now_ms : timeout_ms);
			if (got <= 0)
				return got;
			has_tried = true;
			wait_first = false;
		}
		size_t done = 0;
		needs_input = decrypt(tls, buffer, size, &done) == SSL_ERROR_WANT_READ;
		flush(tls, &pace);
		if (done)
			return (ssize_t)done;
		fiber_be_fair();
		now_ms = clock_steady_ms();
	}
	return tls->failure;
}

yields int tls_send(struct tls *tls, const struct iovec *pieces, size_t count, struct pace *pace)
{
	if (tls->failure || !tls_is_established(tls))
		return -EPIPE;
	for (size_t i = 0; i < count;) {
		size_t taken;
		ERR_clear_error();
		if (!pieces[i].iov_len ||
		    SSL_write_ex(tls->session, pieces[i].iov_base, pieces[i].iov_len, &taken)) {
			i++;
			continue;
		}
		if (SSL_get_error(tls->session, 0) != SSL_ERROR_WANT_WRITE) {
			ERR_clear_error();
			return tls->failure = -EPROTO;
		}
		/* The same call, repeated, goes on where it stopped. */
		int result = flush(tls, pace);
		if (result)
			return result;
		fiber_be_fair();
	}
	return flush(tls, pace);
}

void tls_say_goodbye(struct tls *tls)
{
	if (tls->failure || !tls_is_established(tls))
		return;
	SSL_shutdown(tls->session);
	ERR_clear_error();
	flush_without_waiting(tls);
	tls->failure = -ESHUTDOWN;
}

bool tls_is_established(const struct tls *tls)
{
	return SSL_is_init_finished(tls->session);
}

bool tls_has_input(const struct tls *tls)
{
	return tls->in.start < tls->in.end || SSL_pending(tls->session) > 0;
}

void tls_shrink(struct tls *tls)
{
	assert(!tls_has_input(tls) && !tls->out.end);
	records_free(tls, &tls->in);
	records_free(tls, &tls->out);
}
