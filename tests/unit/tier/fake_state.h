/* A fake as its own two files see it. `fake_lock` guards all of it. */
#pragma once

#include <pthread.h>

#include "tier/fake.h"

enum {
	objects_max = 1024,
	changes_max = 64,
	leftovers_max = 256,
};

struct stored {
	struct backing_object about;
	char *bytes;
	struct arena arena;
};

struct fake {
	const char *url;
	struct fake_habits habits;
	struct fake_census census;
	uint64_t serial;
	struct stored objects[objects_max]; /* in byte order */
	struct str changing[changes_max];
	uint64_t leftovers[leftovers_max];

	struct gate gate;
	uint64_t openings;
	size_t held_calls;
};

extern pthread_mutex_t fake_lock;
extern pthread_cond_t fake_gate_opened;

/* NULL if there is none. It lasts until the next change of the backing store. */
struct stored *fake_find(struct fake *fake, struct str key);
/* Takes over `bytes`. */
struct stored *fake_insert(struct fake *fake, struct backing_object about, char *bytes);
/* `stored` may be NULL. */
void fake_erase(struct fake *fake, struct stored *stored);

struct backing_object fake_copy_object(struct arena *arena, struct backing_object object);
