/* What the files of the S3 back end share. Private. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backing/kind.h"
#include "base/list.h"
#include "s3client/objects.h"

enum {
	remote_key_size_max = 1024,
	remote_idle_clients_max = 64,
};

/* How one make of store differs from S3 as it is documented. */
struct remote_make {
	const char *traits; /* its name in backing_traits, which is stored */
	size_t key_size_max, segment_size_max;
	const char *too_long;      /* the reason for a key over those limits */
	bool keeps_empty_segments; /* `a//b` is a key of its own */
	bool abort_is_safe;        /* an Abort that races a Complete does no harm */
};

struct remote {
	struct backing backing;
	struct s3client_config config;
	const struct remote_make *make;
	struct str bucket, root;  /* the root is empty or ends in a slash */
	struct arena arena;       /* holds the strings above */
	atomic_bool expects_miss; /* the last look found nothing */

	pthread_mutex_t lock; /* for the rest */
	struct s3client *idle[remote_idle_clients_max];
	size_t idle_count;
	pthread_cond_t slots_changed;
	struct list slot_queue;
	unsigned slots_taken, slots_paused; /* the second among the first */
	uint64_t lost_transfers;            /* that found the store unreachable */
};

static inline struct remote *remote_of(const struct backing *backing)
{
	return CONTAINER_OF(backing, struct remote, backing);
}

/* One thread's use of the store, for one key or for the bucket. */
struct remote_visit {
	struct remote *remote;
	struct backing_call *call;
	struct s3client *client;
	struct s3client_name name; /* with the root; in the call's arena */
};

/* s3_visit.c. `key` is STR_NONE for the bucket. */
struct remote_visit remote_enter(struct remote *remote, struct backing_call *call, struct str key);
void remote_leave(struct remote_visit *visit);
struct s3client_patience remote_patience(const struct backing_call *call);
bool remote_is_cancelled(const struct backing_call *call);

bool remote_error_is(const struct remote_visit *visit, const char *code);
/* Whether the store said that no key could have the name. */
bool remote_name_is_invalid(const struct remote_visit *visit);
/* Takes the words of the client's error, and tells STATUS_REFUSED from STATUS_UNAVAILABLE. */
enum status remote_fail(struct remote_visit *visit);
/* The same for an answer of 2xx that makes no sense. */
enum status remote_fail_answer(struct remote_visit *visit, const char *fault);
bool remote_answers(struct remote_visit *visit);

/* Waits, in order of arrival, for one of the store's KNOB_UPLOAD_CONCURRENCY transfers. */
enum status remote_take_slot(struct remote *remote, struct backing_call *call);
void remote_give_slot(struct remote_visit *visit); /* right after the transfer */
/* In mid-transfer: pauses while more are under way than the knob, since lowered, allows. */
void remote_heed_slots(struct remote *remote, const struct backing_call *call);

/* s3_keys.c */
const struct remote_make *remote_make_named(struct str traits);
const char *remote_check_key(const struct backing *backing, struct str key);

/* s3_probe.c */
enum status remote_probe(struct backing *backing, struct backing_call *call, bool writable,
                         struct backing_traits *traits);
enum status remote_ping(struct backing *backing, struct backing_call *call);

/* s3_read.c. After remote_look succeeds, the client has the object's headers. */
enum status remote_look(struct remote_visit *visit, struct backing_object *object);
enum status remote_head(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_object *object);
enum status remote_get(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_range range, const struct backing_sink *sink);

/* s3_list.c */
enum status remote_list(struct backing *backing, struct backing_call *call,
                        const struct backing_listing *listing, struct backing_page *page);

/* s3_write.c */
enum status remote_put(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_object *object, const struct backing_source *source,
                       struct backing_condition condition);
enum status remote_abandon(struct backing *backing, struct backing_call *call, struct str key,
                           struct str token);
enum status remote_remove(struct backing *backing, struct backing_call *call, struct str key,
                          struct backing_condition condition);

/* s3_transfer.c: the bytes of a put. */
struct remote_body {
	struct s3client_body body;
	const struct backing_source *source;
	struct remote *remote;
	const struct backing_call *call;
	uint64_t offset, position; /* of the body in the object, and of the cursor in the body */
	void *cursor;
	bool has_cursor;
	struct str unread;
	enum status status; /* of the source */
};

/* `body` must stay where it is. It holds nothing until it is sent. */
enum status remote_body_open(struct remote_body *body, struct remote *remote,
                             const struct backing_call *call, const struct backing_source *source,
                             uint64_t offset, uint64_t size);
enum status remote_body_close(struct remote_body *body); /* gives the failure of the source */

uint64_t remote_part_size(uint64_t object_size);

struct remote_parts {
	const struct s3client_upload *upload;
	const struct backing_source *source;
	uint64_t size, part_size;
	struct s3client_part *parts;
	size_t count;
};

/* STATUS_NO_UPLOAD if the store has discarded the upload. */
enum status remote_send_parts(struct remote *remote, struct backing_call *call,
                              const struct remote_parts *parts);
