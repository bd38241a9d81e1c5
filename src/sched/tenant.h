/*
 * What a door calls for each request, once it knows the key. Here a key's limits are kept, and busy
 * keys of one class are held to their weights, whatever serves the bytes. Any fiber may call.
 *
 * The HTTP server does all this for a request that was passed to http_admit.
 */
#pragma once

#include "runtime/ticket.h"

enum {
	tenant_weight_max = 1000,
	tenant_bytes_per_second_min = 1024,
	tenant_wait_max_ms = 5000,
};

/* One request, on its fiber's stack. With a zeroed one, all calls but tenant_begin do nothing. */
struct tenant_visit {
	struct tenant *tenant;
	uint64_t began_ns, bytes, credit;
	uint64_t bytes_per_second; /* the limit when it last paid */
};

/*
 * Waits for the request's turn. False if that did not come within tenant_wait_max_ms: answer "slow
 * down". From here on the fiber runs, takes buffers and commits in the key's class and weight.
 */
yields bool tenant_begin(struct tenant_visit *visit, struct ticket ticket);

/* Before sending bytes, or after receiving them. It may wait, and never fails. */
yields void tenant_charge(struct tenant_visit *visit, uint64_t bytes);

/* The most to move at once, so that a limit is kept smoothly and the thread is soon free again. */
size_t tenant_step_bytes(const struct tenant_visit *visit);

/* Must follow a tenant_begin that succeeded, and zeroes the visit. */
void tenant_end(struct tenant_visit *visit);

struct tenant_terms {
	enum sched_class class;
	uint32_t weight;
	uint64_t bytes_per_second, requests_per_second; /* 0: no limit */
};

/* In force at once, also for requests under way. A tenant without terms has no limits. */
void tenant_set_terms(uint32_t number, struct tenant_terms terms);
void tenant_forget(uint32_t number);

/* Whether more than one tenant has terms. */
bool tenant_has_others(void);
