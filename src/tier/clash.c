/* Refusing, before its body is sent, a key that the backing store could not hold. */
#include <stdlib.h>

#include "base/clock.h"
#include "runtime/event.h"
#include "tier/change.h"
#include "tier/listing.h"
#include "tier/objects.h"

#define UNDER_A_FILE "a folder cannot hold it, because a part of its path is an object"
#define OVER_A_FOLDER "a folder cannot hold it, because other objects lie under its name"

enum {
	patience_ms = 1000
};

/* Shared by an errand and a writer that may stop waiting for it. */
struct search {
	struct errand errand;
	atomic_uint references;
	struct list in_link;
	uint64_t began_ms;
	bool overdue;
	struct event answered;
	const char *reason;
	struct str key;
	char bytes[]; /* the key and a slash */
};

static struct str as_folder(const struct search *search)
{
	return (struct str){search->bytes, search->key.size + 1};
}

static bool is_folder_marker(struct str key)
{
	return str_ends_with(key, STR("/"));
}

struct parent {
	struct object_name name;
	enum key_kind kind;
};

static enum status look(struct index_txn *txn, void *argument)
{
	struct parent *parent = argument;
	struct known known;
	enum status status = copies_look(txn, parent->name, &known);
	parent->kind = known.kind;
	return status;
}

/* Not by lookup_run: on an errand, that could wait for a request that is waiting for an errand. */
static bool is_object(struct link *link, struct str key, bool asking)
{
	struct parent parent = {link_name(link, key)};
	if (store_read(link->tier->store, look, &parent) || parent.kind == KEY_TOMBSTONE)
		return false;
	if (!asking || parent.kind == KEY_DIRTY)
		return parent.kind != KEY_UNKNOWN;
	struct backing_call call = link_begin_call(link, false);
	struct backing_object object;
	enum status status =
		link_end_call(link, &call, backing_head(link->backing, &call, key, &object));
	arena_clear(&call.arena);
	return !status;
}

/* With `asking` false it looks only at what is on the drives, and does no I/O. */
static yields const char *find_clash(struct search *search, bool asking)
{
	struct link *link = search->errand.link;
	struct store *store = link->tier->store;
	for (size_t size = 1; size < search->key.size; size++)
		if (search->key.data[size] == '/' &&
		    is_object(link, str_head(search->key, size), asking))
			return UNDER_A_FILE;
	bool any = false;
	struct list_request below = {&link->bucket, as_folder(search), STR(""), STR("")};
	if (is_folder_marker(search->key) || search->key.size == store_key_size_max)
		return NULL;
	if (asking)
		listing_has_any(link, below.prefix, &any);
	else
		store_list_objects(store, &below, NULL, NULL, &any);
	return any ? OVER_A_FOLDER : NULL;
}

static void release(struct search *search)
{
	if (--search->references)
		return;
	link_release(search->errand.link);
	free(search);
}

/* Under the link's lock. */
static void end_wait(struct search *search)
{
	list_remove(&search->in_link);
	event_set(&search->answered);
}

static void run_search(struct errand *errand)
{
	struct search *search = CONTAINER_OF(errand, struct search, errand);
	struct link *link = errand->link;
	const char *reason = find_clash(search, true);
	pthread_mutex_lock(&link->lock);
	if (search->overdue) {
		link->overdue_searches--;
	} else {
		search->reason = reason;
		end_wait(search);
	}
	pthread_mutex_unlock(&link->lock);
	release(search);
}

void link_end_overdue_searches(struct link *link)
{
	pthread_mutex_lock(&link->lock);
	while (!list_is_empty(&link->searches)) {
		struct search *search = CONTAINER_OF(link->searches.next, struct search, in_link);
		if (clock_was_within(search->began_ms, patience_ms))
			break;
		search->overdue = true;
		link->overdue_searches++;
		end_wait(search);
	}
	pthread_mutex_unlock(&link->lock);
}

/* A write-back must not wait for a shared file system that hangs. The drain reports what is missed.
 */
static yields const char *search_folder(struct search *search)
{
	struct link *link = search->errand.link;
	pthread_mutex_lock(&link->lock);
	bool asks = !link->down && !link->overdue_searches;
	search->began_ms = clock_steady_ms();
	if (asks)
		list_append(&link->searches, &search->in_link);
	pthread_mutex_unlock(&link->lock);
	if (asks) {
		search->references++;
		errand_post(&search->errand);
		event_wait_for(&search->answered, WAIT_BACKING);
	}
	if (search->reason || (asks && !search->overdue && !link->down))
		return search->reason;
	return find_clash(search, false);
}

static yields const char *check_path(struct link *link, struct str key)
{
	struct search *search = must_calloc(1, sizeof(*search) + key.size + 1);
	search->errand = (struct errand){link_hold(link), LANE_DEMAND, run_search};
	search->references = 1;
	memcpy(search->bytes, key.data, key.size);
	search->bytes[key.size] = '/';
	search->key = (struct str){search->bytes, key.size};
	const char *reason = search_folder(search);
	release(search);
	return reason;
}

yields enum status tier_check_key(struct tier *tier, struct object_name name, const char **reason)
{
	struct link *link;
	*reason = NULL;
	enum status status = change_find_link(tier, name.bucket, &link);
	if (status || !link)
		return status;
	*reason = backing_check_key(link->backing, name.key);
	if (!*reason && key_is_valid(name.key) && backing_has_folders(link->backing))
		*reason = check_path(link, name.key);
	link_release(link);
	return *reason ? STATUS_BAD_KEY : STATUS_OK;
}
