/* The calls that move no bytes of an object through the client. */
#include <stdlib.h>

#include "crew.h"
#include "url.h"

enum {
	/* The server fetches the keys of one request in turn, so several go side by side. */
	prefetch_group_size = 16,
	prefetch_width = 8,
};

int stoker_delete(struct stoker_client *client, const char *url)
{
	if (!client)
		return failure_publish_null("client");
	struct failure failure = {0};
	struct s3client_name name;
	if (!url_parse_object(url, &name, &failure))
		return failure_publish(&failure);
	struct worker *worker = worker_take(client);
	struct s3client *s3 = worker_s3(worker);
	if (!s3client_delete(s3, name) && strcmp(s3client_error(s3)->code, "NoSuchKey"))
		failure_from_s3(&failure, s3);
	worker_give(worker);
	return failure_publish(&failure);
}

int stoker_copy(struct stoker_client *client, const char *from_url, const char *to_url)
{
	if (!client)
		return failure_publish_null("client");
	struct failure failure = {0};
	struct s3client_name from, to;
	if (!url_parse_object(from_url, &from, &failure) ||
	    !url_parse_object(to_url, &to, &failure))
		return failure_publish(&failure);
	struct worker *worker = worker_take(client);
	if (!s3client_copy(worker_s3(worker), from, to, NULL)) {
		failure_from_s3(&failure, worker->s3);
		failure_set(&failure, failure.code, "cannot copy %.300s: %s", from_url,
		            failure.problem.text);
	}
	worker_give(worker);
	return failure_publish(&failure);
}

static bool find_latest(struct worker *worker, struct s3client_name name, const char *url,
                        char **found_url, struct failure *failure)
{
	struct server server;
	if (!server_learn(worker, false, &server, failure))
		return false;
	if (!server.is_stoker)
		return failure_set(failure, STOKER_UNSUPPORTED,
		                   "%s is not Stoker, and tracks no checkpoints",
		                   worker->client->config.endpoint);
	json_t *body =
		json_pack("{ss% sb}", "prefix", name.key.data, name.key.size, "latest", true);
	json_t *answer = server_call(worker, "checkpoints", name.bucket, body, failure);
	if (!answer && s3client_status(worker_s3(worker)) == 409) /* the bucket keeps none */
		failure->code = STOKER_UNSUPPORTED;
	if (!answer)
		return false;
	const char *found = json_string_value(
		json_object_get(json_array_get(json_object_get(answer, "checkpoints"), 0), "url"));
	if (found)
		*found_url = str_duplicate(str_from(found));
	json_decref(answer);
	return *found_url || failure_set(failure, STOKER_NOT_FOUND,
	                                 "there is no complete checkpoint under %s", url);
}

int stoker_latest_checkpoint(struct stoker_client *client, const char *url, char **found_url)
{
	if (found_url)
		*found_url = NULL;
	if (!client || !found_url)
		return failure_publish_null("client or found_url");
	struct failure failure = {0};
	struct s3client_name name;
	if (!url_parse_prefix(url, &name, &failure))
		return failure_publish(&failure);
	struct worker *worker = worker_take(client);
	find_latest(worker, name, url, found_url, &failure);
	worker_give(worker);
	return failure_publish(&failure);
}

struct order {
	const char *const *urls;
	size_t count;
	_Atomic(const char *) unbacked; /* an address in a bucket that has nothing to fetch */
};

/* The addresses have been checked. */
static struct s3client_name name_of(const char *url)
{
	struct s3client_name name = {0};
	url_parse_object(url, &name, &(struct failure){0});
	return name;
}

struct position {
	size_t index;
	json_int_t offset;
};

/* The server does a slice of the work, and says how far it came. What it lacks is passed over. */
static bool advance(struct position *at, const json_t *results, size_t asked)
{
	size_t count = min_u64(json_array_size(results), asked);
	for (size_t i = 0; i < count; i++) {
		const json_t *result = json_array_get(results, i);
		json_int_t bytes = json_integer_value(json_object_get(result, "bytes"));
		json_int_t size = json_integer_value(json_object_get(result, "object_bytes"));
		if (bytes > 0 && size > at->offset && bytes < size - at->offset) {
			at->offset += bytes;
			break;
		}
		*at = (struct position){at->index + 1};
	}
	return count;
}

static bool prefetch_slice(struct order *order, struct position *at, size_t last,
                           struct worker *worker, struct failure *failure)
{
	struct str bucket = name_of(order->urls[at->index]).bucket;
	const char *unbacked = order->unbacked;
	if (unbacked && str_equal(name_of(unbacked).bucket, bucket)) {
		*at = (struct position){at->index + 1};
		return true;
	}
	json_t *ranges = json_array();
	size_t end = at->index;
	for (; end < last && str_equal(name_of(order->urls[end]).bucket, bucket); end++)
		json_array_append_new(
			ranges, json_pack("{ss sI}", "key", name_of(order->urls[end]).key.data,
		                          "offset", end == at->index ? at->offset : 0));
	json_t *answer = server_call(worker, "prefetch", bucket,
	                             json_pack("{so}", "ranges", ranges), failure);
	if (!answer && s3client_status(worker_s3(worker)) != 409)
		return false;
	if (!answer) {
		order->unbacked = order->urls[at->index];
		*at = (struct position){end};
		return true;
	}
	bool moved = advance(at, json_object_get(answer, "ranges"), end - at->index);
	json_decref(answer);
	return moved ||
	       failure_set(failure, STOKER_FAILED, "the server's prefetch makes no progress");
}

static bool prefetch_group(void *context, size_t index, struct worker *worker,
                           struct failure *failure)
{
	struct order *order = context;
	struct server server;
	if (!server_learn(worker, false, &server, failure))
		return false;
	struct position at = {index * prefetch_group_size};
	size_t last = min_u64(at.index + prefetch_group_size, order->count);
	while (server.is_stoker && at.index < last)
		if (!prefetch_slice(order, &at, last, worker, failure))
			return false;
	return true;
}

int stoker_prefetch(struct stoker_client *client, const char *const *urls, size_t count)
{
	if (!client || (count && !urls))
		return failure_publish_null("client or urls");
	struct failure failure = {0};
	for (size_t i = 0; i < count; i++)
		if (!url_parse_object(urls[i], &(struct s3client_name){0}, &failure))
			return failure_publish(&failure);
	struct order order = {urls, count};
	size_t groups = (count + prefetch_group_size - 1) / prefetch_group_size;
	crew_run(client, (struct crew_job){prefetch_group, &order, groups, prefetch_width},
	         &failure);
	return failure_publish(&failure);
}
