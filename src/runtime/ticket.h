/* On whose behalf work is done. Every call that can reach a drive carries one. */
#pragma once

#include "base/base.h"

/* These numbers are stored. */
enum sched_class {
	CLASS_SERVING = 0,
	CLASS_TRAINING = 1,
	CLASS_BACKGROUND = 2,
};

enum {
	class_count = 3
};

struct ticket {
	uint32_t tenant; /* one per access key; 0 is the server's own work */
	enum sched_class class;
	uint32_t weight; /* within its class; 0 counts as 1 */
};

#define TICKET_BACKGROUND ((struct ticket){0, CLASS_BACKGROUND})

static inline uint32_t ticket_weight(struct ticket ticket)
{
	return ticket.weight ? ticket.weight : 1;
}

static inline const char *sched_class_name(enum sched_class class)
{
	return class == CLASS_SERVING    ? "serving"
	       : class == CLASS_TRAINING ? "training"
	                                 : "background";
}
