/*
 * All the open connections of a server, and the memory that they may use.
 *
 * A connection is active while it has a fiber. One that stays quiet is parked: its fiber ends, and
 * it waits in an epoll set at the cost of one small record. When bytes arrive it is queued, and
 * gets a new fiber on the least loaded thread as soon as memory allows. New connections start
 * parked.
 *
 * An active connection belongs to its fiber. The others belong to the server's one gate thread.
 */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "http/transport.h"
#include "runtime/runtime.h"
#include "sched/seats.h"

enum {
	/* The most of an unfinished head that a parked connection keeps. */
	peer_saved_size_max = 768,
	/* How many connections over the cap may be getting their 503 at once. */
	roster_refusals_max = 16,
};

struct peer {
	struct list link;
	struct roster *roster;
	struct transport transport;
	unsigned thread;
	bool refused; /* it came over the cap */
	/* Its client would not connect again, so however idle it is, only a stop closes it. */
	atomic_bool lasting;
	uint64_t review_ms;   /* when a lasting one is woken although it is idle; or 0 */
	struct ticket ticket; /* of its last request: the best guess for its next */
	_Atomic uint64_t idle_since_ms;
	uint64_t head_deadline_ms; /* 0 until a head begins to arrive */
	char *saved;               /* while parked: that beginning, or another door's session */
	size_t saved_size;
	/* Set while its fiber waits between requests. Whoever clears it decides the connection's
	 * fate. */
	atomic_bool between_requests;
};

/* Runs on the connection's fiber. True to park the connection, false to close it. */
typedef yields bool peer_server(void *context, struct peer *peer);

struct roster_options {
	uint64_t memory_bytes;
	unsigned connections_max;
	uint64_t idle_timeout_ms;
	struct tls_service *tls_service;
	peer_server *serve;
	void *context;
};

struct roster {
	struct roster_options options;
	uint64_t parked_cost, active_cost; /* in bytes; an active connection pays both */
	int epoll;                         /* an event's data.ptr is a parked peer */

	pthread_mutex_t lock;
	pthread_cond_t all_closed;
	struct list parked, queued, active; /* each from oldest to newest */
	struct list lasting;                /* parked too, and never expired */
	size_t open_count, active_count, refused_count;
	unsigned loads[runtime_threads_max], last_thread;
	atomic_bool crowded; /* the queue is not empty */
	atomic_bool stopping;
	struct seats seats;
};

bool roster_init(struct roster *roster, const struct roster_options *options,
                 struct problem *problem);

/* The gate thread calls these five. False while a newcomer could be neither served nor refused. */
bool roster_can_admit(struct roster *roster);
/* Takes the socket. */
void roster_admit(struct roster *roster, int socket);
void roster_wake(struct roster *roster, struct peer *peer);
void roster_expire(struct roster *roster);
/* Closes the connection that has been idle longest. False if none is idle. */
bool roster_make_room(struct roster *roster);

/* Once the gate thread has ended: closes the idle connections, and then all the others. */
void roster_stop(struct roster *roster);
void roster_destroy(struct roster *roster, uint64_t grace_ms);

/* Whether a connection that is doing no work should give up its fiber soon. */
static inline bool roster_is_pressed(struct roster *roster)
{
	return atomic_load(&roster->crowded) || atomic_load(&roster->stopping);
}
