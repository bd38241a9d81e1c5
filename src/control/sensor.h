/* Takes a controller's readings from the telemetry. One plain thread uses a sensor. */
#pragma once

#include "control/reading.h"
#include "telemetry/usage.h"

struct store;
struct tier;

struct sensor {
	struct store *store;
	struct tier *tier;
	/* What stood at the end of the last reading. */
	uint64_t totals[flow_count];
	struct latencies serving;
};

/* What happened since the last call. It leaves `in_force` alone. */
void sensor_read(struct sensor *sensor, struct reading *reading);
