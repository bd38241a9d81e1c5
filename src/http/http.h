/*
 * An HTTP/1.1 server, with or without TLS. A busy connection is a fiber on the least loaded thread,
 * and calls the handler once per request. An idle one has no fiber and costs under 1 KiB, or what
 * OpenSSL keeps of a session. Requests for which `memory_bytes` has no room wait their turn. At
 * the cap on connections the one idle longest makes room, or else the newcomer gets a 503.
 *
 * A handler may answer without reading the body: the server then discards a little of it or closes
 * the connection in a way that lets the answer arrive. "100 Continue" goes out at the first read.
 */
#pragma once

#include <sys/uio.h>

#include "base/arena.h"
#include "base/status.h"
#include "runtime/ticket.h"

enum {
	http_head_size_max = 32 * 1024,
	http_header_count_max = 256,
	http_pieces_max = 64, /* in one http_send */
	/* A body, in or out, times out once it has fallen the stall time-out behind this rate. */
	http_bytes_per_second_min = 1024,
	/* The descriptors that a server may hold beyond `connections_max`. */
	http_spare_descriptors = 32,
};

#define HTTP_LENGTH_UNKNOWN UINT64_MAX

struct http_header {
	struct str name;  /* in lower case */
	struct str value; /* without the spaces around it */
};

/* All of it lasts until the handler returns. */
struct http_request {
	struct str method;
	struct str path;  /* as sent, not decoded */
	struct str query; /* as sent, without the '?' */
	const struct http_header *headers;
	size_t header_count;
	uint64_t content_length; /* HTTP_LENGTH_UNKNOWN if chunked; 0 if there is no body */
	bool secure;             /* it came over TLS */
	struct arena *arena;
	struct http_connection *connection;
	uint64_t id; /* as in the log */
};

enum http_result {
	HTTP_OK = 0,
	HTTP_CLOSED,    /* the client went away or the body broke off */
	HTTP_TIMED_OUT, /* the client stalled or was too slow */
	HTTP_MALFORMED, /* bad chunk framing */
};

/*
 * Puts the rest of the request, its body and its answer under a tenant's terms, as sched/tenant.h
 * describes. False if the tenant is over its limits.
 */
yields bool http_admit(struct http_request *request, struct ticket ticket);

/* The first header with this lower-case name, or STR_NONE. */
struct str http_header(const struct http_request *request, struct str name);

/*
 * Reads up to `size` bytes of the body, without HTTP's chunk framing. `*got` is 0 only at its end.
 * A large read goes from the socket straight into `buffer`; small ones are buffered.
 */
yields enum http_result http_read(struct http_request *request, void *buffer, size_t size,
                                  size_t *got);

/* Starts the answer, and drops any that was started and not sent. */
void http_reply(struct http_request *request, unsigned status);

/* Bytes that cannot stand in a header are replaced by spaces. */
void http_reply_header(struct http_request *request, struct str name, struct str value);

/*
 * Ends the head with Date and Content-Length. It goes out with the first http_send, or when the
 * handler returns. The handler then owes `length` bytes, except to HEAD and with 204 or 304; if it
 * returns short of them, the connection is closed, so that the client sees the failure.
 * With HTTP_LENGTH_UNKNOWN the body goes in chunks, and the handler owes http_send_last.
 */
void http_reply_length(struct http_request *request, uint64_t length);

/* Sends part of the body. To HEAD it sends only the head. */
yields enum http_result http_send(struct http_request *request, const struct iovec *pieces,
                                  size_t count);

/* As http_send, and ends a body of unknown length. */
yields enum http_result http_send_last(struct http_request *request, const struct iovec *pieces,
                                       size_t count);

/* http_reply_length and http_send in one. */
yields enum http_result http_reply_body(struct http_request *request, struct str body);

/* Whether any of the answer has left, after which it cannot be replaced by an error. */
bool http_reply_was_sent(const struct http_request *request);

struct http_options {
	const char *listen; /* HOST:PORT or [IPV6]:PORT; port 0 picks a free one */
	const char *tls_certificate, *tls_key;      /* PEM files, or NULL for plain HTTP */
	uint64_t memory_bytes;                      /* for connections: sets how many may be open */
	unsigned connections_max;                   /* a lower cap, such as that of descriptors */
	uint64_t idle_timeout_ms, stall_timeout_ms; /* 0: the defaults */
	bool is_local; /* for a gate alone: `listen` names a Unix socket */
};

struct http_server;

/* Binds and loads the certificate. Needs no runtime, so a busy port is reported before all else. */
struct http_server *http_server_create(const struct http_options *options, struct problem *problem);

/* "http://127.0.0.1:9000", with the port that was bound. */
const char *http_server_address(const struct http_server *server);

bool http_server_start(struct http_server *server,
                       yields void (*handle)(void *context, struct http_request *request),
                       void *context, struct problem *problem);

/* Loads the certificate again, if there is one, for new connections. On failure the old stays. */
bool http_server_reload_tls(struct http_server *server, struct problem *problem);

/*
 * Stops accepting, closes idle connections, gives requests under way `grace_ms` to finish, cuts off
 * the rest, waits for their handlers and frees the server. Not from a fiber.
 */
void http_server_destroy(struct http_server *server, uint64_t grace_ms);
