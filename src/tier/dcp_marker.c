/* The marker is a pickle. It is only searched for short strings that end like a shard's name. */
#include "tier/dcp_marker.h"

#include "runtime/runtime.h"
#include "tier/internal.h"
#include "tier/objects.h"

#define SHARD_SUFFIX STR(".distcp")

enum {
	pickle_short_string = 0x8c, /* then a length of one byte */
	string_size_max = 2 + 255,
};

struct reading {
	struct tier *tier;
	const struct checkpoint *checkpoint;
	struct dcp_verdict *verdict;
	struct text window; /* the end of the last piece, and the present one */
	struct str key;
};

/* The string that ends where `bytes` do, or STR_NONE. */
static struct str string_at_end(struct str bytes)
{
	for (size_t size = SHARD_SUFFIX.size; size + 2 <= min_u64(bytes.size, string_size_max);
	     size++) {
		const uint8_t *start = (const uint8_t *)bytes.data + bytes.size - size;
		if (start[-2] == pickle_short_string && start[-1] == size)
			return str_skip(bytes, bytes.size - size);
	}
	return STR_NONE;
}

static enum status check_fresh(struct index_txn *txn, void *argument)
{
	const struct reading *reading = argument;
	struct file_facts facts;
	enum status status = checkpoint_judge_file(txn, reading->checkpoint, reading->key, &facts);
	return !status && facts.stale ? STATUS_NOT_FOUND : status;
}

static yields enum status check_shard(struct reading *reading, struct str name)
{
	struct arena arena = {0};
	struct object_info info;
	reading->key = key_join(&arena, reading->checkpoint->folder, name);
	enum status status = key_is_valid(reading->key)
	                             ? store_read(reading->tier->store, check_fresh, reading)
	                             : STATUS_NOT_FOUND;
	if (!status)
		status =
			tier_stat(reading->tier, checkpoint_name(reading->checkpoint, reading->key),
		                  &arena, &info);
	arena_clear(&arena);
	reading->verdict->names_shards = true;
	reading->verdict->lacks_one |= status == STATUS_NOT_FOUND;
	return end_of_rows(status);
}

static yields enum status read_piece(struct reading *reading, struct str piece)
{
	struct text *window = &reading->window;
	size_t at = window->size - min_u64(window->size, SHARD_SUFFIX.size - 1);
	text_append(window, piece);
	enum status status = STATUS_OK;
	for (ptrdiff_t found;
	     !status && !reading->verdict->lacks_one &&
	     (found = str_find(str_skip(text_str(window), at), SHARD_SUFFIX)) >= 0;) {
		at += (size_t)found + SHARD_SUFFIX.size;
		struct str name = string_at_end(str_head(text_str(window), at));
		if (name.data)
			status = check_shard(reading, name);
		fiber_be_fair();
	}
	size_t kept = min_u64(window->size, string_size_max);
	memmove(window->data, window->data + window->size - kept, kept);
	window->size = kept;
	return status;
}

yields enum status dcp_marker_verify(struct tier *tier, const struct checkpoint *checkpoint,
                                     struct dcp_verdict *verdict)
{
	struct reading reading = {tier, checkpoint, verdict};
	struct arena arena = {0};
	struct bucket bucket = *checkpoint->bucket;
	bucket.settings = STR(""); /* so that this is not taken for a load */
	struct object_name name = {&bucket,
	                           checkpoint_marker_key(&arena, checkpoint->rules,
	                                                 checkpoint->folder, MARKER_DCP, 0)};
	struct tier_reader *reader;
	enum status status =
		tier_reader_open(tier, name, fiber_ticket(), INTENT_FROM_START, &reader);
	if (!status)
		tier_reader_select(reader, 0, tier_reader_info(reader)->size);
	struct store_chunk chunk;
	while (!status && !verdict->lacks_one && !(status = tier_reader_next(reader, &chunk)) &&
	       chunk.count)
		for (size_t i = 0; !status && i < chunk.count; i++)
			status = read_piece(&reading, (struct str){chunk.pieces[i].iov_base,
			                                           chunk.pieces[i].iov_len});
	tier_reader_close(reader);
	text_free(&reading.window);
	arena_clear(&arena);
	return status == STATUS_NOT_FOUND ? STATUS_CHANGED : status;
}
