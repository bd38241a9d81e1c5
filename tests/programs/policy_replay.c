/*
 * usage: policy_replay POLICY < READINGS
 *
 * Each line of input is a tick: the flows, stocks and levels of reading.h. Each line of output is
 * the wanted levels and the unfamiliar feature. The time that ticks took goes to standard error.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "control/policy.h"

static bool read_tick(struct reading *reading)
{
	char line[4096], *next = line;
	if (!fgets(line, sizeof line, stdin))
		return false;
	for (enum flow i = 0; i < flow_count; i++)
		reading->flows[i] = strtod(next, &next);
	for (enum stock i = 0; i < stock_count; i++)
		reading->stocks[i] = strtod(next, &next);
	for (enum lever i = 0; i < lever_count; i++)
		reading->in_force.levels[i] = strtof(next, &next);
	return true;
}

int main(int count, char **arguments)
{
	struct problem problem = {"usage: policy_replay POLICY < READINGS"};
	struct policy *policy = count == 2 ? policy_open(arguments[1], &problem) : NULL;
	if (!policy) {
		fprintf(stderr, "%s\n", problem.text);
		return 1;
	}
	uint64_t ticks = 0, total_ns = 0, longest_ns = 0;
	for (struct reading reading; read_tick(&reading); ticks++) {
		uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		struct verdict verdict = policy_decide(policy, &reading);
		uint64_t took_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
		total_ns += took_ns;
		longest_ns = max_u64(longest_ns, took_ns);
		for (enum lever i = 0; i < lever_count; i++)
			printf("%.7f ", verdict.wanted.levels[i]);
		puts(verdict.unfamiliar ? verdict.unfamiliar : "-");
	}
	fprintf(stderr, "a tick took %.1f us of CPU on average, and %.1f us at most\n",
	        (double)total_ns / 1e3 / (double)max_u64(ticks, 1), (double)longest_ns / 1e3);
	policy_close(policy);
	return 0;
}
