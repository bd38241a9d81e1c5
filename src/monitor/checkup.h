/* Whether this host and these folders suit a server. It changes nothing, and loads no library. */
#pragma once

#include <jansson.h>

#include "base/base.h"

struct checkup {
	const char *const *folders; /* one that is missing is judged by the nearest above it */
	size_t folder_count;
	/* Of a running server, or else zero. */
	const char *io;
	unsigned threads;
	uint64_t memory_bytes;
};

enum check_status {
	CHECK_OK,
	CHECK_NOTE,
	CHECK_WARNING,
};

/* A list of objects with `check`, `status`, `summary` and, unless all is well, `advice`. */
json_t *checkup_run(const struct checkup *checkup);

/* Takes the reference to `summary`. `advice` may be NULL. */
void checkup_add(json_t *checks, const char *name, enum check_status status, json_t *summary,
                 const char *advice);

bool checkup_finds_gpu_driver(void);
