#include <stdarg.h>
#include <stdio.h>

#include "s3client/answer.h"
#include "s3client/client.h"

enum {
	title_size_max = 200,
	quote_size_max = 300
};

/* The server's words end up on a terminal. */
static void blank_control_characters(char *text)
{
	for (unsigned char *at = (unsigned char *)text; *at; at++) {
		if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
			at[0] = at[1] = ' ';
		else if (*at < ' ' || *at == 0x7f)
			*at = ' ';
	}
}

bool client_fail(struct s3client *client, struct str code, const char *format, ...)
{
	struct s3client_error *error = &client->error;
	char cause[sizeof(error->problem.text)];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);

	error->status = client->status;
	snprintf(error->code, sizeof(error->code), "%.*s", STR_ARG(code));
	struct str title = str_head(text_str(&client->title), title_size_max);
	problem_set(&error->problem, "%.*s: %s%s%s", STR_ARG(title), error->code,
	            code.size ? ": " : "", cause);
	blank_control_characters(error->code);
	blank_control_characters(error->problem.text);
	return false;
}

struct error_answer {
	struct arena *arena;
	struct str code, message, region;
};

static void visit_error(void *context, struct str path, struct str text)
{
	struct error_answer *answer = context;
	text = str_head(str_trim(text), quote_size_max);
	if (str_equal(path, STR("Code")))
		answer->code = arena_copy(answer->arena, text);
	else if (str_equal(path, STR("Message")))
		answer->message = arena_copy(answer->arena, text);
	else if (str_equal(path, STR("Region")))
		answer->region = arena_copy(answer->arena, text);
}

static void visit_nothing(void *context, struct str path, struct str text)
{
	(void)context, (void)path, (void)text;
}

bool client_answer_is_error(const struct s3client *client)
{
	return answer_walk(text_str(&client->answer), "Error", visit_nothing, NULL);
}

void client_fail_with_answer(struct s3client *client)
{
	struct str body = str_trim(text_str(&client->answer));
	struct error_answer answer = {.arena = &client->arena};
	answer.region = s3client_header(client, STR("x-amz-bucket-region"));
	bool parsed = answer_walk(body, "Error", visit_error, &answer);
	snprintf(client->error.region, sizeof(client->error.region), "%.*s",
	         STR_ARG(answer.region));
	blank_control_characters(client->error.region);
	if (!parsed || !answer.code.size) {
		client_fail(client, STR_NONE, "HTTP status %u%s%.*s", client->status,
		            body.size ? ": " : "", STR_ARG(str_head(body, quote_size_max)));
		return;
	}
	if (!answer.message.size)
		answer.message = arena_printf(&client->arena, "HTTP status %u", client->status);
	const char *key_source = client->config->key_source;
	if (key_source && (str_equal(answer.code, STR("InvalidAccessKeyId")) ||
	                   str_equal(answer.code, STR("SignatureDoesNotMatch"))))
		client_fail(client, answer.code, "%s (the key came from %s)", answer.message.data,
		            key_source);
	else
		client_fail(client, answer.code, "%s", answer.message.data);
}

void client_fail_with_transport(struct s3client *client, CURLcode result)
{
	const char *endpoint = client->config->endpoint;
	const char *cause =
		*client->curl_message ? client->curl_message : curl_easy_strerror(result);
	long number = 0;
	curl_easy_getinfo(client->curl, CURLINFO_OS_ERRNO, &number);
	client->status = 0;
	client->error.unreachable =
		result == CURLE_OPERATION_TIMEDOUT || result == CURLE_COULDNT_CONNECT;
	const char *ca_source = client->config->ca_source;
	if (!ca_source)
		ca_source = "--ca-bundle or AWS_CA_BUNDLE";
	if (result == CURLE_ABORTED_BY_CALLBACK)
		client_fail(client, STR_NONE, "cancelled");
	else if (result == CURLE_SSL_CACERT_BADFILE)
		client_fail(client, STR_NONE, "%s must name a readable PEM file: %s", ca_source,
		            cause);
	else if (result == CURLE_COULDNT_CONNECT)
		client_fail(client, STR_NONE, "cannot connect to %s: %s", endpoint,
		            number ? strerror((int)number) : cause);
	else if (result == CURLE_PEER_FAILED_VERIFICATION)
		client_fail(client, STR_NONE, "cannot trust %s: %s (%s names an authority)",
		            endpoint, cause, ca_source);
	else
		client_fail(client, STR_NONE, "no whole answer from %s: %s", endpoint, cause);
}
