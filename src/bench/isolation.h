/* What the two modes of the isolation workload share: two teams of workers, and what they move. */
#pragma once

#include <stdatomic.h>

#include "bench/workload.h"

enum {
	team_count = 2
};

/* Objects of one size, which are written whole and read in pieces. */
struct pile {
	uint64_t first_object, count, object_size;
	struct checksum *checksums;
	atomic_uint_fast64_t next;
};

struct isolation {
	const struct bench *bench;
	struct crew *crew; /* the favoured tenant's workers come first */
	unsigned team_sizes[team_count];
	struct pile dataset;
};

/* Takes the checksums, so that no one has to while it is timed. Always call pile_close. */
bool pile_open(struct pile *pile, const struct isolation *isolation, uint64_t first_object,
               uint64_t bytes);
void pile_close(struct pile *pile);

/* Each takes the next object that no other worker has taken, until none is left. */
void pile_write(struct pile *pile, const struct isolation *isolation, struct worker *worker);
void pile_read_whole(struct pile *pile, const struct isolation *isolation, struct worker *worker);

/* Reads piece number `turn` of an order in which each comes once, and never after its neighbour. */
bool pile_read_piece(const struct pile *pile, const struct isolation *isolation,
                     struct worker *worker, uint64_t turn);

bool isolation_run_burst(struct isolation *isolation);
bool isolation_run_weights(struct isolation *isolation);

/* The rules of the verdicts. */
uint64_t isolation_allowed_ns(uint64_t idle_p99_ns);
bool isolation_keeps_speed(double share);
bool isolation_keeps_weights(double ratio);
