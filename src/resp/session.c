/* The commands that change a connection: who it is, what it is called and what it speaks. */
#include <inttypes.h>
#include <openssl/crypto.h>

#include "resp/reply.h"

#define SPECIAL_CHARACTERS "cannot contain spaces, newlines or special characters."

/* Digests are compared, and not secrets, so that the time does not tell a length either. */
static bool secret_matches(struct str secret, const uint8_t *digest)
{
	struct checksum sum = checksum_of(CHECKSUM_SHA256, secret.data, secret.size);
	return !CRYPTO_memcmp(sum.bytes, digest, checksum_size(CHECKSUM_SHA256));
}

static enum status verify(struct resp_connection *connection, struct str access_key,
                          const uint8_t *secret_digest)
{
	struct identity *identity = &connection->identity;
	enum status status =
		auth_find(connection->door->service.auth, access_key, &connection->arena, identity);
	bool matches = secret_matches(status ? STR("") : identity->secret_key, secret_digest);
	return status || matches ? status : STATUS_NOT_FOUND;
}

enum status session_identify(struct resp_connection *connection)
{
	const struct session *session = connection->session;
	return verify(connection, (struct str){session->access_key, session->access_key_size},
	              session->secret_digest);
}

static enum status sign_in(struct resp_connection *connection, struct str access_key,
                           struct str secret)
{
	struct session *session = connection->session;
	if (!access_key.size || access_key.size > sizeof(session->access_key))
		return STATUS_NOT_FOUND;
	struct checksum sum = checksum_of(CHECKSUM_SHA256, secret.data, secret.size);
	enum status status = verify(connection, access_key, sum.bytes);
	if (status)
		return status;
	memcpy(session->access_key, access_key.data, access_key.size);
	session->access_key_size = access_key.size;
	memcpy(session->secret_digest, sum.bytes, sizeof(session->secret_digest));
	return STATUS_OK;
}

/* A client without a user name is "default", and its password is ACCESS_KEY:SECRET. */
static yields bool authenticate(struct resp_connection *connection, struct str user,
                                struct str password)
{
	enum status status = sign_in(connection, user, password);
	bool is_nameless = status == STATUS_NOT_FOUND && str_equal(user, STR("default"));
	if (is_nameless) {
		user = str_cut(&password, ':');
		status = password.data ? sign_in(connection, user, password) : status;
	}
	if (is_nameless && !password.data)
		resp_reply_error(connection, "WRONGPASS give the access key as the user name, or "
		                             "ACCESS_KEY:SECRET as the password.");
	else if (status == STATUS_NOT_FOUND)
		resp_reply_error(connection,
		                 "WRONGPASS invalid username-password pair or user is disabled.");
	else if (status)
		resp_reply_failure(connection, status);
	return !status;
}

yields void session_auth(struct resp_connection *connection, struct resp_words words)
{
	if (words.count > 2) {
		resp_reply_syntax_error(connection);
		return;
	}
	struct str user = words.count == 2 ? resp_words_next(&words) : STR("default");
	if (authenticate(connection, user, resp_words_next(&words)))
		resp_reply_ok(connection);
}

static bool is_one_word(struct str text)
{
	for (size_t i = 0; i < text.size; i++)
		if (text.data[i] < '!' || text.data[i] > '~')
			return false;
	return true;
}

static yields bool check_name(struct resp_connection *connection, struct str name)
{
	if (!is_one_word(name))
		resp_reply_error(connection, "ERR Client names " SPECIAL_CHARACTERS);
	else if (name.size > session_name_size_max)
		resp_reply_error(connection, "ERR Client names cannot be longer than %d bytes.",
		                 session_name_size_max);
	else
		return true;
	return false;
}

static void set_name(struct session *session, struct str name)
{
	memcpy(session->name, name.data, name.size);
	session->name[name.size] = 0;
}

struct hello {
	int64_t version;
	struct str user, password, name;
};

static yields bool read_hello(struct resp_connection *connection, struct resp_words words,
                              struct hello *hello)
{
	if (words.count && !resp_parse_integer(resp_words_next(&words), &hello->version)) {
		resp_reply_error(connection,
		                 "ERR Protocol version is not an integer or out of range");
		return false;
	}
	if (hello->version != 2 && hello->version != 3) {
		resp_reply_error(connection, "NOPROTO unsupported protocol version");
		return false;
	}
	while (words.count) {
		struct str option = resp_words_next(&words);
		if (str_equal_nocase(option, STR("auth")) && words.count >= 2) {
			hello->user = resp_words_next(&words);
			hello->password = resp_words_next(&words);
		} else if (str_equal_nocase(option, STR("setname")) && words.count) {
			hello->name = resp_words_next(&words);
		} else {
			resp_reply_error(connection, "ERR Syntax error in HELLO option '%.*s'",
			                 STR_ARG(option));
			return false;
		}
	}
	return check_name(connection, hello->name);
}

