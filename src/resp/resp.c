#include "resp/resp.h"

#include <stdlib.h>

#include "base/clock.h"
#include "resp/connection.h"

#define SPOOL_BYTES_MAX (128 * MIB)

enum {
	long_command_share = 4, /* a quarter of the connections' memory */
	spool_share = 4,        /* of the store's, whose pool has twice as much */
};

struct resp_door *resp_door_create(const struct http_options *options, struct problem *problem)
{
	uint64_t command_bytes =
		max_u64(options->memory_bytes / long_command_share, long_command_reserve_size);
	struct http_options rest = *options;
	rest.memory_bytes -= options->memory_bytes / long_command_share;
	struct gate *gate = gate_create(&rest, problem);
	if (!gate)
		return NULL;
	struct resp_door *door = must_calloc(1, sizeof(*door));
	door->gate = gate;
	door->timeouts = gate_timeouts(gate);
	door->long_commands.left = command_bytes;
	text_printf(&door->address, "%s://%s", options->tls_certificate ? "rediss" : "redis",
	            gate_address(gate));
	return door;
}

const char *resp_door_address(const struct resp_door *door)
{
	return door->address.data;
}

bool resp_door_start(struct resp_door *door, const struct resp_service *service,
                     struct problem *problem)
{
	door->service = *service;
	door->started_ms = clock_steady_ms();
	door->spools.left = min_u64(service->memory_bytes / spool_share, SPOOL_BYTES_MAX);
	return gate_start(door->gate, resp_connection_serve, door, problem);
}

bool resp_door_reload_tls(struct resp_door *door, struct problem *problem)
{
	return gate_reload_tls(door->gate, problem);
}

void resp_door_close(struct resp_door *door)
{
	gate_close(door->gate);
}

void resp_door_destroy(struct resp_door *door, uint64_t grace_ms)
{
	gate_destroy(door->gate, grace_ms);
	text_free(&door->address);
	free(door);
}
