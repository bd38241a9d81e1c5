/* What comes of one tick: who sets the levers, to what, and which guard had a say. */
#pragma once

#include "control/choice.h"

/* X(constant, name). POLICY is one from a file. */
#define CONTROLLER_KINDS(X)                                                                        \
	X(STATIC, "static")                                                                        \
	X(HEURISTIC, "heuristic")                                                                  \
	X(PPO, "ppo")                                                                              \
	X(SAC, "sac")                                                                              \
	X(POLICY, "policy")

#define GUARDS(X)                                                                                  \
	X(NONE, NULL)                                                                              \
	X(UNFAMILIAR, "unfamiliar")                                                                \
	X(WORSE, "worse")                                                                          \
	X(SERVING, "serving")                                                                      \
	X(SHADOW, "shadow")

#define X(constant, name) CONTROLLER_##constant,
enum controller_kind {
	CONTROLLER_KINDS(X) controller_kind_count
};
#undef X
#define X(constant, name) GUARD_##constant,
enum guard {
	GUARDS(X) guard_count
};
#undef X

struct ruling {
	struct choice wanted;    /* by the chosen controller */
	struct choice next;      /* what the guards let through */
	enum controller_kind by; /* CONTROLLER_STATIC if the knobs are left alone */
	enum guard guard;
	char reason[96]; /* the guard's, or empty */
};

#define X(constant, name) name,
static inline const char *controller_kind_name(enum controller_kind kind)
{
	static const char *const names[] = {CONTROLLER_KINDS(X)};
	return names[kind];
}

/* NULL for GUARD_NONE. */
static inline const char *guard_name(enum guard guard)
{
	static const char *const names[] = {GUARDS(X)};
	return names[guard];
}
#undef X
