/* The workloads and their options, as tables that end in a row without a name. */
#pragma once

#include "bench/options.h"

#define AT(field) offsetof(struct bench_options, field)

enum kind {
	KIND_SWITCH,
	KIND_TEXT,
	KIND_COUNT,
	KIND_SIZE,
	KIND_DURATION,
	KIND_FRACTION,
	KIND_CHOICE,
	KIND_CHOICES, /* separated by commas */
};

enum {
	every_workload = 2 * WORKLOAD_KV - 1
};

struct choice {
	const char *name;
	uint64_t value;
};

struct option {
	const char *name, *argument, *help;
	unsigned workloads;
	enum kind kind;
	size_t offset;
	uint64_t usual, least, most;
	const struct choice *choices;
};

/* A field of the shape takes its default and its range from its first row. */
extern const struct option option_table[];

struct workload_text {
	const char *name, *summary, *example;
};

/* In the order of their bits. */
extern const struct workload_text workload_texts[];
