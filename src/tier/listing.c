/*
 * Each round reads the waiting changes first and the backing store second. A key that is drained
 * between the two is then in both, where the other order would find it in neither.
 */
#include "tier/listing.h"

#include "kv/objects.h"
#include "tier/copies.h"
#include "tier/internal.h"
#include "tier/objects.h"
#include "tier/remote.h"

struct change_entry {
	struct str key;
	struct object_info info; /* without attributes */
	bool is_prefix, deleted;
};

struct round {
	struct link *link;
	struct list_request request;
	struct backing_call call; /* whose arena holds the whole round */
	bool is_optional;

	struct change_entry *changes;
	size_t change_count;
	bool more_changes;
	struct backing_page page;
	struct object_info *infos; /* of the page's entries */
};

struct output {
	list_visitor *visit;
	void *context;
	size_t room;
	bool overflowed;
};

static void keep_change(const struct list_entry *entry, void *context)
{
	struct round *round = context;
	struct change_entry *change = &round->changes[round->change_count++];
	*change = (struct change_entry){arena_copy(&round->call.arena, entry->key),
	                                .is_prefix = !entry->object, .deleted = entry->deleted};
	if (entry->object)
		change->info = *entry->object;
	change->info.attributes = (struct attributes){0};
}

static enum status list_remote(void *argument)
{
	struct round *round = argument;
	const struct list_request *request = &round->request;
	struct backing_listing listing = {request->prefix, request->delimiter, request->after,
	                                  request->limit};
	enum status status =
		backing_list(round->link->backing, &round->call, &listing, &round->page);
	return round->is_optional ? status : link_end_call(round->link, &round->call, status);
}

/* A copy of the listed version knows the ETag and time that its writer saw. */
static enum status describe_page(struct index_txn *txn, void *argument)
{
	struct round *round = argument;
	for (size_t i = 0; i < round->page.count; i++) {
		const struct backing_object *entry = &round->page.entries[i];
		struct object_info *info = &round->infos[i];
		struct known known;
		*info = (struct object_info){entry->size, entry->modified_ms, entry->etag};
		if (!entry->version.size ||
		    copies_look(txn, link_name(round->link, entry->key), &known) ||
		    known.kind < KEY_CLEAN)
			continue;
		const struct object_record *copy = &known.stub.object;
		if (str_equal(copy->mark.version, entry->version))
			*info = copy->info;
		else /* so that a read does not give what the listing has shown to be old */
			freshness_doubt(round->link->tier->freshness, copy->mark.sequence);
		info->attributes = (struct attributes){0};
		/* A time that moved back once an object was read would make sync tools fetch it
		 * again. */
		if (copy->mark.fetched)
			info->modified_ms = entry->modified_ms;
	}
	return STATUS_OK;
}

/* The same doubt for copies that were read ahead into buffers, which the index does not know. */
static void doubt_buffers(const struct round *round)
{
	struct link *link = round->link;
	for (size_t i = 0; link->tier->ahead.buffer_bytes && i < round->page.count; i++) {
		const struct backing_object *entry = &round->page.entries[i];
		if (!entry->version.size)
			continue;
		struct watch *watch = watch_get(&link->tier->watches, link_name(link, entry->key));
		struct remote *remote = remote_current(watch);
		if (remote && !str_equal(remote->object.mark.version, entry->version))
			remote->asked_ns = 0;
		remote_release(remote);
		watch_release(watch);
	}
}

static yields enum status load(struct round *round)
{
	struct store *store = round->link->tier->store;
	struct arena *arena = &round->call.arena;
	round->changes = arena_allocate(arena, round->request.limit * sizeof(*round->changes));
	enum status status = store_list_changes(store, &round->request, keep_change, round,
	                                        &round->more_changes);
	if (status || (status = errand_call(round->link, list_remote, round)))
		return status;
	doubt_buffers(round);
	round->infos = arena_allocate(arena, (round->page.count + 1) * sizeof(*round->infos));
	return store_read(store, describe_page, round);
}

/* The last name that both sides have covered, or STR_NONE if both are at their end. */
static struct str horizon_of(const struct round *round)
{
	struct str ours =
		round->more_changes ? round->changes[round->change_count - 1].key : STR_NONE;
	if (!round->page.truncated)
		return ours;
	struct str theirs = round->page.entries[round->page.count - 1].key;
	return ours.data && str_compare(ours, theirs) < 0 ? ours : theirs;
}

