#include "repair/cache_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/units.h"
#include "kv/records.h"

static int64_t read_file(void *context, void *out, size_t size, uint64_t offset)
{
	return pread(*(int *)context, out, size, (off_t)offset);
}

static bool has_values_file(const struct site *site)
{
	for (size_t number = 0; number < store_drives_max; number++)
		if (site->drives[number] &&
		    !faccessat(site->drives[number]->file, FOLDER_CACHE_VALUES, F_OK, 0))
			return true;
	return false;
}

void cache_files_report(struct site *site, const char *fate)
{
	int file = site->home ? openat(site->home->file, FOLDER_CACHE_INDEX, O_RDONLY | O_CLOEXEC)
	                      : -1;
	if (file < 0) {
		if (has_values_file(site))
			site_say(
				site, FINDING_NOTE,
				"the cache buckets will start empty: the last stop kept no values");
		return;
	}
	struct saved_input input = {read_file, &file};
	struct saved_value value;
	uint64_t count = 0, bytes = 0;
	enum status status = saved_open(&input, &site->record.id);
	for (; !status && !(status = saved_next(&input, &value)); count++)
		bytes += value.info.size;
	saved_close(&input);
	close(file);
	if (status == STATUS_NOT_FOUND)
		site_say(site, FINDING_NOTE, "%" PRIu64 " values of cache buckets (%s) %s", count,
		         units_format_size(bytes).text, fate);
	else
		site_say(site, FINDING_NOTE, "the cache buckets will start empty: %s/%s %s",
		         site->home->path, FOLDER_CACHE_INDEX, saved_fault_text(status));
}
