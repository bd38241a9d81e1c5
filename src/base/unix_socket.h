/* Unix sockets by name: a path of any length, or "@NAME" in Linux's abstract namespace. */
#pragma once

#include "base/base.h"

/* As bind and connect, but they return 0 or an errno. */
int unix_socket_bind(int socket, const char *name);
int unix_socket_connect(int socket, const char *name);
