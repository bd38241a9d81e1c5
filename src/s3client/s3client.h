/*
 * The one S3 client: signed, blocking requests over libcurl. A client keeps its connection alive
 * and serves one thread at a time, never a request thread. It follows no redirect, always verifies
 * TLS, and uses no proxy for loopback. The typed calls are in objects.h.
 *
 * Every call returns true for a 2xx answer. What a call returns by pointer or `struct str` belongs
 * to the client and lasts until its next call.
 */
#pragma once

#include "base/str.h"
#include "codec/checksum.h"
#include "s3client/config.h"
#include "sigv4/sigv4.h"

enum {
	s3client_headers_max = 88,          /* of a request */
	s3client_answer_size_max = 64 << 20 /* of a body that is kept in memory */
};

struct s3client;

/* A request's body: `size` bytes at `data`, or else from `read`. A zeroed one is empty. */
struct s3client_body {
	uint64_t size;
	const void *data;
	/* Fills all of `out`, or returns false to give up. A retry reads from offset 0 again. */
	bool (*read)(void *context, uint64_t offset, void *out, size_t size);
	void *context;
	/*
	 * How the server checks the bytes. With CHECKSUM_NONE the client takes their SHA-256 and
	 * signs it. A SHA-256 given here is signed as it is. Any other kind goes in its own header,
	 * and the payload is unsigned.
	 */
	struct checksum checksum;
};

/* Takes the body of a 2xx answer, or returns false to give up. A retry starts at offset 0 again. */
struct s3client_sink {
	bool (*write)(void *context, uint64_t offset, const void *data, size_t size);
	void *context;
	bool resumes; /* no retry once it has had bytes: its owner asks for the rest */
};

struct s3client_request {
	const char *method;
	struct str path;                 /* not encoded: "/bucket/a key" */
	const struct sigv4_field *query; /* not encoded */
	size_t query_count;
	const struct sigv4_field *headers; /* with lower-case names; all are signed */
	size_t header_count;
	struct s3client_body body;
	struct s3client_sink sink; /* without one, the answer is kept in memory */
	bool repeatable; /* a POST that may be sent again although the first may have arrived */
	bool fails_late; /* S3 may answer this call with 200 and an <Error> */
};

struct s3client_error {
	unsigned status;  /* of HTTP, or 0 if no whole answer came */
	char code[64];    /* S3's, such as "NoSuchKey", or empty */
	char region[64];  /* the right one, if the server named it */
	bool unreachable; /* it took no connection, or fell silent */
	/* "GET /bucket/key: NoSuchKey: The key does not exist", with no control characters. */
	struct problem problem;
};

/* `config` must outlive the client. Connects at the first request. */
struct s3client *s3client_open(const struct s3client_config *config)
	__attribute__((returns_nonnull));
void s3client_close(struct s3client *client);

/* How long a call keeps trying. Zero means what the config says, or the default. */
struct s3client_patience {
	unsigned attempts_max;
	uint64_t retry_within_ms; /* a call that has lasted this long makes no further attempt */
	uint64_t connect_timeout_ms;
	uint64_t stall_timeout_ms; /* time spent in the body's or sink's function does not count */
	bool (*cancelled)(void *context); /* asked ten times a second; may be NULL */
	void *context;
};

/* Holds for the calls that follow. */
void s3client_set_patience(struct s3client *client, struct s3client_patience patience);

/* Retries, with back-off, a broken connection and the answers that S3 says to retry. */
bool s3client_send(struct s3client *client, const struct s3client_request *request);

/* Of the last answer. The body is also there after an error, and ends in a zero byte. */
unsigned s3client_status(const struct s3client *client);
struct str s3client_answer(const struct s3client *client);
struct str s3client_header(const struct s3client *client, struct str lower_case_name);
struct str s3client_headers(const struct s3client *client); /* pairs, under lower-case names */

/* Why the last call failed. */
const struct s3client_error *s3client_error(const struct s3client *client);

/* Requests sent again since the client was opened. */
uint64_t s3client_retries(const struct s3client *client);
