/* `stoker evict`: drops the clean copies under a prefix, a slice with each call. */
#include <inttypes.h>

#include "base/units.h"
#include "bench/progress.h"
#include "cli/tiers.h"
#include "command/interrupt.h"

struct eviction {
	struct s3client_name target;
	uint64_t objects, bytes, dirty_objects;
	bool began;
	struct remote_failure failure;
};

/* What is cached under a prefix is not known beforehand; for a whole bucket it is. */
static uint64_t expected_bytes(struct remote *remote, struct s3client_name target)
{
	struct remote_call call = {"GET", "buckets", target.bucket.data};
	json_t *bucket;
	if (target.key.size || !remote_try(remote, &call, &bucket, &(struct remote_failure){0}))
		return 0;
	uint64_t bytes = remote_number(json_object_get(bucket, "tier"), "cached_bytes");
	json_decref(bucket);
	return bytes;
}

static void evict_slices(struct remote *remote, struct eviction *eviction)
{
	struct progress progress = progress_begin("evict");
	uint64_t expected = progress.on_terminal ? expected_bytes(remote, eviction->target) : 0;
	json_t *after = json_string("");
	while (json_is_string(after)) {
		struct remote_call call = {"POST", "evict", eviction->target.bucket.data};
		json_t *answer;
		if (interrupt_is_pending()) {
			failure_set(&eviction->failure, EXIT_FAILED, "interrupted");
			break;
		}
		call.body =
			json_pack("{ss sO}", "prefix", eviction->target.key.data, "after", after);
		if (!remote_try(remote, &call, &answer, &eviction->failure))
			break;
		eviction->began = true;
		eviction->objects += remote_number(answer, "objects");
		eviction->bytes += remote_number(answer, "bytes");
		eviction->dirty_objects += remote_number(answer, "dirty_objects");
		json_decref(after);
		after = json_incref(json_object_get(answer, "after"));
		json_decref(answer);
		double fraction = expected ? (double)eviction->bytes / (double)expected : -1;
		progress_show(&progress, (struct progress_state){eviction->bytes, fraction});
	}
	json_decref(after);
	progress_hide(&progress);
}

static int run(struct remote *remote)
{
	struct eviction eviction = {0};
	if (!tiers_take_target(remote, &eviction.target))
		return EXIT_USAGE;
	interrupt_catch();
	evict_slices(remote, &eviction);
	interrupt_release();

	struct text words = {0};
	if (eviction.began)
		text_printf(&words, "Evicted %" PRIu64 " object%s, %s.", eviction.objects,
		            cli_plural(eviction.objects), units_format_size(eviction.bytes).text);
	if (eviction.dirty_objects)
		text_printf(&words,
		            " Left %" PRIu64 " dirty object%s, which `stoker flush` would drain.",
		            eviction.dirty_objects, cli_plural(eviction.dirty_objects));
	json_t *summary = json_pack("{sI sI sI}", "objects", (json_int_t)eviction.objects, "bytes",
	                            (json_int_t)eviction.bytes, "dirty_objects",
	                            (json_int_t)eviction.dirty_objects);
	int status = tiers_conclude(remote, summary, words.data, &eviction.failure);
	text_free(&words);
	return status;
}

int evict_main(int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker evict s3://BUCKET[/PREFIX]",
	         "Drops this node's copies of what the backing store has, pinned or not. Objects\n"
	         "that are not drained yet stay, and are counted. Needs the root key.",
	         options, COUNT_OF(options), .example = "stoker evict s3://data/imagenet/"},
		1,
		1,
		run};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}
