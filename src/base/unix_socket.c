#include "base/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/str.h"

enum {
	boot_id_size = 36
};

static int attach(int socket, const char *name, bool binds)
{
	struct sockaddr_un address = {AF_UNIX};
	size_t size = strlen(name);
	if (size >= sizeof(address.sun_path))
		return ENAMETOOLONG;
	memcpy(address.sun_path, name, size);
	if (name[0] == '@')
		address.sun_path[0] = 0;
	socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size);
	while (binds ? bind(socket, (struct sockaddr *)&address, length)
	             : connect(socket, (struct sockaddr *)&address, length))
		if (errno != EINTR)
			return errno;
	return 0;
}

/* An address holds 107 bytes, so a longer path goes by way of its folder's descriptor. */
static int attach_at_any_depth(int socket, const char *name, bool binds)
{
	int error = attach(socket, name, binds);
	const char *slash = strrchr(name, '/');
	if (error != ENAMETOOLONG || name[0] == '@' || !slash)
		return error;
	char *path = str_duplicate((struct str){name, (size_t)(slash - name) + 1});
	int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	error = errno;
	free(path);
	if (folder < 0)
		return error;
	char shorter[sizeof(struct sockaddr_un)];
	snprintf(shorter, sizeof(shorter), "/proc/self/fd/%d%s", folder, slash);
	error = attach(socket, shorter, binds);
	close(folder);
	return error;
}

int unix_socket_bind(int socket, const char *name)
{
	return attach_at_any_depth(socket, name, true);
}

int unix_socket_connect(int socket, const char *name)
{
	return attach_at_any_depth(socket, name, false);
}

struct unix_socket_scope unix_socket_scope(const char *name)
{
	struct unix_socket_scope scope = {""};
	int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return scope;
	bool known = read(file, scope.text, boot_id_size) == boot_id_size;
	close(file);
	if (known && name[0] == '@') {
		scope.text[boot_id_size] = ' ';
		known = readlink("/proc/thread-self/ns/net", scope.text + boot_id_size + 1,
		                 sizeof(scope.text) - boot_id_size - 2) > 0;
	}
	return known ? scope : (struct unix_socket_scope){""};
}
