/* The parsers of a request's head and of its chunk framing: pure functions over plain bytes. */
#pragma once

#include "http/http.h"

/* Why the server answers a request itself, with an error, and then closes the connection. */
enum http_refusal {
	REFUSAL_NONE = 0,
	REFUSAL_SYNTAX,
	REFUSAL_LINE_END,
	REFUSAL_VERSION,
	REFUSAL_TARGET,
	REFUSAL_HOST,
	REFUSAL_LENGTH,
	REFUSAL_ENCODING,
	REFUSAL_HEAD_SIZE,
	REFUSAL_HEADER_COUNT,
	REFUSAL_CHUNK,
	REFUSAL_INCOMPLETE,
	REFUSAL_TIMEOUT,
	REFUSAL_NEEDS_TLS,
	REFUSAL_BUSY,
	REFUSAL_NO_ANSWER,
};

struct http_head {
	size_t size; /* with its blank line; 0 while more of it must arrive */
	struct http_request request;
	bool is_version_1_0, keep_alive, expects_continue;
};

/*
 * Parses the head that `bytes` start with, and refuses an incomplete one that can no longer turn
 * out well. What `head` points to lies in `arena`, so `bytes` may change afterwards.
 */
enum http_refusal http_head_parse(struct str bytes, struct arena *arena, struct http_head *head);

/* The line that opens a chunk, without its CRLF. */
bool http_chunk_size_parse(struct str line, uint64_t *size);
