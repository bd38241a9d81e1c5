/* `stoker shrink`: hurries the server's shrink job, and waits for it. */
#include <inttypes.h>

#include "base/units.h"
#include "bench/progress.h"
#include "cli/tiers.h"
#include "command/interrupt.h"

/* Returns the last answer, or NULL. */
static json_t *await_job(struct remote *remote, struct s3client_name target,
                         struct remote_failure *failure)
{
	struct progress progress = progress_begin("shrink");
	json_t *answer = NULL;
	while (!json_is_true(json_object_get(answer, "done"))) {
		struct remote_call call = {"POST", "shrink", target.bucket.data};
		json_t *next;
		if (interrupt_is_pending()) {
			failure_set(failure, EXIT_FAILED, "interrupted");
			break;
		}
		call.body = json_pack("{ss sO*}", "prefix", target.key.data, "ticket",
		                      json_object_get(answer, "ticket"));
		if (!remote_try(remote, &call, &next, failure))
			break;
		json_decref(answer);
		answer = next;
		uint64_t done = remote_number(answer, "done_bytes"),
			 total = remote_number(answer, "total_bytes");
		progress_show(&progress, (struct progress_state){
						 done, total ? (double)done / (double)total : -1,
						 total ? NULL : "waiting"});
	}
	progress_hide(&progress);
	return answer;
}

static struct units_text size_of(const json_t *space, const char *name)
{
	return units_format_size(remote_number(space, name));
}

static void describe(struct text *words, const char *bucket, const json_t *answer)
{
	const json_t *space = json_object_get(answer, "space");
	if (!remote_number(answer, "total_bytes"))
		text_printf(words, "Nothing was left to shrink. ");
	text_printf(words,
	            "s3://%s stores %s in %s.\nClones and copies save %s, deduplication %s and "
	            "compression %s.",
	            bucket, size_of(space, "logical_bytes").text,
	            size_of(space, "stored_bytes").text, size_of(space, "clone_saved_bytes").text,
	            size_of(space, "dedup_saved_bytes").text,
	            size_of(space, "compression_saved_bytes").text);
}

static int run(struct remote *remote)
{
	struct s3client_name target;
	struct remote_failure failure = {0};
	if (!tiers_take_target(remote, &target))
		return EXIT_USAGE;
	interrupt_catch();
	json_t *answer = await_job(remote, target, &failure);
	interrupt_release();

	struct text words = {0};
	uint64_t damaged = remote_number(answer, "damaged_objects");
	json_t *summary = json_pack("{sI sI}", "examined_bytes",
	                            (json_int_t)remote_number(answer, "done_bytes"),
	                            "damaged_objects", (json_int_t)damaged);
	json_object_update(summary, json_object_get(answer, "space"));
	if (!failure.status)
		describe(&words, target.bucket.data, answer);
	if (!failure.status && damaged)
		failure_set(&failure, EXIT_FAILED,
		            "left %" PRIu64 " damaged object%s alone: see `stoker status`", damaged,
		            cli_plural(damaged));
	int status = tiers_conclude(remote, summary, words.data, &failure);
	text_free(&words);
	json_decref(answer);
	return status;
}

int shrink_main(int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker shrink s3://BUCKET[/PREFIX]",
	         "Deduplicates and compresses what is under the prefix now, as far as the "
	         "bucket's\n"
	         "settings allow, and then prints what the bucket saves. Needs the root key.",
	         options, COUNT_OF(options),
	         .example = "stoker bucket set models dedup=on compress=on\n"
	                    "stoker shrink s3://models/llama/"},
		1,
		1,
		run};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}
