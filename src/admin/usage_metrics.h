#pragma once

#include "admin/call.h"

/* Appends requests, latency and time by cause, by class and for the tenants that the key may see.
 */
yields void admin_append_usage_metrics(struct admin_call *call, struct text *out);
