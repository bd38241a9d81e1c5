/* `stoker bucket`. The server holds the table of settings and checks them. */
#include "cli/cli.h"
#include "cli/remote.h"
#include "cli/report.h"
#include "cli/typed.h"

static const struct option_spec options[] = {REMOTE_OPTIONS};

/* Also takes s3://BUCKET/. NULL after a complaint. */
static const char *bucket_name(struct remote *remote)
{
	struct str name = str_trim(str_from(remote->arguments.operands[0]));
	if (str_equal_nocase(str_head(name, 5), STR("s3://")))
		name = str_skip(name, 5);
	struct str bucket = str_cut(&name, '/');
	if (bucket.size && !name.size && str_find(bucket, STR("=")) < 0)
		return arena_copy(&remote->arena, bucket).data;
	cli_fail(EXIT_USAGE, "the first argument must be a bucket's name, with no prefix");
	return NULL;
}

/* An error repeats no value, since some settings are secrets. */
static int add_setting(json_t *body, struct str word, struct arena *arena)
{
	const char *name = arena_copy(arena, str_trim(str_cut(&word, '='))).data;
	if (!word.data || !name[0])
		return cli_fail(EXIT_USAGE, "write each setting as NAME=VALUE, with no spaces");
	if (!typed_unquote(word, &word))
		return cli_fail(EXIT_USAGE, "%s has quotes that do not pair up", name);
	if (json_object_get(body, name))
		return cli_fail(EXIT_USAGE, "%s is given twice", name);
	json_object_set_new(body, name, json_stringn(word.data, word.size));
	return EXIT_DONE;
}

static int set(struct remote *remote)
{
	struct remote_call call = {"PATCH", "buckets", bucket_name(remote), json_object()};
	int status = call.name ? EXIT_DONE : EXIT_USAGE;
	for (size_t i = 1; i < remote->arguments.operand_count && !status; i++)
		status = add_setting(call.body, str_from(remote->arguments.operands[i]),
		                     &remote->arena);
	if (!status)
		return remote_show(remote, &call, report_object);
	json_decref(call.body);
	return status;
}

static int show(struct remote *remote)
{
	struct remote_call call = {"GET", "buckets", bucket_name(remote)};
	return call.name ? remote_show(remote, &call, report_object) : EXIT_USAGE;
}

static int set_main(int argc, char **argv)
{
	static const struct remote_command command = {
		{"stoker bucket set BUCKET NAME=VALUE...",
	         "Changes a bucket's settings, all or none. NAME= restores the default.", options,
	         COUNT_OF(options),
	         "Settings:\n"
	         "  etag=fast|md5           With md5, the ETag of every PUT and part is its MD5"},
		2,
		SIZE_MAX,
		set};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

static int show_main(int argc, char **argv)
{
	static const struct remote_command command = {{"stoker bucket show BUCKET",
	                                               "Prints a bucket's usage and settings.",
	                                               options, COUNT_OF(options)},
	                                              1,
	                                              1,
	                                              show};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}

int bucket_main(int argc, char **argv)
{
	static const struct command commands[] = {
		{"set", "Change a bucket's settings", set_main},
		{"show", "Print a bucket's usage and settings", show_main},
	};
	return cli_dispatch("stoker bucket",
	                    "Manages a bucket's settings. Needs the root key. Any S3 client makes "
	                    "and deletes buckets.",
	                    commands, COUNT_OF(commands), argc, argv);
}
