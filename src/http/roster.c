#include "http/roster.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/wait.h"
#include "telemetry/telemetry.h"

enum {
	/* The record and a saved head; then the used part of a stack, the input buffer and an
	 * arena. */
	parked_cost_plain = 1024,
	active_cost_plain = 64 * 1024,
	/* OpenSSL's session with an unfinished record; then a handshake and two narrow buffers. */
	parked_cost_tls = 36 * 1024,
	active_cost_tls = 144 * 1024,
	/* The least keeps a tiny budget serving. Stacks for the most fit in vm.max_map_count. */
	active_count_min = 4,
	active_count_max = 16384,
};

static_assert(sizeof(struct peer) + peer_saved_size_max < parked_cost_plain, "the cost is honest");

static struct peer *peer_of(struct list *link)
{
	return CONTAINER_OF(link, struct peer, link);
}

static uint64_t requests_max(const struct roster *roster)
{
	uint64_t fitting =
		roster->options.memory_bytes / (roster->parked_cost + roster->active_cost);
	return min_u64(min_u64(max_u64(fitting, active_count_min), active_count_max),
	               roster->options.connections_max);
}

bool roster_init(struct roster *roster, const struct roster_options *options,
                 struct problem *problem)
{
	*roster = (struct roster){
		.options = *options,
		.parked_cost = options->tls_service ? parked_cost_tls : parked_cost_plain,
		.active_cost = options->tls_service ? active_cost_tls : active_cost_plain,
		.epoll = epoll_create1(EPOLL_CLOEXEC),
	};
	if (roster->epoll < 0)
		return problem_set(problem, "cannot create an epoll set: %s", strerror(errno));
	roster->active_cost += pages_size() - 4096; /* a stack is used in whole pages */

	/* Idle connections may take half of the memory, so that the rest is there for requests. */
	uint64_t fitting =
		max_u64(options->memory_bytes / 2 / roster->parked_cost, active_count_min);
	roster->options.connections_max = (unsigned)min_u64(
		fitting, options->connections_max ? options->connections_max : UINT_MAX);
	roster->seats.count = requests_max(roster);
	pthread_mutex_init(&roster->lock, NULL);
	pthread_cond_init(&roster->all_closed, NULL);
	list_init(&roster->parked);
	list_init(&roster->lasting);
	list_init(&roster->queued);
	list_init(&roster->active);
	return true;
}

/* All the static functions below, but for run_peer, are called with the lock held. */

static bool is_empty(const struct roster *roster)
{
	return !roster->open_count && !roster->refused_count;
}

static void close_peer(struct roster *roster, struct peer *peer)
{
	list_remove(&peer->link);
	if (peer->transport.tls)
		transport_finish(&peer->transport);
	close(peer->transport.socket);
	if (peer->refused)
		roster->refused_count--;
	else
		roster->open_count--;
	if (is_empty(roster))
		pthread_cond_signal(&roster->all_closed);
	telemetry_add(COUNTER_CONNECTIONS_CLOSED, 1);
	free(peer->saved);
	free(peer);
}

static void park(struct roster *roster, struct peer *peer)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = peer};
	if (atomic_load(&roster->stopping) ||
	    epoll_ctl(roster->epoll, EPOLL_CTL_ADD, peer->transport.socket, &event)) {
		close_peer(roster, peer);
		return;
	}
	list_remove(&peer->link);
	list_append(peer->lasting ? &roster->lasting : &roster->parked, &peer->link);
}

static void unpark(struct roster *roster, struct peer *peer)
{
	epoll_ctl(roster->epoll, EPOLL_CTL_DEL, peer->transport.socket, NULL);
	list_remove(&peer->link);
}

/* Equally loaded threads take turns. */
static unsigned least_loaded_thread(struct roster *roster)
{
	unsigned count = runtime_thread_count(), first = roster->last_thread + 1,
		 best = first % count;
	for (unsigned i = 1; i < count; i++)
		if (roster->loads[(first + i) % count] < roster->loads[best])
			best = (first + i) % count;
	return roster->last_thread = best;
}

static yields void run_peer(void *argument);

static void activate(struct roster *roster, struct peer *peer)
{
	peer->thread = least_loaded_thread(roster);
	if (!fiber_spawn(peer->thread, run_peer, peer)) {
		telemetry_add(COUNTER_CONNECTIONS_REFUSED, !peer->refused);
		close_peer(roster, peer);
		return;
	}
	list_append(&roster->active, &peer->link);
	roster->loads[peer->thread]++;
	roster->active_count += !peer->refused;
}

static bool has_room_for_a_fiber(const struct roster *roster)
{
	uint64_t needed = roster->open_count * roster->parked_cost +
	                  (roster->active_count + 1) * roster->active_cost;
	return roster->active_count < active_count_min ||
	       (roster->active_count < active_count_max && needed <= roster->options.memory_bytes);
}

static void activate_queued(struct roster *roster)
{
	while (!list_is_empty(&roster->queued) && has_room_for_a_fiber(roster))
		activate(roster, peer_of(list_pop(&roster->queued)));
	atomic_store(&roster->crowded, !list_is_empty(&roster->queued));
}

static yields void run_peer(void *argument)
{
	struct peer *peer = argument;
	struct roster *roster = peer->roster;
	fiber_set_ticket(peer->ticket);
	bool keep = roster->options.serve(roster->options.context, peer);
	peer->ticket = fiber_ticket();
	if (!keep)
		transport_finish(&peer->transport); /* the slow part of closing, outside the lock */

	pthread_mutex_lock(&roster->lock);
	roster->loads[peer->thread]--;
	roster->active_count -= !peer->refused;
	if (keep)
		park(roster, peer);
	else
		close_peer(roster, peer);
	activate_queued(roster);
	pthread_mutex_unlock(&roster->lock);
}

