/* Who waits for what, in order of weight. Pure functions of a span; finding.c has the words. */
#pragma once

#include <jansson.h>

#include "monitor/span.h"

struct finding {
	const struct span_tenant *tenant;
	const struct span_tenant *neighbour; /* or NULL */
	enum trouble trouble;                /* with a neighbour: where most of the time went */
	bool is_of_errors;                   /* and not of time */
	struct excess excess;
};

/* Who asks. Only the root key learns of other tenants, or of the drives' folders. */
struct viewer {
	bool root;
	uint32_t tenant;
	unsigned threads;                      /* of the server */
	const char *folders[store_drives_max]; /* by number; NULL where unknown */
};

/* `verdict`, `summary`, `seconds`, `tenants` and `findings`, as in docs/monitoring.md. */
json_t *diagnose(const struct span *span, const struct viewer *viewer);

json_t *finding_describe(const struct finding *finding, const struct span *span,
                         const struct viewer *viewer);
