/*
 * Access keys and what they may touch. Any fiber or thread may look keys up.
 * A lookup sees every change that was acknowledged, so a deleted key stops working at once.
 */
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "runtime/ticket.h"

struct auth;
struct index;

enum {
	auth_access_key_size_max = 128,
	auth_secret_key_size_max = 255,
};

struct credentials {
	struct str access_key, secret_key;
};

/* Tenants' keys live in `index`, which must outlive the result. `root` is copied. */
struct auth *auth_create(struct index *index, struct credentials root);
void auth_destroy(struct auth *auth);

struct grant {
	struct str bucket; /* "*" for every bucket */
	struct str prefix; /* empty for the whole bucket */
	bool write;        /* every grant allows reading */
};

struct identity {
	struct str name, access_key, secret_key;
	bool root;
	struct ticket ticket;
	const struct grant *grants;
	size_t grant_count;
};

enum permission {
	PERMISSION_READ,
	PERMISSION_WRITE,
};

/* STATUS_NOT_FOUND. The identity's strings live in `arena` or as long as `auth`. */
enum status auth_find(struct auth *auth, struct str access_key, struct arena *arena,
                      struct identity *identity);

/*
 * Whether one grant covers every key that starts with `key`. So it answers for an object, for a
 * listing by its prefix, and with an empty `key` for the bucket as a whole.
 */
bool auth_allows(const struct identity *identity, struct str bucket, struct str key,
                 enum permission permission);

/* The size of the shortest start of `key` under which all may be read. SIZE_MAX if none is. */
size_t auth_granted_size(const struct identity *identity, struct str bucket, struct str key);

/* Whether any grant names the bucket, which lets the key see that it exists. */
bool auth_knows_bucket(const struct identity *identity, struct str bucket);
