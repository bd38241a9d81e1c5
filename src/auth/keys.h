/*
 * Administration of tenants' keys. Any fiber or thread may call. A change is durable, and in force
 * (class, weight and limits even for requests under way), when it returns STATUS_OK. What is
 * returned lives in `arena`.
 */
#pragma once

#include "auth/auth.h"

enum {
	auth_keys_max = 10000,
	auth_name_size_max = 64,
	auth_grants_max = 100,
	/* A key's record is copied for each of its requests. */
	auth_grants_size_max = 8 * 1024,
};

/* Kept among a key's options. */
enum key_term {
	KEY_WEIGHT,
	KEY_BYTES_PER_SECOND,
	KEY_REQUESTS_PER_SECOND,
	key_term_count
};

/* As it is stored, and as the admin API calls it. */
const char *key_term_name(enum key_term term);

struct tenant_key {
	struct identity identity;
	uint64_t created_ms;
	uint64_t terms[key_term_count]; /* 0: a weight of 1, or no limit */
	struct str options;             /* pairs; those of a later release are kept as they are */
};

/* What is not set stays as it is, or for a new key is the training class and no grants. */
struct key_change {
	bool set_class, set_grants, renew_secret;
	enum sched_class class;
	bool set_terms[key_term_count];
	uint64_t terms[key_term_count];
	const struct grant *grants;
	size_t grant_count;
};

/* STATUS_EXISTS, STATUS_TOO_MANY, STATUS_INVALID for the name, STATUS_TOO_LARGE for the grants. */
yields enum status auth_key_create(struct auth *auth, struct str name,
                                   const struct key_change *change, struct arena *arena,
                                   struct tenant_key *key);

/* These two give STATUS_NOT_FOUND. A key whose record is damaged can still be deleted. */
yields enum status auth_key_update(struct auth *auth, struct str name,
                                   const struct key_change *change, struct arena *arena,
                                   struct tenant_key *key);
yields enum status auth_key_delete(struct auth *auth, struct str name);

/* Runs inside a snapshot, so it must not yield. `key` lasts for the call; NULL if it is damaged. */
typedef void key_visitor(struct str name, const struct tenant_key *key, void *context);

/* Up to `limit` keys whose names sort after `after`, in order. */
enum status auth_key_list(struct auth *auth, struct str after, size_t limit, key_visitor *visit,
                          void *context, bool *truncated);
