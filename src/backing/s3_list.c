/* Listings. Stores differ on where one begins, so each page is filtered and sorted again here. */
#include <stdlib.h>

#include "backing/s3.h"
#include "backing/s3_headers.h"

static struct str under_root(struct remote_visit *visit, struct str name)
{
	struct str root = visit->remote->root;
	char *joined = arena_allocate(&visit->call->arena, root.size + name.size + 1);
	memcpy(joined, root.data, root.size);
	if (name.size)
		memcpy(joined + root.size, name.data, name.size);
	return (struct str){joined, root.size + name.size};
}

/* A place that the store accepts, at or before `after`. Garage finds nothing before the prefix. */
static struct str find_start(struct remote_visit *visit, const struct backing_listing *listing)
{
	struct str start =
		str_head(under_root(visit, listing->after), visit->remote->make->key_size_max);
	while (!str_is_utf8(start))
		start.size--;
	struct str own = str_skip(start, visit->remote->root.size);
	return own.size && str_starts_with(own, listing->prefix) ? start : STR_NONE;
}

static struct backing_object *add_entry(struct remote_visit *visit,
                                        const struct backing_listing *listing, struct str name,
                                        struct backing_page *page)
{
	struct str key = str_skip(name, visit->remote->root.size);
	if (!str_starts_with(name, visit->remote->root) || !str_starts_with(key, listing->prefix) ||
	    str_compare(key, listing->after) <= 0 || key.size > remote_key_size_max ||
	    !str_is_utf8(key))
		return NULL;
	struct backing_object *entry = &page->entries[page->count++];
	*entry = (struct backing_object){arena_copy(&visit->call->arena, key)};
	return entry;
}

static int compare_entries(const void *a, const void *b)
{
	return str_compare(((const struct backing_object *)a)->key,
	                   ((const struct backing_object *)b)->key);
}

static void take_page(struct remote_visit *visit, const struct backing_listing *listing,
                      const struct s3client_page *got, struct backing_page *page)
{
	struct arena *arena = &visit->call->arena;
	page->entries = arena_allocate(arena, (got->object_count + got->prefix_count + 1) *
	                                              sizeof(*page->entries));
	for (size_t i = 0; i < got->object_count; i++) {
		const struct s3client_object *object = &got->objects[i];
		struct backing_object *entry = add_entry(visit, listing, object->key, page);
		if (!entry)
			continue;
		entry->size = object->size;
		entry->modified_ms = object->modified_ms;
		entry->version = remote_version(object->etag, arena);
		if (!entry->version.size)
			entry->version = STR("unknown"); /* none would make it a common prefix */
		entry->etag = etag_of_version(entry->version);
	}
	for (size_t i = 0; i < got->prefix_count; i++)
		add_entry(visit, listing, got->prefixes[i], page);
	qsort(page->entries, page->count, sizeof(*page->entries), compare_entries);
	page->truncated = got->next_token.size || page->count > listing->limit;
	page->count = min_u64(page->count, listing->limit);
}

static enum status list_pages(struct remote_visit *visit, const struct backing_listing *listing,
                              struct backing_page *page)
{
	/* One more, for the common prefix that `after` lies in. */
	struct s3client_listing ask = {visit->remote->bucket, under_root(visit, listing->prefix),
	                               listing->delimiter, find_start(visit, listing),
	                               .keys_max =
	                                       min_u64(listing->limit + 1, s3client_page_size_max)};
	for (;;) {
		struct s3client_page got;
		if (!s3client_list(visit->client, &ask, &got)) {
			if (!remote_name_is_invalid(visit))
				return remote_fail(visit);
			if (!ask.start_after.size)
				return STATUS_OK; /* no key has such a prefix */
			ask.start_after = STR_NONE;
			continue;
		}
		take_page(visit, listing, &got, page);
		if (page->count || !got.next_token.size)
			return STATUS_OK;
		if (str_equal(got.next_token, ask.token))
			return remote_fail_answer(visit, "repeats a page of the listing");
		ask.token = arena_copy(&visit->call->arena, got.next_token);
		ask.keys_max = s3client_page_size_max;
		page->truncated = false;
	}
}

enum status remote_list(struct backing *backing, struct backing_call *call,
                        const struct backing_listing *listing, struct backing_page *page)
{
	struct remote *remote = remote_of(backing);
	struct str prefix = listing->prefix;
	if (remote->root.size + prefix.size > remote_key_size_max || !str_is_utf8(prefix) ||
	    str_compare(str_head(listing->after, prefix.size), prefix) > 0)
		return STATUS_OK;
	struct remote_visit visit = remote_enter(remote, call, STR_NONE);
	enum status status = list_pages(&visit, listing, page);
	remote_leave(&visit);
	return status;
}
