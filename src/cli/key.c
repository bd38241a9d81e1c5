/* `stoker key`. The server checks names, classes and grants; a refusal of them is wrong usage. */
#include <stdio.h>

#include "cli/cli.h"
#include "cli/remote.h"
#include "cli/report.h"

struct key_options {
	struct remote remote;
	const char *class, *weight, *bytes_per_second, *requests_per_second;
	struct text_list grants;
	bool no_grants, new_secret;
};

#define AT(field) offsetof(struct key_options, field)

/* `create` takes all but the first two. */
static const struct option_spec change_options[] = {
	{"new-secret", NULL, "Replace the secret, and print the new one", option_switch,
         AT(new_secret)},
	{"no-grants", NULL, "Take all grants away", option_switch, AT(no_grants)},
	{"class", "CLASS", "serving, training (the default) or background", option_text, AT(class)},
	{"weight", "N", "Its share beside other busy keys of its class, 1 (the default) to 1000",
         option_text, AT(weight)},
	{"bytes-per-second", "SIZE", "The most that it may send and receive, or none", option_text,
         AT(bytes_per_second)},
	{"requests-per-second", "N", "The most requests that it may make, or none", option_text,
         AT(requests_per_second)},
	{"allow", "GRANT", "BUCKET[/PREFIX]:r or :rw; * is every bucket. May be repeated",
         option_texts, AT(grants)},
	REMOTE_OPTIONS,
};

static const struct option_spec plain_options[] = {REMOTE_OPTIONS};

static json_t *describe_change(const struct key_options *options)
{
	json_t *body = json_pack("{ss* ss* ss* ss*}", "class", options->class, "weight",
	                         options->weight, "bytes_per_second", options->bytes_per_second,
	                         "requests_per_second", options->requests_per_second);
	if (options->grants.count || options->no_grants) {
		json_t *grants = json_array();
		for (size_t i = 0; i < options->grants.count; i++)
			json_array_append_new(grants, json_string(options->grants.items[i]));
		json_object_set_new(body, "allow", grants);
	}
	if (options->new_secret)
		json_object_set_new(body, "new_secret", json_true());
	return body;
}

static void print_key(json_t *key)
{
	report_object(key);
	if (json_object_get(key, "secret_key"))
		puts("\nKeep the secret key now: it is not shown again.");
	if (!json_array_size(json_object_get(key, "allow")))
		puts("This key can reach no bucket until `stoker key set NAME --allow GRANT`.");
}

static int create(struct remote *remote)
{
	json_t *body = describe_change(CONTAINER_OF(remote, struct key_options, remote));
	json_object_set_new(body, "name", json_string(remote->arguments.operands[0]));
	return remote_show(remote, &(struct remote_call){"POST", "keys", NULL, body}, print_key);
}

static int set(struct remote *remote)
{
	const struct key_options *options = CONTAINER_OF(remote, struct key_options, remote);
	if (options->grants.count && options->no_grants)
		return command_fail(EXIT_USAGE, "--allow and --no-grants contradict each other");
	struct remote_call call = {"PATCH", "keys", remote->arguments.operands[0],
	                           describe_change(options)};
	if (call.body && !json_object_size(call.body)) {
		json_decref(call.body);
		return command_fail(EXIT_USAGE,
		                    "nothing to set: give --class, --weight, --bytes-per-second, "
		                    "--requests-per-second, --allow, --no-grants or --new-secret");
	}
	return remote_show(remote, &call, print_key);
}

static int erase(struct remote *remote)
{
	struct remote_call call = {"DELETE", "keys", remote->arguments.operands[0]};
	return remote_show(remote, &call, report_object);
}

