/* Merges the shards. It knows the next key of each, and holds one shard's lock at a time. */
#include <stdlib.h>

#include "kv/entry.h"
#include "kv/objects.h"

struct listing {
	struct kv *kv;
	const struct list_request *request;
	uint64_t now_ms;
	struct text from; /* the least key that is still to come */
	bool is_over;
	struct text next[kv_shard_count]; /* empty at a shard's end */
};

/* Past the key, or past all keys of its common prefix. */
static void step_past(struct listing *listing, struct str key)
{
	struct text *from = &listing->from;
	struct str rolled_up = list_common_prefix(listing->request, key);
	text_set(from, rolled_up.data ? rolled_up : key);
	if (!rolled_up.data) {
		text_append_char(from, 0);
		return;
	}
	while (from->size && (uint8_t)from->data[from->size - 1] == UINT8_MAX)
		from->size--;
	listing->is_over = !from->size;
	if (from->size)
		from->data[from->size - 1] = (char)((uint8_t)from->data[from->size - 1] + 1);
}

/* Under the shard's lock. Notes the shard's next key, and returns its entry. */
static const struct entry *seek(struct listing *listing, size_t shard)
{
	struct text *next = &listing->next[shard];
	struct treap_name name = {listing->request->bucket->id, text_str(&listing->from)};
	for (;; name.key = text_str(next)) {
		const struct treap_node *node = treap_seek(listing->kv->shards[shard].root, name);
		next->size = 0;
		if (!node || node->name.bucket_id != name.bucket_id ||
		    !str_starts_with(node->name.key, listing->request->prefix))
			return NULL;
		const struct entry *entry = CONTAINER_OF(node, struct entry, node);
		text_append(next, node->name.key);
		if (!entry_is_expired(entry, listing->now_ms))
			return entry;
		text_append_char(next, 0);
	}
}

/* The shard with the least key, or kv_shard_count. */
static size_t choose_shard(struct listing *listing, bool is_first)
{
	size_t least = kv_shard_count;
	for (size_t i = 0; !listing->is_over && i < kv_shard_count; i++) {
		struct text *next = &listing->next[i];
		if (is_first ||
		    (next->size && str_compare(text_str(next), text_str(&listing->from)) < 0)) {
			pthread_mutex_lock(&listing->kv->shards[i].lock);
			seek(listing, i);
			pthread_mutex_unlock(&listing->kv->shards[i].lock);
		}
		if (next->size &&
		    (least == kv_shard_count ||
		     str_compare(text_str(next), text_str(&listing->next[least])) < 0))
			least = i;
	}
	return least;
}

/* False if the shard's next key has gone since it was noted. */
static bool visit_next(struct listing *listing, size_t shard, list_visitor *visit, void *context)
{
	text_set(&listing->from, text_str(&listing->next[shard]));
	pthread_mutex_lock(&listing->kv->shards[shard].lock);
	const struct entry *entry = seek(listing, shard);
	bool is_there = entry && str_equal(entry->node.name.key, text_str(&listing->from));
	if (is_there) {
		struct str key = entry->node.name.key;
		struct str rolled_up = list_common_prefix(listing->request, key);
		visit(rolled_up.data ? &(struct list_entry){rolled_up}
		                     : &(struct list_entry){key, &entry->info},
		      context);
		step_past(listing, key);
	}
	pthread_mutex_unlock(&listing->kv->shards[shard].lock);
	return is_there;
}

enum status kv_list(struct kv *kv, const struct list_request *request, list_visitor *visit,
                    void *context, bool *truncated)
{
	struct listing listing = {kv, request, kv_now_ms(kv)};
	if (request->after.size && str_compare(request->after, request->prefix) >= 0)
		step_past(&listing, request->after);
	else
		text_set(&listing.from, request->prefix);
	size_t shard = choose_shard(&listing, true);
	for (size_t count = 0; shard < kv_shard_count && count < request->limit;
	     shard = choose_shard(&listing, false))
		count += visit_next(&listing, shard, visit, context);
	*truncated = shard < kv_shard_count;
	text_free(&listing.from);
	for (size_t i = 0; i < kv_shard_count; i++)
		text_free(&listing.next[i]);
	return STATUS_OK;
}
