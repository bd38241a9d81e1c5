#include "http/gate.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "http/listener.h"

enum {
	memory_default_bytes = 64 * 1024 * 1024,
	/* Longer than clients keep pooled connections, so that they are the ones to close. */
	idle_timeout_default_ms = 120 * 1000,
	stall_timeout_default_ms = 60 * 1000,
	head_timeout_max_ms = 20 * 1000,
	expiry_interval_max_ms = 1000,
	accept_pause_ms = 20,
	accept_warning_interval_ms = 10 * 1000,
	events_max = 64,
	tls_wide_buffer_share = 4, /* a quarter of the memory */
};

struct gate {
	struct listener listener;
	struct tls_service tls_service;
	struct gate_timeouts timeouts;
	struct roster roster;
	uint64_t expiry_interval_ms;

	pthread_t thread;
	bool started;
	int stop_event;
	uint64_t accept_resumes_ms; /* 0 unless accepting is paused */
	uint64_t next_warning_ms;
};

/* An event's data is a listening socket's number in the listener, this, or a pointer to a peer. */
enum {
	stop_tag = listener_sockets_max
};

static bool watch_listener(struct gate *gate, int operation, uint32_t events)
{
	for (size_t i = 0; i < gate->listener.count; i++) {
		struct epoll_event event = {.events = events, .data.u64 = i};
		if (epoll_ctl(gate->roster.epoll, operation, gate->listener.sockets[i], &event))
			return false;
	}
	return true;
}

/* A client left in the backlog would otherwise wake this thread again at once. */
static void pause_accepting(struct gate *gate, uint64_t duration_ms)
{
	gate->accept_resumes_ms = clock_steady_ms() + duration_ms;
	watch_listener(gate, EPOLL_CTL_MOD, 0);
}

static void accept_one(struct gate *gate, int listening)
{
	if (!roster_can_admit(&gate->roster)) {
		pause_accepting(gate, accept_pause_ms);
		return;
	}
	int socket = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (socket >= 0) {
		roster_admit(&gate->roster, socket);
		return;
	}
	int error = errno;
	if (error == EAGAIN || error == EINTR || error == ECONNABORTED)
		return;

	uint64_t now_ms = clock_steady_ms();
	if (now_ms >= gate->next_warning_ms) {
		log_warning("cannot accept a connection: %s", strerror(error));
		gate->next_warning_ms = now_ms + accept_warning_interval_ms;
	}
	bool made_room = (error == EMFILE || error == ENFILE) && roster_make_room(&gate->roster);
	pause_accepting(gate, made_room ? 1 : accept_pause_ms);
}

/* Returns false when the gate stops. */
static bool handle_events(struct gate *gate, const struct epoll_event *events, int count)
{
	for (int i = 0; i < count; i++)
		if (events[i].data.u64 > stop_tag)
			roster_wake(&gate->roster, events[i].data.ptr);
	/* Accepting comes second, because it may close a parked connection that an event names. */
	for (int i = 0; i < count; i++) {
		if (events[i].data.u64 == stop_tag)
			return false;
		if (events[i].data.u64 < stop_tag)
			accept_one(gate, gate->listener.sockets[events[i].data.u64]);
	}
	return true;
}

static void *run_gate(void *argument)
{
	struct gate *gate = argument;
	pthread_setname_np(pthread_self(), "stoker-gate");
	for (uint64_t next_expiry_ms = 0;;) {
		uint64_t now_ms = clock_steady_ms();
		if (now_ms >= next_expiry_ms) {
			roster_expire(&gate->roster);
			next_expiry_ms = now_ms + gate->expiry_interval_ms;
		}
		if (gate->accept_resumes_ms && now_ms >= gate->accept_resumes_ms) {
			watch_listener(gate, EPOLL_CTL_MOD, EPOLLIN);
			gate->accept_resumes_ms = 0;
		}
		uint64_t until_ms = gate->accept_resumes_ms
		                            ? min_u64(gate->accept_resumes_ms, next_expiry_ms)
		                            : next_expiry_ms;
		struct epoll_event events[events_max];
		int count = epoll_wait(gate->roster.epoll, events, events_max,
		                       (int)(until_ms - now_ms));
		if (!handle_events(gate, events, count))
			return NULL;
	}
}

