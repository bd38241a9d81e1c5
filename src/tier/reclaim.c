#include "tier/reclaim.h"

/* Returns whether there is more to do. Files go first: on a full drive, the rest needs their space.
 */
static yields bool reclaim_slice(struct tier *tier, struct upkeep *upkeep, bool *garbage,
                                 bool *packs)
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

yields void tier_reclaim(struct tier *tier, struct upkeep *upkeep, const atomic_bool *stopping)
{
	do {
		bool garbage = true, packs = true;
		while (!*stopping && reclaim_slice(tier, upkeep, &garbage, &packs))
			;
	} while (!*stopping && tier_make_room(tier));
}
