/*
 * The process's usage by class and by tenant. The threads post to it, seldom; any thread may read.
 * It keeps tenants apart as far as its places go, and sums the rest under TALLY_OTHERS.
 */
#pragma once

#include "base/str.h"
#include "runtime/ticket.h"
#include "telemetry/usage.h"

enum {
	tally_places = 256,
	tally_name_size_max = 64,
};

/* No key can have these names. */
#define TALLY_UPKEEP "(upkeep)"
#define TALLY_OTHERS "(others)"
#define TALLY_OTHERS_NUMBER UINT32_MAX

enum tally_period {
	TALLY_FINE,
	TALLY_COARSE,
	TALLY_EVER,
	tally_period_count
};

struct tally_tenant {
	uint32_t number;
	enum sched_class class;
	char name[tally_name_size_max + 1]; /* empty if only its drive traffic was seen */
};

struct tally {
	struct usage usage;
	struct latencies latencies;
};

/* `latencies` may be NULL. */
void tally_post(const struct tally_tenant *tenant, const struct usage *usage,
                const struct latencies *latencies);

/* Runs under the lock, for each tenant that used anything in the period. */
typedef void tally_visitor(const struct tally_tenant *tenant, const struct tally *tally,
                           void *context);

/* Any period but TALLY_EVER starts anew, so each of those has one reader. */
void tally_read(enum tally_period period, struct tally classes[class_count], tally_visitor *visit,
                void *context);
