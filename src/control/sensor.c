#include "control/sensor.h"

#include "base/clock.h"
#include "runtime/account.h"
#include "store/health.h"
#include "telemetry/telemetry.h"
#include "tier/room.h"

static void skip_tenant(const struct tally_tenant *tenant, const struct tally *tally, void *context)
{
	(void)tenant;
	(void)tally;
	(void)context;
}

/* Times are in nanoseconds. The admin door opens no one's books, so it is in none of these. */
static void take_totals(uint64_t totals[flow_count], const struct tally classes[class_count])
{
	struct usage jobs = classes[CLASS_TRAINING].usage;
	usage_add(&jobs, &classes[CLASS_BACKGROUND].usage);
	totals[FLOW_SECONDS] = clock_steady_ns();
	totals[FLOW_READS] = jobs.counts[USAGE_READS];
	totals[FLOW_READ_BYTES] = jobs.counts[USAGE_SENT_BYTES];
	totals[FLOW_WRITTEN_BYTES] = jobs.counts[USAGE_RECEIVED_BYTES];
	totals[FLOW_BACKING_WAIT_S] = jobs.spent_ns[WAIT_BACKING];
	totals[FLOW_ROOM_WAIT_S] = jobs.spent_ns[WAIT_ROOM];
	totals[FLOW_DRIVE_WAIT_S] = jobs.spent_ns[WAIT_DRIVE] + jobs.spent_ns[WAIT_DRIVE_QUEUE] +
	                            jobs.spent_ns[WAIT_COMMIT];
	totals[FLOW_SEQUENTIAL_READS] = telemetry_counter(COUNTER_SEQUENTIAL_READS) +
	                                telemetry_counter(COUNTER_ORDERED_READS);
	totals[FLOW_HIT_BYTES] = telemetry_counter(COUNTER_TIER_HIT_BYTES);
	totals[FLOW_MISS_BYTES] = telemetry_counter(COUNTER_TIER_MISS_BYTES);
	totals[FLOW_FETCHED_BYTES] = telemetry_counter(COUNTER_FETCHED_BYTES);
	totals[FLOW_DRAINED_BYTES] = telemetry_counter(COUNTER_DRAINED_BYTES);
	totals[FLOW_SERVING_REQUESTS] = classes[CLASS_SERVING].usage.counts[USAGE_REQUESTS];
}

static bool is_time(enum flow flow)
{
	return flow == FLOW_SECONDS || flow == FLOW_BACKING_WAIT_S || flow == FLOW_ROOM_WAIT_S ||
	       flow == FLOW_DRIVE_WAIT_S;
}

static double advance_p99_s(struct latencies *mark, const struct latencies *now)
{
	struct latencies gain = {0};
	for (size_t i = 0; i < latency_bin_count; i++)
		gain.bins[i] = now->bins[i] - mark->bins[i];
	*mark = *now;
	return (double)latencies_percentile_ns(&gain, 99) / 1e9;
}

void sensor_read(struct sensor *sensor, struct reading *reading)
{
	struct tally classes[class_count];
	uint64_t totals[flow_count];
	accounts_gather();
	/* The other periods are the monitor's: reading one starts it anew. */
	tally_read(TALLY_EVER, classes, skip_tenant, NULL);
	take_totals(totals, classes);
	for (enum flow i = 0; i < flow_count; i++) {
		reading->flows[i] =
			(double)(totals[i] - sensor->totals[i]) / (is_time(i) ? 1e9 : 1);
		sensor->totals[i] = totals[i];
	}

	struct room_totals backed = room_totals(sensor->tier);
	struct store_fill fill = store_report_fill(sensor->store);
	reading->stocks[STOCK_DIRTY_BYTES] = (double)backed.dirty_bytes;
	reading->stocks[STOCK_CACHED_BYTES] = (double)backed.cached_bytes;
	reading->stocks[STOCK_FREE_BYTES] = (double)(fill.capacity_bytes - fill.used_bytes);
	reading->stocks[STOCK_CAPACITY_BYTES] = (double)fill.capacity_bytes;
	reading->stocks[STOCK_SERVING_P99_S] =
		advance_p99_s(&sensor->serving, &classes[CLASS_SERVING].latencies);
}
