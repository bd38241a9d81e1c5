#include "control/controller.h"

#include <stdlib.h>
#include <unistd.h>

#include "control/guards.h"
#include "control/heuristic.h"

struct controller {
	struct controller_setup setup;
	struct heuristic heuristic;
	struct policy *policy; /* or NULL */
	struct guards guards;
};

enum controller_kind controller_kind_of(struct str name)
{
	enum controller_kind kind = 0;
	while (kind < CONTROLLER_POLICY &&
	       !str_equal_nocase(str_trim(name), str_from(controller_kind_name(kind))))
		kind++;
	return kind;
}

bool controller_check(const char *name, bool shadow, struct problem *problem)
{
	enum controller_kind kind = controller_kind_of(str_from(name));
	if (shadow && kind == CONTROLLER_STATIC)
		return problem_set(problem, "static decides nothing, so it has no shadow mode");
	if (kind != CONTROLLER_POLICY)
		return true;
	if (strlen(name) > controller_file_size_max)
		return problem_set(problem, "a policy file's path has at most 1,024 bytes");
	if (!strpbrk(name, "/.") && access(name, F_OK))
		return problem_set(
			problem,
			"there is no controller \"%s\": expected static, heuristic, ppo, "
			"sac or a policy file",
			name);
	return true;
}

struct controller *controller_open(const char *name, bool shadow, struct problem *problem)
{
	enum controller_kind kind = controller_kind_of(str_from(name));
	if (!controller_check(name, shadow, problem))
		return NULL;
	struct policy *policy = NULL;
	if (kind > CONTROLLER_HEURISTIC) {
		policy = policy_open(kind == CONTROLLER_POLICY ? name : controller_kind_name(kind),
		                     problem);
		if (!policy)
			return NULL;
	}
	struct controller *controller = must_calloc(1, sizeof(*controller));
	controller->setup.kind = kind;
	controller->setup.shadow = shadow;
	controller->guards = (struct guards){kind, shadow};
	controller->policy = policy;
	if (kind == CONTROLLER_POLICY)
		memcpy(controller->setup.file, name, strlen(name) + 1);
	return controller;
}

void controller_close(struct controller *controller)
{
	if (controller && controller->policy)
		policy_close(controller->policy);
	free(controller);
}

const struct controller_setup *controller_setup(const struct controller *controller)
{
	return &controller->setup;
}

struct ruling controller_decide(struct controller *controller, const struct reading *reading)
{
	struct choice fallback = controller->setup.kind == CONTROLLER_STATIC
	                                 ? reading->in_force
	                                 : heuristic_decide(&controller->heuristic, reading);
	struct verdict verdict = controller->policy ? policy_decide(controller->policy, reading)
	                                            : (struct verdict){fallback};
	return guards_rule(&controller->guards, reading, verdict, fallback);
}
