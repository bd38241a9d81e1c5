/*
 * The input is a count of edits to a built-in policy, the edits, and then readings of any bits. An
 * edited file is refused, or decides as the original does. Levels are always in range.
 */
#include <math.h>

#include "codec/safetensors.h"
#include "codec/tensor_format.h"
#include "control/policy.h"
#include "control/policy_file.h"
#include "fuzz.h"

enum {
	edit_size = 3, /* where, and the new byte */
	edits_max = 7,
	first_weights_size = 256,
	readings_max = 3,
};

static struct str edited(struct str original, struct str edits)
{
	struct str copy = fuzz_isolate(original);
	uint64_t reach = little_load((const uint8_t *)copy.data, safetensors_prefix_size) +
	                 first_weights_size;
	for (; edits.size >= edit_size; edits = str_skip(edits, edit_size))
		((char *)copy.data)[little_load((const uint8_t *)edits.data, 2) % reach] =
			edits.data[2];
	return copy;
}

static void compare(struct policy *policy, struct policy *original, struct str readings)
{
	for (size_t tick = 0; tick < readings_max && readings.size; tick++) {
		struct reading reading = {0};
		memcpy(&reading, readings.data, min_u64(readings.size, sizeof reading));
		readings = str_skip(readings, sizeof reading);
		struct verdict ours = policy_decide(policy, &reading);
		struct verdict theirs = policy_decide(original, &reading);
		for (enum lever i = 0; i < lever_count; i++)
			assert(fabsf(ours.wanted.levels[i]) <= 1 &&
			       ours.wanted.levels[i] == theirs.wanted.levels[i]);
	}
}

void fuzz_one(struct str input, struct arena *arena)
{
	(void)arena;
	if (!input.size)
		return;
	size_t edits_size = (size_t)(input.data[0] & edits_max) * edit_size;
	input = str_skip(input, 1);
	struct str file = built_in_policies[0].bytes;
	struct problem problem;
	struct policy *policy = policy_parse(edited(file, str_head(input, edits_size)), &problem);
	if (!policy) {
		assert(str_is_utf8(str_from(problem.text)) && !strpbrk(problem.text, "\n\033"));
		return;
	}
	struct policy *original = policy_parse(file, &problem);
	compare(policy, original, str_skip(input, edits_size));
	policy_close(original);
	policy_close(policy);
}