static void emit(struct output *output, struct str key, const struct object_info *info)
{
	output->overflowed = !output->room;
	if (output->room) {
		output->room--;
		output->visit(&(struct list_entry){key, info}, output->context);
	}
}

/* NOLINTBEGIN(misc-no-recursion): a listing without a delimiter has no prefixes to look into. */
static yields enum status emit_change(struct round *round, struct output *output,
                                      const struct change_entry *change)
{
	bool exists = !change->deleted;
	enum status status = STATUS_OK;
	if (change->is_prefix && !exists)
		status = listing_has_any(round->link, change->key, &exists);
	if (!status && exists)
		emit(output, change->key, change->is_prefix ? NULL : &change->info);
	return status;
}

static yields enum status merge(struct round *round, struct output *output, struct str horizon)
{
	size_t ours = 0, theirs = 0;
	enum status status = STATUS_OK;
	while (!status && !output->overflowed &&
	       (ours < round->change_count || theirs < round->page.count)) {
		int order = ours == round->change_count ? 1
		            : theirs == round->page.count
		                    ? -1
		                    : str_compare(round->changes[ours].key,
		                                  round->page.entries[theirs].key);
		struct str key =
			order <= 0 ? round->changes[ours].key : round->page.entries[theirs].key;
		if (horizon.data && str_compare(key, horizon) > 0)
			break;
		if (order <= 0)
			status = emit_change(round, output, &round->changes[ours++]);
		else
			emit(output, key,
			     round->page.entries[theirs].version.size ? &round->infos[theirs]
			                                              : NULL);
		theirs += order >= 0;
	}
	return status;
}

static yields enum status run_rounds(struct link *link, const struct list_request *request,
                                     bool is_optional, list_visitor *visit, void *context,
                                     bool *truncated)
{
	struct output output = {visit, context, request->limit};
	struct text after = {0};
	text_append(&after, request->after);
	enum status status = STATUS_OK;
	/* Tombstones can hide any number of entries, so each round that falls short asks for more.
	 */
	for (size_t extra = 1; !status && !output.overflowed;
	     extra = min_u64(extra * 32, backing_page_size_max)) {
		struct round round = {link, *request, link_begin_call(link, false), is_optional};
		round.request.bucket = &link->bucket;
		round.request.after = text_str(&after);
		round.request.limit = min_u64(output.room + extra, backing_page_size_max);
		status = load(&round);
		struct str horizon = status ? STR_NONE : horizon_of(&round);
		if (!status)
			status = merge(&round, &output, horizon);
		/* A full page need not ask again only to learn that there is another. */
		output.overflowed |=
			request->limit && !output.room && horizon.data && !round.change_count;
		after.size = 0;
		text_append(&after, horizon);
		arena_clear(&round.call.arena);
		if (!horizon.data)
			break;
	}
	text_free(&after);
	*truncated = output.overflowed;
	return status;
}

static yields enum status listing_merge(struct link *link, const struct list_request *request,
                                        list_visitor *visit, void *context, bool *truncated)
{
	return run_rounds(link, request, false, visit, context, truncated);
}

yields enum status listing_try(struct link *link, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated)
{
	return run_rounds(link, request, true, visit, context, truncated);
}

yields enum status listing_has_any(struct link *link, struct str prefix, bool *any)
{
	return listing_merge(link, &(struct list_request){&link->bucket, prefix, STR(""), STR("")},
	                     NULL, NULL, any);
}
/* NOLINTEND(misc-no-recursion) */

yields enum status tier_list_objects(struct tier *tier, const struct list_request *request,
                                     list_visitor *visit, void *context, bool *truncated)
{
	if (kv_serves(tier->kv, request->bucket))
		return kv_list(tier->kv, request, visit, context, truncated);
	struct link *link;
	*truncated = false;
	enum status status = links_await(tier, request->bucket, &link);
	if (!status)
		status = link ? listing_merge(link, request, visit, context, truncated)
		              : store_list_objects(tier->store, request, visit, context, truncated);
	link_release(link);
	return status;
}
