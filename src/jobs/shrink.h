/* Asks the shrink job to do a bucket's work now, and at full speed. Any fiber or thread may call.
 */
#pragma once

#include "jobs/jobs.h"
#include "store/shrink.h"

struct shrink_report {
	bool done;
	enum status status; /* once it is done */
	struct shrink_tally tally;
};

/* STATUS_TOO_MANY while the job has as many requests as it keeps. */
enum status jobs_request_shrink(struct jobs *jobs, uint64_t bucket_id, struct str prefix,
                                uint64_t *ticket);

/*
 * A request that is not asked after for some seconds is dropped, and its work left to the
 * background. That, a restart and a report that it is done all lead to STATUS_NOT_FOUND.
 */
enum status jobs_report_shrink(struct jobs *jobs, uint64_t ticket, struct shrink_report *report);
