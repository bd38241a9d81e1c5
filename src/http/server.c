/* The server's life, and its gate: a thread that accepts connections and watches the parked ones.
 */
#include "http/http.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "http/connection.h"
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

struct http_server {
	struct listener listener;
	char address[sizeof("https://") + sizeof(((struct listener *)NULL)->address)];
	struct tls_service tls_service;
	struct http_service service;
	struct roster roster;
	uint64_t expiry_interval_ms;

	pthread_t gate;
	bool started;
	int stop_event;
	uint64_t accept_resumes_ms; /* 0 unless accepting is paused */
	uint64_t next_warning_ms;
};

/* An event's data is a listening socket's number in the listener, this, or a pointer to a peer. */
enum {
	stop_tag = listener_sockets_max
};

static bool watch_listener(struct http_server *server, int operation, uint32_t events)
{
	for (size_t i = 0; i < server->listener.count; i++) {
		struct epoll_event event = {.events = events, .data.u64 = i};
		if (epoll_ctl(server->roster.epoll, operation, server->listener.sockets[i], &event))
			return false;
	}
	return true;
}

/* A client left in the backlog would otherwise wake this thread again at once. */
static void pause_accepting(struct http_server *server, uint64_t duration_ms)
{
	server->accept_resumes_ms = clock_steady_ms() + duration_ms;
	watch_listener(server, EPOLL_CTL_MOD, 0);
}

static void accept_one(struct http_server *server, int listening)
{
	if (!roster_can_admit(&server->roster)) {
		pause_accepting(server, accept_pause_ms);
		return;
	}
	int socket = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (socket >= 0) {
		roster_admit(&server->roster, socket);
		return;
	}
	int error = errno;
	if (error == EAGAIN || error == EINTR || error == ECONNABORTED)
		return;

	uint64_t now_ms = clock_steady_ms();
	if (now_ms >= server->next_warning_ms) {
		log_warning("cannot accept a connection: %s", strerror(error));
		server->next_warning_ms = now_ms + accept_warning_interval_ms;
	}
	bool made_room = (error == EMFILE || error == ENFILE) && roster_make_room(&server->roster);
	pause_accepting(server, made_room ? 1 : accept_pause_ms);
}

/* Returns false when the server stops. */
static bool handle_events(struct http_server *server, const struct epoll_event *events, int count)
{
	for (int i = 0; i < count; i++)
		if (events[i].data.u64 > stop_tag)
			roster_wake(&server->roster, events[i].data.ptr);
	/* Accepting comes second, because it may close a parked connection that an event names. */
	for (int i = 0; i < count; i++) {
		if (events[i].data.u64 == stop_tag)
			return false;
		if (events[i].data.u64 < stop_tag)
			accept_one(server, server->listener.sockets[events[i].data.u64]);
	}
	return true;
}

static void *run_gate(void *argument)
{
	struct http_server *server = argument;
	pthread_setname_np(pthread_self(), "stoker-gate");
	for (uint64_t next_expiry_ms = 0;;) {
		uint64_t now_ms = clock_steady_ms();
		if (now_ms >= next_expiry_ms) {
			roster_expire(&server->roster);
			next_expiry_ms = now_ms + server->expiry_interval_ms;
		}
		if (server->accept_resumes_ms && now_ms >= server->accept_resumes_ms) {
			watch_listener(server, EPOLL_CTL_MOD, EPOLLIN);
			server->accept_resumes_ms = 0;
		}
		uint64_t until_ms = server->accept_resumes_ms
		                            ? min_u64(server->accept_resumes_ms, next_expiry_ms)
		                            : next_expiry_ms;
		struct epoll_event events[events_max];
		int count = epoll_wait(server->roster.epoll, events, events_max,
		                       (int)(until_ms - now_ms));
		if (!handle_events(server, events, count))
			return NULL;
	}
}

