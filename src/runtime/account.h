/*
 * Where a request's time goes. A door opens an account on the request's fiber, and from then on the
 * runtime books each nanosecond to one `enum wait`: whoever suspends the fiber names the reason.
 *
 * It uses the times that the run queue reads anyway, and each thread keeps books of its own, so a
 * request takes no lock and shares no cache line. On a plain thread only account_drive counts.
 */
#pragma once

#include "base/list.h"
#include "runtime/tally.h"

struct account {
	uint64_t id;
	struct tally_tenant tenant; /* number 0 until it is identified, and in no one's books */
	struct usage usage;
	uint64_t began_ns, until_ns; /* `usage.spent_ns` sums to their difference */

	/* The runtime's own. */
	enum wait wait;
	struct usage booked;
	struct list link;
};

/* The request counts from when its fiber last became ready, or else from the end of the last. */
void account_open(struct account *account);
void account_close(struct account *account);

/* These three are about the calling fiber's account, and do nothing if it has none. */
void account_identify(struct ticket ticket, struct str name);
void account_count(enum usage_count count, uint64_t amount);
uint64_t account_id(void);

/* One I/O at a drive, whether or not a request waits for it. */
void account_drive(struct ticket ticket, enum usage_count direction, uint64_t bytes,
                   uint64_t duration_ns);

/* Brings runtime/tally.h up to date, also with the time so far of requests that are under way. */
yields void accounts_gather(void);

/* Before the runtime starts. From then on accounts have only their id and their two times. */
void accounts_turn_off(void);
bool accounts_are_kept(void);
