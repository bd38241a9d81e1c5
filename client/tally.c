#include "tally.h"

#include <stdio.h>

void tally_s3(struct tally *tally, uint64_t bytes)
{
	tally->paths |= STOKER_PATH_S3;
	tally->bytes_s3 += bytes;
}

void tally_explain(struct tally *tally, struct str reason)
{
	if (reason.size && !atomic_exchange(&tally->has_reason, true))
		snprintf(tally->reason, sizeof(tally->reason), "%.*s", STR_ARG(reason));
}

bool tally_check_report(const struct stoker_report *report, struct failure *failure)
{
	return failure_check_struct(failure, "stoker_report", report, sizeof(*report));
}

void tally_report(const struct tally *tally, struct stoker_report *report)
{
	if (!report || report->struct_size < sizeof(*report))
		return;
	*report = (struct stoker_report){report->struct_size, tally->paths,    tally->bytes_asked,
	                                 tally->bytes_local,  tally->bytes_s3, tally->bytes_copied};
	memcpy(report->reason, tally->reason, sizeof(report->reason));
}
