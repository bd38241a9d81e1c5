#include "jobs/job.h"
#include "store/upkeep.h"

enum {
	/* Lets deletes gather, so that a burst of them shares few commits. */
	pause_ms = 100,
	/* A reader that lets go of a deleted object, or a neighbour that frees space, wakes no one.
	 */
	interval_ms = 1000,
};

/* Returns whether there is more to do. Files go first: on a full drive, the rest needs their space.
 */
static bool reclaim_slice(struct tier *tier, struct upkeep *upkeep, bool *garbage, bool *packs)
{
	*garbage = *garbage && upkeep_collect_garbage(upkeep);
	if (upkeep_remove_files(upkeep))
		return true;
	upkeep_restock(upkeep);
	if (*garbage || !*packs)
		return *garbage;
	*packs = upkeep_compact(upkeep);
	*garbage = *packs && tier_make_room_at_once(tier);
	return *packs;
}

static void reclaim_round(const struct job *job, struct upkeep *upkeep)
{
	bool garbage = true, packs = true;
	while (!job->signals->stopping && reclaim_slice(job->tier, upkeep, &garbage, &packs))
		;
}

void job_reclaim(const struct job *job)
{
	struct upkeep upkeep = {job->store};
	do {
		job->signals->woken = false;
		upkeep_save_damage(&upkeep);
		do
			reclaim_round(job, &upkeep);
		while (!job->signals->stopping && tier_make_room(job->tier));
	} while (job_rest(job, pause_ms, tier_room_is_wanted(job->tier)) &&
	         job_rest(job, interval_ms, &job->signals->woken));
	upkeep_save_damage(&upkeep);
}
