/* What `stoker serve` prints once it serves. It never holds a secret. */
#pragma once

#include "s3client/note.h"

struct greeting {
	const char *address;      /* as bound; `local` has the one to connect to */
	const char *resp_address; /* or NULL */
	const char *local_socket; /* or NULL */
	struct note local;
	bool first_start, json;
};

/* Bypasses stdio: a reader that has gone away is no reason for the server to fail. */
void greeting_print(const struct greeting *greeting);

/* The address with a wildcard host replaced by loopback. */
const char *greeting_local_address(const char *address, struct arena *arena);
