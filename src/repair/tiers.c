/*
 * Which claims a bucket with a backing store takes. A clean mark lasts only if the current index
 * vouches for it, and none is made here. Other copies, and all pieces, are dropped. Whatever else
 * is installed joins the queue, unless the backing store has it already or has something newer.
 */
#include <inttypes.h>

#include "repair/rebuild.h"

static enum status find_backlog(struct rebuild *rebuild, size_t source, struct str name,
                                struct backlog *backlog)
{
	struct bucket old;
	*backlog = (struct backlog){0};
	return buckets_find(rebuild, source, name, &old)
	               ? catalog_backlog(rebuild->site->sources[source].tree, &old, backlog)
	               : STATUS_DAMAGED;
}

enum status tiers_find_pending(struct rebuild *rebuild, size_t source, struct str bucket,
                               struct str key, struct pending *pending)
{
	struct text bytes = {0};
	enum status status = buckets_look_up(rebuild, source, bucket, pending_space, key, &bytes);
	if (!status)
		status = pending_decode(text_str(&bytes), pending);
	text_free(&bytes);
	return status;
}

struct standing tiers_standing(struct rebuild *rebuild, const struct bucket *bucket)
{
	const struct site *site = rebuild->site;
	struct standing standing = {.backed = catalog_backing(bucket).size};
	enum status status = STATUS_DAMAGED;
	for (size_t i = 0; status == STATUS_DAMAGED && i < site->source_count; i++)
		if (!(status = tree_has(site->sources[i].tree, TABLE_BUCKETS, bucket->name))) {
			standing.source = &site->sources[i];
			find_backlog(rebuild, i, bucket->name, &standing.backlog);
		}
	struct backlog current;
	standing.vouched = standing.backed && standing.backlog.epoch && rebuild->current &&
	                   !find_backlog(rebuild, 0, bucket->name, &current) &&
	                   current.epoch == standing.backlog.epoch;
	standing.settled = standing.vouched && !current.rework;
	return standing;
}

static bool is_surely_local(const struct standing *standing)
{
	return !standing->backed && standing->source && standing->source->current;
}

/* Places in the queue and epochs are kept, so new numbers start above all that were given. */
static void start_sequence(struct rebuild *rebuild)
{
	struct str key = {&(char){TIER_ROW_SEQUENCE}, 1};
	if (draft_get(&rebuild->target, TABLE_TIER, key, NULL))
		return;
	uint64_t first = rebuild->first_id;
	for (size_t i = 0; i < rebuild->site->source_count; i++)
		first = max_u64(first, catalog_next_sequence(rebuild->site->sources[i].tree));
	struct text record = {0};
	number_encode(&record, first);
	draft_put(&rebuild->target, TABLE_TIER, key, text_str(&record));
	text_free(&record);
}

static void restore_leftovers(struct rebuild *rebuild, const struct source *source,
                              const struct bucket *bucket)
{
	struct bucket old;
	if (!buckets_find(rebuild, (size_t)(source - rebuild->site->sources), bucket->name, &old))
		return;
	struct tree_cursor rows;
	tree_scan(&rows, source->tree, TABLE_TIER,
	          TIER_ROW(tier_key_of(TIER_ROW_LEFTOVER, old.id)));
	while (tree_next(&rows)) {
		struct tier_key key = tier_key_of_pair(TIER_ROW_LEFTOVER, bucket->id, 0);
		if (rows.key.size != key.size || leftover_decode(rows.value, &(struct leftover){0}))
			continue;
		memcpy(key.bytes + key.size - 8, rows.key.data + key.size - 8, 8);
		draft_put(&rebuild->target, TABLE_TIER, tier_key_str(&key), rows.value);
	}
}

static void restore_backlog(struct rebuild *rebuild, const struct bucket *bucket)
{
	struct draft *target = &rebuild->target;
	struct standing standing = tiers_standing(rebuild, bucket);
	if (!standing.backed || !standing.source)
		return;
	start_sequence(rebuild);
	struct backlog backlog = {standing.backlog.epoch};
	if (target->failure ||
	    (!backlog.epoch &&
	     !draft_note(target, tier_rows_next_sequence(&target->txn, &backlog.epoch))))
		return;
	draft_note(target, tier_rows_put_backlog(&target->txn, bucket->id, &backlog));
	restore_leftovers(rebuild, standing.source, bucket);
	if (!standing.source->current)
		site_report(rebuild->site, FINDING_UNCERTAIN, bucket->name, STR_NONE,
		            "it will drain to %.*s, as %s has it: that may have been changed since",
		            STR_ARG(catalog_backing(bucket)), standing.source->name);
}

void tiers_restore(struct rebuild *rebuild)
{
	struct draft_cursor rows = {0};
	for (struct bucket bucket; buckets_next_restored(rebuild, &rows, &bucket);)
		restore_backlog(rebuild, &bucket);
}

void tiers_drop_copy(struct rebuild *rebuild, struct object_name name, const struct tier_mark *mark)
{
	rebuild->dropped_copies++;
	if (mark->pinned)
		site_report(rebuild->site, FINDING_NOTE, name.bucket->name, name.key,
		            "its pinned copy is dropped: prefetch it again with --pin");
}

