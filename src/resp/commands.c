/* The table of commands, and what is checked before any of them runs. */
#include "base/pairs.h"
#include "resp/reply.h"

enum {
	quoted_size_max = 128
};

static command_handler describe_commands;

static const struct command commands[] = {
	{"get", read_get, 2, COMMAND_READS},
	{"set", write_set, -3, COMMAND_WRITES, 2},
	{"exists", read_exists, -2, COMMAND_READS},
	{"mget", read_mget, -2, COMMAND_READS},
	{"strlen", read_strlen, 2, COMMAND_READS},
	{"setex", write_setex, 4, COMMAND_WRITES, 3},
	{"psetex", write_psetex, 4, COMMAND_WRITES, 3},
	{"setnx", write_setnx, 3, COMMAND_WRITES, 2},
	{"del", write_del, -2, COMMAND_WRITES},
	{"unlink", write_del, -2, COMMAND_WRITES},
	{"auth", session_auth, -2, COMMAND_OPEN},
	{"hello", session_hello, -1, COMMAND_OPEN},
	{"quit", session_quit, -1, COMMAND_OPEN},
	{"reset", session_reset, 1, COMMAND_OPEN},
	{"client", session_client, -2, COMMAND_PLAIN},
	{"select", session_select, 2, COMMAND_PLAIN},
	{"ping", server_ping, -1, COMMAND_PLAIN},
	{"echo", server_echo, 2, COMMAND_PLAIN},
	{"info", server_info, -1, COMMAND_PLAIN},
	{"config", server_config, -2, COMMAND_PLAIN},
	{"multi", server_multi, 1, COMMAND_PLAIN},
	{"exec", server_multi, 1, COMMAND_PLAIN},
	{"command", describe_commands, -1, COMMAND_PLAIN},
};

static const struct command *find_command(struct str name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (str_equal_nocase(name, str_from(commands[i].name)))
			return &commands[i];
	return NULL;
}

static bool has_keys(const struct command *command)
{
	return command->access == COMMAND_READS || command->access == COMMAND_WRITES;
}

static bool has_many_keys(const struct command *command)
{
	return has_keys(command) && command->arity < 0 && !command->value_position;
}

/* Its name, arity and flags, where its keys are, and four lists that are empty here. */
static yields void describe(struct resp_connection *connection, const struct command *command)
{
	if (!command) {
		resp_reply_null(connection);
		return;
	}
	resp_reply_array(connection, 10);
	resp_reply_bulk(connection, str_from(command->name));
	resp_reply_integer(connection, command->arity);
	resp_reply_array(connection, has_keys(command));
	if (has_keys(command))
		resp_reply_simple(connection,
		                  command->access == COMMAND_READS ? "readonly" : "write");
	resp_reply_integer(connection, has_keys(command));
	resp_reply_integer(connection, has_many_keys(command) ? -1 : has_keys(command));
	resp_reply_integer(connection, has_keys(command));
	for (int list = 0; list < 4; list++)
		resp_reply_array(connection, 0);
}

static yields void describe_commands(struct resp_connection *connection, struct resp_words words)
{
	struct str subcommand = words.count ? resp_words_next(&words) : STR("info");
	if (str_equal_nocase(subcommand, STR("count"))) {
		resp_reply_integer(connection, COUNT_OF(commands));
	} else if (str_equal_nocase(subcommand, STR("docs"))) {
		resp_reply_map(connection, 0);
	} else if (!str_equal_nocase(subcommand, STR("info"))) {
		resp_reply_unknown_subcommand(connection, "COMMAND", subcommand);
	} else if (words.count) {
		resp_reply_array(connection, words.count);
		while (words.count && !connection->channel.broken)
			describe(connection, find_command(resp_words_next(&words)));
	} else {
		resp_reply_array(connection, COUNT_OF(commands));
		for (size_t i = 0; i < COUNT_OF(commands); i++)
			describe(connection, &commands[i]);
	}
}

static yields void reply_unknown(struct resp_connection *connection, struct str name,
                                 struct resp_words words)
{
	struct text quoted = {0};
	while (words.count && quoted.size < quoted_size_max) {
		struct str word = str_head(resp_words_next(&words), quoted_size_max - quoted.size);
		text_printf(&quoted, "'%.*s' ", STR_ARG(word));
	}
	resp_reply_error(connection, "ERR unknown command '%.*s', with args beginning with: %s",
	                 STR_ARG(str_head(name, quoted_size_max)), text_str(&quoted).data);
	text_free(&quoted);
}

static bool is_granted(const struct resp_connection *connection, struct resp_words words)
{
	const struct command *command = connection->command;
	enum permission permission =
		command->access == COMMAND_WRITES ? PERMISSION_WRITE : PERMISSION_READ;
	for (size_t left = has_many_keys(command) ? words.count : 1; left; left--)
		if (!auth_allows(&connection->identity, connection->door->service.bucket,
		                 resp_words_next(&words), permission))
			return false;
	return true;
}

