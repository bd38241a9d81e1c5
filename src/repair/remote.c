/*
 * Asks a backing store what it holds. Only that can tell whether a change which no current index
 * lists is still to be drained, or was drained and has been replaced since.
 */
#include "backing/backing.h"
#include "repair/rebuild.h"

void remote_close(struct rebuild *rebuild)
{
	backing_close(rebuild->backing);
	rebuild->backing = NULL;
}

static bool open_backing(struct rebuild *rebuild, const struct bucket *bucket,
                         struct problem *problem)
{
	if (rebuild->backing && rebuild->backing_bucket_id == bucket->id)
		return true;
	remote_close(rebuild);
	struct backing_config config = backing_config_of(bucket->settings);
	rebuild->backing_bucket_id = bucket->id;
	rebuild->backing = backing_open(&config, problem);
	return rebuild->backing;
}

/* A descriptor's time is a little before that of the commit, and it has no tags. */
static bool is_same(const struct backing_object *held, const struct object_info *info, bool exact)
{
	return etag_equal(&held->etag, &info->etag) && held->size == info->size &&
	       (exact ? held->modified_ms == info->modified_ms &&
	                        str_equal(held->tags, info->attributes.tags)
	              : held->modified_ms >= info->modified_ms);
}

static enum remote ask(struct rebuild *rebuild, const struct bucket *bucket, struct str key,
                       const struct claim *claim)
{
	const struct object_info *info = &claim->object.info;
	struct backing_call call = {0};
	struct backing_object held;
	enum status status = open_backing(rebuild, bucket, &call.problem)
	                             ? backing_head(rebuild->backing, &call, key, &held)
	                             : STATUS_UNAVAILABLE;
	enum remote answer = status == STATUS_NOT_FOUND ? REMOTE_NOTHING : REMOTE_UNKNOWN;
	if (!status && is_same(&held, info, claim->origin < ORIGIN_DRIVES))
		answer = REMOTE_SAME;
	else if (!status)
		answer = held.modified_ms > max_u64(info->modified_ms, claim->since_ms)
		                 ? REMOTE_NEWER
		                 : REMOTE_OLDER;
	else if (status != STATUS_NOT_FOUND && status != STATUS_REFUSED)
		rebuild->failed = !problem_set(rebuild->site->problem,
		                               "nothing was rebuilt, as only the backing store of "
		                               "%.*s can tell which changes it has had: "
		                               "repair when it works, or add --offline to risk old "
		                               "ones replacing newer. %s",
		                               STR_ARG(bucket->name), call.problem.text);
	arena_clear(&call.arena);
	return answer;
}

enum remote remote_compare(struct rebuild *rebuild, struct str bucket_name, struct str key,
                           const struct claim *claim)
{
	struct text bytes = {0};
	struct bucket bucket = {.name = bucket_name};
	enum remote answer = REMOTE_NOTHING;
	if (draft_get(&rebuild->target, TABLE_BUCKETS, bucket_name, &bytes) &&
	    !bucket_decode(text_str(&bytes), &bucket) && catalog_backing(&bucket).size)
		answer = rebuild->site->options->offline || rebuild->failed
		                 ? REMOTE_UNKNOWN
		                 : ask(rebuild, &bucket, key, claim);
	text_free(&bytes);
	return answer;
}
