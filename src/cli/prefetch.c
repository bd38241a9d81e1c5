/* `stoker prefetch`: the main thread lists and draws, and workers have the server fetch. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/units.h"
#include "bench/progress.h"
#include "cli/key_list.h"
#include "cli/prefetch_queue.h"
#include "cli/tiers.h"
#include "command/interrupt.h"

enum {
	range_size = 64 << 20,
	/* Room comes back a little at a time, and should go to the bytes that are read next. */
	follow_range_size = 8 << 20,
	tick_ms = 100,
};

struct prefetch {
	struct remote remote;
	const char *keys_path;
	bool pin, follow;

	struct s3client_name target;
	struct key_list *keys; /* or NULL, to list the target */
	struct str token;      /* of the listing's next page */
	struct prefetch_queue *queue;
	atomic_bool in_outage;
	struct remote_failure failure; /* written by whoever stopped the queue */
};

struct worker {
	struct prefetch *prefetch;
	unsigned number;
	pthread_t thread;
};

static void stop(struct prefetch *prefetch, const struct remote_failure *failure)
{
	if (prefetch_queue_stop(prefetch->queue))
		prefetch->failure = *failure;
}

static void stop_for(struct prefetch *prefetch, enum exit_status status, const char *reason)
{
	struct remote_failure failure;
	failure_set(&failure, status, "%s", reason);
	stop(prefetch, &failure);
}

static struct remote_call call_for(const struct prefetch_batch *batch, bool pin)
{
	json_t *ranges = json_array();
	for (const struct prefetch_range *range = batch->ranges;
	     range < batch->ranges + batch->count; range++)
		json_array_append_new(ranges, json_pack("{ss sI sI}", "key", range->name.key.data,
		                                        "offset", (json_int_t)range->offset, "size",
		                                        (json_int_t)range->size));
	return (struct remote_call){"POST", "prefetch", batch->ranges[0].name.bucket.data,
	                            json_pack("{so sb}", "ranges", ranges, "pin", pin)};
}

static void wait_or_stop(const struct worker *worker, const struct remote_failure *failure)
{
	struct prefetch *prefetch = worker->prefetch;
	bool full = !strcmp(failure->code, "InsufficientStorage");
	bool outage = !strcmp(failure->code, "BackingStoreUnavailable");
	if (prefetch->follow && (full || outage)) {
		prefetch->in_outage = outage;
		prefetch_queue_hold(prefetch->queue, worker->number);
		usleep(tick_ms * 1000);
	} else if (full) {
		stop_for(prefetch, EXIT_FAILED,
		         prefetch->pin
		                 ? "the cache is full: at most three quarters of it may be pinned"
		                 : "the cache is full; --follow would wait for a reader to "
		                   "make room");
	} else {
		stop(prefetch, failure);
	}
}

static void *work(void *argument)
{
	const struct worker *worker = argument;
	struct prefetch *prefetch = worker->prefetch;
	struct s3client *client = remote_open_client(&prefetch->remote);
	const struct prefetch_batch *batch;
	while ((batch = prefetch_queue_next(prefetch->queue, worker->number))) {
		struct remote_call call = call_for(batch, prefetch->pin);
		struct remote_failure failure;
		json_t *answer;
		call.client = client;
		if (!remote_try(&prefetch->remote, &call, &answer, &failure)) {
			wait_or_stop(worker, &failure);
			continue;
		}
		prefetch_queue_settle(prefetch->queue, worker->number,
		                      json_object_get(answer, "ranges"));
		json_decref(answer);
	}
	s3client_close(client);
	return NULL;
}

static void add_key(void *queue, struct s3client_name name)
{
	prefetch_queue_add(queue, name, PREFETCH_SIZE_UNKNOWN);
}

/* These two return whether the list has ended. */
static bool read_keys(struct prefetch *prefetch)
{
	struct problem problem;
	bool ended = false;
	if (!key_list_read(prefetch->keys, tick_ms, add_key, prefetch->queue, &ended, &problem))
		stop_for(prefetch, EXIT_USAGE, problem.text);
	return ended;
}

