/* Parsers of numbers and choices. Each fills a uint64_t, and its terms are a number_terms. */
#pragma once

#include "command/options.h"

struct choice {
	const char *name;
	uint64_t value;
};

struct number_terms {
	uint64_t usual, least, most;  /* `most` is 0 if there is no range */
	const struct choice *choices; /* ends in one without a name */
};

static inline bool number_is_in_range(const struct number_terms *terms, uint64_t value)
{
	return !terms->most || (value >= terms->least && value <= terms->most);
}

option_parser option_count, option_size, option_duration;
option_parser option_fraction; /* in units of 1 / scale_one */
option_parser option_choice;
option_parser option_choices; /* separated by commas */
