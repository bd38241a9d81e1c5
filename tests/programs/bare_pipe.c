/*
 * The machine's limit in `make bench`: what is left of an S3 server when only the socket, a CRC,
 * O_DIRECT and a sync remain. It checks no signature or digest, lists nothing, and forgets its
 * small objects when it ends. It listens on loopback, with one thread for each connection.
 *
 * A part is a file. Whole objects go to the end of one log, and all that wait share a write and a
 * sync. Those of one block are then served from RAM, and everything else from the drive.
 *
 * usage: bare_pipe FOLDER PORT [CERTIFICATE KEY]
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/str.h"
#include "codec/crc.h"

enum {
	block_size = 4096,
	head_size_max = 16 << 10,
	step_size = 1 << 20, /* of a read or a write, and the most for an object without parts */
	huge_page_size = 2 << 20,
	unsent_size_max = 256 << 10, /* so that the client finds the bytes in the CPU's cache */
	log_growth = 64 << 20,
	batch_count_max = 256,
	slot_count = 1 << 20,
};

struct connection {
	int socket;
	SSL *tls;
	char *buffer; /* a block for the answer's head, and then `data` */
	char *data;
	struct str unread; /* of `input` */
	char input[head_size_max];
};

struct request {
	struct str method, query, range;
	uint64_t name; /* a hash of the path */
	uint64_t body_size;
};

struct slot {
	uint64_t name, offset, size;
	char *copy;
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t synced;
	int file;
	bool writing;
	uint64_t end, synced_end, allocated_end;
	struct iovec batch[batch_count_max];
	int batch_count;
	size_t slots_used;
	struct slot slots[slot_count];
} small;

static SSL_CTX *tls_context;
static int folder;

static void must(bool done, const char *what)
{
	if (!done)
		err(EXIT_FAILURE, "%s", what);
}

static int open_direct(const char *name, int flags)
{
	int file = open(name, flags | O_DIRECT, 0600);
	if (file < 0 && errno == EINVAL) /* tmpfs, before Linux 6.6 */
		file = open(name, flags, 0600);
	must(file >= 0, name);
	return file;
}

/* 0 once the client has gone. */
static size_t receive_some(struct connection *connection, char *out, size_t size)
{
	ssize_t got = connection->tls ? SSL_read(connection->tls, out, (int)size)
	                              : recv(connection->socket, out, size, 0);
	return got > 0 ? (size_t)got : 0;
}

static bool receive_data(struct connection *connection, size_t size)
{
	size_t done = min_u64(size, connection->unread.size);
	memcpy(connection->data, connection->unread.data, done);
	connection->unread = str_skip(connection->unread, done);
	for (size_t got; done < size; done += got)
		if (!(got = receive_some(connection, connection->data + done, size - done)))
			return false;
	crc_update(CRC_32C, 0, connection->data, size);
	return true;
}

static bool send_all(struct connection *connection, const char *data, size_t size)
{
	return (connection->tls ? SSL_write(connection->tls, data, (int)size)
	                        : send(connection->socket, data, size, 0)) == (ssize_t)size;
}

/* Sends the first `ready` bytes of the data with the head, in one call. */
static bool answer(struct connection *connection, int status, const char *headers, uint64_t size,
                   size_t ready)
{
	char head[block_size];
	size_t head_size = (size_t)snprintf(head, sizeof(head),
	                                    "HTTP/1.1 %d \r\nETag: \"0-1\"\r\n%s"
	                                    "Content-Length: %" PRIu64 "\r\n\r\n",
	                                    status, headers, size);
	return send_all(connection, memcpy(connection->data - head_size, head, head_size),
	                head_size + ready);
}

static bool answer_text(struct connection *connection, int status, const char *text)
{
	size_t size = (size_t)(stpcpy(connection->data, text) - connection->data);
	return answer(connection, status, "", size, size);
}

