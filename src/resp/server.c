/* The commands about the server, which clients send on their own when they connect. */
#include <inttypes.h>

#include "base/clock.h"
#include "resp/reply.h"

yields void server_echo(struct resp_connection *connection, struct resp_words words)
{
	resp_reply_bulk(connection, resp_words_next(&words));
}

yields void server_ping(struct resp_connection *connection, struct resp_words words)
{
	if (words.count > 1)
		resp_reply_wrong_arity(connection, NULL);
	else if (words.count)
		server_echo(connection, words);
	else
		resp_reply_simple(connection, "PONG");
}

static bool names(struct resp_words words, const char *name)
{
	while (words.count)
		if (str_equal_nocase(resp_words_next(&words), str_from(name)))
			return true;
	return false;
}

yields void server_info(struct resp_connection *connection, struct resp_words words)
{
	uint64_t uptime_s = (clock_steady_ms() - connection->door->started_ms) / 1000;
	const char *const sections[][2] = {
		{"Server", arena_printf(&connection->arena,
	                                "redis_version:" RESP_REDIS_VERSION "\r\n"
	                                "redis_mode:standalone\r\nserver_name:stoker\r\n"
	                                "stoker_version:" STOKER_VERSION "\r\n"
	                                "uptime_in_seconds:%" PRIu64 "\r\n",
	                                uptime_s)
	                           .data},
		{"Persistence", "loading:0\r\n"},
		{"Replication", "role:master\r\nconnected_slaves:0\r\n"},
		{"Cluster", "cluster_enabled:0\r\n"},
	};
	bool all = !words.count || names(words, "all") || names(words, "default") ||
	           names(words, "everything");
	struct text info = {0};
	for (size_t i = 0; i < COUNT_OF(sections); i++)
		if (all || names(words, sections[i][0]))
			text_printf(&info, "%s# %s\r\n%s", info.size ? "\r\n" : "", sections[i][0],
			            sections[i][1]);
	resp_reply_verbatim(connection, text_str(&info));
	text_free(&info);
}

/* Tools ask for these before they start. */
yields void server_config(struct resp_connection *connection, struct resp_words words)
{
	static const char *const settings[][2] = {
		{"save", ""}, {"appendonly", "no"}, {"databases", "1"}};
	struct str subcommand = resp_words_next(&words);
	if (!str_equal_nocase(subcommand, STR("get"))) {
		resp_reply_unknown_subcommand(connection, "CONFIG", subcommand);
		return;
	}
	if (!words.count) {
		resp_reply_wrong_arity(connection, "get");
		return;
	}
	size_t count = 0;
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		count += names(words, settings[i][0]);
	resp_reply_map(connection, count);
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		if (!names(words, settings[i][0]))
			continue;
		resp_reply_bulk(connection, str_from(settings[i][0]));
		resp_reply_bulk(connection, str_from(settings[i][1]));
	}
}

/* redis-py wraps a pipeline in a transaction unless it is told otherwise. */
yields void server_multi(struct resp_connection *connection, struct resp_words words)
{
	(void)words;
	resp_reply_error(connection, "ERR there are no transactions, and each command runs alone: "
	                             "in redis-py, use pipeline(transaction=False)");
}
