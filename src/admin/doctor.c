/* GET /_stoker/diagnosis and /_stoker/host: what `stoker doctor` prints. */
#include <stdlib.h>

#include "admin/call.h"
#include "monitor/checkup.h"
#include "monitor/diagnosis.h"
#include "monitor/words.h"
#include "runtime/runtime.h"

enum {
	default_seconds = 10
};

static yields void fill_span(struct admin_call *call, struct span *span, uint64_t seconds)
{
	struct monitor *monitor = call->admin->monitor;
	struct sample_run runs[resolution_count];
	monitor_cover(monitor_newest(monitor, RESOLUTION_FINE), seconds, runs);
	struct sample *sample = arena_allocate(call->arena, sizeof(*sample));
	/* The oldest first. */
	for (unsigned i = resolution_count; i--;) {
		for (uint64_t after = runs[i].after;
		     after < runs[i].last && monitor_read(monitor, i, after, sample);
		     after = sample->sequence) {
			span_add(span, sample);
			fiber_be_fair();
		}
	}
}

yields void admin_show_diagnosis(struct admin_call *call)
{
	uint64_t seconds = default_seconds;
	if (!admin_require_monitor(call) || !admin_parameter_number(call, "seconds", &seconds) ||
	    !admin_require(call, seconds > 0, "seconds is at least 1"))
		return;
	struct viewer viewer = {call->root, call->identity->ticket.tenant, runtime_thread_count()};
	struct drive_report drives[store_drives_max];
	size_t count = call->root ? store_report_drives(call->admin->store, drives) : 0;
	for (size_t i = 0; i < count; i++)
		viewer.folders[drives[i].number] = drives[i].folder;

	/* Any key may ask, so only one span at a time takes memory. */
	mutex_lock(&call->admin->diagnosing);
	struct span *span = must_calloc(1, sizeof(*span));
	fill_span(call, span, seconds);
	json_t *answer = diagnose(span, &viewer);
	free(span);
	mutex_unlock(&call->admin->diagnosing);
	admin_reply(call, 200, answer);
}

yields void admin_check_host(struct admin_call *call)
{
	struct drive_report drives[store_drives_max];
	const char *folders[store_drives_max];
	struct checkup checkup = {folders, 0, runtime_backend_name(), runtime_thread_count(),
	                          call->admin->memory_bytes};
	json_t *checks = json_array();
	size_t count = store_report_drives(call->admin->store, drives);
	for (const struct drive_report *drive = drives; drive < drives + count; drive++) {
		if (drive->folder)
			folders[checkup.folder_count++] = drive->folder;
		if (drive->state != DRIVE_WORKING)
			checkup_add(
				checks, "drive", CHECK_WARNING,
				words_format("Drive %u is %s.", drive->number,
			                     drive->state == DRIVE_MISSING ? "missing" : "failing"),
				"See `stoker status` and the log.");
	}
	json_t *rest = checkup_run(&checkup);
	json_array_extend(checks, rest);
	json_decref(rest);
	admin_reply(call, 200, json_pack("{so}", "checks", checks));
}
