#include "cli/remote.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "command/interrupt.h"

static int parse_and_run(const struct remote_command *command, struct remote *remote, int argc,
                         char **argv)
{
	struct problem problem;
	struct arguments *arguments = &remote->arguments;
	if (!options_parse(&command->syntax, argc, argv, remote, &remote->arena, arguments,
	                   &problem))
		return command_fail(EXIT_USAGE, "%s", problem.text);
	if (arguments->help) {
		options_print_help(&command->syntax);
		return EXIT_DONE;
	}
	if (arguments->operand_count < command->operands_min)
		return command_fail(EXIT_USAGE, "too few arguments; usage: %s",
		                    command->syntax.usage);
	if (arguments->operand_count > command->operands_max)
		return command_fail(EXIT_USAGE, "unexpected argument \"%s\"; usage: %s",
		                    arguments->operands[command->operands_max],
		                    command->syntax.usage);
	for (int i = 1; i < argc; i++)
		if (!argv[i][0] || !str_is_utf8(str_from(argv[i])))
			return command_fail(EXIT_USAGE, "an argument is %s; usage: %s",
			                    argv[i][0] ? "not UTF-8" : "empty",
			                    command->syntax.usage);
	return command->run(remote);
}

int remote_main(const struct remote_command *command, struct remote *remote, int argc, char **argv)
{
	int status = parse_and_run(command, remote, argc, argv);
	s3client_close(remote->client);
	s3client_config_free(&remote->config);
	arena_clear(&remote->arena);
	return status;
}

bool failure_set(struct remote_failure *failure, enum exit_status status, const char *format, ...)
{
	*failure = (struct remote_failure){status};
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(failure->problem.text, sizeof(failure->problem.text), format, arguments);
	va_end(arguments);
	return false;
}

static bool is_interrupted(void *context)
{
	(void)context;
	return interrupt_is_pending();
}

struct s3client *remote_open_client(const struct remote *remote)
{
	struct s3client *client = s3client_open(&remote->config);
	s3client_set_patience(client, (struct s3client_patience){.cancelled = is_interrupted});
	return client;
}

bool remote_connect(struct remote *remote, struct remote_failure *failure)
{
	struct problem problem;
	if (remote->client)
		return true;
	if (!s3client_config_find(&remote->flags, &remote->config, &problem))
		return failure_set(failure, EXIT_FAILED, "%s", problem.text);
	/* A repeated delete would report a key as missing that it had just removed. */
	remote->config.attempts_max = 1;
	remote->client = remote_open_client(remote);
	return true;
}

static bool send_call(struct s3client *client, const struct remote_call *call)
{
	static const struct sigv4_field type = {STR_INIT("content-type"),
	                                        STR_INIT("application/json")};
	char *body = call->body ? json_dumps(call->body, JSON_COMPACT) : NULL;
	struct text path = {0};
	text_printf(&path, "/_stoker/%s%s%s", call->path, call->name ? "/" : "",
	            call->name ? call->name : "");
	struct s3client_request request = {
		.method = call->method,
		.path = text_str(&path),
		.query = &call->query,
		.query_count = call->query.name.size > 0,
		.headers = &type,
		.header_count = body != NULL,
		.body = {str_from(body).size, body},
		.sink = call->sink,
	};
	bool sent = s3client_send(client, &request);
	text_free(&path);
	free(body);
	return sent;
}

/* The admin API refuses in JSON. A bad signature is refused earlier, in S3's XML. */
static void explain(const struct remote *remote, const struct s3client *client, json_t *answer,
                    struct remote_failure *failure)
{
	const struct s3client_error *error = s3client_error(client);
	const char *code, *message;
	if (!json_unpack(answer, "{ss ss}", "error", &code, "message", &message)) {
		bool misused = error->status == 400 && strcmp(code, "BackingStoreFailed") != 0;
		failure_set(failure, misused ? EXIT_USAGE : EXIT_FAILED, "%s", message);
		snprintf(failure->code, sizeof(failure->code), "%s", code);
	} else if (error->status == 404 || !strcmp(error->code, "InvalidBucketName") ||
	           s3client_status(client) / 100 == 2) {
		failure_set(failure, EXIT_FAILED, "%s does not answer as a Stoker server does",
		            remote->config.endpoint);
	} else {
		failure_set(failure, EXIT_FAILED, "%s", error->problem.text);
	}
}

static bool exchange(struct remote *remote, const struct remote_call *call, json_t **answer,
                     struct remote_failure *failure)
{
	struct s3client *client = call->client ? call->client : remote->client;
	bool sent = send_call(client, call);
	if (sent && call->sink.write)
		return true;
	struct str body = s3client_answer(client);
	json_t *parsed = json_loadb(body.data, body.size, 0, NULL);
	if (sent && json_is_object(parsed)) {
		*answer = parsed;
		return true;
	}
	explain(remote, client, parsed, failure);
	json_decref(parsed);
	return false;
}

bool remote_try(struct remote *remote, const struct remote_call *call, json_t **answer,
                struct remote_failure *failure)
{
	bool done = remote_connect(remote, failure) && exchange(remote, call, answer, failure);
	json_decref(call->body);
	return done;
}

int remote_call(struct remote *remote, const struct remote_call *call, json_t **answer)
{
	struct remote_failure failure;
	if (remote_try(remote, call, answer, &failure))
		return EXIT_DONE;
	return command_fail(failure.status, "%s", failure.problem.text);
}

int remote_show(struct remote *remote, const struct remote_call *call,
                void (*print)(json_t *answer))
{
	json_t *answer = NULL;
	int status = remote_call(remote, call, &answer);
	if (status)
		return status;
	if (remote->json)
		cli_print_json(answer);
	else
		print(answer);
	json_decref(answer);
	return EXIT_DONE;
}
