#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/pairs.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/findings.h"
#include "codec/date.h"
#include "codec/encoding.h"
#include "command/options.h"

struct export_call {
	struct repair_options options;
	struct export_target target;
	struct findings findings;
};

static const struct option_spec options[] = {
	{"to", "FOLDER", "Where to write; it must be new or empty", option_path,
         offsetof(struct export_call, target.folder)},
	{"index", "FILE", "A copy of the index, to read in place of the store's own", option_path,
         offsetof(struct export_call, options.index_file)},
	{"json", NULL, "Print one JSON object", option_switch,
         offsetof(struct export_call, findings.json)},
};

static const struct syntax syntax = {
	"stoker export DIR... --to FOLDER",
	"Writes each object of a stopped store as a verified file, FOLDER/BUCKET/KEY.",
	options,
	COUNT_OF(options),
	"FOLDER/" EXPORT_MANIFEST " has a line for each object, with its metadata and its path.\n"
	"The exit status is 1 if any object could not be exported.",
	.example = "stoker export /mnt/nvme0/stoker /mnt/nvme1/stoker --to /mnt/shared/rescued"};

static json_t *describe_pairs(struct str pairs)
{
	json_t *object = json_object();
	for (struct str name, value; pairs_next(&pairs, &name, &value);) {
		json_t *key = findings_json_string(name);
		json_object_setn_new(object, json_string_value(key), json_string_length(key),
		                     findings_json_string(value));
		json_decref(key);
	}
	return object;
}

static json_t *describe_checksum(const struct checksum *checksum)
{
	static const char *const names[] = {
		[CHECKSUM_CRC32] = "CRC32",         [CHECKSUM_CRC32C] = "CRC32C",
		[CHECKSUM_CRC64NVME] = "CRC64NVME", [CHECKSUM_SHA1] = "SHA1",
		[CHECKSUM_SHA256] = "SHA256",       [CHECKSUM_MD5] = "MD5",
	};
	if (!checksum->kind)
		return json_null();
	struct text value = {0};
	base64_append(&value, checksum->bytes, checksum_size(checksum->kind));
	json_t *object = json_pack("{ss ss sb}", "algorithm", names[checksum->kind], "value",
	                           value.data, "composite", checksum->composite);
	text_free(&value);
	return object;
}

static int append_json(const char *bytes, size_t size, void *line)
{
	text_append(line, (struct str){bytes, size});
	return 0;
}

static void describe(const struct exported *object, struct text *line)
{
	static const char *const tiers[] = {
		[EXPORT_DIRTY] = "dirty", [EXPORT_CLEAN] = "clean", [EXPORT_REMOTE] = "remote"};
	const struct object_info *info = object->info;
	struct text etag = {0};
	hex_append(&etag, info->etag.bytes, etag_size);
	if (info->etag.parts)
		text_printf(&etag, "-%u", info->etag.parts);
	json_t *entry = json_pack(
		"{so so so sb sI ss ss so so so ss?}", "bucket",
		findings_json_string(object->bucket), "key", findings_json_string(object->key),
		"path", object->path.data ? findings_json_string(object->path) : json_null(),
		"renamed", object->renamed, "size", (json_int_t)info->size, "modified",
		date_format_iso(info->modified_ms).text, "etag", etag.data, "checksum",
		describe_checksum(&info->checksum), "headers",
		describe_pairs(info->attributes.headers), "tags",
		describe_pairs(info->attributes.tags), "tier", tiers[object->tier]);
	json_dump_callback(entry, append_json, line, 0);
	text_append_char(line, '\n');
	json_decref(entry);
	text_free(&etag);
}

static int run(int argc, char **argv, struct arena *arena)
{
	struct export_call call = {.target.describe = describe};
	struct arguments arguments;
	struct problem problem;
	if (!options_parse(&syntax, argc, argv, &call, arena, &arguments, &problem))
		return command_fail(EXIT_USAGE, "%s", problem.text);
	if (arguments.help) {
		options_print_help(&syntax);
		return EXIT_DONE;
	}
	if (!arguments.operand_count || !call.target.folder)
		return command_fail(EXIT_USAGE, "name the store's drives and a folder: %s",
		                    syntax.usage);

	signal(SIGXFSZ, SIG_IGN);
	call.options.folders = arguments.operands;
	call.options.folder_count = arguments.operand_count;
	call.options.observer = findings_begin(&call.findings);
	struct repair_summary summary;
	bool done = repair_export(&call.options, &call.target, &summary, &problem);
	findings_end(&call.findings, &summary, done ? NULL : &problem);
	if (!done)
		return command_fail(EXIT_FAILED, "%s", problem.text);
	if (!call.findings.json)
		printf("Exported %" PRIu64 " objects (%s) of %" PRIu64
		       " buckets. Damaged and left out: %" PRIu64 ".\n",
		       summary.objects, units_format_size(summary.bytes).text, summary.buckets,
		       summary.damaged_objects);
	return summary.faults ? EXIT_FAILED : EXIT_DONE;
}

int export_main(int argc, char **argv)
{
	return command_run_in_arena(run, argc, argv);
}
