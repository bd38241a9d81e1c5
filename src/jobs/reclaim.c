#include "tier/reclaim.h"
#include "jobs/job.h"

enum {
	/* Lets deletes gather, so that a burst of them shares few commits. */
	pause_ms = 100,
	/* A reader that lets go of a deleted object, or a neighbour that frees space, wakes no one.
	 */
	interval_ms = 1000,
};

void job_reclaim(const struct job *job)
{
	struct upkeep upkeep = {job->store};
	do {
		job->signals->woken = false;
		upkeep_save_damage(&upkeep);
		tier_reclaim(job->tier, &upkeep, &job->signals->stopping);
	} while (job_rest(job, pause_ms, tier_room_is_wanted(job->tier)) &&
	         job_rest(job, interval_ms, &job->signals->woken));
	upkeep_save_damage(&upkeep);
}
