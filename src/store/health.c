#include "store/health.h"

#include <sys/stat.h>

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

struct drive_work store_drive_work(struct store *store, unsigned number)
{
	const struct drive *drive =
		number < store->record.drive_count ? store->drives[number].drive : NULL;
	return drive ? (struct drive_work){drive->ios, drive->io_bytes, drive->io_ns}
	             : (struct drive_work){0};
}

struct store_fill store_report_fill(struct store *store)
{
	uint64_t used_bytes = store->budget.used_bytes, free_bytes = 0;
	dev_t devices[store_drives_max];
	for (size_t i = 0; i < store->present_count; i++) {
		const struct drive *drive = store->drives[store->present[i]].drive;
		struct stat about = {0};
		fstat(drive->folder.file, &about);
		devices[i] = about.st_dev;
		size_t first = 0;
		while (devices[first] != devices[i])
			first++;
		free_bytes += first == i ? drive_measure(drive).free_bytes : 0;
	}
	uint64_t capacity_bytes = min_u64(used_bytes + free_bytes, store->budget.limit_bytes);
	return (struct store_fill){used_bytes, max_u64(capacity_bytes, used_bytes)};
}
