/*
 * Building a new index from the best there is.
 *
 * Sources are asked from the freshest on, and the first that is certain of a key decides, also if
 * it is certain that the key is absent. If that source may be behind the drives, a later whole
 * write found there overrides it. No count is taken over: all are made anew.
 *
 * What is learnt on the way goes to a second, scratch index, so memory does not grow with the
 * store.
 */
#pragma once

#include "repair/data.h"
#include "repair/draft.h"

/* Builds `folder`, durably. The site's sources are open, and none of its drives is missing. */
bool rebuild_index(struct site *site, const char *folder, bool index_is_whole);

/* The rest is for the files that do the work. */

#define LOST_AND_FOUND "lost+found/"
#define BACKING_WARNING                                                                            \
	"Setting that again would upload all that was found, also over later objects"

/* The scratch index's tables. Its meta table is the store's own, for names.h. */
#define SCRATCH_FOUND_BLOBS TABLE_CONTENT /* blob: its record, from its descriptor */
#define SCRATCH_WRITES TABLE_RESERVED     /* write: a found_write */
#define SCRATCH_EXTENTS TABLE_PACKS       /* write, offset: an extent */
#define SCRATCH_PARTS TABLE_USAGE         /* upload, number, write */
#define SCRATCH_SPACES TABLE_BUCKETS      /* source, bucket: its space in that source */
#define SCRATCH_CLAIMS TABLE_NAMES        /* as in the index: a claim */
#define SCRATCH_PLACES TABLE_ACCESS_KEYS  /* blob: a status and the best record of it */
#define SCRATCH_LEFT_OUT TABLE_GARBAGE    /* manifests that were reported as not restored */
#define SCRATCH_UNJOINED TABLE_DEAD_FILES /* uploads whose parts do not make their object */
#define SCRATCH_COMPLETED TABLE_DAMAGE    /* uploads whose objects are known */
#define SCRATCH_CACHED TABLE_TIER         /* what descriptors call a copy, after one of these: */
#define CACHED_BLOB STR("b")
#define CACHED_BUCKET STR("n")

struct rebuild {
	struct draft target, scratch;
	struct site *site;
	struct data_reader reader;
	const struct source *current; /* the first source, if it is current */
	uint64_t highest_id, first_id;
	uint64_t installed, salvaged, dropped_copies, drained;
	struct backing *backing; /* the last that was asked */
	uint64_t backing_bucket_id;
	bool failed; /* the site's problem says why */
};

/* Call between pieces of work. False once anything has failed. */
bool rebuild_step(struct rebuild *rebuild);

/* One PUT, part or completion's list of parts, as its descriptors tell it. */
struct found_write {
	uint64_t id, upload_id, written_ms;
	uint32_t part_number;
	bool ended; /* its last blob was found, and with it the size, ETag and headers */
	bool conditional, cached;
	uint64_t size;
	struct etag etag;
	struct str bucket, key, headers;
};

/* remains.c */
void remains_scan(struct rebuild *rebuild);
bool remains_write(struct rebuild *rebuild, uint64_t id, struct text *bytes,
                   struct found_write *write);
/* Appends its extents. False unless they cover the write. */
bool remains_extents(struct rebuild *rebuild, const struct found_write *write,
                     struct text *extents);
bool remains_blob_is_cached(struct rebuild *rebuild, uint64_t id);
/* Its bytes, verified. For short writes. */
bool remains_read(struct rebuild *rebuild, struct str extents, struct text *bytes);
/* Any write of the first upload whose id is above `*upload_id`, which it updates. */
bool remains_next_upload(struct rebuild *rebuild, uint64_t *upload_id, struct text *bytes,
                         struct found_write *write);

/* A manifest's own extents, and its parts' records, each after a four-byte length. */
struct plan {
	struct object_info info; /* what they add up to, without attributes */
	struct text extents, parts;
	bool whole;             /* no record is lacking; the data is another matter */
	uint64_t completion_id; /* the write that listed its parts, if it was made from that */
	bool has_gaps;          /* in the numbers under which the parts were sent */
};

/* plan.c */
void plan_from_indexes(struct rebuild *rebuild, uint64_t manifest_id, uint32_t part_count,
                       struct plan *plan);
/* Joins the latest whole write of each part, in order. */
void plan_from_parts(struct rebuild *rebuild, uint64_t upload_id, struct plan *plan);
/* From the latest completion that can have succeeded, of those with `etag` unless that is NULL. */
void plan_from_completion(struct rebuild *rebuild, uint64_t upload_id, const struct etag *etag,
                          struct plan *plan);
/* From any of these, provided that it gives this very object. */
void plan_for_object(struct rebuild *rebuild, const struct object_record *object,
                     struct plan *plan);
