/* What a policy's file holds. docs/trainer.md has the format. Parsing is safe on any input. */
#pragma once

#include "base/status.h"
#include "base/str.h"
#include "control/encoder.h"

enum {
	policy_format = 1,
	policy_file_size_max = 1 << 20,
	policy_tick_ms_max = 600 * 1000,
};

struct policy_file {
	uint64_t tick_ms;                   /* a multiple of control_tick_ms */
	float familiar_most[measure_count]; /* a larger measure is unlike the training data */
	struct encoder encoder;
};

bool policy_file_parse(struct str bytes, struct policy_file *file, struct problem *problem);

/* Those of policies/, made by cmake/embed.cmake. The last has no name. */
extern const struct built_in_policy {
	const char *name;
	struct str bytes;
} built_in_policies[];