static enum verdict ask_backing(struct rebuild *rebuild, struct object_name name,
                                const struct claim *claim)
{
	bool tombstone = claim->object.manifest_id == TOMBSTONE;
	enum remote held = remote_compare(rebuild, name.bucket->name, name.key, claim);
	if (held == REMOTE_NEWER)
		site_report(
			rebuild->site, FINDING_NOTE, name.bucket->name, name.key,
			"the %s that was found is left out: the backing store has a later object",
			tombstone ? "delete" : "write");
	if (held == REMOTE_NEWER || held == (tombstone ? REMOTE_NOTHING : REMOTE_SAME)) {
		rebuild->drained += held != REMOTE_NEWER;
		return VERDICT_SKIP;
	}
	if (claim->origin == ORIGIN_DOUBTFUL_WRITE && held != REMOTE_NOTHING)
		return VERDICT_SHELVE;
	if (held == REMOTE_UNKNOWN && !rebuild->failed)
		site_report(rebuild->site, FINDING_UNCERTAIN, name.bucket->name, name.key,
		            "its %s is queued, though the backing store may have a later object",
		            tombstone ? "delete" : "write");
	return VERDICT_INSTALL;
}

static enum verdict judge_tombstone(struct rebuild *rebuild, const struct standing *standing,
                                    struct object_name name, const struct claim *claim)
{
	struct pending pending;
	if (is_surely_local(standing) ||
	    tiers_find_pending(rebuild, claim->source, name.bucket->name, name.key, &pending) ||
	    pending.generation < standing->backlog.epoch)
		return VERDICT_SKIP; /* it was meant for a backing store that the bucket has left */
	if (standing->backed)
		return claim->origin == ORIGIN_CURRENT_INDEX ? VERDICT_INSTALL
		                                             : ask_backing(rebuild, name, claim);
	site_report(rebuild->site, FINDING_LOST, name.bucket->name, name.key,
	            "its delete was waiting for a backing store whose settings are lost: delete it "
	            "there");
	return VERDICT_SKIP;
}

/* Without its backlog, a mark is taken at its word unless the bucket is known to be local. */
static bool is_copy(struct rebuild *rebuild, const struct standing *standing, struct str bucket,
                    const struct claim *claim)
{
	struct backlog backlog;
	if (!claim->object.mark.clean ||
	    (is_surely_local(standing) && claim->origin != ORIGIN_CURRENT_INDEX))
		return false;
	return find_backlog(rebuild, claim->source, bucket, &backlog)
	               ? !is_surely_local(standing)
	               : catalog_is_copy(&backlog, &claim->object.mark);
}

enum verdict tiers_judge(struct rebuild *rebuild, const struct standing *standing,
                         struct object_name name, struct claim *claim)
{
	struct tier_mark *mark = &claim->object.mark;
	if (claim->object.manifest_id == TOMBSTONE)
		return judge_tombstone(rebuild, standing, name, claim);
	if (!standing->backed && !mark->clean)
		return VERDICT_INSTALL;
	struct pending pending;
	enum status waits = rebuild->current ? tiers_find_pending(rebuild, 0, name.bucket->name,
	                                                          name.key, &pending)
	                                     : STATUS_DAMAGED;
	bool current = claim->origin == ORIGIN_CURRENT_INDEX;
	if (waits && is_copy(rebuild, standing, name.bucket->name, claim)) {
		if (current && standing->vouched && mark->epoch == standing->backlog.epoch)
			return VERDICT_INSTALL;
		tiers_drop_copy(rebuild, name, mark);
		return current ? VERDICT_DROP : VERDICT_SKIP;
	}
	*mark = (struct tier_mark){.pinned = mark->pinned};
	if (current || !standing->backed)
		return VERDICT_INSTALL;
	if (!waits)
		return pending.size == claim->object.info.size ? VERDICT_INSTALL : VERDICT_SKIP;
	if (waits == STATUS_DAMAGED || !standing->settled)
		return ask_backing(rebuild, name, claim);
	rebuild->drained++;
	return VERDICT_SKIP;
}

/* Gives a key that was just queued the place and the age that it had. */
static enum status move_in_queue(struct index_txn *txn, struct object_name name,
                                 const struct pending *old)
{
	struct pending pending;
	struct str taken;
	struct tier_key place = tier_key_of_pair(TIER_ROW_QUEUE, name.bucket->id, old->position);
	enum status status = index_get(txn, TABLE_TIER, tier_key_str(&place), &taken);
	if (status != STATUS_NOT_FOUND || (status = tier_rows_get_pending(txn, name, &pending)) ||
	    old->position > pending.position)
		return end_of_rows(status);
	if ((status = tier_rows_delete(
		     txn, tier_key_of_pair(TIER_ROW_QUEUE, name.bucket->id, pending.position))))
		return status;
	pending.position = old->position;
	pending.since_ms = old->since_ms;
	struct text record = {0};
	queue_entry_encode(&record, name.key);
	status = tables_put(txn, TABLE_TIER, tier_key_str(&place), &record);
	return status ? status : tier_rows_put_pending(txn, name, &pending);
}

void tiers_keep_place(struct rebuild *rebuild, struct object_name name, const struct claim *claim)
{
	struct draft *target = &rebuild->target;
	struct pending old;
	bool found =
		(rebuild->current &&
	         !tiers_find_pending(rebuild, 0, name.bucket->name, name.key, &old)) ||
		(claim->origin == ORIGIN_OLDER_INDEX &&
	         !tiers_find_pending(rebuild, claim->source, name.bucket->name, name.key, &old));
	if (found && !target->failure)
		draft_note(target, move_in_queue(&target->txn, name, &old));
}
