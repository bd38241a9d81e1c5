/* The control loop's part of /_stoker/metrics. Its labels come from fixed lists. */
#pragma once

#include "admin/call.h"

void admin_append_control_metrics(const struct admin_call *call, struct text *out);
