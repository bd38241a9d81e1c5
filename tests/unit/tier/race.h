/* For tests that hold a call in the backing store, change its key meanwhile, and let it go. */
#pragma once

#include "tier/audit.h"
#include "tier/client.h"

#define KEY "model"

enum {
	crowd = node_tasks_max
};

extern const struct content small_old, large_old;

/* Of the same size, so that only the bytes tell them apart. */
struct content successor_of(struct content content);

void hold_one(struct node *node, unsigned calls, enum gate_place place);
void await_held(struct node *node);

/* For tasks that will wait inside the tiers, unseen. One that comes late only misses the race. */
void let_others_run(void);

/* NOTHING deletes. */
void change(struct node *node, const char *key, struct content content);
void hurry_drain(struct node *node);

/* KEY holds this on the node and in the backing store, before and after a restart. */
void expect_settled(struct node *node, struct content content);

/* Removes KEY everywhere. */
void start_afresh(struct node *node);

/* For task_start. */
enum status run_stat(struct task *task);