static bool list_page(struct prefetch *prefetch)
{
	struct s3client_name target = prefetch->target;
	struct s3client_listing listing = {target.bucket, target.key, .token = prefetch->token};
	struct s3client_page page;
	if (!s3client_list(prefetch->remote.client, &listing, &page)) {
		stop_for(prefetch, EXIT_FAILED,
		         s3client_error(prefetch->remote.client)->problem.text);
		return true;
	}
	for (size_t i = 0; i < page.object_count; i++)
		prefetch_queue_add(prefetch->queue,
		                   (struct s3client_name){target.bucket, page.objects[i].key},
		                   page.objects[i].size);
	prefetch->token = page.next_token;
	return !page.next_token.data;
}

static void lead(struct prefetch *prefetch)
{
	struct progress progress = progress_begin("prefetch");
	bool ended = false;
	for (struct prefetch_tally tally = {0}; !tally.over;) {
		bool lists = !ended && !prefetch_queue_is_long(prefetch->queue);
		if (interrupt_is_pending())
			stop_for(prefetch, EXIT_FAILED, "interrupted");
		else if (lists &&
		         (ended = prefetch->keys ? read_keys(prefetch) : list_page(prefetch)))
			prefetch_queue_end_list(prefetch->queue);
		tally = prefetch_queue_tally(prefetch->queue, lists ? 0 : tick_ms);
		const char *waiting = prefetch->in_outage ? "in an outage" : "cache full";
		progress_show(&progress, (struct progress_state){tally.bytes, tally.fraction,
		                                                 tally.held ? waiting : NULL});
	}
	progress_hide(&progress);
}

static void run_workers(struct prefetch *prefetch)
{
	struct worker workers[prefetch_workers];
	unsigned started = 0;
	interrupt_catch();
	for (; started < prefetch_workers; started++) {
		workers[started] = (struct worker){prefetch, started};
		if (pthread_create(&workers[started].thread, NULL, work, &workers[started]))
			break;
	}
	if (started)
		lead(prefetch);
	else
		stop_for(prefetch, EXIT_FAILED, "cannot start a thread");
	while (started)
		pthread_join(workers[--started].thread, NULL);
	interrupt_release();
}

static void judge(struct prefetch *prefetch, const struct prefetch_tally *tally)
{
	uint64_t lacking = tally->missing + tally->failed;
	json_t *failures = prefetch_queue_failures(prefetch->queue);
	for (size_t i = 0; !prefetch->remote.json && i < json_array_size(failures); i++) {
		const char *bucket = "", *key = "", *reason = "";
		json_unpack(json_array_get(failures, i), "{ss ss ss}", "bucket", &bucket, "key",
		            &key, "reason", &reason);
		command_fail(EXIT_FAILED, "s3://%s/%s: %s", bucket, key, reason);
	}
	if (prefetch->failure.status)
		return;
	if (lacking)
		failure_set(&prefetch->failure, EXIT_FAILED, "%" PRIu64 " of %" PRIu64 " key%s %s",
		            lacking, tally->listed, cli_plural(tally->listed),
		            tally->failed ? "could not be fetched" : "could not be found");
	else if (!tally->listed && !prefetch->keys && prefetch->target.key.size)
		failure_set(&prefetch->failure, EXIT_FAILED, "there is nothing under s3://%s/%s",
		            prefetch->target.bucket.data, prefetch->target.key.data);
}

