/* The listening sockets for one HOST:PORT, whose name may stand for several, or a Unix socket. */
#pragma once

#include "base/status.h"

enum {
	listener_sockets_max = 8,
	listener_host_size_max = 255,
};

struct listener {
	int sockets[listener_sockets_max]; /* non-blocking */
	size_t count;
	char *path; /* of a Unix socket's file, which goes at the close; or NULL */
	char address[listener_host_size_max +
	             sizeof("[]:65535")]; /* with the port that was bound */
};

/* An empty HOST means every interface. */
bool listener_open(struct listener *listener, const char *address, struct problem *problem);

/* For packets, and open to every user. A socket's file that a dead process has left is replaced. */
bool listener_open_local(struct listener *listener, const char *name, struct problem *problem);
void listener_close(struct listener *listener);