/* STATUS_NO_BUCKET, or STATUS_INVALID if it is no cache bucket. */
static enum status find_bucket(struct resp_connection *connection)
{
	const struct resp_service *service = &connection->door->service;
	enum status status = store_bucket_find(service->store, service->bucket, &connection->arena,
	                                       &connection->bucket);
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_BUCKET : status;
	return pairs_find(connection->bucket.settings, STR("cache")).size ? STATUS_OK
	                                                                  : STATUS_INVALID;
}

/* Puts the rest of the command under its key's class and limits. Asks only once. */
static yields bool admit(struct resp_connection *connection)
{
	struct ticket ticket = connection->identity.ticket;
	struct seats *seats = &connection->peer->roster->seats;
	if (connection->admission == ADMISSION_UNASKED) {
		connection->admission = ADMISSION_DENIED;
		account_identify(ticket, connection->identity.name);
		if (!seats_take(seats, ticket.tenant))
			return false;
		if (tenant_begin(&connection->visit, ticket))
			connection->admission = ADMISSION_GRANTED;
		else
			seats_give(seats, ticket.tenant);
		connection->seated_tenant = ticket.tenant;
	}
	return connection->admission == ADMISSION_GRANTED;
}

/* False after replying why not. */
static yields bool reach_keys(struct resp_connection *connection, struct resp_words words)
{
	if (!admit(connection)) {
		resp_reply_error(connection,
		                 "TRYAGAIN the key is over its limit of requests, bytes "
		                 "or connections");
		return false;
	}
	if (!is_granted(connection, words)) {
		resp_reply_error(connection, "NOPERM No permissions to access a key");
		return false;
	}
	struct str bucket = connection->door->service.bucket;
	enum status status = find_bucket(connection);
	if (status == STATUS_INVALID)
		resp_reply_error(connection,
		                 "ERR the bucket %.*s is no cache bucket: run "
		                 "stoker bucket set %.*s cache=SIZE",
		                 STR_ARG(bucket), STR_ARG(bucket));
	else if (status)
		resp_reply_failure(connection, status);
	return !status;
}

/* Likewise. A client whose key has gone is sent away, so that it comes back with a new one. */
static yields bool identify(struct resp_connection *connection)
{
	if (!connection->session->access_key_size) {
		resp_reply_error(connection, "NOAUTH Authentication required.");
		return false;
	}
	enum status status = session_identify(connection);
	if (status == STATUS_NOT_FOUND) {
		resp_reply_error(connection,
		                 "NOAUTH The access key was deleted, or has a new secret.");
		connection->closing = true;
	} else if (status) {
		resp_reply_failure(connection, status);
	}
	return !status;
}

/* Whatever forbids the write is found again, and answered, at the end of the command. */
yields void command_offer_long_word(struct resp_connection *connection)
{
	struct resp_parser *parser = &connection->parser;
	struct resp_words words = resp_parser_words(parser);
	size_t position = words.count;
	const struct command *command = connection->command = find_command(resp_words_next(&words));
	if (!command || command->value_position != position || parser->overflowed ||
	    !parser->authenticated)
		return;

	uint64_t size = parser->word_left;
	bool allowed = !session_identify(connection) && admit(connection) &&
	               is_granted(connection, words) && !find_bucket(connection);
	/* The words move when more are added. */
	struct str key = arena_copy(&connection->arena, resp_words_next(&words));
	resp_parser_yield_word(parser);
	write_stream_value(connection, key, size, allowed ? STATUS_OK : STATUS_CHANGED);
}

yields void command_run(struct resp_connection *connection)
{
	struct resp_words words = resp_parser_words(&connection->parser);
	int count = (int)words.count;
	struct str name = resp_words_next(&words);
	const struct command *command = connection->command = find_command(name);
	if ((!command || command->access != COMMAND_OPEN) && !identify(connection))
		return;
	if (!command)
		reply_unknown(connection, name, words);
	else if (connection->parser.overflowed)
		resp_reply_error(connection, "ERR the arguments are longer than %s",
		                 connection->parser.authenticated ? "1 MiB" : "4 KiB");
	else if (command->arity > 0 ? count != command->arity : count < -command->arity)
		resp_reply_wrong_arity(connection, NULL);
	else if (!has_keys(command) || reach_keys(connection, words))
		command->handle(connection, words);
}

yields void command_end(struct resp_connection *connection)
{
	write_end_value(connection);
	if (connection->admission == ADMISSION_GRANTED) {
		tenant_end(&connection->visit);
		seats_give(&connection->peer->roster->seats, connection->seated_tenant);
	}
	connection->admission = ADMISSION_UNASKED;
	arena_clear(&connection->arena);
}
