/* Stacks, and the switch from one to another. */
#pragma once

#include "base/base.h"

struct context;

/* Stands for the calling thread's own stack. */
struct context *context_adopt_thread(void);

/* A new stack on which the first switch calls `entry`, which must not return. NULL without memory.
 */
struct context *context_create(void (*entry)(void));
void context_destroy(struct context *context);

/* With `last`, `from` is never resumed. */
void context_switch(struct context *from, struct context *to, bool last);
