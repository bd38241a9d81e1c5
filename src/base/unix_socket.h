/* Unix sockets by name: a path of any length, or "@NAME" in Linux's abstract namespace. */
#pragma once

#include "base/base.h"

/* As bind and connect, but they return 0 or an errno. */
int unix_socket_bind(int socket, const char *name);
int unix_socket_connect(int socket, const char *name);

/*
 * Where this thread looks `name` up: the kernel's boot id and, for an abstract name, the network
 * namespace. In another scope the same name is anyone's to take. Empty without /proc.
 */
struct unix_socket_scope {
	char text[80];
};

struct unix_socket_scope unix_socket_scope(const char *name);