static int conclude(struct prefetch *prefetch)
{
	struct prefetch_tally tally = prefetch_queue_tally(prefetch->queue, 0);
	judge(prefetch, &tally);
	struct s3client_name first = prefetch_queue_first(prefetch->queue);
	struct str stopped_at = STR_NONE;
	if (first.key.data)
		stopped_at = arena_printf(&prefetch->remote.arena, "s3://%s/%s", first.bucket.data,
		                          first.key.data);

	struct text words = {0};
	if (tally.objects || tally.bytes || !prefetch->failure.status)
		text_printf(&words, "%s %" PRIu64 " object%s, %s, of which %s had to be fetched.",
		            prefetch->pin ? "Pinned" : "Prefetched", tally.objects,
		            cli_plural(tally.objects), units_format_size(tally.bytes).text,
		            units_format_size(tally.fetched_bytes).text);
	if (words.size && stopped_at.data) {
		text_append(&words, STR(" Stopped at "));
		command_append_printable(&words, stopped_at);
	}
	json_t *summary =
		json_pack("{sI sI sI sI sI sO ss?}", "objects", (json_int_t)tally.objects, "bytes",
	                  (json_int_t)tally.bytes, "fetched_bytes", (json_int_t)tally.fetched_bytes,
	                  "missing_keys", (json_int_t)tally.missing, "failed_keys",
	                  (json_int_t)tally.failed, "failures",
	                  prefetch_queue_failures(prefetch->queue), "stopped_at", stopped_at.data);
	int status = tiers_conclude(&prefetch->remote, summary, words.data, &prefetch->failure);
	text_free(&words);
	return status;
}

/* Before any listing, which of a local bucket may well be empty and so hide the mistake. */
static bool check_target(struct prefetch *prefetch)
{
	const char *name = prefetch->target.bucket.data;
	if (!name)
		return remote_connect(&prefetch->remote, &prefetch->failure);
	json_t *bucket;
	if (!remote_try(&prefetch->remote, &(struct remote_call){"GET", "buckets", name}, &bucket,
	                &prefetch->failure)) {
		/* Only the root key may ask. Another learns it from its first prefetch. */
		if (strcmp(prefetch->failure.code, "AccessDenied") != 0)
			return false;
		prefetch->failure = (struct remote_failure){0};
		return true;
	}
	bool backed = json_object_get(bucket, "tier");
	json_decref(bucket);
	return backed || failure_set(&prefetch->failure, EXIT_FAILED,
	                             "the bucket \"%s\" has no backing store", name);
}

static int run(struct remote *remote)
{
	struct prefetch *prefetch = CONTAINER_OF(remote, struct prefetch, remote);
	struct problem problem;
	if (!remote->arguments.operand_count && !prefetch->keys_path)
		return command_fail(EXIT_USAGE,
		                    "name s3://BUCKET[/PREFIX], or a list with --keys FILE");
	if (prefetch->pin && prefetch->follow)
		return command_fail(EXIT_USAGE,
		                    "--follow cannot go with --pin: reading what is pinned "
		                    "makes no room");
	if (remote->arguments.operand_count && !tiers_take_target(remote, &prefetch->target))
		return EXIT_USAGE;
	if (prefetch->keys_path &&
	    !(prefetch->keys = key_list_open(prefetch->keys_path, prefetch->target, &problem)))
		return command_fail(EXIT_USAGE, "%s", problem.text);

	prefetch->queue = prefetch_queue_create(prefetch->follow ? follow_range_size : range_size);
	if (check_target(prefetch))
		run_workers(prefetch);
	int status = conclude(prefetch);
	prefetch_queue_destroy(prefetch->queue);
	key_list_close(prefetch->keys);
	return status;
}

int prefetch_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"keys", "FILE", "Fetch these keys, in this order; - is standard input",
	         option_path, offsetof(struct prefetch, keys_path)},
		{"pin", NULL, "Keep the objects until `stoker evict` names them", option_switch,
	         offsetof(struct prefetch, pin)},
		{"follow", NULL, "When the cache is full, wait for a reader and go on",
	         option_switch, offsetof(struct prefetch, follow)},
		REMOTE_OPTIONS,
	};
	static const struct remote_command command = {
		{"stoker prefetch [s3://BUCKET[/PREFIX]] [--keys FILE]",
	         "Brings objects from the backing store onto this node's drives: all under the\n"
	         "prefix, or those of a list. The key must be allowed to read them, and --pin\n"
	         "needs the root key.",
	         options, COUNT_OF(options),
	         "A list has one s3:// address on each line, or a key within s3://BUCKET/PREFIX/.",
	         .example = "stoker prefetch s3://models/llama-8b/ --pin"},
		0,
		1,
		run};
	struct prefetch prefetch = {0};
	return remote_main(&command, &prefetch.remote, argc, argv);
}
