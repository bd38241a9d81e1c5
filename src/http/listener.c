#include "http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/str.h"
#include "base/unix_socket.h"

enum {
	backlog = 65535 /* the kernel lowers it to net.core.somaxconn */
};

static bool split_address(struct str address, struct str *host, uint16_t *port)
{
	address = str_trim(address);
	const char *colon = address.size ? memrchr(address.data, ':', address.size) : NULL;
	if (!colon)
		return false;
	*host = str_head(address, (size_t)(colon - address.data));
	uint64_t number;
	if (!str_to_u64(str_skip(address, host->size + 1), &number) || number > UINT16_MAX)
		return false;
	*port = (uint16_t)number;
	if (str_starts_with(*host, STR("[")) && str_ends_with(*host, STR("]")))
		*host = str_skip(str_head(*host, host->size - 1), 1);
	else if (str_find(*host, STR(":")) >= 0)
		return false;
	return host->size <= listener_host_size_max;
}

static in_port_t *port_of(struct sockaddr *address)
{
	return address->sa_family == AF_INET6 ? &((struct sockaddr_in6 *)address)->sin6_port
	                                      : &((struct sockaddr_in *)address)->sin_port;
}

static bool set_option(int socket, int level, int option, int value)
{
	return !setsockopt(socket, level, option, &value, sizeof(value));
}

/* Returns the socket or a negated errno. Accepted sockets inherit TCP_NODELAY. */
static int listen_on(struct addrinfo *entry, bool only_this_family, uint16_t *port)
{
	int listening = socket(entry->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listening < 0)
		return -errno;
	*port_of(entry->ai_addr) = htons(*port);
	socklen_t size = entry->ai_addrlen;
	if (set_option(listening, SOL_SOCKET, SO_REUSEADDR, 1) &&
	    set_option(listening, IPPROTO_TCP, TCP_NODELAY, 1) &&
	    (entry->ai_family != AF_INET6 ||
	     set_option(listening, IPPROTO_IPV6, IPV6_V6ONLY, only_this_family)) &&
	    !bind(listening, entry->ai_addr, size) && !listen(listening, backlog) &&
	    !getsockname(listening, entry->ai_addr, &size)) {
		*port = ntohs(*port_of(entry->ai_addr));
		return listening;
	}
	int error = errno;
	close(listening);
	return -error;
}

/* /etc/hosts may list one address twice. */
static bool is_repeated(const struct addrinfo *entry)
{
	for (const struct addrinfo *later = entry->ai_next; later; later = later->ai_next)
		if (later->ai_addrlen == entry->ai_addrlen &&
		    !memcmp(later->ai_addr, entry->ai_addr, entry->ai_addrlen))
			return true;
	return false;
}

/* Returns 0 or an errno. An address that this host lacks, such as ::1 without IPv6, is left out. */
static int listen_on_all(struct listener *listener, struct addrinfo *entries, uint16_t *port)
{
	bool any_port = !*port;
	int error = EADDRNOTAVAIL;
	for (struct addrinfo *entry = entries; entry && listener->count < listener_sockets_max;
	     entry = entry->ai_next) {
		if (is_repeated(entry))
			continue;
		int result = listen_on(entry, entries->ai_next != NULL, port);
		if (result >= 0) {
			listener->sockets[listener->count++] = result;
			continue;
		}
		error = -result;
		if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT && !any_port)
			return error;
	}
	return listener->count ? 0 : error;
}

static const char *explain(int error)
{
	switch (error) {
	case EADDRINUSE:
		return "the port is already in use";
	case EADDRNOTAVAIL:
		return "this machine has no such address";
	default:
		return strerror(error);
	}
}

bool listener_open(struct listener *listener, const char *address, struct problem *problem)
{
	*listener = (struct listener){0};
	struct str typed = str_from(address), host;
	uint16_t port;
	if (!split_address(typed, &host, &port))
		return problem_set(problem,
		                   "cannot listen on \"%.*s\": write HOST:PORT, as in "
		                   "127.0.0.1:9000 or [::1]:9000",
		                   STR_ARG(typed));

	char name[listener_host_size_max + 1];
	snprintf(name, sizeof(name), "%.*s", STR_ARG(host));
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE}, *entries;
	int error = getaddrinfo(host.size ? name : NULL, "0", &hints, &entries);
	if (error)
		return problem_set(problem, "cannot listen on %s: %s", address,
		                   gai_strerror(error));
	error = listen_on_all(listener, entries, &port);
	freeaddrinfo(entries);
	if (error) {
		listener_close(listener);
		return problem_set(problem, "cannot listen on %s: %s", address, explain(error));
	}
	snprintf(listener->address, sizeof(listener->address),
	         strchr(name, ':') ? "[%s]:%u" : "%s:%u", host.size ? name : "0.0.0.0", port);
	return true;
}

static int open_local_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool is_abandoned(const char *path)
{
	struct stat facts;
	if (path[0] == '@' || lstat(path, &facts) || !S_ISSOCK(facts.st_mode))
		return false;
	int probe = open_local_socket();
	bool abandoned = unix_socket_connect(probe, path) == ECONNREFUSED;
	close(probe);
	return abandoned;
}

/* Returns 0 or an errno. */
static int listen_locally(struct listener *listener, const char *name)
{
	int listening = open_local_socket();
	if (listening < 0)
		return errno;
	listener->sockets[listener->count++] = listening;
	int error = unix_socket_bind(listening, name);
	if (error == EADDRINUSE && is_abandoned(name) && !unlink(name))
		error = unix_socket_bind(listening, name);
	if (error)
		return error;
	if (name[0] != '@')
		listener->path = str_duplicate(str_from(name));
	return listen(listening, backlog) || (listener->path && chmod(name, 0666)) ? errno : 0;
}

bool listener_open_local(struct listener *listener, const char *name, struct problem *problem)
{
	*listener = (struct listener){0};
	int error = listen_locally(listener, name);
	if (!error)
		return true;
	listener_close(listener);
	return problem_set(problem, "cannot listen on %s: %s", name,
	                   error == EADDRINUSE ? "another server or another file is there"
	                                       : strerror(error));
}

void listener_close(struct listener *listener)
{
	if (listener->path)
		unlink(listener->path);
	free(listener->path);
	listener->path = NULL;
	while (listener->count)
		close(listener->sockets[--listener->count]);
}
