/* An active connection, which lives on its fiber's stack. Private to this folder. */
#pragma once

#include "base/text.h"
#include "http/head.h"
#include "http/roster.h"
#include "runtime/account.h"
#include "sched/tenant.h"

#define CONTINUE_REPLY "HTTP/1.1 100 Continue\r\n\r\n"

/* What the connections of a server have in common. */
struct http_service {
	yields void (*handle)(void *context, struct http_request *request);
	void *context;
	uint64_t idle_timeout_ms, head_timeout_ms, stall_timeout_ms;
};

/* Bytes that were received and not yet used. */
struct input {
	char *data;
	size_t capacity, start, end;
};

enum body_stage {
	BODY_ENDED,
	BODY_DATA,
	BODY_CHUNK_START,
	BODY_CHUNK_END,
	BODY_TRAILERS,
};

struct body {
	enum body_stage stage;
	enum http_result failure;
	bool chunked;
	bool owes_continue;
	uint64_t left; /* of the whole, or of this chunk */
	size_t trailer_size;
	size_t fill_size;
	struct pace pace;
	uint64_t deadline_ms; /* set while it is being discarded */
};

enum reply_stage {
	REPLY_NONE,
	REPLY_STARTED,
	REPLY_HEAD_ENDED,
	REPLY_SENT, /* in part, at least */
};

struct reply {
	enum reply_stage stage;
	enum http_result failure;
	unsigned status;
	uint64_t owed;
	struct pace pace;
	bool has_body, chunked;
	bool closes;
};

struct http_connection {
	const struct http_service *service;
	struct peer *peer;
	struct input input;
	struct arena arena;
	struct text reply_head;

	/* The request under way. */
	struct http_head head;
	struct body body;
	struct reply reply;
	struct tenant_visit visit;
	struct account account;
	uint32_t seated_tenant; /* 0 without a seat */
};

/* connection.c: the `serve` of a roster, whose context is a `struct http_service`. */
yields bool connection_serve(void *service, struct peer *peer);

/* input.c */
struct str input_unread(const struct input *input);
void input_push(struct input *input, struct str bytes);
/* Appends at most `size_max` bytes, and may move the unread ones. */
yields enum http_result input_fill(struct input *input, struct transport *transport,
                                   size_t size_max, enum transport_wait wait, uint64_t timeout_ms);

/* body.c */
void body_begin(struct http_connection *connection);
/* Whether to promise the client another request, whatever is left of this one's body. */
bool body_can_be_discarded(const struct http_connection *connection);
/* Whether the input now stands at the next request. */
yields bool body_discard(struct http_connection *connection);

/* reply.c */
yields void reply_refuse(struct http_connection *connection, enum http_refusal refusal);
/* Sends what the handler left unsent. Whether the connection can carry another request. */
yields bool reply_finish(struct http_connection *connection);
