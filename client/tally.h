/* Gathers a call's `stoker_report` from its threads. A zeroed tally is empty. */
#pragma once

#include <stdatomic.h>

#include "failure.h"

struct tally {
	atomic_uint paths;
	_Atomic uint64_t bytes_asked, bytes_local, bytes_s3, bytes_copied;
	atomic_bool has_reason;
	char reason[sizeof(((struct stoker_report *)NULL)->reason)];
};

void tally_s3(struct tally *tally, uint64_t bytes);

/* The first reason is kept. */
void tally_explain(struct tally *tally, struct str reason);

/* `report` may be NULL. Only a report that passes the check is written to. */
bool tally_check_report(const struct stoker_report *report, struct failure *failure);
void tally_report(const struct tally *tally, struct stoker_report *report);
