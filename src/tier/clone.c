#include "tier/clone.h"

#include "kv/kv.h"
#include "runtime/event.h"
#include "runtime/runtime.h"
#include "store/checkpoint_marker.h"
#include "store/clone.h"
#include "tier/internal.h"
#include "tier/objects.h"

enum {
	slice_keys_max = 1000,
	/* A commit holds up the serving class's writes, and its flush that class's reads. */
	gentle_slice_keys_max = 250,
	/* Where each key is a copy of its own, so many at once share commits and round trips. */
	copiers_max = 16,
	copied_keys_max = 4 * copiers_max,
};

struct slice {
	struct tier *tier;
	struct tier_clone *clone;
	struct arena *arena;
	struct clone_item *items;
	size_t count;
	struct str last; /* the last key that was listed, below its folder */

	/* The copiers are fibers of one thread. */
	size_t next;
	unsigned copiers;
	struct event done;
};

static bool is_local(struct tier *tier, const struct bucket *bucket)
{
	struct link *link = links_find(tier, bucket->id);
	link_release(link);
	return !link && !kv_serves(tier->kv, bucket);
}

static bool is_between_local_buckets(struct tier *tier, const struct tier_clone *clone)
{
	return is_local(tier, clone->source.bucket) && is_local(tier, clone->target.bucket);
}

static struct object_name name_in(struct arena *arena, struct object_name folder, struct str rest)
{
	char *key = arena_allocate(arena, folder.key.size + rest.size + 1);
	memcpy(key, folder.key.data, folder.key.size);
	memcpy(key + folder.key.size, rest.data, rest.size);
	return (struct object_name){folder.bucket, {key, folder.key.size + rest.size}};
}

static struct object_name walked_folder(const struct tier_clone *clone)
{
	return clone->pass == CLONE_SURVEY ? clone->target : clone->source;
}

static void note_key(const struct list_entry *entry, void *context)
{
	struct slice *slice = context;
	struct tier_clone *clone = slice->clone;
	struct str rest = str_skip(entry->key, walked_folder(clone).key.size);
	struct clone_item item = {name_in(slice->arena, clone->source, rest),
	                          name_in(slice->arena, clone->target, rest),
	                          str_find(rest, STR("/")) >= 0};
	slice->last = str_skip(item.source.key, clone->source.key.size);
	bool is_marker = checkpoint_is_marker(item.source.bucket, item.source.key) ||
	                 checkpoint_is_marker(item.target.bucket, item.target.key);
	if (is_marker && clone->pass == CLONE_OBJECTS)
		clone->pass = CLONE_OBJECTS_THEN_MARKERS;
	/* A folder's own key, "data/", has no counterpart at the top of a bucket. */
	if (item.source.key.size && item.target.key.size &&
	    (clone->pass == CLONE_SURVEY || is_marker == (clone->pass == CLONE_MARKERS)))
		slice->items[slice->count++] = item;
}

struct judging {
	const struct object_info *source;
	bool overwrite;
};

static enum status judge_target(const struct object_info *current, const void *argument)
{
	const struct judging *judging = argument;
	return clone_judge(judging->source, current, judging->overwrite);
}

static yields enum status copy_item(struct slice *slice, struct clone_item *item,
                                    struct arena *arena)
{
	struct object_info source, target;
	enum status status = key_is_valid(item->source.key)
	                             ? tier_stat(slice->tier, item->source, arena, &source)
	                             : STATUS_NOT_FOUND;
	if (status)
		return status == STATUS_NOT_FOUND ? STATUS_NO_SOURCE : status;
	item->size = source.size;
	status = tier_stat(slice->tier, item->target, arena, &target);
	if (end_of_rows(status) ||
	    (status = clone_judge(&source, status ? NULL : &target, slice->clone->overwrite)) ||
	    slice->clone->pass == CLONE_SURVEY)
		return status;

