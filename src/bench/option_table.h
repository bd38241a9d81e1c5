/* The workloads and their options. */
#pragma once

#include "bench/options.h"
#include "command/options.h"

#define AT(field) offsetof(struct bench_options, field)
#define BENCH_ABOUT                                                                                \
	"Any S3 server will do. Every byte read is verified, and the objects are deleted at the "  \
	"end."

enum {
	workload_count = 6
};

struct workload_text {
	const char *name, *summary;
	struct syntax syntax;
};

/* In the order of their bits. A field of the shape takes its terms from its first row. */
extern const struct workload_text workload_texts[workload_count];
