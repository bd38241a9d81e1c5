/* `stoker flush`: waits until the backing store has what was written before the command began. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "bench/progress.h"
#include "cli/tiers.h"
#include "command/interrupt.h"

struct backlog_size {
	uint64_t keys, bytes;
};

struct flush {
	struct remote remote;
	uint64_t timeout_ms;

	struct s3client_name target;
	json_t *answer; /* the latest */
	struct backlog_size most, left;
	uint64_t stalled_ms; /* spent in an outage since a key was last drained */
	bool told_of_outage;
	struct progress progress;
	struct remote_failure failure;
};

static bool poll_server(struct flush *flush)
{
	struct remote_call call = {"POST", "flush", flush->target.bucket.data,
	                           json_pack("{ss sO*}", "prefix", flush->target.key.data,
	                                     "barrier", json_object_get(flush->answer, "barrier"))};
	json_t *answer;
	if (!remote_try(&flush->remote, &call, &answer, &flush->failure))
		return false;
	json_decref(flush->answer);
	flush->answer = answer;
	flush->left = (struct backlog_size){remote_number(answer, "keys"),
	                                    remote_number(answer, "bytes")};
	flush->most.keys = max_u64(flush->most.keys, flush->left.keys);
	flush->most.bytes = max_u64(flush->most.bytes, flush->left.bytes);
	return true;
}

static json_t *of_tier(const struct flush *flush, const char *name)
{
	return json_object_get(json_object_get(flush->answer, "tier"), name);
}

static void show_progress(struct flush *flush, bool in_outage)
{
	struct backlog_size most = flush->most, left = flush->left;
	left.bytes -= remote_number(flush->answer, "sent_bytes");
	double fraction_left = most.bytes ? (double)left.bytes / (double)most.bytes
	                                  : (double)left.keys / (double)most.keys;
	progress_show(&flush->progress,
	              (struct progress_state){most.bytes - left.bytes, 1 - fraction_left,
	                                      in_outage ? "waiting" : NULL});
}

/* Only time in an outage counts: one large object may take any time to drain. */
static bool bear_outage(struct flush *flush, const char *cause, uint64_t waited_ms)
{
	flush->stalled_ms += waited_ms;
	if (flush->stalled_ms >= flush->timeout_ms)
		return failure_set(&flush->failure, EXIT_FAILED,
		                   "gave up waiting for the backing store: %s", cause);
	if (!flush->told_of_outage) {
		progress_hide(&flush->progress);
		command_fail(EXIT_DONE, "waiting for the backing store: %s", cause);
	}
	flush->told_of_outage = true;
	return true;
}

static bool wait_for_drain(struct flush *flush)
{
	for (;;) {
		uint64_t asked_ms = clock_steady_ms(), keys_before = flush->left.keys;
		if (!poll_server(flush))
			return false;
		if (!flush->left.keys)
			return true;
		if (json_is_true(json_object_get(flush->answer, "stuck")))
			return failure_set(&flush->failure, EXIT_FAILED,
			                   "%" PRIu64 " key%s cannot be drained", flush->left.keys,
			                   cli_plural(flush->left.keys));
		if (interrupt_is_pending())
			return failure_set(&flush->failure, EXIT_FAILED, "interrupted");
		if (flush->left.keys < keys_before)
			flush->stalled_ms = 0;
		const char *outage = json_string_value(of_tier(flush, "outage"));
		if (outage && !bear_outage(flush, outage, clock_steady_ms() - asked_ms))
			return false;
		show_progress(flush, outage);
	}
}

/* Returns those under the prefix, and prints them unless JSON is wanted. */
static json_t *name_stuck_keys(const struct flush *flush)
{
	json_t *all = of_tier(flush, "stuck"), *ours = json_array();
	for (size_t i = 0; flush->left.keys && i < json_array_size(all); i++) {
		json_t *stuck = json_array_get(all, i);
		const char *key = json_string_value(json_object_get(stuck, "key"));
		if (!str_starts_with(str_from(key), flush->target.key))
			continue;
		json_array_append(ours, stuck);
		if (!flush->remote.json)
			command_fail(EXIT_FAILED, "s3://%s/%s: %s", flush->target.bucket.data, key,
			             json_string_value(json_object_get(stuck, "reason")));
	}
	return ours;
}

static int conclude(struct flush *flush)
{
	struct backlog_size left = flush->left;
	struct backlog_size done = {flush->most.keys - left.keys, flush->most.bytes - left.bytes};
	json_t *summary =
		json_pack("{sI sI sI sI sO? so}", "flushed_keys", (json_int_t)done.keys,
	                  "flushed_bytes", (json_int_t)done.bytes, "dirty_keys",
	                  (json_int_t)left.keys, "dirty_bytes", (json_int_t)left.bytes, "outage",
	                  of_tier(flush, "outage"), "stuck", name_stuck_keys(flush));
	struct text words = {0};
	if (!flush->answer && !strcmp(flush->failure.code, "NoBackingStore")) {
		flush->failure.status = EXIT_DONE;
		text_printf(&words, "Nothing to flush: %s.", flush->failure.problem.text);
		json_object_set_new(summary, "note", json_string(flush->failure.problem.text));
	} else if (flush->answer && !flush->most.keys) {
		text_printf(&words, "Nothing was waiting to be drained.");
	} else if (flush->answer) {
		text_printf(&words, "Flushed %" PRIu64 " key%s, %s.", done.keys,
		            cli_plural(done.keys), units_format_size(done.bytes).text);
	}
	if (left.keys)
		text_printf(&words, " Only on this node: %" PRIu64 " key%s, %s.", left.keys,
		            cli_plural(left.keys), units_format_size(left.bytes).text);
	int status = tiers_conclude(&flush->remote, summary, words.data, &flush->failure);
	text_free(&words);
	return status;
}

static int run(struct remote *remote)
{
	struct flush *flush = CONTAINER_OF(remote, struct flush, remote);
	if (!tiers_take_target(remote, &flush->target))
		return EXIT_USAGE;
	flush->progress = progress_begin("flush");
	interrupt_catch();
	wait_for_drain(flush);
	interrupt_release();
	progress_hide(&flush->progress);
	int status = conclude(flush);
	json_decref(flush->answer);
	return status;
}

static bool parse_timeout(void *field, const struct option_value *value, struct problem *problem)
{
	*(uint64_t *)field = UINT64_MAX;
	return str_equal_nocase(value->text, STR("never")) ||
	       units_parse_duration(value->text, field) ||
	       problem_set(problem, "expected a time such as 30s, or never");
}

int flush_main(int argc, char **argv)
{
	static const struct option_spec options[] = {
		{"timeout", "TIME", "How long to wait in an outage, or never; default 30s",
	         parse_timeout, offsetof(struct flush, timeout_ms)},
		REMOTE_OPTIONS,
	};
	static const struct remote_command command = {
		{"stoker flush s3://BUCKET[/PREFIX]",
	         "Hurries the drain, and returns once the backing store has every write and "
	         "delete\n"
	         "that was made under the prefix before the command began. Fails, and names them,\n"
	         "if the backing store refuses keys. Needs the root key.",
	         options, COUNT_OF(options),
	         .example = "stoker flush s3://runs/llama/ --timeout 5min"},
		1,
		1,
		run};
	struct flush flush = {.timeout_ms = 30000};
	return remote_main(&command, &flush.remote, argc, argv);
}
