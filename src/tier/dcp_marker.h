/* DCP's marker names its shards, so one that is ahead of them can be told for certain. */
#pragma once

#include "store/checkpoint_rows.h"
#include "tier/tier.h"

struct dcp_verdict {
	bool names_shards;
	bool lacks_one; /* it is missing, or stale */
};

yields enum status dcp_marker_verify(struct tier *tier, const struct checkpoint *checkpoint,
                                     struct dcp_verdict *verdict);
