/* The listening sockets for one HOST:PORT: a name may stand for several addresses. */
#pragma once

#include "base/status.h"

enum {
	listener_sockets_max = 8,
	listener_host_size_max = 255,
};

struct listener {
	int sockets[listener_sockets_max]; /* non-blocking */
	size_t count;
	char address[listener_host_size_max +
	             sizeof("[]:65535")]; /* with the port that was bound */
};

/* An empty HOST means every interface. */
bool listener_open(struct listener *listener, const char *address, struct problem *problem);
void listener_close(struct listener *listener);
