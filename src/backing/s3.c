/* A bucket of an S3 store, or a prefix of one, as a backing store: its settings. */
#include "backing/s3.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "s3client/endpoint.h"

enum {
	bucket_size_max = 255,
	word_size_max = 1024, /* of a key or a region */
};

static bool is_bucket_name(struct str name)
{
	for (size_t i = 0; i < name.size; i++)
		if (!isalnum((unsigned char)name.data[i]) &&
		    (!name.data[i] || !strchr(".-_", name.data[i])))
			return false;
	return name.size && name.size <= bucket_size_max && name.data[0] != '.';
}

static bool read_url(struct remote *remote, struct str url, struct problem *problem)
{
	struct str root = str_skip(url, strlen(backing_kind_s3.scheme));
	struct str bucket = str_cut(&root, '/');
	/* It is not repeated, as people put passwords there. */
	if (!is_bucket_name(bucket))
		return problem_set(
			problem,
			"backing must be s3://BUCKET[/PREFIX], with a bucket name of "
			"letters, digits, dots and dashes; the server's address goes in endpoint");
	while (str_ends_with(root, STR("/")))
		root.size--;
	if (!str_is_utf8(root) || str_find(root, STR("\0")) >= 0)
		return problem_set(problem, "the prefix in backing must be UTF-8 text");
	remote->bucket = arena_copy(&remote->arena, bucket);
	remote->root = root.size ? arena_printf(&remote->arena, "%.*s/", STR_ARG(root)) : STR("");
	const char *reason = remote_check_key(&remote->backing, STR("k"));
	return !reason ||
	       problem_set(problem, "the prefix in backing cannot begin a key: %s", reason);
}

/* `banned` are the printable characters that would break the Authorization header. */
static bool read_word(struct str value, const char *name, const char *banned, char **word,
                      struct problem *problem)
{
	value = str_trim(value);
	if (!value.size)
		return problem_set(problem, "an s3:// backing store needs %s", name);
	if (value.size > word_size_max)
		return problem_set(problem, "%s is longer than %d bytes", name, word_size_max);
	for (size_t i = 0; i < value.size; i++)
		if (iscntrl((unsigned char)value.data[i]) || strchr(banned, value.data[i]))
			return problem_set(problem, "%s holds a character that it cannot have",
			                   name);
	*word = str_duplicate(value);
	return true;
}

static bool read_config(struct remote *remote, const struct backing_config *given,
                        struct problem *problem)
{
	struct s3client_config *config = &remote->config;
	struct str endpoint = str_trim(given->endpoint), region = str_trim(given->region);
	if (!endpoint.size)
		return problem_set(
			problem,
			"an s3:// backing store needs endpoint, such as https://HOST:PORT");
	config->endpoint = endpoint_normalize(endpoint, "endpoint", problem);
	struct str ca_bundle = str_trim(given->ca_bundle);
	config->ca_bundle = ca_bundle.size ? str_duplicate(ca_bundle) : NULL;
	config->ca_source = "ca-bundle";
	config->direct = true;
	config->user_agent = arena_printf(&remote->arena, "stoker/%s stoker-node/%016" PRIx64,
	                                  STOKER_VERSION, given->node)
	                             .data;
	return config->endpoint &&
	       read_word(region.size ? region : STR("us-east-1"), "region", " ,/", &config->region,
	                 problem) &&
	       read_word(given->access_key, "access-key", " ,", &config->access_key, problem) &&
	       read_word(given->secret_key, "secret-key", "", &config->secret_key, problem);
}

static void remote_close(struct backing *backing)
{
	struct remote *remote = remote_of(backing);
	while (remote->idle_count)
		s3client_close(remote->idle[--remote->idle_count]);
	s3client_config_free(&remote->config);
	arena_clear(&remote->arena);
	pthread_cond_destroy(&remote->slots_changed);
	pthread_mutex_destroy(&remote->lock);
	free(remote);
}

static struct backing *remote_open(const struct backing_config *config, struct problem *problem)
{
	struct remote *remote = must_calloc(1, sizeof(*remote));
	remote->backing.kind = &backing_kind_s3;
	remote->make = remote_make_named(config->traits);
	list_init(&remote->slot_queue);
	pthread_mutex_init(&remote->lock, NULL);
	pthread_cond_init(&remote->slots_changed, NULL);
	if (read_url(remote, config->url, problem) && read_config(remote, config, problem))
		return &remote->backing;
	remote_close(&remote->backing);
	return NULL;
}

const struct backing_kind backing_kind_s3 = {
	.scheme = "s3://",
	.open = remote_open,
	.close = remote_close,
	.check_key = remote_check_key,
	.probe = remote_probe,
	.ping = remote_ping,
	.head = remote_head,
	.get = remote_get,
	.put = remote_put,
	.abandon = remote_abandon,
	.remove = remote_remove,
	.list = remote_list,
};
