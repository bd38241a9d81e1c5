/* `stoker clone`: forks a folder, a slice with each call. */
#include <inttypes.h>

#include "base/units.h"
#include "bench/progress.h"
#include "cli/tiers.h"
#include "command/interrupt.h"

/* A slice may have to fetch its objects from a backing store, and says nothing meanwhile. */
#define SLICE_TIMEOUT_MS (UINT64_C(24) * 3600 * 1000)

struct cloning {
	struct remote remote;
	bool overwrite;

	struct s3client_name source, target;
	uint64_t objects, bytes, present_objects;
	struct remote_failure failure;
};

static json_t *clone_slice(struct cloning *cloning, json_t *cursor)
{
	struct remote_call call = {"POST", "clone", cloning->source.bucket.data};
	call.body = json_pack("{ss ss ss sb so}", "prefix", cloning->source.key.data, "to_bucket",
	                      cloning->target.bucket.data, "to_prefix", cloning->target.key.data,
	                      "overwrite", cloning->overwrite, "cursor", cursor);
	json_t *answer;
	if (!remote_try(&cloning->remote, &call, &answer, &cloning->failure))
		return NULL;
	cloning->objects += remote_number(answer, "objects");
	cloning->bytes += remote_number(answer, "bytes");
	cloning->present_objects += remote_number(answer, "present_objects");
	cursor = json_incref(json_object_get(answer, "cursor"));
	json_decref(answer);
	return cursor;
}

static void clone_slices(struct cloning *cloning)
{
	if (!remote_connect(&cloning->remote, &cloning->failure))
		return;
	cloning->remote.config.stall_timeout_ms = SLICE_TIMEOUT_MS;
	struct progress progress = progress_begin("clone");
	json_t *cursor = json_string("");
	while (json_is_string(cursor) && !interrupt_is_pending()) {
		cursor = clone_slice(cloning, cursor);
		struct text note = {0};
		text_printf(&note, "%" PRIu64 " objects",
		            cloning->objects + cloning->present_objects);
		progress_show(&progress, (struct progress_state){cloning->bytes, -1, note.data});
		text_free(&note);
	}
	if (json_is_string(cursor))
		failure_set(&cloning->failure, EXIT_FAILED, "interrupted");
	json_decref(cursor);
	progress_hide(&progress);
}

static void explain_outcome(struct cloning *cloning)
{
	struct remote_failure *failure = &cloning->failure;
	struct problem cause = failure->problem;
	if (!failure->status && !cloning->objects && !cloning->present_objects)
		failure_set(failure, EXIT_FAILED, "there is nothing to clone at s3://%s/%s",
		            cloning->source.bucket.data, cloning->source.key.data);
	else if (!strcmp(failure->code, "TargetDiffers"))
		failure_set(failure, EXIT_FAILED, "%s; --overwrite replaces it", cause.text);
}

static int run(struct remote *remote)
{
	struct cloning *cloning = CONTAINER_OF(remote, struct cloning, remote);
	if (!tiers_take_operand(remote, 0, &cloning->source) ||
	    !tiers_take_operand(remote, 1, &cloning->target))
		return EXIT_USAGE;
	interrupt_catch();
	clone_slices(cloning);
	interrupt_release();
	explain_outcome(cloning);

	struct text words = {0};
	if (cloning->objects || cloning->present_objects)
		text_printf(&words, "Cloned %" PRIu64 " object%s, %s.", cloning->objects,
		            cli_plural(cloning->objects), units_format_size(cloning->bytes).text);
	if (cloning->present_objects)
		text_printf(&words, " The target had %" PRIu64 " already.",
		            cloning->present_objects);
	if (words.size && cloning->failure.status)
		text_append(&words, STR(" Run it again for the rest."));
	json_t *summary = json_pack("{sI sI sI}", "objects", (json_int_t)cloning->objects, "bytes",
	                            (json_int_t)cloning->bytes, "present_objects",
	                            (json_int_t)cloning->present_objects);
	int status = tiers_conclude(remote, summary, words.data, &cloning->failure);
	text_free(&words);
	return status;
}

int clone_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"overwrite", NULL, "Replace objects of the target that differ", option_switch,
	         offsetof(struct cloning, overwrite)},
		REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker clone s3://BUCKET[/PREFIX] s3://BUCKET[/PREFIX]",
	         "Forks a folder, or one object. Both sides share the stored data, and each can "
	         "be\n"
	         "changed or deleted alone. Run it again after an interruption. Needs the root "
	         "key.",
	         options, COUNT_OF(options),
	         .example = "stoker clone s3://data/imagenet s3://scratch/imagenet-relabelled"},
		2,
		2,
		run};
	struct cloning cloning = {0};
	return remote_main(&command, &cloning.remote, argc, argv);
}
