/*
 * A backing store in memory that fails on request. Any thread may call. It ends the process if the
 * tiers break a rule of backing/backing.h, or hand it bytes that differ from their own CRC.
 */
#pragma once

#include "store/fixture.h"
#include "tier/tier.h"

enum {
	fake_count = 2
};

struct fake;

/* Empties every fake, and mends it. No backing may be open. */
void fakes_reset(void);
/* Removes its objects and leftovers. */
void fake_wipe(struct fake *fake);
struct fake *fake_at(size_t number);
const char *fake_url(const struct fake *fake);

/* For tier_options. */
struct backing *fake_open(const struct backing_config *config, struct problem *problem);

struct fake_habits {
	bool down;
	bool honours_conditions;
	const char *refused_prefix; /* of keys that cannot be put or deleted; NULL for none */
	unsigned lost_answers; /* so many puts and deletes take effect and then report an outage */
	size_t page_size_max;  /* 0 for as much as is asked for */
};

struct fake_habits fake_habits(struct fake *fake);
void fake_set_habits(struct fake *fake, struct fake_habits habits);
void fake_set_down(struct fake *fake, bool down);

/* What a listing shows for these bytes. */
struct etag fake_etag_of(struct content content);

/* What another node does. */
void fake_put(struct fake *fake, const char *key, struct content content);
void fake_delete(struct fake *fake, const char *key);

/* False if there is no such key. */
bool fake_stat(struct fake *fake, const char *key, struct arena *arena,
               struct backing_object *object);
/* A seed of 0 stands for no object. */
bool fake_holds(struct fake *fake, const char *key, struct content content);

struct fake_census {
	uint64_t objects;
	uint64_t leftovers; /* of puts that broke off, and were not abandoned */
	uint64_t heads, gets, puts, deletes;
	uint64_t sent_bytes;
};

struct fake_census fake_census(struct fake *fake);

enum fake_calls {
	CALL_HEAD = 1,
	CALL_GET = 2,
	CALL_PUT = 4,
	CALL_DELETE = 8,
	CALL_LIST = 16,
};

enum gate_place {
	GATE_BEFORE, /* the call has neither seen nor changed anything */
	GATE_AFTER,  /* the change is made, or the answer chosen; a get has delivered nothing */
	GATE_MIDWAY, /* a get has delivered half of its bytes */
};

/* Holds calls until it is opened or they are cancelled. Each fake has one. */
struct gate {
	unsigned calls;
	enum gate_place place;
	const char *key; /* NULL for any */
	bool once;       /* later calls pass the one that is held */
};

void fake_close_gate(struct fake *fake, struct gate gate);
void fake_open_gate(struct fake *fake);
size_t fake_held_calls(struct fake *fake);
