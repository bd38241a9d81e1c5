/*
 * The steps that every change of a backed bucket's key shares. With the key's lock held, its
 * condition can be decided ahead of the commit, against the backing store if need be.
 */
#pragma once

#include "tier/lookup.h"
#include "tier/send.h"

struct change {
	struct link *link;
	struct watch *watch;
	bool through;
	struct arena arena;
	struct sending sending;
	struct written_through written; /* after change_send */
	bool attempted, sent;
};

/* As links_await. STATUS_READ_ONLY. */
yields enum status change_find_link(struct tier *tier, const struct bucket *bucket,
                                    struct link **link);

/* Takes no lock yet. */
void change_init(struct change *change, struct link *link, struct str key);

/* The keys must differ. */
yields void changes_lock(struct change *changes, size_t count);

yields enum status change_judge(struct change *change, const struct condition *condition);

/* For write-through: gives the backing store the object, or with NULL the delete. */
yields enum status change_send(struct change *change, const struct object_record *object,
                               struct ticket ticket);

/* Drops what this node has under the key, once the backing store has had the change. */
yields enum status change_forget(struct change *change);

/*
 * Takes the status of the local commit, and returns that of the change: one that the backing store
 * has is done, whether or not this node could keep a copy.
 */
yields enum status change_conclude(struct change *change, enum status status);

void changes_unlock(struct change *changes, size_t count);
