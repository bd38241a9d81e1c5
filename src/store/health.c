#include "store/health.h"

#include "base/clock.h"
#include "store/internal.h"

enum {
	failing_for_ms = 60 * 1000
};

static void describe(const struct drive *drive, struct drive_report *report)
{
	struct drive_space space = drive_measure(drive);
	report->folder = drive->folder.path;
	report->state = clock_was_within(drive->last_fault_ms, failing_for_ms) ? DRIVE_FAILING
	                                                                       : DRIVE_WORKING;
	report->total_bytes = space.total_bytes;
	report->free_bytes = space.free_bytes;
}

size_t store_report_drives(struct store *store, struct drive_report *reports)
{
	size_t count = 0;
	for (unsigned number = 0; number < store->record.drive_count; number++) {
		if (store->record.retired_drives >> number & 1)
			continue;
		reports[count] = (struct drive_report){number, DRIVE_MISSING,
		                                       .has_index = number == store->home};
		if (store->drives[number].drive)
			describe(store->drives[number].drive, &reports[count]);
		count++;
	}
	return count;
}
