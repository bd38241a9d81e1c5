/* An active connection, and the command that it is at. Private to this folder. */
#pragma once

#include "http/gate.h"
#include "resp/channel.h"
#include "resp/parser.h"
#include "resp/resp.h"
#include "sched/tenant.h"
#include "tier/writer.h"

/* Clients choose their commands by it. */
#define RESP_REDIS_VERSION "7.2.0"

enum {
	session_name_size_max = 256,
	/* A command that holds more than this first reserves all that it could come to. */
	long_command_size_min = 8 * 1024,
	long_command_reserve_size = resp_command_size_max,
};

struct resp_door {
	struct gate *gate;
	struct text address;
	struct gate_timeouts timeouts;
	struct resp_service service;
	uint64_t started_ms;
	_Atomic uint64_t last_session_id;
	struct allowance long_commands, spools;
};

/* What a connection keeps while it is parked. */
struct session {
	uint64_t id;
	bool speaks_resp3;
	size_t access_key_size; /* 0 until it has authenticated */
	char access_key[auth_access_key_size_max];
	uint8_t secret_digest[32];
	char name[session_name_size_max + 1];
};

/* A value on its way into the bucket. */
struct incoming_value {
	bool is_streamed; /* it came before the end of its command, and is not among the words */
	bool is_open;
	enum status status;
	struct bucket bucket;
	struct write_request request;
	struct tier_writer writer;
	struct checksum_state md5;
};

enum admission {
	ADMISSION_UNASKED,
	ADMISSION_GRANTED,
	ADMISSION_DENIED,
};

struct resp_connection {
	struct resp_door *door;
	struct peer *peer;
	struct session *session;
	struct resp_parser parser;
	uint64_t reserved_bytes; /* of the door's long_commands */
	bool closing;
	bool has_account; /* from a command's first byte until its reply has left, or is buffered */

	/* The command under way. */
	struct arena arena;
	const struct command *command;
	struct identity identity;
	struct bucket bucket;
	struct incoming_value value;
	struct tenant_visit visit;
	enum admission admission;
	uint32_t seated_tenant;

	struct channel channel; /* from here on, nothing is zeroed */
	struct account account;
};

/* Gets the words after the command's name, in a number that its row allows, and replies once. */
typedef yields void command_handler(struct resp_connection *connection, struct resp_words words);

enum command_access {
	COMMAND_OPEN, /* even before AUTH */
	COMMAND_PLAIN,
	COMMAND_READS, /* these two have keys, which are checked against the grants */
	COMMAND_WRITES,
};

struct command {
	const char *name;
	command_handler *handle;
	int arity; /* counts the name; negative for "at least" */
	enum command_access access;
	size_t value_position; /* 0 if it stores none, and then all its words are keys */
};

/* connection.c: the `serve` of a gate, whose context is the door. */
yields bool resp_connection_serve(void *door, struct peer *peer);

/* commands.c: for a long word, for a whole command, and for after one, whole or not. */
yields void command_offer_long_word(struct resp_connection *connection);
yields void command_run(struct resp_connection *connection);
yields void command_end(struct resp_connection *connection);

/* session.c */
command_handler session_auth, session_hello, session_client, session_reset, session_quit,
	session_select;
/* Loads `identity`. STATUS_NOT_FOUND if the access key is gone or has a new secret. */
enum status session_identify(struct resp_connection *connection);

/* server.c */
command_handler server_ping, server_echo, server_info, server_config, server_multi;

/* read.c */
command_handler read_get, read_mget, read_exists, read_strlen;

/* write.c */
command_handler write_set, write_setnx, write_setex, write_psetex, write_del;
/* Takes `size` bytes from the channel. It discards them unless `status` is STATUS_OK. */
yields void write_stream_value(struct resp_connection *connection, struct str key, uint64_t size,
                               enum status status);
/* Discards a value that was not committed. */
yields void write_end_value(struct resp_connection *connection);
