/* An HTTP server is a gate whose connections speak HTTP. */
#include "http/http.h"

#include <stdlib.h>

#include "http/connection.h"
#include "http/gate.h"

struct http_server {
	struct gate *gate;
	struct text address;
	struct http_service service;
};

struct http_server *http_server_create(const struct http_options *options, struct problem *problem)
{
	struct gate *gate = gate_create(options, problem);
	if (!gate)
		return NULL;
	struct http_server *server = must_calloc(1, sizeof(*server));
	server->gate = gate;
	text_printf(&server->address, "%s://%s", options->tls_certificate ? "https" : "http",
	            gate_address(gate));
	struct gate_timeouts timeouts = gate_timeouts(gate);
	server->service.idle_timeout_ms = timeouts.idle_ms;
	server->service.head_timeout_ms = timeouts.head_ms;
	server->service.stall_timeout_ms = timeouts.stall_ms;
	return server;
}

const char *http_server_address(const struct http_server *server)
{
	return server->address.data;
}

bool http_server_start(struct http_server *server,
                       yields void (*handle)(void *context, struct http_request *request),
                       void *context, struct problem *problem)
{
	server->service.handle = handle;
	server->service.context = context;
	return gate_start(server->gate, connection_serve, &server->service, problem);
}

bool http_server_reload_tls(struct http_server *server, struct problem *problem)
{
	return gate_reload_tls(server->gate, problem);
}

void http_server_destroy(struct http_server *server, uint64_t grace_ms)
{
	if (!server)
		return;
	gate_destroy(server->gate, grace_ms);
	text_free(&server->address);
	free(server);
}