	const char *reason;
	if ((status = tier_check_key(slice->tier, item->target, &reason))) {
		slice->clone->reason = reason;
		return status;
	}
	struct judging judging = {&source, slice->clone->overwrite};
	struct copy_request request = {item->source, item->target,
	                               .target_condition = {judge_target, &judging},
	                               .with_its_run = item->with_its_run};
	return tier_copy(slice->tier, &request, fiber_ticket(), &target);
}

static yields void copy_items(void *argument)
{
	struct slice *slice = argument;
	while (slice->next < slice->count) {
		struct clone_item *item = &slice->items[slice->next++];
		struct arena arena = {0};
		item->status = copy_item(slice, item, &arena);
		arena_clear(&arena);
		if (clone_item_failed(item))
			slice->next = slice->count;
		fiber_be_fair();
	}
	if (!--slice->copiers)
		event_set(&slice->done);
}

static yields void copy_side_by_side(struct slice *slice, size_t copiers)
{
	int thread = runtime_thread_number();
	slice->copiers = 1;
	while (thread >= 0 && slice->copiers < min_u64(copiers, slice->count) &&
	       fiber_spawn((unsigned)thread, copy_items, slice))
		slice->copiers++;
	copy_items(slice);
	event_wait(&slice->done);
}

static yields enum status run_items(struct slice *slice, bool local)
{
	struct tier_clone *clone = slice->clone;
	for (size_t i = 0; i < slice->count; i++)
		if (slice->items[i].target.key.size > store_key_size_max) {
			clone->culprit = slice->items[i].target.key;
			clone->reason = "it would have more than 1,024 bytes";
			return STATUS_BAD_KEY;
		}
	enum status status = STATUS_OK;
	if (!local || clone->pass == CLONE_SURVEY)
		copy_side_by_side(slice, local ? 1 : copiers_max);
	else if (slice->count)
		status = store_clone(slice->tier->store, slice->items, slice->count,
		                     clone->overwrite);

	for (const struct clone_item *item = slice->items; item < slice->items + slice->count;
	     item++)
		if (clone_item_failed(item)) {
			clone->culprit = item->target.key;
			return item->status;
		}
	for (size_t i = 0; !status && clone->pass != CLONE_SURVEY && i < slice->count; i++) {
		const struct clone_item *item = &slice->items[i];
		clone->objects += !item->status;
		clone->bytes += item->status ? 0 : item->size;
		clone->present_objects += item->status == STATUS_EXISTS;
	}
	return status;
}

static enum clone_pass pass_after(enum clone_pass pass)
{
	return pass == CLONE_SURVEY                 ? CLONE_OBJECTS
	       : pass == CLONE_OBJECTS_THEN_MARKERS ? CLONE_MARKERS
	                                            : CLONE_DONE;
}

yields enum status tier_clone(struct tier *tier, struct arena *arena, struct tier_clone *clone)
{
	if (clone->pass == CLONE_SURVEY && clone->overwrite)
		clone->pass = CLONE_OBJECTS;
	bool local = is_between_local_buckets(tier, clone), truncated;
	struct object_name folder = walked_folder(clone);
	struct list_request request = {folder.bucket, folder.key, STR(""), STR(""),
	                               .limit = !local                 ? copied_keys_max
	                                        : runtime_is_serving() ? gentle_slice_keys_max
	                                                               : slice_keys_max};
	if (clone->after.size)
		request.after = name_in(arena, folder, clone->after).key;
	struct slice slice = {tier, clone, arena,
	                      arena_allocate(arena, request.limit * sizeof(*slice.items))};
	enum status status = tier_list_objects(tier, &request, note_key, &slice, &truncated);
	if (status || (status = run_items(&slice, local)))
		return status;
	clone->after = truncated ? slice.last : STR("");
	if (!truncated)
		clone->pass = pass_after(clone->pass);
	return STATUS_OK;
}

yields enum status tier_clone_object(struct tier *tier, struct tier_clone *clone)
{
	clone->pass = CLONE_OBJECTS;
	struct clone_item item = {clone->source, clone->target};
	struct slice slice = {tier, clone, .items = &item, .count = 1};
	enum status status = run_items(&slice, is_between_local_buckets(tier, clone));
	clone->pass = CLONE_DONE;
	return status;
}