static struct roster_options apply_options(struct gate *gate, const struct http_options *options)
{
	struct roster_options roster = {
		.memory_bytes =
			options->memory_bytes ? options->memory_bytes : memory_default_bytes,
		.connections_max = options->connections_max,
		.idle_timeout_ms = options->idle_timeout_ms ? options->idle_timeout_ms
	                                                    : idle_timeout_default_ms,
	};
	if (gate->tls_service.certificate) {
		uint64_t wide_buffers =
			roster.memory_bytes / tls_wide_buffer_share / tls_wide_buffer_size;
		gate->tls_service.wide_buffers_left = (int64_t)wide_buffers;
		roster.memory_bytes -= wide_buffers * tls_wide_buffer_size;
		roster.tls_service = &gate->tls_service;
	}
	struct gate_timeouts *timeouts = &gate->timeouts;
	timeouts->idle_ms = roster.idle_timeout_ms;
	timeouts->stall_ms =
		options->stall_timeout_ms ? options->stall_timeout_ms : stall_timeout_default_ms;
	timeouts->head_ms = min_u64(timeouts->stall_ms, head_timeout_max_ms);
	gate->expiry_interval_ms = min_u64(
		min_u64(roster.idle_timeout_ms, timeouts->head_ms) / 4 + 1, expiry_interval_max_ms);
	return roster;
}

struct gate *gate_create(const struct http_options *options, struct problem *problem)
{
	struct gate *gate = must_calloc(1, sizeof(*gate));
	if (!(options->is_local ? listener_open_local : listener_open)(&gate->listener,
	                                                               options->listen, problem))
		goto free_gate;
	bool secure = options->tls_certificate || options->tls_key;
	if (secure) {
		gate->tls_service.certificate =
			certificate_load(options->tls_certificate, options->tls_key, problem);
		if (!gate->tls_service.certificate)
			goto close_listener;
	}
	struct roster_options roster = apply_options(gate, options);
	if (!roster_init(&gate->roster, &roster, problem))
		goto free_certificate;
	gate->stop_event = -1;
	return gate;

free_certificate:
	certificate_free(gate->tls_service.certificate);
close_listener:
	listener_close(&gate->listener);
free_gate:
	free(gate);
	return NULL;
}

const char *gate_address(const struct gate *gate)
{
	return gate->listener.address;
}

struct gate_timeouts gate_timeouts(const struct gate *gate)
{
	return gate->timeouts;
}

/* The thread blocks all signals, which leaves them to the program. Returns 0 or an errno. */
static int start_thread(struct gate *gate)
{
	gate->stop_event = eventfd(0, EFD_CLOEXEC);
	struct epoll_event event = {.events = EPOLLIN, .data.u64 = stop_tag};
	if (gate->stop_event < 0 ||
	    epoll_ctl(gate->roster.epoll, EPOLL_CTL_ADD, gate->stop_event, &event) ||
	    !watch_listener(gate, EPOLL_CTL_ADD, EPOLLIN))
		return errno;

	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int error = pthread_create(&gate->thread, NULL, run_gate, gate);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

bool gate_start(struct gate *gate, peer_server *serve, void *context, struct problem *problem)
{
	assert(!gate->started);
	gate->roster.options.serve = serve;
	gate->roster.options.context = context;
	int error = start_thread(gate);
	if (error)
		return problem_set(problem, "cannot start accepting connections: %s",
		                   strerror(error));
	gate->started = true;
	return true;
}

bool gate_reload_tls(struct gate *gate, struct problem *problem)
{
	return !gate->tls_service.certificate ||
	       certificate_reload(gate->tls_service.certificate, problem);
}

void gate_close(struct gate *gate)
{
	if (gate->started) {
		eventfd_write(gate->stop_event, 1);
		pthread_join(gate->thread, NULL);
		gate->started = false;
	}
	listener_close(&gate->listener);
	roster_stop(&gate->roster);
}

void gate_destroy(struct gate *gate, uint64_t grace_ms)
{
	gate_close(gate);
	if (gate->stop_event >= 0)
		close(gate->stop_event);
	roster_destroy(&gate->roster, grace_ms);
	certificate_free(gate->tls_service.certificate);
	free(gate);
}
