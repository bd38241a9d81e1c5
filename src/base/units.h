/* Sizes and times as people type and read them. Case and spaces around the unit do not matter. */
#pragma once

#include "base/str.h"

/* "512MiB", "1.5 GB", "64m", "4096". KB, MB, ... are powers of 1,000; K, Ki, KiB, ... of 1,024. */
bool units_parse_size(struct str text, uint64_t *bytes);

/* "250ms", "30s", "5 min", "2h", "1.5d". A bare number is seconds. */
bool units_parse_duration(struct str text, uint64_t *duration_ms);

/* "10000", "10,000", "10_000", "10k", "1M". A separator must be followed by three digits. */
bool units_parse_count(struct str text, uint64_t *value);

/* `words` is "s|sec|second". Case does not matter. */
bool units_is_one_of(struct str word, const char *words);

struct units_text {
	char text[24];
};

/* "1.5 GiB" */
struct units_text units_format_size(uint64_t bytes);

/* "850 us", "1.5 ms", "12 s", "30 min" */
struct units_text units_format_duration(uint64_t duration_ns);
