/* What `check` and `export` print: each finding as it comes, progress on a terminal, then totals.
 */
#pragma once

#include <jansson.h>

#include "repair/repair.h"

struct findings {
	bool json;

	uint64_t counts[finding_kind_count], total;
	uint64_t progress_ms;
	bool progress_shown;
};

struct repair_observer findings_begin(struct findings *findings);

/* Completes the JSON object, if that is what is printed. `problem` is NULL unless the run failed.
 */
void findings_end(struct findings *findings, const struct repair_summary *summary,
                  const struct problem *problem);

/* Bytes that are not UTF-8 are read as Latin-1, as HTTP headers are. */
json_t *findings_json_string(struct str text);
