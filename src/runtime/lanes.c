#include "runtime/lanes.h"

#include "base/clock.h"
#include "runtime/worker.h"

enum {
	/* Fewer blocks take less time than meeting would. */
	job_blocks_min = 32,
	/* Between two looks at the clock: about as long as the shortest slice in use. */
	step_blocks = 256,
	/* One turn collects the sockets that have bytes, and in the next their fibers run. */
	quiet_turns_max = 2,
	company_memory_ms = 20,
};

struct job {
	struct digest_lane lane;
	struct account *account;
	struct list link;
};

struct meeting {
	struct list jobs; /* with blocks left, the oldest first */
	size_t count;
	uint64_t changes; /* arrivals and departures */
	uint64_t steps;
	uintptr_t last_fiber;
	uint64_t company_until_ms;
};

static _Thread_local struct meeting md5_meeting, sha256_meeting;
static _Thread_local struct lanes_totals totals;

static void arrive(struct meeting *meeting, struct job *job)
{
	if (!meeting->count++)
		list_init(&meeting->jobs);
	list_append(&meeting->jobs, &job->link);
	meeting->changes++;
	uintptr_t fiber = (uintptr_t)this_worker->running;
	if (meeting->last_fiber && meeting->last_fiber != fiber)
		meeting->company_until_ms = this_worker->now_ms + company_memory_ms;
	meeting->last_fiber = fiber;
}

static bool has_room_for_company(const struct meeting *meeting, enum checksum_kind kind)
{
	return (meeting->count > 1 || this_worker->now_ms < meeting->company_until_ms) &&
	       meeting->count < digest_method_for(kind, digest_lanes_max)->lanes_max;
}

/* Each job's share counts as its CPU time, and the rest as waiting for the thread. */
static void share_time(struct job *const jobs[], size_t count, uint64_t began_ns)
{
	uint64_t ended_ns = clock_steady_ns();
	for (size_t i = 0; i < count; i++) {
		account_turn(jobs[i]->account, WAIT_CPU, began_ns);
		account_turn(jobs[i]->account, WAIT_THREAD,
		             began_ns + (ended_ns - began_ns) / count);
	}
	account_turn(jobs[0]->account, WAIT_CPU, ended_ns);
}

static void step(struct meeting *meeting, enum checksum_kind kind, struct job *own)
{
	const struct digest_method *method = digest_method_for(kind, meeting->count);
	struct job *jobs[digest_lanes_max] = {own};
	struct digest_lane *lanes[digest_lanes_max] = {&own->lane};
	size_t count = 1, blocks = min_u64(own->lane.blocks, step_blocks);
	list_for_each (link, &meeting->jobs) {
		struct job *job = CONTAINER_OF(link, struct job, link);
		if (count == method->lanes_max)
			break;
		if (job == own)
			continue;
		jobs[count] = job;
		lanes[count++] = &job->lane;
		blocks = min_u64(blocks, job->lane.blocks);
	}

	uint64_t began_ns = clock_steady_ns();
	digest_run(method, lanes, count, blocks);
	if (count > 1)
		share_time(jobs, count, began_ns);
	meeting->steps++;
	totals.blocks += count * blocks;
	totals.passes += blocks;
	for (size_t i = 0; i < count; i++) {
		if (jobs[i]->lane.blocks)
			continue;
		list_remove(&jobs[i]->link);
		meeting->count--;
		meeting->changes++;
	}
}

/* False if others hashed meanwhile and left the job out, as when too few for the lanes. */
static yields bool pass_turn(const struct meeting *meeting, const struct job *job)
{
	uint64_t steps = meeting->steps;
	size_t blocks = job->lane.blocks;
	/* Unlike fiber_yield, this is not charged as a whole slice. */
	fiber_wake(this_worker->running);
	fiber_suspend(WAIT_THREAD);
	return meeting->steps == steps || job->lane.blocks < blocks;
}

/*
 * While lanes are free and jobs come and go, the fiber passes its turn: one that has just finished
 * will be back with its next bytes. The lanes bound the arrivals, and a departure is progress,
 * or else the end of the waiting.
 */
static yields void attend(struct meeting *meeting, enum checksum_kind kind, struct job *job)
{
	arrive(meeting, job);
	uint64_t seen = meeting->changes;
	for (unsigned quiet_turns = 0; job->lane.blocks;) {
		if (seen != meeting->changes)
			quiet_turns = 0;
		seen = meeting->changes;
		if (quiet_turns < (this_worker->ready.count ? quiet_turns_max : 1) &&
		    has_room_for_company(meeting, kind) && pass_turn(meeting, job)) {
			quiet_turns++;
		} else {
			quiet_turns = quiet_turns_max;
			step(meeting, kind, job);
			fiber_be_fair();
		}
	}
}

yields void lanes_update(struct digest *digest, const void *data, size_t size)
{
	if (!this_worker || !digest->kind || size / digest_block_size <= job_blocks_min) {
		digest_update(digest, data, size);
		return;
	}
	struct job job = {digest_defer(digest, data, size), this_worker->running->account};
	attend(digest->kind == CHECKSUM_MD5 ? &md5_meeting : &sha256_meeting, digest->kind, &job);
	/* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): its last step has unlinked it */
}

struct lanes_totals lanes_totals(void)
{
	return totals;
}