bool plan_find_manifest(struct rebuild *rebuild, uint64_t id, uint32_t *part_count);
void plan_free(struct plan *plan);

/* buckets.c */
void buckets_restore(struct rebuild *rebuild);
/* In the new index; made if it is not there. */
struct bucket buckets_ensure(struct rebuild *rebuild, struct str name);
/* As a source had it, without its settings. */
bool buckets_find(struct rebuild *rebuild, size_t source, struct str name, struct bucket *bucket);
/* As a source had it: the record of a name in one of the bucket's spaces. */
enum status buckets_look_up(struct rebuild *rebuild, size_t source, struct str bucket,
                            uint64_t (*space_of)(const struct bucket *bucket), struct str name,
                            struct text *record);
/* Over the new index's buckets. */
bool buckets_next_restored(struct rebuild *rebuild, struct draft_cursor *cursor,
                           struct bucket *bucket);
/* Over a source's buckets: false at the end. */
bool buckets_next(struct rebuild *rebuild, size_t source, struct draft_cursor *cursor,
                  struct bucket *bucket);

/* install.c. Each reports what it leaves out. With `vouched`, the object is known to be live. */
bool install_object(struct rebuild *rebuild, struct object_name name,
                    const struct object_record *object, const struct plan *plan, bool vouched);
void install_tombstone(struct rebuild *rebuild, struct object_name name);
void install_upload(struct rebuild *rebuild, struct object_name name, struct str record);

enum origin {
	ORIGIN_CURRENT_INDEX,
	ORIGIN_OLDER_INDEX,
	ORIGIN_DRIVES,
	ORIGIN_DOUBTFUL_WRITE, /* on the drives, conditional, and confirmed by no index */
};

/* As a claim's manifest: a delete that waits for a backing store. */
#define TOMBSTONE UINT64_MAX

/* What a key may hold. */
struct claim {
	enum origin origin;
	size_t source;     /* if it is from an index */
	uint64_t since_ms; /* when its key began to wait for a backing store, or 0 */
	struct object_record object;
};

/* claims.c */
void claims_restore(struct rebuild *rebuild);
/* Whether a source that does not list the write would do so if it had been live by then. */
bool claims_source_covers(const struct source *source, const struct found_write *write);

/* rescue.c: what belongs under no key for certain. */
void rescue_nameless(struct rebuild *rebuild);
/* What the key of `write` held before it, in case that write was refused. */
void rescue_displaced(struct rebuild *rebuild, const struct found_write *write,
                      const struct claim *claim);
/* A write that may have been refused, and would replace an object in the backing store. */
void rescue_doubtful(struct rebuild *rebuild, struct object_name name,
                     const struct object_record *object, const struct plan *plan);

/* How a bucket of the new index stands to a backing store. */
struct standing {
	bool backed;
	const struct source *source; /* of its settings; NULL if it was made anew */
	struct backlog backlog;      /* in that source; zeroed if it is lost */
	bool vouched; /* the current index has the same epoch, so its clean marks hold */
	bool settled; /* and there, every object that is not clean has a pending record */
};

enum verdict {
	VERDICT_INSTALL,
	VERDICT_DROP,
	VERDICT_SKIP, /* not under this key; a live manifest may still be rescued */
	VERDICT_SHELVE,
};

/* tiers.c */
void tiers_restore(struct rebuild *rebuild);
struct standing tiers_standing(struct rebuild *rebuild, const struct bucket *bucket);
enum status tiers_find_pending(struct rebuild *rebuild, size_t source, struct str bucket,
                               struct str key, struct pending *pending);
/* Leaves the claim with the mark that it is to be installed with. */
enum verdict tiers_judge(struct rebuild *rebuild, const struct standing *standing,
                         struct object_name name, struct claim *claim);
void tiers_keep_place(struct rebuild *rebuild, struct object_name name, const struct claim *claim);
void tiers_drop_copy(struct rebuild *rebuild, struct object_name name,
                     const struct tier_mark *mark);

/* tier_ends.c: before the rescue, and after it. */
void tier_ends_review(struct rebuild *rebuild);
void tier_ends_finish(struct rebuild *rebuild);

/* What a backing store holds under a key, compared with a claim. */
enum remote {
	REMOTE_NOTHING, /* or the bucket has none */
	REMOTE_OLDER,
	REMOTE_SAME,
	REMOTE_NEWER,
	REMOTE_UNKNOWN,
};

/* remote.c. A backing store that does not work fails the rebuild, unless that is offline. */
enum remote remote_compare(struct rebuild *rebuild, struct str bucket_name, struct str key,
                           const struct claim *claim);
void remote_close(struct rebuild *rebuild);

/* checkpoints.c */
void checkpoints_restore(struct rebuild *rebuild);

/* access_keys.c */
void access_keys_restore(struct rebuild *rebuild);
