/* A simulated drive that does one I/O after another, in simulated time. */
#include "unit.h"

#include <string.h>

#include "sched/sched.h"
#include "sched/steer.h"
#include "telemetry/knobs.h"

#define US UINT64_C(1000)
#define SECOND UINT64_C(1000000000)

enum {
	streams = 48,
	read_interval_us = 2003,
	overhead_us = 100, /* of each I/O, beside the others */
};

struct stream {
	struct sched_turn turn;
	uint64_t started_ns, ends_ns; /* the second is 0 unless it is at the drive */
	bool flushing;
};

static struct {
	struct sched_queue *queue;
	uint64_t now_ns, busy_until_ns, bytes_per_us;
	/* With these, it has a volatile cache and does nothing else while it flushes. */
	uint64_t flush_us, flush_bytes_per_us, cached_bytes;
	struct stream streams[streams + 1]; /* the last is the serving reader */
} drive;

struct outcome {
	uint64_t bytes[3]; /* by tenant */
	uint64_t reads, late_reads, flushes;
};

static void start(struct sched_turn *turn)
{
	struct stream *stream = CONTAINER_OF(turn, struct stream, turn);
	drive.busy_until_ns =
		max_u64(drive.busy_until_ns, drive.now_ns) + turn->bytes * US / drive.bytes_per_us;
	drive.cached_bytes += turn->direction == SCHED_WRITE ? turn->bytes : 0;
	stream->started_ns = drive.now_ns;
	stream->ends_ns = drive.busy_until_ns + overhead_us * US;
}

static void flush(struct stream *stream)
{
	stream->flushing = true;
	stream->started_ns = stream->ends_ns = drive.now_ns;
	if (drive.flush_us)
		stream->ends_ns = drive.busy_until_ns =
			max_u64(drive.busy_until_ns, drive.now_ns) + drive.flush_us * US +
			drive.cached_bytes * US / drive.flush_bytes_per_us;
	drive.cached_bytes = 0;
}

static void ask(struct stream *stream, struct ticket ticket, enum sched_direction direction)
{
	uint64_t window = min_u64(sched_window_bytes(drive.queue, drive.now_ns), GIB);
	uint64_t bytes =
		ticket.class == CLASS_SERVING ? 64 * KIB : min_u64(steer_io_bytes(window), MIB);
	*stream = (struct stream){{ticket, direction, bytes, start}};
	if (sched_enter(drive.queue, &stream->turn, drive.now_ns))
		start(&stream->turn);
}

/* Tenant 1 has a weight of 3 and a sixth of the streams. */
static void begin(uint64_t bytes_per_us, enum sched_direction direction)
{
	knobs_reset();
	memset(&drive, 0, sizeof(drive));
	drive.queue = sched_queue_create();
	drive.bytes_per_us = bytes_per_us;
	ask(&drive.streams[streams], (struct ticket){0, CLASS_SERVING}, SCHED_READ);
	drive.now_ns = drive.streams[streams].ends_ns;
	sched_leave(drive.queue, &drive.streams[streams].turn, 0, drive.now_ns);
	drive.streams[streams].ends_ns = 0;
	for (size_t i = 0; i < streams; i++)
		ask(&drive.streams[i],
		    i % 6 ? (struct ticket){2, CLASS_TRAINING}
		          : (struct ticket){1, CLASS_TRAINING, 3},
		    direction);
}

static struct stream *next_to_end(void)
{
	struct stream *next = NULL;
	for (struct stream *stream = drive.streams; stream <= drive.streams + streams; stream++)
		if (stream->ends_ns && (!next || stream->ends_ns < next->ends_ns))
			next = stream;
	return next;
}

static void end(struct stream *stream, struct outcome *outcome)
{
	if (stream->flushing) {
		outcome->flushes++;
		sched_flushed(drive.queue, stream->started_ns, drive.now_ns);
	} else {
		outcome->bytes[stream->turn.ticket.tenant] += stream->turn.bytes;
		sched_leave(drive.queue, &stream->turn, stream->started_ns, drive.now_ns);
	}
	if (stream->turn.flushes && !stream->flushing)
		flush(stream);
	else if (stream->turn.ticket.class != CLASS_SERVING)
		ask(stream, stream->turn.ticket, stream->turn.direction);
}