static struct roster_options apply_options(struct http_server *server,
                                           const struct http_options *options)
{
	struct roster_options roster = {
		.memory_bytes =
			options->memory_bytes ? options->memory_bytes : memory_default_bytes,
		.connections_max = options->connections_max,
		.idle_timeout_ms = options->idle_timeout_ms ? options->idle_timeout_ms
	                                                    : idle_timeout_default_ms,
		.serve = connection_serve,
		.context = &server->service,
	};
	if (server->tls_service.certificate) {
		uint64_t wide_buffers =
			roster.memory_bytes / tls_wide_buffer_share / tls_wide_buffer_size;
		server->tls_service.wide_buffers_left = (int64_t)wide_buffers;
		roster.memory_bytes -= wide_buffers * tls_wide_buffer_size;
		roster.tls_service = &server->tls_service;
	}
	struct http_service *service = &server->service;
	service->idle_timeout_ms = roster.idle_timeout_ms;
	service->stall_timeout_ms =
		options->stall_timeout_ms ? options->stall_timeout_ms : stall_timeout_default_ms;
	service->head_timeout_ms = min_u64(service->stall_timeout_ms, head_timeout_max_ms);
	server->expiry_interval_ms =
		min_u64(min_u64(roster.idle_timeout_ms, service->head_timeout_ms) / 4 + 1,
	                expiry_interval_max_ms);
	return roster;
}

struct http_server *http_server_create(const struct http_options *options, struct problem *problem)
{
	struct http_server *server = must_calloc(1, sizeof(*server));
	if (!listener_open(&server->listener, options->listen, problem))
		goto free_server;
	bool secure = options->tls_certificate || options->tls_key;
	if (secure) {
		server->tls_service.certificate =
			certificate_load(options->tls_certificate, options->tls_key, problem);
		if (!server->tls_service.certificate)
			goto close_listener;
	}
	struct roster_options roster = apply_options(server, options);
	if (!roster_init(&server->roster, &roster, problem))
		goto free_certificate;
	snprintf(server->address, sizeof(server->address), "%s://%s", secure ? "https" : "http",
	         server->listener.address);
	server->stop_event = -1;
	return server;

free_certificate:
	certificate_free(server->tls_service.certificate);
close_listener:
	listener_close(&server->listener);
free_server:
	free(server);
	return NULL;
}

const char *http_server_address(const struct http_server *server)
{
	return server->address;
}

/* The thread blocks all signals, which leaves them to the program. Returns 0 or an errno. */
static int start_gate(struct http_server *server)
{
	server->stop_event = eventfd(0, EFD_CLOEXEC);
	struct epoll_event event = {.events = EPOLLIN, .data.u64 = stop_tag};
	if (server->stop_event < 0 ||
	    epoll_ctl(server->roster.epoll, EPOLL_CTL_ADD, server->stop_event, &event) ||
	    !watch_listener(server, EPOLL_CTL_ADD, EPOLLIN))
		return errno;

	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int error = pthread_create(&server->gate, NULL, run_gate, server);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

bool http_server_start(struct http_server *server,
                       yields void (*handle)(void *context, struct http_request *request),
                       void *context, struct problem *problem)
{
	assert(!server->started);
	server->service.handle = handle;
	server->service.context = context;
	int error = start_gate(server);
	if (error)
		return problem_set(problem, "cannot start accepting connections: %s",
		                   strerror(error));
	server->started = true;
	return true;
}

bool http_server_reload_tls(struct http_server *server, struct problem *problem)
{
	return !server->tls_service.certificate ||
	       certificate_reload(server->tls_service.certificate, problem);
}

void http_server_destroy(struct http_server *server, uint64_t grace_ms)
{
	if (!server)
		return;
	if (server->started) {
		eventfd_write(server->stop_event, 1);
		pthread_join(server->gate, NULL);
	}
	if (server->stop_event >= 0)
		close(server->stop_event);
	listener_close(&server->listener);
	roster_destroy(&server->roster, grace_ms);
	certificate_free(server->tls_service.certificate);
	free(server);
}
