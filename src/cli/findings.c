#include "cli/findings.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "cli/cli.h"

#define ERASE_LINE "\r\033[K"

enum {
	progress_interval_ms = 200
};

static const char *const kind_names[finding_kind_count] = {
	[FINDING_DRIVE] = "drive",         [FINDING_LABEL] = "label",
	[FINDING_INDEX] = "index",         [FINDING_COUNT] = "count",
	[FINDING_STRAY] = "stray",         [FINDING_DAMAGED] = "damaged",
	[FINDING_LOST] = "lost",           [FINDING_DROPPED] = "dropped",
	[FINDING_UNCERTAIN] = "uncertain", [FINDING_REPAIRED] = "repaired",
	[FINDING_NOTE] = "note",           [FINDING_CACHED] = "cached",
};

json_t *findings_json_string(struct str text)
{
	json_t *string = json_stringn(text.size ? text.data : "", text.size);
	if (string)
		return string;
	struct text widened = {0};
	for (size_t i = 0; i < text.size; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte >= 0x80)
			text_append_char(&widened, (char)(0xc0 | byte >> 6));
		text_append_char(&widened, (char)(byte >= 0x80 ? byte & 0xbf : byte));
	}
	string = json_stringn(widened.data, widened.size);
	text_free(&widened);
	return string;
}

static void hide_progress(struct findings *findings)
{
	if (findings->progress_shown)
		fputs(ERASE_LINE, stderr);
	findings->progress_shown = false;
}

static void show_progress(void *context, const char *stage, uint64_t items, uint64_t bytes)
{
	struct findings *findings = context;
	uint64_t now_ms = clock_steady_ms();
	if (now_ms < findings->progress_ms + progress_interval_ms)
		return;
	findings->progress_ms = now_ms;
	findings->progress_shown = true;
	fprintf(stderr, ERASE_LINE "%s", stage);
	if (items)
		fprintf(stderr, ": %" PRIu64, items);
	if (bytes)
		fprintf(stderr, ", %s", units_format_size(bytes).text);
}

/* There may be millions, so the list is written as it grows. */
static void print_json(const struct findings *findings, const struct finding *finding)
{
	json_t *object = json_pack("{ss}", "kind", kind_names[finding->kind]);
	if (finding->bucket.data)
		json_object_set_new(object, "bucket", findings_json_string(finding->bucket));
	if (finding->key.data)
		json_object_set_new(object, "key", findings_json_string(finding->key));
	json_object_set_new(object, "text", findings_json_string(str_from(finding->text)));
	fputs(findings->total ? ", " : "{\"findings\": [", stdout);
	json_dumpf(object, stdout, 0);
	json_decref(object);
}

static void print_line(const struct finding *finding)
{
	struct text line = {0};
	text_printf(&line, "%s: ", kind_names[finding->kind]);
	if (finding->bucket.data) {
		text_append(&line, STR("s3://"));
		command_append_printable(&line, finding->bucket);
		text_append(&line, finding->key.data ? STR("/") : STR(""));
		command_append_printable(&line, finding->key);
		text_append(&line, STR(": "));
	}
	command_append_printable(&line, str_from(finding->text));
	puts(line.data);
	text_free(&line);
}

static void print_finding(void *context, const struct finding *finding)
{
	struct findings *findings = context;
	hide_progress(findings);
	if (findings->json)
		print_json(findings, finding);
	else
		print_line(finding);
	fflush(stdout); /* what a repair gave up must be known even if it is then killed */
	findings->counts[finding->kind]++;
	findings->total++;
}

struct repair_observer findings_begin(struct findings *findings)
{
	return (struct repair_observer){print_finding, isatty(STDERR_FILENO) ? show_progress : NULL,
	                                findings};
}

void findings_end(struct findings *findings, const struct repair_summary *summary,
                  const struct problem *problem)
{
	hide_progress(findings);
	if (!findings->json)
		return;
	json_t *rest = json_pack("{sb sI sI sI sI sI sb}", "ok", !problem && !summary->faults,
	                         "buckets", (json_int_t)summary->buckets, "objects",
	                         (json_int_t)summary->objects, "bytes", (json_int_t)summary->bytes,
	                         "faults", (json_int_t)summary->faults, "damaged_objects",
	                         (json_int_t)summary->damaged_objects, "rebuilt", summary->rebuilt);
	if (problem)
		json_object_set_new(rest, "error", findings_json_string(str_from(problem->text)));
	fputs(findings->total ? "], " : "{\"findings\": [], ", stdout);
	json_dumpf(rest, stdout, JSON_EMBED);
	puts("}");
	json_decref(rest);
}
