/* Replies, in the version of the protocol that the session speaks. */
#pragma once

#include "resp/connection.h"

yields void resp_reply_simple(struct resp_connection *connection, const char *text);
yields void resp_reply_ok(struct resp_connection *connection);
yields void resp_reply_null(struct resp_connection *connection);
yields void resp_reply_integer(struct resp_connection *connection, int64_t value);
yields void resp_reply_bulk(struct resp_connection *connection, struct str bytes);
/* Text for people, which RESP3 marks as such. */
yields void resp_reply_verbatim(struct resp_connection *connection, struct str text);

/* What follows these is the caller's to write: bytes and CRLF, replies, or pairs of replies. */
yields void resp_reply_bulk_head(struct resp_connection *connection, uint64_t size);
yields void resp_reply_array(struct resp_connection *connection, size_t count);
yields void resp_reply_map(struct resp_connection *connection, size_t count);

/* Starts with a code such as ERR. Is cut at 511 bytes, and line breaks in it become spaces. */
yields void resp_reply_error(struct resp_connection *connection, const char *format, ...)
	PRINTF_LIKE(2, 3);
yields void resp_reply_failure(struct resp_connection *connection, enum status status);
yields void resp_reply_syntax_error(struct resp_connection *connection);
yields void resp_reply_not_an_integer(struct resp_connection *connection);
/* `subcommand` is in lower case, or NULL. */
yields void resp_reply_wrong_arity(struct resp_connection *connection, const char *subcommand);
yields void resp_reply_unknown_subcommand(struct resp_connection *connection, const char *command,
                                          struct str subcommand);
