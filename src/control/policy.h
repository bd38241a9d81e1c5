/*
 * A frozen learned policy: a window of telemetry and a Transformer encoder over it. One thread at
 * a time may use a policy.
 */
#pragma once

#include "base/status.h"
#include "base/str.h"
#include "control/reading.h"

struct policy;

/* From a safetensors file's bytes, which are not needed afterwards. NULL if it is refused. */
struct policy *policy_parse(struct str bytes, struct problem *problem);

/* "ppo" or "sac", which are built in, or the path of a file. */
struct policy *policy_open(const char *name, struct problem *problem);
void policy_close(struct policy *policy);

struct verdict {
	struct choice wanted;
	/* The name of a feature that has for some time been unlike the training data, or NULL. */
	const char *unfamiliar;
};

/* At every tick. A policy whose own tick is longer sums the readings, and repeats its verdict. */
struct verdict policy_decide(struct policy *policy, const struct reading *reading);