/* The clients send a request only once the one before is answered. */
static bool receive_request(struct connection *connection, struct request *request)
{
	struct str rest = {connection->input, 0};
	ptrdiff_t end;
	while ((end = str_find(rest, STR("\r\n\r\n"))) < 0) {
		size_t got = receive_some(connection, connection->input + rest.size,
		                          head_size_max - rest.size);
		if (!got)
			return false;
		rest.size += got;
	}
	connection->unread = str_skip(rest, (size_t)end + 4);
	rest = str_head(rest, (size_t)end);

	struct str line = str_cut(&rest, '\n');
	*request = (struct request){.method = str_cut(&line, ' ')};
	request->query = str_cut(&line, ' ');
	struct str path = str_cut(&request->query, '?');
	request->name = crc_update(CRC_64NVME, 0, path.data, path.size) | 1;
	bool waits = false;
	while (rest.size) {
		line = str_cut(&rest, '\n');
		struct str name = str_cut(&line, ':');
		if (str_equal_nocase(name, STR("content-length")))
			str_to_u64(str_trim(line), &request->body_size);
		else if (str_equal_nocase(name, STR("range")))
			request->range = str_skip(str_trim(line), strlen("bytes="));
		else if (str_equal_nocase(name, STR("expect")))
			waits = true;
	}
	struct str go_on = STR("HTTP/1.1 100 \r\n\r\n");
	return !waits || send_all(connection, go_on.data, go_on.size);
}

static bool has_parameter(const struct request *request, struct str name, struct str *value)
{
	for (struct str rest = request->query; rest.size;) {
		*value = str_cut(&rest, '&');
		if (str_equal(str_cut(value, '='), name))
			return true;
	}
	return false;
}

/* With the lock. An empty slot if there is no such object. */
static struct slot *find_slot(uint64_t name)
{
	size_t place = mix_u64(name) % slot_count;
	while (small.slots[place].name && small.slots[place].name != name)
		place = (place + 1) % slot_count;
	return &small.slots[place];
}

/* With the lock, which it lets go of meanwhile. */
static void write_batch(void)
{
	struct iovec batch[batch_count_max];
	int count = small.batch_count;
	uint64_t start = small.synced_end, end = small.end;
	memcpy(batch, small.batch, (size_t)count * sizeof(batch[0]));
	small.batch_count = 0;
	small.writing = true;
	pthread_mutex_unlock(&small.lock);
	for (; small.allocated_end < end; small.allocated_end += log_growth)
		must(!fallocate(small.file, 0, (off_t)small.allocated_end, log_growth),
		     "fallocate");
	must(pwritev(small.file, batch, count, (off_t)start) == (ssize_t)(end - start), "write");
	must(!fdatasync(small.file), "sync");
	pthread_mutex_lock(&small.lock);
	small.synced_end = end;
	small.writing = false;
	pthread_cond_broadcast(&small.synced);
}

static bool put_small(struct connection *connection, const struct request *request)
{
	struct slot slot = {request->name, .size = request->body_size};
	size_t padded_size = align_up(slot.size, block_size);
	if (slot.size <= block_size)
		slot.copy = memcpy(must_calloc(1, block_size), connection->data, slot.size);
	pthread_mutex_lock(&small.lock);
	if (small.batch_count == batch_count_max || ++small.slots_used == slot_count)
		errx(EXIT_FAILURE, "over %d objects at once, or %d in all", batch_count_max,
		     slot_count);
	slot.offset = small.end;
	small.end += padded_size;
	if (padded_size)
		small.batch[small.batch_count++] = (struct iovec){connection->data, padded_size};
	*find_slot(slot.name) = slot;
	while (small.synced_end < slot.offset + padded_size)
		if (small.writing)
			pthread_cond_wait(&small.synced, &small.lock);
		else
			write_batch();
	pthread_mutex_unlock(&small.lock);
	return answer_text(connection, 200, "");
}

