/*
 * Holds the busy tenants of one class to their weights, wherever the bottleneck is: a drive, a
 * thread that only one of them uses, or the network. Its owner locks it and tells the time.
 *
 * A tenant's position is its service over its weight. No one may get far ahead of a *pacer*: a
 * tenant that lags because of the others. Whether it does, or is slow by itself, cannot be seen
 * from here, so it is tried. For a moment the others wait for it, or stop waiting, and the two
 * rates decide.
 */
#pragma once

#include "base/list.h"

enum {
	share_epoch_ms = 20,
	share_credit_ms = 300, /* the most that a laggard is owed, in time of the whole class */
};

/* Bytes a nanosecond: smoothed outside of trials, and within the last one. */
struct share_rates {
	double usual, tried;
};

/* A zeroed one with a weight is ready. */
struct share_member {
	uint32_t weight;

	struct list link;
	bool joined, paces;
	double position;
	uint64_t seen_ns;
	uint64_t bytes, busy_ns; /* of this epoch */
	unsigned steady_epochs;
	struct share_rates rates;
	double load;                 /* its requests under way, smoothed */
	uint64_t tried_ns, pause_ns; /* its last trial as a pacer, and the time to the next */
	double rate_when_tried;
};

struct share {
	bool gentle; /* trials only under heavy load, and seldom: they delay requests */

	struct list members;
	uint64_t epoch_began_ns;
	struct share_rates total;
	double total_when_tried;
	unsigned trial_epochs;          /* 0 outside of a trial */
	struct share_member *candidate; /* NULL if the trial is of having no pacers */
	double set_aside;               /* the candidate's lag */
	uint64_t tried_ns;
	bool held; /* someone has had to wait since the last trial */
};

void share_init(struct share *share, bool gentle);

/* If not, ask again in a millisecond. */
bool share_may_go(struct share *share, struct share_member *member, uint64_t now_ns);

/* Counts service, or with negative `bytes` returns some. `busy_ns` is time spent in a request. */
void share_count(struct share *share, struct share_member *member, int64_t bytes, uint64_t busy_ns,
                 uint64_t now_ns);
