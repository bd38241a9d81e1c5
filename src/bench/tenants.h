/*
 * The two keys of the isolation workload: from profiles, or on Stoker with its root key two that
 * are made for the run, or else the same key twice. Only the main thread calls these.
 */
#pragma once

#include "bench/workload.h"

struct tenants {
	struct s3client_config configs[2]; /* serving and training, or heavy and light */
	const char *source;                /* "profiles", "temporary" or "same" */
	struct text made[2];               /* the paths of temporary keys */
};

/* Always call tenants_close, which says so if it cannot delete a temporary key. */
bool tenants_open(struct tenants *tenants, const struct bench *bench,
                  const struct s3client_config *config);
void tenants_close(struct tenants *tenants, const struct bench *bench);
