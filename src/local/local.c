#include "local/local.h"

#include <stdlib.h>

#include "codec/encoding.h"
#include "local/connection.h"

enum {
	name_random_size = 8
};

struct local_door *local_door_create(const char *socket, const struct local_token *id,
                                     unsigned connections_max, struct problem *problem)
{
	struct text address = {0};
	text_append(&address, socket ? str_from(socket) : STR("@stoker-"));
	if (!socket)
		hex_append(&address, id->bytes, name_random_size);
	struct http_options options = {.listen = address.data,
	                               .is_local = true,
	                               .memory_bytes = local_memory_bytes,
	                               .connections_max = connections_max};
	struct gate *gate = gate_create(&options, problem);
	if (!gate) {
		text_free(&address);
		return NULL;
	}
	struct local_door *door = must_calloc(1, sizeof(*door));
	door->gate = gate;
	door->address = address.data;
	door->id = *id;
	pthread_mutex_init(&door->first_names_lock, NULL);
	return door;
}

const char *local_door_address(const struct local_door *door)
{
	return door->address;
}

bool local_door_start(struct local_door *door, const struct local_service *service,
                      struct problem *problem)
{
	door->service = *service;
	return gate_start(door->gate, local_connection_serve, door, problem);
}

void local_door_destroy(struct local_door *door)
{
	gate_destroy(door->gate, 0);
	free(door->address);
	free(door);
}
