#include "resp/reply.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "telemetry/telemetry.h"

static yields void write_text(struct resp_connection *connection, const char *sign, struct str text)
{
	struct iovec pieces[] = {
		{(char *)sign, strlen(sign)}, {(char *)text.data, text.size}, {"\r\n", 2}};
	channel_write_pieces(&connection->channel, pieces, COUNT_OF(pieces));
}

static yields void write_number(struct resp_connection *connection, char sign, int64_t number)
{
	char line[sizeof(":-9223372036854775808\r\n")];
	int size = snprintf(line, sizeof(line), "%c%" PRId64 "\r\n", sign, number);
	channel_write(&connection->channel, (struct str){line, (size_t)size});
}

yields void resp_reply_simple(struct resp_connection *connection, const char *text)
{
	write_text(connection, "+", str_from(text));
}

yields void resp_reply_ok(struct resp_connection *connection)
{
	resp_reply_simple(connection, "OK");
}

yields void resp_reply_null(struct resp_connection *connection)
{
	write_text(connection, connection->session->speaks_resp3 ? "_" : "$-1", STR(""));
}

yields void resp_reply_integer(struct resp_connection *connection, int64_t value)
{
	write_number(connection, ':', value);
}

yields void resp_reply_bulk_head(struct resp_connection *connection, uint64_t size)
{
	write_number(connection, '$', (int64_t)size);
}

yields void resp_reply_bulk(struct resp_connection *connection, struct str bytes)
{
	resp_reply_bulk_head(connection, bytes.size);
	write_text(connection, "", bytes);
}

yields void resp_reply_verbatim(struct resp_connection *connection, struct str text)
{
	const char *format = connection->session->speaks_resp3 ? "txt:" : "";
	write_number(connection, *format ? '=' : '$', (int64_t)(strlen(format) + text.size));
	write_text(connection, format, text);
}

yields void resp_reply_array(struct resp_connection *connection, size_t count)
{
	write_number(connection, '*', (int64_t)count);
}

yields void resp_reply_map(struct resp_connection *connection, size_t count)
{
	if (connection->session->speaks_resp3)
		write_number(connection, '%', (int64_t)count);
	else
		resp_reply_array(connection, 2 * count);
}

yields void resp_reply_error(struct resp_connection *connection, const char *format, ...)
{
	char text[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	for (char *at = text; (at = strpbrk(at, "\r\n"));)
		*at = ' ';
	telemetry_add(COUNTER_RESP_ERRORS, 1);
	account_count(USAGE_ERRORS, 1);
	write_text(connection, "-", str_from(text));
}

yields void resp_reply_failure(struct resp_connection *connection, enum status status)
{
	struct str bucket = connection->door->service.bucket;
	if (status == STATUS_NO_BUCKET)
		resp_reply_error(connection,
		                 "ERR the bucket %.*s does not exist: run "
		                 "stoker bucket set %.*s cache=SIZE",
		                 STR_ARG(bucket), STR_ARG(bucket));
	else if (status == STATUS_BAD_KEY)
		resp_reply_error(connection,
		                 "ERR a key must be 1 to %d bytes of UTF-8 without a zero byte, "
		                 "as in S3",
		                 store_key_size_max);
	else if (status == STATUS_CHANGED)
		resp_reply_error(connection, "TRYAGAIN the bucket or the grants changed meanwhile");
	else if (status == STATUS_TOO_LARGE)
		resp_reply_error(connection, "ERR the value is too large for the bucket %.*s",
		                 STR_ARG(bucket));
	else
		resp_reply_error(connection, "%s %s", status == STATUS_NO_SPACE ? "OOM" : "ERR",
		                 status_text(status));
}

yields void resp_reply_syntax_error(struct resp_connection *connection)
{
	resp_reply_error(connection, "ERR syntax error");
}

yields void resp_reply_not_an_integer(struct resp_connection *connection)
{
	resp_reply_error(connection, "ERR value is not an integer or out of range");
}

yields void resp_reply_wrong_arity(struct resp_connection *connection, const char *subcommand)
{
	resp_reply_error(connection, "ERR wrong number of arguments for '%s%s%s' command",
	                 connection->command->name, subcommand ? "|" : "",
	                 subcommand ? subcommand : "");
}

yields void resp_reply_unknown_subcommand(struct resp_connection *connection, const char *command,
                                          struct str subcommand)
{
	resp_reply_error(connection, "ERR unknown subcommand '%.*s'. Try %s HELP.",
	                 STR_ARG(str_head(subcommand, 128)), command);
}
