/* A bucket's rules for expiring objects and aborting old uploads. `jobs` carries them out. */
#pragma once

#include "store/store.h"

enum {
	lifecycle_rules_max = 1000
};

struct lifecycle_rule {
	struct str id;
	bool enabled;
	bool legacy_prefix; /* the client gave Prefix outside a Filter, and expects it back so */
	struct str prefix;
	struct str tags;         /* pairs, all of which an object must have */
	uint64_t size_above;     /* objects must be larger, unless this is UINT64_MAX */
	uint64_t size_below;     /* objects must be smaller, unless this is UINT64_MAX */
	uint32_t expire_days;    /* 0 for none */
	uint64_t expire_date_ms; /* 0 for none */
	uint32_t abort_days;     /* 0 for none */
	struct str inert; /* pairs: what has no effect without versions, kept to be shown again */
};

/* No rules removes the configuration. STATUS_TOO_LARGE. */
yields enum status store_lifecycle_put(struct store *store, const struct bucket *bucket,
                                       const struct lifecycle_rule *rules, size_t count);

/* STATUS_NOT_FOUND if the bucket has none. */
enum status store_lifecycle_get(struct store *store, const struct bucket *bucket,
                                struct arena *arena, struct lifecycle_rule **rules, size_t *count);

/*
 * When a rule expires an object, or aborts an upload that began at `created_ms`: as in S3, the
 * midnight UTC after the days have passed. 0 if the rule does not apply.
 */
struct object_info;
uint64_t lifecycle_expiry_ms(const struct lifecycle_rule *rule, struct str key,
                             const struct object_info *object);
uint64_t lifecycle_abort_ms(const struct lifecycle_rule *rule, struct str key, uint64_t created_ms);