static int collect_pages(struct remote *remote, json_t *keys)
{
	struct remote_call call = {"GET", "keys"};
	for (;;) {
		json_t *page;
		int status = remote_call(remote, &call, &page);
		if (status)
			return status;
		json_array_extend(keys, json_object_get(page, "keys"));
		bool truncated = json_is_true(json_object_get(page, "truncated"));
		json_decref(page);
		const json_t *last = json_array_get(keys, json_array_size(keys) - 1);
		const char *after = json_string_value(json_object_get(last, "name"));
		if (!truncated)
			return EXIT_DONE;
		if (!after || str_compare(str_from(after), call.query.value) <= 0)
			return command_fail(EXIT_FAILED,
			                    "the server's list of keys does not advance");
		call.query = (struct sigv4_field){STR("after"), str_from(after)};
	}
}

static int list(struct remote *remote)
{
	json_t *keys = json_array(), *answer = json_pack("{so}", "keys", keys);
	int status = collect_pages(remote, keys);
	if (!status && remote->json)
		cli_print_json(answer);
	else if (!status && json_array_size(keys))
		report_table(keys);
	else if (!status)
		puts("There are no keys but the root key.");
	json_decref(answer);
	return status;
}

static int create_main(int argc, char **argv)
{
	static const struct remote_command command = {
		{"stoker key create NAME [--allow BUCKET[/PREFIX]:r|rw]... [OPTION]...",
	         "Makes a key for a tenant and prints its secret, once.", change_options + 2,
	         COUNT_OF(change_options) - 2,
	         .example = "stoker key create vllm --class serving --allow models:r --allow "
	                    "kv-cache:rw"},
		1,
		1,
		create};
	struct key_options options = {0};
	return remote_main(&command, &options.remote, argc, argv);
}

static int set_main(int argc, char **argv)
{
	static const struct remote_command command = {
		{"stoker key set NAME [OPTION]...",
	         "Changes a key while it is in use. --allow replaces all of its grants.",
	         change_options, COUNT_OF(change_options),
	         .example = "stoker key set trainer --weight 3 --bytes-per-second 2GiB"},
		1,
		1,
		set};
	struct key_options options = {0};
	return remote_main(&command, &options.remote, argc, argv);
}

static int delete_main(int argc, char **argv)
{
	static const struct remote_command command = {
		{"stoker key delete NAME", "Deletes a key. The objects that it wrote stay.",
	         plain_options, COUNT_OF(plain_options), .example = "stoker key delete trainer"},
		1,
		1,
		erase};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

static int list_main(int argc, char **argv)
{
	static const struct remote_command command = {
		{"stoker key list", "Lists the tenants' keys, without their secrets.",
	         plain_options, COUNT_OF(plain_options), .example = "stoker key list --json"},
		0,
		0,
		list};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

static void print_token(json_t *answer)
{
	struct text line = {0};
	command_append_printable(&line,
	                         str_from(json_string_value(json_object_get(answer, "token"))));
	puts(line.data);
	text_free(&line);
}

static int show_token(struct remote *remote)
{
	return remote_show(remote, &(struct remote_call){"GET", "metrics-token"}, print_token);
}

static int token_main(int argc, char **argv)
{
	static const struct remote_command command = {
		{"stoker key token",
	         "Prints a bearer token with which Prometheus reads the metrics as the key in "
	         "use,\n"
	         "which may be any. It opens nothing else, and ends with that key's secret.",
	         plain_options, COUNT_OF(plain_options),
	         .example = "stoker key token >/etc/prometheus/stoker.token"},
		0,
		0,
		show_token};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

int key_main(int argc, char **argv)
{
	static const struct command commands[] = {
		{"create", "Make a key", create_main},
		{"list", "List the keys", list_main},
		{"set", "Change a key's class, weight, limits, grants or secret", set_main},
		{"delete", "Delete a key", delete_main},
		{"token", "Print a token that opens only the metrics", token_main},
	};
	static const struct command_group group = {
		"stoker key", "Manages tenants' access keys. Needs the root key.", commands,
		COUNT_OF(commands), .example = "stoker key create trainer --allow runs:rw"};
	return command_dispatch(&group, argc, argv);
}
