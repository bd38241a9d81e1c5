/* `stoker bucket`. The server holds the table of settings and checks them. */
#include <errno.h>
#include <stdio.h>

#include "base/spelling.h"
#include "cli/tiers.h"
#include "cli/typed.h"

enum {
	key_file_size_max = 4096
};

struct change {
	struct remote remote;
	bool force;
};

/* Also takes s3://BUCKET/. NULL after a complaint. */
static const char *bucket_name(struct remote *remote)
{
	struct str name = str_trim(str_from(remote->arguments.operands[0]));
	if (str_equal_nocase(str_head(name, 5), STR("s3://")))
		name = str_skip(name, 5);
	struct str bucket = str_cut(&name, '/');
	if (bucket.size && !name.size && str_find(bucket, STR("=")) < 0)
		return arena_copy(&remote->arena, bucket).data;
	command_fail(EXIT_USAGE, "the first argument must be a bucket's name, with no prefix");
	return NULL;
}

/* An error does not repeat the path, which may be a secret that happens to start with '@'. */
static bool read_key(struct str typed_path, struct arena *arena, struct str *key,
                     struct problem *problem)
{
	const char *path;
	if (!option_path(&path, &(struct option_value){typed_path, arena}, problem))
		return false;
	struct str content;
	int error = typed_read_file(path, key_file_size_max, arena, &content);
	if (error)
		return problem_set(problem, "%s", strerror(error));
	if (content.size > key_file_size_max || !typed_normalize(content, arena, key) ||
	    !str_is_utf8(*key) || !typed_unquote(*key, key) || str_find(*key, STR("\n")) >= 0)
		return problem_set(problem, "it must hold the key alone, on one line");
	return key->size || problem_set(problem, "it is empty");
}

static bool is_key(struct str name)
{
	return spelling_equal(name, STR("secret-key")) || spelling_equal(name, STR("access-key"));
}

/* An error repeats no value, since some settings are secrets. */
static int add_setting(json_t *body, struct str word, struct arena *arena)
{
	const char *name = arena_copy(arena, str_trim(str_cut(&word, '='))).data;
	if (!word.data || !name[0])
		return command_fail(EXIT_USAGE, "write each setting as NAME=VALUE, with no spaces");
	if (!typed_unquote(word, &word))
		return command_fail(EXIT_USAGE, "%s has quotes that do not pair up", name);
	if (json_object_get(body, name))
		return command_fail(EXIT_USAGE, "%s is given twice", name);
	struct problem problem;
	if (is_key(str_from(name)) && str_starts_with(word, STR("@")) &&
	    !read_key(str_skip(word, 1), arena, &word, &problem))
		return command_fail(EXIT_USAGE, "cannot take %s from the file: %s", name,
		                    problem.text);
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
	if (CONTAINER_OF(remote, struct change, remote)->force)
		json_object_set_new(call.body, "force", json_true());
	if (!status)
		return remote_show(remote, &call, tiers_report_bucket);
	json_decref(call.body);
	return status;
}

static int show(struct remote *remote)
{
	struct remote_call call = {"GET", "buckets", bucket_name(remote)};
	return call.name ? remote_show(remote, &call, tiers_report_bucket) : EXIT_USAGE;
}

static int set_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"force", NULL, "Leave a backing store although changes wait for it", option_switch,
	         offsetof(struct change, force)},
		REMOTE_OPTIONS,
	};
	static const struct remote_command command = {
		{"stoker bucket set BUCKET NAME=VALUE...",
	         "Changes a bucket's settings, all or none. NAME= restores the default. A backing\n"
	         "store is tried first. With backing= or cache=, a missing bucket is made.",
	         options, COUNT_OF(options),
	         "The options say where Stoker is. Settings:\n"
	         "  backing=URL             s3://BUCKET[/PREFIX], or file:///FOLDER on the server\n"
	         "  endpoint=URL            The S3 backing store's address\n"
	         "  region=NAME             The region that it expects in signatures\n"
	         "  access-key=ID|@FILE     Its keys. @FILE is read here; @- is standard input\n"
	         "  secret-key=KEY|@FILE\n"
	         "  ca-bundle=FILE          The authority to trust for it, a file on the server\n"
	         "  write=back|through|off  Acknowledge from the drives (default) or from the\n"
	         "                          backing store, or refuse writes\n"
	         "  revalidate=TIME|never   How long a copy is served without asking; default 60s\n"
	         "  cache=SIZE|off          Make an empty bucket a cache of that size; off drops "
	         "all\n"
	         "  ttl=TIME|off            How long after its write a value of a cache expires\n"
	         "  dedup=on|off            Store equal bytes once, in the background\n"
	         "  compress=on|off         Compress tensors without loss, in the background\n"
	         "  keep-checkpoints=N|all  Follow checkpoints, and prune all but each run's "
	         "newest N;\n"
	         "                          off does neither\n"
	         "  checkpoint-marker=NAME  The file that completes one; default DCP's and "
	         "Orbax's\n"
	         "  checkpoint-quiet=TIME   How long after a marker's PUT it counts; default 5s\n"
	         "  checkpoint-grace=TIME   How long after a read it is not pruned; default 60s\n"
	         "  quota=SIZE|off          The most that its objects may add up to\n"
	         "  etag=fast|md5           With md5, the ETag of every PUT and part is its MD5",
	         .example = "stoker bucket set runs backing=file:///mnt/lustre/runs "
	                    "keep-checkpoints=3"},
		2,
		SIZE_MAX,
		set};
	struct change change = {0};
	return remote_main(&command, &change.remote, argc, argv);
}

static int show_main(int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker bucket show BUCKET", "Prints a bucket's usage, tier and settings.",
	         options, COUNT_OF(options), .example = "stoker bucket show runs"},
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
	static const struct command_group group = {
		"stoker bucket",
		"Manages a bucket's settings. Needs the root key. Any S3 client makes "
		"and deletes buckets.",
		commands, COUNT_OF(commands), .example = "stoker bucket set scratch quota=2TiB"};
	return command_dispatch(&group, argc, argv);
}