static bool get_small(struct connection *connection, struct slot slot, bool with_body)
{
	size_t size = with_body ? slot.size : 0, padded_size = align_up(size, block_size);
	if (slot.copy)
		memcpy(connection->data, slot.copy, size);
	else
		must(pread(small.file, connection->data, padded_size, (off_t)slot.offset) ==
		             (ssize_t)padded_size,
		     "read");
	crc_update(CRC_32C, 0, connection->data, size);
	return answer(connection, 200, "", slot.size, size);
}

struct part_name {
	char text[48];
};

static struct part_name part_name(const struct request *request, uint64_t number)
{
	struct part_name name;
	snprintf(name.text, sizeof(name.text), "%" PRIx64 ".%" PRIu64, request->name, number);
	return name;
}

/* 0 past the last part. */
static uint64_t part_size(const struct request *request, uint64_t number)
{
	struct stat status;
	return stat(part_name(request, number).text, &status) ? 0 : (uint64_t)status.st_size;
}

static bool put_part(struct connection *connection, const struct request *request, uint64_t number)
{
	uint64_t size = request->body_size, done = 0;
	int file = open_direct(part_name(request, number).text, O_WRONLY | O_CREAT);
	must(!size || !fallocate(file, 0, 0, (off_t)align_up(size, block_size)), "fallocate");
	while (done < size && receive_data(connection, min_u64(size - done, step_size))) {
		size_t step = align_up(min_u64(size - done, step_size), block_size);
		must(pwrite(file, connection->data, step, (off_t)done) == (ssize_t)step, "write");
		done += step;
	}
	must(done == size || !ftruncate(file, (off_t)size), "truncate");
	must(!fdatasync(file), "sync");
	close(file);
	return done >= size && answer_text(connection, 200, "");
}

static bool send_from_part(struct connection *connection, const char *name, uint64_t start,
                           uint64_t end)
{
	int file = open_direct(name, O_RDONLY);
	bool sent = true;
	while (sent && start < end) {
		uint64_t base = align_down(start, block_size);
		size_t step = min_u64(end - base, step_size), skip = start - base;
		must(pread(file, connection->data, align_up(step, block_size), (off_t)base) >=
		             (ssize_t)step,
		     "read");
		crc_update(CRC_32C, 0, connection->data, step);
		sent = send_all(connection, connection->data + skip, step - skip);
		start = base + step;
	}
	close(file);
	return sent;
}

static bool get_parts(struct connection *connection, const struct request *request, bool with_body)
{
	uint64_t total = 0;
	for (uint64_t number = 1, size; (size = part_size(request, number)); number++)
		total += size;
	uint64_t start = 0, last = total - 1;
	struct str range = request->range;
	char header[128] = "";
	if (range.size) {
		str_to_u64(str_cut(&range, '-'), &start);
		last = str_to_u64(range, &last) ? min_u64(last, total - 1) : total - 1;
		snprintf(header, sizeof(header),
		         "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n", start,
		         last, total);
	}
	if (!total || start > last)
		return answer_text(connection, total ? 416 : 404, "");
	bool sent = answer(connection, *header ? 206 : 200, header, last + 1 - start, 0);
	for (uint64_t number = 1, base = 0; sent && with_body && base <= last; number++) {
		uint64_t size = part_size(request, number);
		if (start < base + size)
			sent = send_from_part(connection, part_name(request, number).text,
			                      less_u64(start, base),
			                      min_u64(last + 1 - base, size));
		base += size;
	}
	return sent;
}

static bool get(struct connection *connection, const struct request *request, bool with_body)
{
	pthread_mutex_lock(&small.lock);
	struct slot slot = *find_slot(request->name);
	pthread_mutex_unlock(&small.lock);
	return slot.name ? get_small(connection, slot, with_body)
	                 : get_parts(connection, request, with_body);
}

