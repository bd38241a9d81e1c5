/*
 * The shared store behind a bucket: an S3 bucket or a folder. Objects lie there whole, under their
 * own keys, and can be read without Stoker.
 *
 * Every call but the first three blocks, so only plain threads make them; any number may at once.
 * No two puts or deletes of one key run together. A change is durable, as far as the backing store
 * makes it so, when it returns STATUS_OK. Any of these may come back, with the cause in `problem`:
 *
 *   STATUS_UNAVAILABLE  The store as a whole does not work: no answer, 5xx, wrong keys, no such
 *                       bucket, an unmounted folder. Also after `cancelled`. Never "not found".
 *   STATUS_REFUSED      It works, but not for this key or object: a quota, a name, a permission.
 */
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "codec/checksum.h"
#include "codec/crc.h"
#include "codec/etag.h"

enum {
	backing_version_size_max = 127,
	backing_traits_size_max = 127,
	backing_token_size_max = 1024,
	backing_page_size_max = 1000,
};

struct backing;

struct backing_config {
	struct str url; /* s3://BUCKET[/PREFIX] or file:///FOLDER */
	struct str endpoint, region, access_key, secret_key, ca_bundle; /* for S3; may be empty */
	struct str traits; /* what backing_probe learnt of this store; empty before that */
	uint64_t node;     /* differs between the servers that share the store, and lasts */
};

/* From a bucket's settings (pairs), into which it points. Without `node`. */
struct backing_config backing_config_of(struct str settings);

/* Copies the config and does no I/O. NULL, with words for an administrator, if it is malformed. */
struct backing *backing_open(const struct backing_config *config, struct problem *problem);
void backing_close(struct backing *backing);

/* NULL if the store can hold the key, and else the reason, in static words for a client. */
const char *backing_check_key(const struct backing *backing, struct str key);

/* Whether keys are paths, so that `a` cannot lie beside `a/b`. Does no I/O. */
bool backing_has_folders(const struct backing *backing);

/* What every call is given. */
struct backing_call {
	/* Asked several times a second while the call waits, from any thread. May be NULL. */
	bool (*cancelled)(void *context);
	void *context;
	bool patient;           /* no client waits for it: longer time-outs and more retries */
	struct arena arena;     /* holds the strings that are returned; the caller clears it */
	struct problem problem; /* never holds a secret */
};

struct backing_object {
	struct str key; /* in a listing */
	uint64_t size, modified_ms;
	/* The store's own name for these bytes, the same from every call. An ETag has no quotes. */
	struct str version;
	/*
	 * A Stoker wrote it, and `etag`, `modified_ms`, `checksum` and `tags` are what its client
	 * saw. Otherwise, and always in a listing, `etag` is etag_of_version(version).
	 */
	bool stamped;
	struct etag etag;
	struct checksum checksum; /* of the whole object, never composite; or CHECKSUM_NONE */
	struct str headers, tags; /* pairs; headers under lower-case names, without the stamp */
};

struct backing_traits {
	char text[backing_traits_size_max + 1];
};

/*
 * Tries the address and the keys within a few seconds, with `writable` also a write that leaves no
 * object behind. The words of a failure say which setting is wrong.
 */
enum status backing_probe(struct backing *backing, struct backing_call *call, bool writable,
                          struct backing_traits *traits);

/* The cheapest call that shows whether the store works. */
enum status backing_ping(struct backing *backing, struct backing_call *call);

/* STATUS_NOT_FOUND, at once for a key that the store cannot hold. */
enum status backing_head(struct backing *backing, struct backing_call *call, struct str key,
                         struct backing_object *object);

/* A status other than STATUS_OK from either function ends the call with that status. */
struct backing_sink {
	/* Called once, before any bytes. May be NULL. */
	enum status (*begin)(void *context, const struct backing_object *object);
	/* Takes each byte once, in order: a retry goes on where the last attempt broke off. */
	enum status (*write)(void *context, const void *data, size_t size);
	void *context;
};

struct backing_range {
	uint64_t offset, size; /* cut off at the object's end, and so empty for an empty object */
	struct str version;    /* the one to read, or empty for the present one */
};

/*
 * With STATUS_OK, the sink has had the whole range, all of one version. STATUS_CHANGED if that
 * version is gone, also in mid-read; STATUS_NOT_FOUND only if no version was asked for.
 */
enum status backing_get(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_range range, const struct backing_sink *sink);

/* The bytes to put. Several threads may call these at once. A failure ends the put with it. */
struct backing_source {
	/* A cursor reads one range from start to end, on one thread. */
	void *(*open)(void *context, uint64_t offset, uint64_t size);
	/* The next bytes, valid until the next call; empty at the end. */
	enum status (*next)(void *cursor, struct str *bytes);
	void (*close)(void *cursor);
	/* A range's CRC in `crc_kind`, from stored checksums: it seldom reads any data. */
	enum status (*crc)(void *context, uint64_t offset, uint64_t size, uint64_t *crc);
	enum crc_kind crc_kind; /* CRC_32 or CRC_32C */
	/*
	 * Called before a put leaves anything in the store that only backing_abandon would remove
	 * after a crash, and with an empty token once that is gone.
	 */
	enum status (*journal)(void *context, struct str token);
	void *context;
};

/* For a store that honours conditions. Others, such as Garage and a folder's `match`, ignore it. */
struct backing_condition {
	bool absent;      /* only if there is no such key */
	struct str match; /* only over this version, unless it is empty */
};

/*
 * Replaces the key at once or not at all, in parallel parts if the object is large. It keeps
 * `object`'s size, time, ETag, checksum, headers and tags, and sets its version.
 * STATUS_CONDITION_FAILED.
 */
enum status backing_put(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_object *object, const struct backing_source *source,
                        struct backing_condition condition);

/* Clears away what a put with this token left. STATUS_OK also if nothing was there. */
enum status backing_abandon(struct backing *backing, struct backing_call *call, struct str key,
                            struct str token);

/* STATUS_OK also if there was no such key. STATUS_CONDITION_FAILED. */
enum status backing_delete(struct backing *backing, struct backing_call *call, struct str key,
                           struct backing_condition condition);

struct backing_listing {
	struct str prefix, delimiter; /* each may be empty */
	/* Only what sorts after this. A common prefix that `after` starts with is left out. */
	struct str after;
	size_t limit; /* from 1 to backing_page_size_max */
};

/* In byte order, objects and common prefixes together. A common prefix has no version. */
struct backing_page {
	struct backing_object *entries;
	size_t count;
	bool truncated; /* there may be more; `count` is then at least 1 */
};

/* Leaves out what could not be a key here: over 1,024 bytes, or not UTF-8. */
enum status backing_list(struct backing *backing, struct backing_call *call,
                         const struct backing_listing *listing, struct backing_page *page);