static yields void reply_field(struct resp_connection *connection, struct str name,
                               struct str value)
{
	resp_reply_bulk(connection, name);
	resp_reply_bulk(connection, value);
}

yields void session_hello(struct resp_connection *connection, struct resp_words words)
{
	struct session *session = connection->session;
	struct hello hello = {session->speaks_resp3 ? 3 : 2};
	if (!read_hello(connection, words, &hello) ||
	    (hello.user.data && !authenticate(connection, hello.user, hello.password)))
		return;
	if (!session->access_key_size || session_identify(connection)) {
		resp_reply_error(
			connection,
			"NOAUTH HELLO must be called with the client already authenticated, "
			"otherwise the HELLO <proto> AUTH <user> <pass> option can be used "
			"to authenticate the client and select the RESP protocol version at "
			"the same time");
		return;
	}
	if (hello.name.data)
		set_name(session, hello.name);
	session->speaks_resp3 = hello.version == 3;

	resp_reply_map(connection, 7);
	reply_field(connection, STR("server"), STR("stoker"));
	reply_field(connection, STR("version"), STR(RESP_REDIS_VERSION));
	resp_reply_bulk(connection, STR("proto"));
	resp_reply_integer(connection, hello.version);
	resp_reply_bulk(connection, STR("id"));
	resp_reply_integer(connection, (int64_t)session->id);
	reply_field(connection, STR("mode"), STR("standalone"));
	reply_field(connection, STR("role"), STR("master"));
	resp_reply_bulk(connection, STR("modules"));
	resp_reply_array(connection, 0);
}

static yields void client_id(struct resp_connection *connection, struct resp_words words)
{
	(void)words;
	resp_reply_integer(connection, (int64_t)connection->session->id);
}

static yields void client_get_name(struct resp_connection *connection, struct resp_words words)
{
	(void)words;
	if (connection->session->name[0])
		resp_reply_bulk(connection, str_from(connection->session->name));
	else
		resp_reply_null(connection);
}

static yields void client_set_name(struct resp_connection *connection, struct resp_words words)
{
	struct str name = resp_words_next(&words);
	if (!check_name(connection, name))
		return;
	set_name(connection->session, name);
	resp_reply_ok(connection);
}

/* Nothing lists clients, so what they say of their library is not kept. */
static yields void client_set_info(struct resp_connection *connection, struct resp_words words)
{
	struct str option = resp_words_next(&words);
	if (!str_equal_nocase(option, STR("lib-name")) && !str_equal_nocase(option, STR("lib-ver")))
		resp_reply_error(connection, "ERR Unrecognized option '%.*s'", STR_ARG(option));
	else if (!is_one_word(resp_words_next(&words)))
		resp_reply_error(connection, "ERR %.*s " SPECIAL_CHARACTERS, STR_ARG(option));
	else
		resp_reply_ok(connection);
}

static yields void client_info(struct resp_connection *connection, struct resp_words words)
{
	(void)words;
	const struct session *session = connection->session;
	resp_reply_verbatim(
		connection,
		arena_printf(&connection->arena, "id=%" PRIu64 " name=%s db=0 user=%.*s resp=%d\n",
	                     session->id, session->name, STR_ARG(connection->identity.name),
	                     session->speaks_resp3 ? 3 : 2));
}

yields void session_client(struct resp_connection *connection, struct resp_words words)
{
	static const struct {
		const char *name;
		command_handler *handle;
		size_t word_count;
	} subcommands[] = {
		{"id", client_id, 0},
		{"info", client_info, 0},
		{"getname", client_get_name, 0},
		{"setname", client_set_name, 1},
		{"setinfo", client_set_info, 2},
	};
	struct str name = resp_words_next(&words);
	size_t at = 0;
	while (at < COUNT_OF(subcommands) &&
	       !str_equal_nocase(name, str_from(subcommands[at].name)))
		at++;
	if (at == COUNT_OF(subcommands))
		resp_reply_unknown_subcommand(connection, "CLIENT", name);
	else if (words.count != subcommands[at].word_count)
		resp_reply_wrong_arity(connection, subcommands[at].name);
	else
		subcommands[at].handle(connection, words);
}

yields void session_select(struct resp_connection *connection, struct resp_words words)
{
	int64_t database;
	if (!resp_parse_integer(resp_words_next(&words), &database))
		resp_reply_not_an_integer(connection);
	else if (database)
		resp_reply_error(connection, "ERR DB index is out of range");
	else
		resp_reply_ok(connection);
}

yields void session_reset(struct resp_connection *connection, struct resp_words words)
{
	(void)words;
	*connection->session = (struct session){connection->session->id};
	resp_reply_simple(connection, "RESET");
}

yields void session_quit(struct resp_connection *connection, struct resp_words words)
{
	(void)words;
	resp_reply_ok(connection);
	connection->closing = true;
}