static bool serve_request(struct connection *connection, const struct request *request)
{
	struct str value;
	uint64_t number;
	if (has_parameter(request, STR("partNumber"), &value) && str_to_u64(value, &number))
		return put_part(connection, request, number);
	if (request->body_size > step_size || !receive_data(connection, request->body_size))
		return false;
	if (has_parameter(request, STR("list-type"), &value))
		return answer_text(connection, 200,
		                   "<ListBucketResult><IsTruncated>false</IsTruncated>"
		                   "</ListBucketResult>");
	if (has_parameter(request, STR("uploads"), &value))
		return answer_text(connection, 200,
		                   "<InitiateMultipartUploadResult><UploadId>1</UploadId>"
		                   "</InitiateMultipartUploadResult>");
	if (str_equal(request->method, STR("POST"))) {
		must(!fsync(folder), "sync");
		return answer_text(connection, 200,
		                   "<CompleteMultipartUploadResult><ETag>\"0-1\"</ETag>"
		                   "</CompleteMultipartUploadResult>");
	}
	if (str_equal(request->method, STR("PUT")))
		return put_small(connection, request);
	bool with_body = str_equal(request->method, STR("GET"));
	return with_body || str_equal(request->method, STR("HEAD"))
	               ? get(connection, request, with_body)
	               : answer_text(connection, 501, "");
}

static void *serve_connection(void *argument)
{
	struct connection *connection = argument;
	setsockopt(connection->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(connection->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){unsent_size_max},
	           sizeof(int));
	/* Direct I/O pins a huge page in one step, and reaches the drive as one segment. */
	connection->buffer = must_allocate_aligned(huge_page_size, huge_page_size);
	madvise(connection->buffer, huge_page_size, MADV_HUGEPAGE);
	connection->data = connection->buffer + block_size;
	bool open = true;
	if (tls_context) {
		connection->tls = SSL_new(tls_context);
		open = connection->tls && SSL_set_fd(connection->tls, connection->socket) &&
		       SSL_accept(connection->tls) == 1;
	}
	for (struct request request; open;)
		open = receive_request(connection, &request) && serve_request(connection, &request);
	SSL_free(connection->tls);
	close(connection->socket);
	free(connection->buffer);
	free(connection);
	return NULL;
}

static void set_up_tls(const char *certificate, const char *key)
{
	tls_context = SSL_CTX_new(TLS_server_method());
	if (!tls_context || !SSL_CTX_use_certificate_chain_file(tls_context, certificate) ||
	    !SSL_CTX_use_PrivateKey_file(tls_context, key, SSL_FILETYPE_PEM))
		errx(EXIT_FAILURE, "cannot use %s with %s", certificate, key);
	SSL_CTX_set_ciphersuites(tls_context, "TLS_AES_128_GCM_SHA256");
	SSL_CTX_set_read_ahead(tls_context, 1);
	SSL_CTX_set_default_read_buffer_len(tls_context, unsent_size_max);
}

static int listen_on(uint16_t port)
{
	struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	must(listener >= 0 && !bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
	             !listen(listener, SOMAXCONN),
	     "listen");
	return listener;
}

int main(int argc, char **argv)
{
	uint64_t port;
	if ((argc != 3 && argc != 5) || !str_to_u64(str_from(argv[2]), &port) || port > UINT16_MAX)
		errx(2, "usage: bare_pipe FOLDER PORT [CERTIFICATE KEY]");
	if (argc == 5)
		set_up_tls(argv[3], argv[4]);
	signal(SIGPIPE, SIG_IGN);
	folder = open(argv[1], O_RDONLY | O_DIRECTORY);
	must(folder >= 0 && !fchdir(folder), argv[1]);
	pthread_mutex_init(&small.lock, NULL);
	pthread_cond_init(&small.synced, NULL);
	small.file = open_direct("log", O_RDWR | O_CREAT);
	for (int listener = listen_on((uint16_t)port);;) {
		struct connection *connection = must_calloc(1, sizeof(*connection));
		pthread_t thread;
		must((connection->socket = accept(listener, NULL, NULL)) >= 0, "accept");
		errno = pthread_create(&thread, NULL, serve_connection, connection);
		must(!errno, "thread");
		pthread_detach(thread);
	}
}
