/* Listings, a page in memory at a time. */
#include <stdlib.h>

#include "base/arena.h"
#include "client.h"
#include "url.h"

struct stoker_listing {
	struct stoker_client *client;
	char *bucket, *prefix;
	bool recursive;

	struct arena page;
	struct stoker_entry *entries;
	size_t count, next;
	struct str token; /* STR_NONE on the last page */
};

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct stoker_entry *)a)->url, ((const struct stoker_entry *)b)->url);
}

static const char *url_of(struct stoker_listing *listing, struct str key)
{
	return arena_printf(&listing->page, "s3://%s/%.*s", listing->bucket, STR_ARG(key)).data;
}

static void keep_page(struct stoker_listing *listing, const struct s3client_page *page)
{
	struct arena *arena = &listing->page;
	arena_clear(arena);
	listing->token = arena_copy(arena, page->next_token);
	listing->count = page->object_count + page->prefix_count;
	listing->next = 0;
	struct stoker_entry *entry = listing->entries =
		arena_allocate(arena, (listing->count + 1) * sizeof(*entry));
	for (size_t i = 0; i < page->object_count; i++) {
		const struct s3client_object *object = &page->objects[i];
		*entry++ = (struct stoker_entry){
			url_of(listing, object->key),
			arena_printf(arena, "%.*s", STR_ARG(object->etag)).data, object->size,
			object->modified_ms};
	}
	for (size_t i = 0; i < page->prefix_count; i++)
		*entry++ = (struct stoker_entry){url_of(listing, page->prefixes[i])};
	qsort(listing->entries, listing->count, sizeof(*entry), compare_entries);
}

static bool turn_page(struct stoker_listing *listing, struct failure *failure)
{
	struct s3client_listing request = {str_from(listing->bucket), str_from(listing->prefix),
	                                   listing->recursive ? STR_NONE : STR("/"),
	                                   .token = listing->token};
	struct s3client_page page;
	struct worker *worker = worker_take(listing->client);
	bool listed = s3client_list(worker_s3(worker), &request, &page) ||
	              failure_from_s3(failure, worker->s3);
	if (listed && page.next_token.size && str_equal(page.next_token, listing->token))
		listed = failure_set(failure, STOKER_FAILED,
		                     "the server repeats a page of the listing");
	if (listed)
		keep_page(listing, &page);
	worker_give(worker);
	return listed;
}

int stoker_list(struct stoker_client *client, const char *url, uint32_t flags,
                struct stoker_listing **opened)
{
	if (opened)
		*opened = NULL;
	if (!client || !opened)
		return failure_publish_null("client or opened");
	struct failure failure = {0};
	struct s3client_name name;
	if (!failure_check_flags(&failure, flags, STOKER_RECURSIVE) ||
	    !url_parse_prefix(url, &name, &failure))
		return failure_publish(&failure);
	struct stoker_listing *listing = must_calloc(1, sizeof(*listing));
	client_retain(client);
	*listing = (struct stoker_listing){client, str_duplicate(name.bucket),
	                                   str_duplicate(name.key), flags & STOKER_RECURSIVE};
	if (turn_page(listing, &failure))
		*opened = listing;
	else
		stoker_list_close(listing);
	return failure_publish(&failure);
}

int stoker_list_next(struct stoker_listing *listing, const struct stoker_entry **entry)
{
	if (!listing || !entry)
		return failure_publish_null("listing or entry");
	struct failure failure = {0};
	while (listing->next == listing->count && listing->token.size &&
	       turn_page(listing, &failure))
		;
	*entry = listing->next < listing->count ? &listing->entries[listing->next++] : NULL;
	return failure_publish(&failure);
}

void stoker_list_close(struct stoker_listing *listing)
{
	if (!listing)
		return;
	stoker_disconnect(listing->client);
	arena_clear(&listing->page);
	free(listing->bucket);
	free(listing->prefix);
	free(listing);
}