static void wake(struct roster *roster, struct peer *peer)
{
	unpark(roster, peer);
	list_append(&roster->queued, &peer->link);
	activate_queued(roster);
}

/* A request that has just arrived keeps its connection. Returns whether it was closed. */
static bool close_if_quiet(struct roster *roster, struct peer *peer)
{
	char byte;
	if (recv(peer->transport.socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0) {
		wake(roster, peer);
		return false;
	}
	unpark(roster, peer);
	close_peer(roster, peer);
	return true;
}

/* Its fiber wakes up and closes it. */
static bool dismiss_if_between_requests(struct peer *peer)
{
	if (!atomic_exchange(&peer->between_requests, false))
		return false;
	shutdown(peer->transport.socket, SHUT_RD);
	return true;
}

static bool make_room(struct roster *roster)
{
	while (!list_is_empty(&roster->parked))
		if (close_if_quiet(roster, peer_of(list_pop(&roster->parked))))
			return true;

	struct peer *oldest = NULL;
	list_for_each (link, &roster->active) {
		struct peer *peer = peer_of(link);
		if (atomic_load(&peer->between_requests) && !peer->lasting &&
		    (!oldest || peer->idle_since_ms < oldest->idle_since_ms))
			oldest = peer;
	}
	return oldest && dismiss_if_between_requests(oldest);
}

bool roster_make_room(struct roster *roster)
{
	pthread_mutex_lock(&roster->lock);
	bool made = make_room(roster);
	pthread_mutex_unlock(&roster->lock);
	return made;
}

bool roster_can_admit(struct roster *roster)
{
	pthread_mutex_lock(&roster->lock);
	bool can = roster->open_count < roster->options.connections_max ||
	           !list_is_empty(&roster->parked) || roster->refused_count < roster_refusals_max;
	pthread_mutex_unlock(&roster->lock);
	return can;
}

void roster_admit(struct roster *roster, int socket)
{
	struct peer *peer = must_calloc(1, sizeof(*peer));
	peer->roster = roster;
	peer->transport = (struct transport){socket, roster->options.tls_service};
	peer->ticket.class = CLASS_TRAINING;
	peer->idle_since_ms = clock_steady_ms();
	list_init(&peer->link);
	telemetry_add(COUNTER_CONNECTIONS_OPENED, 1);

	pthread_mutex_lock(&roster->lock);
	if (roster->open_count < roster->options.connections_max || make_room(roster)) {
		roster->open_count++;
		park(roster, peer);
	} else {
		telemetry_add(COUNTER_CONNECTIONS_REFUSED, 1);
		peer->refused = true;
		if (++roster->refused_count <= roster_refusals_max)
			activate(roster, peer);
		else
			close_peer(roster, peer);
	}
	pthread_mutex_unlock(&roster->lock);
}

void roster_wake(struct roster *roster, struct peer *peer)
{
	pthread_mutex_lock(&roster->lock);
	wake(roster, peer);
	pthread_mutex_unlock(&roster->lock);
}

void roster_expire(struct roster *roster)
{
	uint64_t now_ms = clock_steady_ms();
	pthread_mutex_lock(&roster->lock);
	for (struct list *link = roster->parked.next, *next; link != &roster->parked; link = next) {
		next = link->next;
		struct peer *peer = peer_of(link);
		if (peer->head_deadline_ms && now_ms >= peer->head_deadline_ms)
			wake(roster, peer); /* to be told so */
		else if (!peer->head_deadline_ms &&
		         now_ms >= peer->idle_since_ms + roster->options.idle_timeout_ms)
			close_if_quiet(roster, peer);
	}
	for (struct list *link = roster->lasting.next, *next; link != &roster->lasting;
	     link = next) {
		next = link->next;
		struct peer *peer = peer_of(link);
		if (peer->review_ms && now_ms >= peer->review_ms)
			wake(roster, peer);
	}
	pthread_mutex_unlock(&roster->lock);
}

/* Without a reset, a client whose body has filled the window would wait a minute for it to open. */
static void cut_off(struct peer *peer)
{
	struct linger reset = {.l_onoff = 1};
	setsockopt(peer->transport.socket, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	shutdown(peer->transport.socket, SHUT_RDWR);
}

void roster_stop(struct roster *roster)
{
	pthread_mutex_lock(&roster->lock);
	atomic_store(&roster->stopping, true);
	while (!list_is_empty(&roster->parked))
		close_if_quiet(roster, peer_of(list_pop(&roster->parked)));
	while (!list_is_empty(&roster->lasting))
		close_if_quiet(roster, peer_of(list_pop(&roster->lasting)));
	list_for_each (link, &roster->active)
		dismiss_if_between_requests(peer_of(link));
	pthread_mutex_unlock(&roster->lock);
}

void roster_destroy(struct roster *roster, uint64_t grace_ms)
{
	uint64_t deadline_ms = clock_steady_ms() + min_u64(grace_ms, INT32_MAX);
	pthread_mutex_lock(&roster->lock);
	while (!is_empty(roster) && wait_until_ms(&roster->all_closed, &roster->lock, deadline_ms))
		;

	while (!list_is_empty(&roster->queued))
		close_peer(roster, peer_of(list_pop(&roster->queued)));
	list_for_each (link, &roster->active)
		cut_off(peer_of(link));
	while (!is_empty(roster))
		pthread_cond_wait(&roster->all_closed, &roster->lock);
	pthread_mutex_unlock(&roster->lock);

	pthread_cond_destroy(&roster->all_closed);
	pthread_mutex_destroy(&roster->lock);
	close(roster->epoll);
}
