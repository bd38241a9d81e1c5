/* The config file: it reads the same from any editor, and a refusal is one line that names it. */
#include <inttypes.h>

#include "cli/settings.h"
#include "fuzz.h"
#include "store/store.h"

#define PATH "folder/stoker.conf"

static const char *shown(const char *string)
{
	return string ? string : "(not set)";
}

static struct str outcome_of(struct str content, struct arena *arena)
{
	struct settings settings = {0};
	struct problem problem;
	if (!settings_parse_file(content, PATH, arena, &settings, &problem)) {
		assert(str_starts_with(str_from(problem.text), STR(PATH)));
		assert(!strpbrk(problem.text, "\r\n"));
		return arena_copy(arena, str_from(problem.text));
	}
	assert(!settings.memory_bytes || settings.memory_bytes >= STORE_MEMORY_MIN);
	assert(settings.threads <= runtime_threads_max && !settings.config);
	struct text *out = fuzz_text();
	text_printf(out, "%s\n%s\n%s\n%s\n%u %d %d", shown(settings.listen), shown(settings.domain),
	            shown(settings.tls_certificate), shown(settings.tls_key), settings.threads,
	            settings.io, settings.json);
	uint64_t numbers[] = {settings.memory_bytes, settings.disk_bytes, settings.idle_timeout_ms,
	                      settings.stall_timeout_ms, settings.stop_timeout_ms};
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		text_printf(out, " %" PRIu64, numbers[i]);
	for (size_t i = 0; i < settings.drives.count; i++) {
		assert(settings.drives.items[i][0]);
		text_printf(out, "\n%s", settings.drives.items[i]);
	}
	return text_str(out);
}

void fuzz_one(struct str input, struct arena *arena)
{
	struct str outcome = outcome_of(input, arena);
	if (str_is_utf8(input))
		assert(str_equal(outcome_of(fuzz_as_from_windows(input), arena), outcome));
}
