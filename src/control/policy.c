#include "control/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control/policy_file.h"

enum {
	/* A measure is unfamiliar once it has been too large this much longer than it has not. */
	unfamiliar_after_ms = 2000,
	unfamiliar_after_ticks_min = 2,
};

#define X(constant, name) name,
static const char *const measure_names[] = {MEASURES(X)};
#undef X

struct policy {
	struct policy_file file;
	struct window window;
	struct reading sum;
	uint64_t summed_ms;
	uint64_t strange_ticks[measure_count];
	bool has_decided;
	struct verdict verdict;
};

struct policy *policy_parse(struct str bytes, struct problem *problem)
{
	struct policy *policy = must_calloc(1, sizeof *policy);
	if (policy_file_parse(bytes, &policy->file, problem))
		return policy;
	free(policy);
	return NULL;
}

static struct policy *read_policy(int descriptor, struct problem *problem)
{
	struct stat status;
	if (fstat(descriptor, &status) || !S_ISREG(status.st_mode)) {
		problem_set(problem, "it is not a regular file");
		return NULL;
	}
	size_t size = 0, room = policy_file_size_max + 1;
	char *bytes = must_calloc(room, 1);
	ssize_t count;
	while ((count = read(descriptor, bytes + size, room - size)) > 0)
		size += count;
	struct policy *policy = NULL;
	if (count)
		problem_set(problem, "%s", strerror(errno));
	else
		policy = policy_parse((struct str){bytes, size}, problem);
	free(bytes);
	return policy;
}

static struct policy *find_policy(const char *name, struct problem *problem)
{
	for (const struct built_in_policy *known = built_in_policies; known->name; known++) {
		struct str file_name = str_from(known->name);
		if (str_equal_nocase(str_cut(&file_name, '.'), str_from(name)))
			return policy_parse(known->bytes, problem);
	}
	/* Opening a pipe would otherwise wait for its writer. */
	int descriptor = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (descriptor < 0) {
		problem_set(problem, "%s", strerror(errno));
		return NULL;
	}
	struct policy *policy = read_policy(descriptor, problem);
	close(descriptor);
	return policy;
}

struct policy *policy_open(const char *name, struct problem *problem)
{
	struct problem cause;
	struct policy *policy = find_policy(name, &cause);
	if (!policy)
		problem_set(problem, "cannot use the policy %.300s: %s", name, cause.text);
	return policy;
}

void policy_close(struct policy *policy)
{
	free(policy);
}

static const char *find_unfamiliar(struct policy *policy, const float *measures)
{
	uint64_t limit =
		max_u64(unfamiliar_after_ms / policy->file.tick_ms, unfamiliar_after_ticks_min);
	const char *name = NULL;
	for (enum measure i = 0; i < measure_count; i++) {
		uint64_t *ticks = &policy->strange_ticks[i];
		*ticks = measures[i] > policy->file.familiar_most[i]
		                 ? min_u64(*ticks + 1, 2 * limit)
		                 : less_u64(*ticks, 1);
		if (*ticks >= limit && !name)
			name = measure_names[i];
	}
	return name;
}

struct verdict policy_decide(struct policy *policy, const struct reading *reading)
{
	struct reading sum = *reading;
	for (enum flow i = 0; i < flow_count && policy->summed_ms; i++)
		sum.flows[i] += policy->sum.flows[i];
	policy->sum = sum;
	policy->summed_ms = (policy->summed_ms + control_tick_ms) % policy->file.tick_ms;
	if (!policy->summed_ms) {
		policy->verdict.unfamiliar =
			find_unfamiliar(policy, window_push(&policy->window, &sum));
		policy->verdict.wanted = encoder_choose(&policy->file.encoder, &policy->window);
		policy->has_decided = true;
	}
	return policy->has_decided ? policy->verdict : (struct verdict){reading->in_force};
}
