#include "cli/tiers.h"

#include <stdio.h>

#include "admin/call.h"
#include "cli/report.h"
#include "command/interrupt.h"
#include "s3/address.h"

bool tiers_parse_address(struct str typed, struct s3client_name *name)
{
	if (str_equal_nocase(str_head(typed, 5), STR("s3://")))
		typed = str_skip(typed, 5);
	name->bucket = str_cut(&typed, '/');
	name->key = typed.data ? typed : STR("");
	return s3_bucket_name_is_valid(name->bucket);
}

bool tiers_take_operand(struct remote *remote, size_t operand, struct s3client_name *target)
{
	const char *typed = remote->arguments.operands[operand];
	if (!tiers_parse_address(str_trim(str_from(typed)), target)) {
		command_fail(EXIT_USAGE, "expected s3://BUCKET[/PREFIX], not \"%.100s\"", typed);
		return false;
	}
	/* Taken as it is, "run7/" and a star would match nothing, and a flush would say "done". */
	while (str_ends_with(target->key, STR("*")))
		target->key.size--;
	if (target->key.size > store_key_size_max) {
		command_fail(EXIT_USAGE, "a prefix has at most %d bytes", store_key_size_max);
		return false;
	}
	target->bucket = arena_copy(&remote->arena, target->bucket);
	target->key = arena_copy(&remote->arena, target->key);
	return true;
}

int tiers_conclude(const struct remote *remote, json_t *summary, const char *words,
                   const struct remote_failure *failure)
{
	const char *cause = interrupt_is_pending() ? "interrupted" : failure->problem.text;
	json_object_set_new(summary, "ok", json_boolean(!failure->status));
	if (failure->status)
		json_object_set_new(summary, "error", admin_string(str_from(cause)));
	if (remote->json)
		cli_print_json(summary);
	else if (words)
		puts(words);
	json_decref(summary);
	fflush(stdout);
	return failure->status ? command_fail(failure->status, "%s", cause) : EXIT_DONE;
}

void tiers_report_bucket(json_t *bucket)
{
	json_t *tier = json_object_get(bucket, "tier"), *stuck = json_object_get(tier, "stuck");
	if (json_array_size(stuck))
		json_object_set(bucket, "keys_that_cannot_be_drained", stuck);
	json_object_del(tier, "stuck");
	report_object(bucket);
	if (tier)
		puts("\nObjects and bytes count what is whole on this node, not what the backing "
		     "store "
		     "holds.");
}

/* Adds the bucket's name and the members of `row` to a table, which exists only once it has a row.
 */
static void add_row(json_t *status, const char *table, json_t *name, json_t *row)
{
	if (!json_object_get(status, table))
		json_object_set_new(status, table, json_array());
	json_t *named = json_pack("{sO?}", "bucket", name);
	json_object_update(named, row);
	json_array_append_new(json_object_get(status, table), named);
}

static void split_tier(json_t *status, json_t *troubles, json_t *bucket)
{
	json_t *name = json_object_get(bucket, "name"), *tier = json_object_get(bucket, "tier");
	json_t *outage = json_object_get(tier, "outage"), *stuck = json_object_get(tier, "stuck");
	if (json_is_string(outage)) {
		json_t *row = json_pack("{sO}", "cause", outage);
		add_row(troubles, "outages", name, row);
		json_decref(row);
	}
	for (size_t i = 0; i < json_array_size(stuck); i++)
		add_row(troubles, "keys_that_cannot_be_drained", name, json_array_get(stuck, i));
	json_object_del(tier, "outage");
	json_object_del(tier, "stuck");
	if (tier)
		add_row(status, "tiers", name, tier);
	json_object_del(bucket, "tier");
}

/* Troubles come last, where they stay on the screen. */
void tiers_report_status(json_t *status)
{
	json_t *buckets = json_object_get(status, "buckets"), *troubles = json_object();
	for (size_t i = 0; i < json_array_size(buckets); i++)
		split_tier(status, troubles, json_array_get(buckets, i));
	json_object_update_new(status, troubles);
	report_object(status);
}
