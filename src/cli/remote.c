#include "cli/remote.h"

#include <stdlib.h>

#include "cli/cli.h"

static int parse_and_run(const struct remote_command *command, struct remote *remote, int argc,
                         char **argv)
{
	struct problem problem;
	struct arguments *arguments = &remote->arguments;
	if (!options_parse(&command->syntax, argc, argv, remote, &remote->arena, arguments,
	                   &problem))
		return cli_fail(EXIT_USAGE, "%s", problem.text);
	if (arguments->help) {
		options_print_help(&command->syntax);
		return EXIT_DONE;
	}
	if (arguments->operand_count < command->operands_min)
		return cli_fail(EXIT_USAGE, "too few arguments; usage: %s", command->syntax.usage);
	if (arguments->operand_count > command->operands_max)
		return cli_fail(EXIT_USAGE, "unexpected argument \"%s\"; usage: %s",
		                arguments->operands[command->operands_max], command->syntax.usage);
	for (int i = 1; i < argc; i++)
		if (!argv[i][0] || !str_is_utf8(str_from(argv[i])))
			return cli_fail(EXIT_USAGE, "an argument is %s; usage: %s",
			                argv[i][0] ? "not UTF-8" : "empty", command->syntax.usage);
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

static bool send_call(struct remote *remote, const struct remote_call *call)
{
	static const struct sigv4_field type = {STR_INIT("content-type"),
	                                        STR_INIT("application/json")};
	struct sigv4_field after = {STR("after"), str_from(call->after)};
	char *body = call->body ? json_dumps(call->body, JSON_COMPACT) : NULL;
	struct s3client_request request = {
		.method = call->method,
		.path = arena_printf(&remote->arena, "/_stoker/%s%s%s", call->path,
	                             call->name ? "/" : "", call->name ? call->name : ""),
		.query = &after,
		.query_count = call->after != NULL,
		.headers = &type,
		.header_count = body != NULL,
		.body = {str_from(body).size, body},
		.sink = call->sink,
	};
	bool sent = s3client_send(remote->client, &request);
	free(body);
	return sent;
}

/* The admin API refuses in JSON. A bad signature is refused earlier, in S3's XML. */
static int report_failure(struct remote *remote, const json_t *answer)
{
	const struct s3client_error *error = s3client_error(remote->client);
	const char *message = json_string_value(json_object_get(answer, "message"));
	if (message)
		return cli_fail(error->status == 400 ? EXIT_USAGE : EXIT_FAILED, "%s", message);
	if (error->status == 404 || !strcmp(error->code, "InvalidBucketName") ||
	    s3client_status(remote->client) / 100 == 2)
		return cli_fail(EXIT_FAILED, "%s does not answer as a Stoker server does",
		                remote->config.endpoint);
	return cli_fail(EXIT_FAILED, "%s", error->problem.text);
}

static int exchange(struct remote *remote, const struct remote_call *call, json_t **answer)
{
	if (!remote->client) {
		struct problem problem;
		if (!s3client_config_find(&remote->flags, &remote->config, &problem))
			return cli_fail(EXIT_FAILED, "%s", problem.text);
		/* A repeated delete would report a key as missing that it had just removed. */
		remote->config.attempts_max = 1;
		remote->client = s3client_open(&remote->config);
	}
	bool sent = send_call(remote, call);
	if (sent && call->sink.write)
		return EXIT_DONE;
	struct str body = s3client_answer(remote->client);
	json_t *parsed = json_loadb(body.data, body.size, 0, NULL);
	if (sent && json_is_object(parsed)) {
		*answer = parsed;
		return EXIT_DONE;
	}
	int status = report_failure(remote, parsed);
	json_decref(parsed);
	return status;
}

int remote_call(struct remote *remote, const struct remote_call *call, json_t **answer)
{
	int status = exchange(remote, call, answer);
	json_decref(call->body);
	return status;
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
