/* What the commands that talk to a running server share: their options, and a call on the API. */
#pragma once

#include <jansson.h>

#include "cli/cli.h"
#include "command/options.h"
#include "s3client/s3client.h"

/* A zeroed one is ready. A command's own struct of options starts with it. */
struct remote {
	struct s3client_flags flags;
	bool json;

	struct arena arena;
	struct arguments arguments;
	struct s3client_config config;
	struct s3client *client;
};

#define REMOTE_OPTION(name, value_name, help, parse, field)                                        \
	{                                                                                          \
		name, value_name, help, parse, offsetof(struct remote, field)                      \
	}
#define REMOTE_OPTIONS                                                                             \
	REMOTE_OPTION("json", NULL, "Print JSON", option_switch, json),                            \
		REMOTE_OPTION("endpoint", "URL", "Default AWS_ENDPOINT_URL, or the local server",  \
	                      option_text, flags.endpoint),                                        \
		REMOTE_OPTION("profile", "NAME", "Take the endpoint and keys from an AWS profile", \
	                      option_text, flags.profile),                                         \
		REMOTE_OPTION("region", "NAME", "The region to sign for; any is accepted",         \
	                      option_text, flags.region),                                          \
		REMOTE_OPTION("ca-bundle", "FILE", "The authority to trust for https",             \
	                      option_text, flags.ca_bundle)

struct remote_command {
	struct syntax syntax;
	size_t operands_min, operands_max;
	int (*run)(struct remote *remote);
};

/* Parses the arguments, runs the command or prints its help, and cleans up. */
int remote_main(const struct remote_command *command, struct remote *remote, int argc, char **argv);

struct remote_call {
	const char *method;
	const char *path;          /* after /_stoker/ */
	const char *name;          /* ends the path, or NULL */
	json_t *body;              /* or NULL; the call takes the reference */
	struct sigv4_field query;  /* or zeroed */
	struct s3client_sink sink; /* takes an answer that is not JSON; `answer` may then be NULL */
	struct s3client *client;   /* another thread's own, or NULL */
};

/* A zeroed one is no failure. */
struct remote_failure {
	enum exit_status status;
	char code[32]; /* the admin API's, or empty */
	struct problem problem;
};

/* Returns false. */
bool failure_set(struct remote_failure *failure, enum exit_status status, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Finds the server and sets `config` and `client`. Any call does this first. */
bool remote_connect(struct remote *remote, struct remote_failure *failure);

/* After remote_connect. Its calls end at once on a signal that interrupt_catch has caught. */
struct s3client *remote_open_client(const struct remote *remote);

/* As remote_call, but prints nothing. */
bool remote_try(struct remote *remote, const struct remote_call *call, json_t **answer,
                struct remote_failure *failure);

/* 0 if the answer has no such member. */
static inline uint64_t remote_number(const json_t *answer, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(answer, name));
}

/* On EXIT_DONE the caller owns `*answer`, an object. Otherwise the reason has been printed. */
int remote_call(struct remote *remote, const struct remote_call *call, json_t **answer);

/* Calls, and prints the answer as JSON or through `print`. */
int remote_show(struct remote *remote, const struct remote_call *call,
                void (*print)(json_t *answer));