static struct outcome run(uint64_t duration_ns, bool serving)
{
	struct outcome outcome = {0};
	struct stream *reader = &drive.streams[streams];
	uint64_t quiet_ns = 64 * KIB * US / drive.bytes_per_us + overhead_us * US;
	uint64_t next_read_ns = drive.now_ns;
	for (uint64_t end_ns = drive.now_ns + duration_ns; drive.now_ns < end_ns;) {
		struct stream *next = next_to_end();
		if (serving && !reader->ends_ns && next_read_ns < next->ends_ns) {
			drive.now_ns = max_u64(drive.now_ns, next_read_ns);
			next_read_ns = drive.now_ns + read_interval_us * US;
			ask(reader, (struct ticket){0, CLASS_SERVING}, SCHED_READ);
			assert_true(reader->ends_ns); /* it never waits for the others' window */
			continue;
		}
		drive.now_ns = next->ends_ns;
		next->ends_ns = 0;
		end(next, &outcome);
		if (next != reader)
			continue;
		outcome.reads++;
		outcome.late_reads += drive.now_ns - reader->started_ns > 2 * quiet_ns + 1000 * US;
	}
	return outcome;
}

static uint64_t percent_of_drive(struct outcome outcome, uint64_t duration_ns)
{
	return 100 * (outcome.bytes[1] + outcome.bytes[2]) /
	       (duration_ns / US * drive.bytes_per_us);
}

static void the_window_finds_each_drives_own_depth(void **state)
{
	(void)state;
	static const uint64_t speeds[] = {1000, 3000, 14000};
	for (size_t i = 0; i < 2 * COUNT_OF(speeds); i++) {
		begin(speeds[i / 2], i % 2 ? SCHED_READ : SCHED_WRITE);
		run(3 * SECOND, true);
		struct outcome outcome = run(2 * SECOND, true);
		assert_in_range(outcome.late_reads, 0, outcome.reads / 100);
		assert_in_range(percent_of_drive(outcome, 2 * SECOND), 85, 100);
		assert_in_range(sched_window_bytes(drive.queue, drive.now_ns) / drive.bytes_per_us,
		                350, 1000);
		sched_queue_destroy(drive.queue);
	}
}

static void the_window_follows_a_drive_that_slows_down(void **state)
{
	(void)state;
	begin(14000, SCHED_WRITE);
	run(3 * SECOND, true);
	drive.bytes_per_us = 2000;
	run(SECOND / 10, true);
	assert_int_equal(run(SECOND, true).late_reads, 0);
	sched_queue_destroy(drive.queue);
}

static void training_gets_the_whole_drive_once_no_one_is_serving(void **state)
{
	(void)state;
	begin(3000, SCHED_WRITE);
	run(SECOND, true);
	run(SECOND + SECOND / 10, false);
	assert_int_equal(sched_window_bytes(drive.queue, drive.now_ns), UINT64_MAX);
	uint64_t in_flight = 0;
	for (size_t i = 0; i < streams; i++)
		in_flight += drive.streams[i].ends_ns ? drive.streams[i].turn.bytes : 0;
	assert_int_equal(in_flight, knob(KNOB_DRIVE_WRITE_BYTES));
	sched_queue_destroy(drive.queue);
}

static void a_drive_too_slow_for_the_target_still_moves_training_by_weight(void **state)
{
	(void)state;
	begin(200, SCHED_WRITE);
	struct outcome outcome = run(5 * SECOND, true);
	assert_in_range(percent_of_drive(outcome, 5 * SECOND), 80, 100);
	assert_in_range(100 * outcome.bytes[1] / max_u64(outcome.bytes[2], 1), 290, 310);
	sched_queue_destroy(drive.queue);
}

static void a_cache_whose_flush_stops_reads_is_kept_nearly_empty(void **state)
{
	(void)state;
	begin(3000, SCHED_WRITE);
	drive.flush_us = 50;
	drive.flush_bytes_per_us = 1500;
	run(SECOND, true);
	struct outcome outcome = run(2 * SECOND, true);
	assert_in_range(outcome.late_reads, 0, outcome.reads / 100);
	assert_in_range(drive.cached_bytes, 0, 2 * MIB);
	assert_in_range(percent_of_drive(outcome, 2 * SECOND), 22, 33); /* a third is all of it */
	run(SECOND + SECOND / 10, false);
	assert_int_equal(run(SECOND, false).flushes, 0);
	sched_queue_destroy(drive.queue);
}

static void early_flushes_end_where_each_is_slow_however_small(void **state)
{
	(void)state;
	begin(3000, SCHED_WRITE);
	drive.flush_us = 5000;
	drive.flush_bytes_per_us = 1000000;
	assert_in_range(run(SECOND, true).flushes, 1, 50);
	assert_in_range(percent_of_drive(run(SECOND, true), SECOND), 85, 100);
	sched_queue_destroy(drive.queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_window_finds_each_drives_own_depth),
		cmocka_unit_test(the_window_follows_a_drive_that_slows_down),
		cmocka_unit_test(training_gets_the_whole_drive_once_no_one_is_serving),
		cmocka_unit_test(a_drive_too_slow_for_the_target_still_moves_training_by_weight),
		cmocka_unit_test(a_cache_whose_flush_stops_reads_is_kept_nearly_empty),
		cmocka_unit_test(early_flushes_end_where_each_is_slow_however_small),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
