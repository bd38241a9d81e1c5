#include "control/heuristic.h"

struct choice heuristic_decide(struct heuristic *heuristic, const struct reading *reading)
{
	heuristic->save_bytes += reading->flows[FLOW_WRITTEN_BYTES];
	return reading->in_force;
}
