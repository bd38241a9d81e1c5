/* One admin call, as its handlers see it. Each handler answers exactly once. */
#pragma once

#include <jansson.h>

#include "admin/admin.h"
#include "base/text.h"
#include "store/savings.h"

struct admin_call {
	struct admin *admin;
	struct http_request *http;
	struct arena *arena;
	struct str name; /* what follows "keys/", "buckets/" and the like */
	json_t *body;    /* an object, for the methods that take one */
	const struct identity *identity;
	bool root;
	size_t stuck_shown; /* keys that the answer names so far */
};

typedef yields void admin_handler(struct admin_call *call);

/* Takes the reference to `answer`. */
yields void admin_reply(struct admin_call *call, unsigned status, json_t *answer);

/* For an answer that the handler sends in parts. The second takes the reference. */
void admin_begin_json(struct admin_call *call, unsigned status);
bool admin_append_json(struct text *out, json_t *value);

/* Answers {"error": code, "message": ...}. */
yields void admin_refuse(struct admin_call *call, unsigned status, const char *code,
                         const char *format, ...) PRINTF_LIKE(4, 5);

/* For a status that the handler has no words of its own for. */
yields void admin_fail(struct admin_call *call, enum status status);

/* These answer if they return false. The first is json_unpack, with no other members allowed. */
yields bool admin_unpack(struct admin_call *call, json_t *object, const char *format, ...);
yields bool admin_require(struct admin_call *call, bool holds, const char *rule);
yields bool admin_require_prefix(struct admin_call *call, const char *prefix);
yields bool admin_require_monitor(struct admin_call *call);
/* Leaves `number` alone if the query does not have it. */
yields bool admin_parameter_number(struct admin_call *call, const char *name, uint64_t *number);

/* From the query, decoded, or STR_NONE. */
struct str admin_parameter(struct admin_call *call, const char *name);

/* Only the root key learns of other tenants. */
static inline bool admin_may_see(const struct admin_call *call, uint32_t tenant)
{
	return call->root || call->identity->ticket.tenant == tenant;
}

/* A JSON string, with '?' for each byte above ASCII if the text is not UTF-8. */
json_t *admin_string(struct str text);

/* STR_NONE unless `value` is a string. */
struct str admin_text(const json_t *value);

admin_handler admin_list_keys, admin_create_key, admin_change_key, admin_delete_key;
admin_handler admin_show_bucket, admin_change_bucket;
admin_handler admin_flush, admin_evict, admin_prefetch;
admin_handler admin_show_controller, admin_set_controller, admin_set_knobs, admin_show_ticks;
admin_handler admin_clone;
admin_handler admin_shrink;
admin_handler admin_show_telemetry, admin_show_diagnosis, admin_check_host,
	admin_show_metrics_token;
admin_handler admin_list_checkpoints, admin_pin_checkpoint;
admin_handler admin_show_status, admin_show_metrics, admin_send_backup;

uint64_t admin_uptime_seconds(const struct admin *admin);

/* The one that the call names. STATUS_NO_BUCKET. */
enum status admin_find_bucket(struct admin_call *call, struct bucket *bucket);

/* Name, time of creation, usage and tier. */
enum status admin_describe_bucket(struct admin_call *call, const struct bucket *bucket,
                                  json_t **description);

json_t *admin_describe_savings(const struct savings *savings);

/* NULL for a bucket with no backing store. */
enum status admin_describe_tier(struct admin_call *call, const struct bucket *bucket,
                                json_t **description);
