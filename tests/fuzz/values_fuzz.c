/* Sizes, durations, dates and base64: each reads back from how it is written. */
#include <ctype.h>
#include <time.h>

#include "base/units.h"
#include "base/wire.h"
#include "codec/date.h"
#include "codec/encoding.h"
#include "fuzz.h"

#define YEAR_10000_MS UINT64_C(253402300800000)

static void check_size(uint64_t bytes)
{
	uint64_t again;
	if (bytes > INT64_MAX)
		return; /* may round up to 16 EiB */
	assert(units_parse_size(str_from(units_format_size(bytes).text), &again));
	assert(max_u64(again, bytes) - min_u64(again, bytes) <= bytes / 19);
}

static void check_time(uint64_t time_ms)
{
	uint64_t again, whole_ms = time_ms / 1000 * 1000;
	assert(date_parse_iso(str_from(date_format_iso(time_ms).text), &again) && again == time_ms);
	assert(date_parse_http(str_from(date_format_http(time_ms).text), &again) &&
	       again == whole_ms);
	struct date_text compact = date_format_compact(time_ms), from_libc;
	assert(date_parse_compact(str_from(compact.text), &again) && again == whole_ms);
	struct tm parts;
	gmtime_r(&(time_t){(time_t)(time_ms / 1000)}, &parts);
	strftime(from_libc.text, sizeof(from_libc.text), "%Y%m%dT%H%M%SZ", &parts);
	assert(!strcmp(compact.text, from_libc.text));
}

static void check_case_and_spaces(bool (*parse)(struct str, uint64_t *), struct str text)
{
	struct text *shouted = fuzz_text();
	text_append_char(shouted, ' ');
	for (size_t i = 0; i < text.size; i++)
		text_append_char(shouted, (char)toupper((unsigned char)text.data[i]));
	text_append(shouted, STR("\r\n"));
	uint64_t value, again;
	bool valid = parse(text, &value);
	assert(parse(text_str(shouted), &again) == valid && (!valid || again == value));
}

static void check_base64(struct str input, struct arena *arena)
{
	size_t size, capacity = input.size / 2;
	char *bytes = (char *)fuzz_isolate(str_head(input, capacity)).data;
	assert(!base64_decode(input, bytes, capacity, &size) || size <= capacity);
	struct text *encoded = fuzz_text();
	base64_append(encoded, input.data, input.size);
	bytes = arena_allocate(arena, input.size);
	assert(base64_decode(text_str(encoded), bytes, input.size, &size));
	assert(str_equal((struct str){bytes, size}, input));
}

void fuzz_one(struct str input, struct arena *arena)
{
	uint64_t value = wire_load(input.data, min_u64(input.size, 8));
	check_size(value);
	check_time(value % YEAR_10000_MS);
	check_case_and_spaces(units_parse_size, input);
	check_case_and_spaces(units_parse_duration, input);
	check_base64(input, arena);
	if (units_parse_size(input, &value))
		check_size(value);
	if (date_parse_http(input, &value) || date_parse_iso(input, &value) ||
	    date_parse_compact(input, &value))
		check_time(value);
}
