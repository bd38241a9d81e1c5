/*
 * The batch read: many keys or ranges in one request, answered in order as a tar stream.
 *
 * Entries go in groups. Several fibers read a group's small entries side by side into one buffer,
 * which then leaves in few sends. An entry that does not fit is streamed in its turn.
 */
#include <stdlib.h>

#include "codec/tar.h"
#include "runtime/event.h"
#include "runtime/pool.h"
#include "runtime/runtime.h"
#include "s3/documents.h"
#include "s3/handlers.h"
#include "s3/payload.h"
#include "s3/range.h"
#include "tier/reader.h"

#define MISSING STR("__missing__/")
#define OUT_OF_RANGE STR("__out_of_range__/")

enum {
	group_entries_max = 256,
	readers_max = 32,
	/* A larger entry keeps a drive busy by itself, and is not worth the copy. */
	copied_size_max = 256 * 1024,
};

static const char zeros[tar_end_size];

struct slot {
	enum status status;
	struct tar_entry entry;
	struct tier_reader *reader; /* with the range selected, if it is to be streamed */
	struct str bytes;           /* or all of it, in the group's buffer */
};

/* All its fibers run on the request's thread. */
struct group {
	struct s3_request *request;
	const struct s3_batch_entry *entries;
	size_t capacity, count;
	bool closed; /* to further entries */
	struct buffer buffer;
	size_t used;
	unsigned readers; /* fibers, the request's own among them */
	struct event done;
	struct slot slots[group_entries_max];
};

static yields enum status open_entry(struct s3_request *request, const struct s3_batch_entry *entry,
                                     struct slot *slot)
{
	*slot = (struct slot){.entry = {MISSING, entry->key}};
	enum status status = tier_reader_open(
		request->tier, (struct object_name){&request->bucket, entry->key},
		request->identity.ticket, entry->range.size ? INTENT_ANY_RANGE : INTENT_FROM_START,
		&slot->reader);
	if (status) {
		slot->reader = NULL;
		return status == STATUS_NOT_FOUND ? STATUS_OK : status;
	}
	const struct object_info *info = tier_reader_info(slot->reader);
	struct s3_range range;
	bool fits = s3_range_parse(entry->range, info->size, &range) != RANGE_UNSATISFIABLE;
	slot->entry = (struct tar_entry){fits ? STR("") : OUT_OF_RANGE, entry->key,
	                                 fits ? range.size : 0, info->modified_ms / 1000};
	if (fits && !range.offset)
		tier_reader_note_start(
			slot->reader, range.size,
			auth_granted_size(&request->identity, request->bucket.name, entry->key));
	if (slot->entry.size)
		tier_reader_select(slot->reader, range.offset, range.size);
	return STATUS_OK;
}

static size_t padding_of(uint64_t size)
{
	return align_up(size, tar_block_size) - size;
}

static yields enum status copy_entry(struct slot *slot, char *out)
{
	tar_write_head(&slot->entry, out);
	out += tar_head_size(&slot->entry);
	struct store_chunk chunk;
	for (uint64_t left = slot->entry.size; left; left -= chunk.size) {
		enum status status = tier_reader_next(slot->reader, &chunk);
		if (status)
			return status;
		assert(chunk.size && chunk.size <= left);
		for (size_t i = 0; i < chunk.count; i++)
			out = mempcpy(out, chunk.pieces[i].iov_base, chunk.pieces[i].iov_len);
	}
	memset(out, 0, padding_of(slot->entry.size));
	return STATUS_OK;
}

static yields void fill_slot(struct group *group, size_t index)
{
	struct slot *slot = &group->slots[index];
	enum status status = open_entry(group->request, &group->entries[index], slot);
	size_t size = tar_head_size(&slot->entry) + align_up(slot->entry.size, tar_block_size);
	if (status || slot->entry.size > copied_size_max ||
	    size > group->buffer.size - group->used) {
		slot->status = status;
		group->closed = true;
		return;
	}
	char *out = group->buffer.data + group->used;
	group->used += size;
	slot->bytes = (struct str){out, size};
	slot->status = copy_entry(slot, out);
	group->closed |= slot->status != STATUS_OK;
	tier_reader_close(slot->reader);
	slot->reader = NULL;
	/* As for a GET: a cache value that was found damaged is a miss at the second try. */
	if (slot->status == STATUS_CHANGED)
		slot->status = open_entry(group->request, &group->entries[index], slot);
}

static bool takes_more(const struct group *group)
{
	return !group->closed && group->count < group->capacity;
}

/* The next fiber runs only once this one waits, so entries that are in RAM start no crowd. */
static yields void read_entries(void *argument)
{
	struct group *group = argument;
	if (takes_more(group) && group->readers < readers_max && group->buffer.data)
		group->readers +=
			fiber_spawn((unsigned)runtime_thread_number(), read_entries, group);
	while (takes_more(group)) {
		fill_slot(group, group->count++);
		fiber_be_fair();
	}
	if (!--group->readers)
		event_set(&group->done);
}

/* A client that has gone ends the stream like any other failure. */
static yields enum status send(struct s3_request *request, const struct iovec *pieces, size_t count)
{
	return count && http_send(request->http, pieces, count) ? STATUS_IO_ERROR : STATUS_OK;
}

/* Until its head has left, an entry can still be opened again. */
static yields enum status read_first_chunk(struct s3_request *request,
                                           const struct s3_batch_entry *entry, struct slot *slot,
                                           struct store_chunk *chunk)
{
	enum status status = slot->entry.size ? tier_reader_next(slot->reader, chunk) : STATUS_OK;
	if (status != STATUS_CHANGED)
		return status;
	tier_reader_close(slot->reader);
	chunk->count = chunk->size = 0;
	status = open_entry(request, entry, slot);
	return status || !slot->entry.size ? status : tier_reader_next(slot->reader, chunk);
}

static yields enum status stream_entry(struct s3_request *request,
                                       const struct s3_batch_entry *entry, struct slot *slot)
{
	struct store_chunk chunk = {0};
	enum status status = read_first_chunk(request, entry, slot, &chunk);
	if (status)
		return status;
	char head[tar_head_size_max];
	tar_write_head(&slot->entry, head);
	struct iovec pieces[store_chunk_pieces_max + 2] = {{head, tar_head_size(&slot->entry)}};
	size_t count = 1;
	uint64_t left = slot->entry.size;
	do {
		memcpy(pieces + count, chunk.pieces, chunk.count * sizeof(*pieces));
		count += chunk.count;
		if (!(left -= chunk.size))
			pieces[count++] =
				(struct iovec){(void *)zeros, padding_of(slot->entry.size)};
		status = send(request, pieces, count);
		count = 0;
	} while (!status && left && !(status = tier_reader_next(slot->reader, &chunk)));
	return status;
}

static yields enum status send_group(struct group *group)
{
	struct iovec pieces[http_pieces_max];
	size_t count = 0;
	enum status status = STATUS_OK;
	for (struct slot *slot = group->slots; !status && slot < group->slots + group->count;
	     slot++) {
		struct iovec *last = count ? &pieces[count - 1] : NULL;
		if ((status = slot->status))
			break;
		if (last && (char *)last->iov_base + last->iov_len == slot->bytes.data) {
			last->iov_len += slot->bytes.size;
			continue;
		}
		if (!slot->bytes.data || count == http_pieces_max) {
			status = send(group->request, pieces, count);
			count = 0;
		}
		if (slot->bytes.data)
			pieces[count++] =
				(struct iovec){(void *)slot->bytes.data, slot->bytes.size};
		else if (!status)
			status = stream_entry(group->request, &group->entries[slot - group->slots],
			                      slot);
		tier_reader_close(slot->reader);
		slot->reader = NULL;
	}
	return status ? status : send(group->request, pieces, count);
}

/* The buffer is only tried for, which leaves the pool enough for the readers that wait on it. */
static yields enum status serve_group(struct group *group, const struct s3_batch_entry *entries,
                                      size_t count)
{
	struct pool *pool = store_pool(group->request->store);
	group->entries = entries;
	group->capacity = min_u64(count, group_entries_max);
	group->count = group->used = 0;
	group->closed = false;
	group->buffer = pool_try_take(pool, pool_buffer_size_max);
	group->readers = 1;
	group->done = (struct event){0};
	read_entries(group);
	bool backed = s3_answer_budget(group->request) == BUDGET_BACKED_ANSWERS;
	event_wait_for(&group->done, backed ? WAIT_BACKING : WAIT_DRIVE);
	enum status status = send_group(group);
	for (size_t i = 0; i < group->count; i++)
		tier_reader_close(group->slots[i].reader);
	pool_give(pool, &group->buffer);
	return status;
}

static enum s3_error vet(struct s3_request *request, const struct s3_batch_entry *entry)
{
	struct s3_range range;
	enum s3_error error = s3_key_check(entry->key);
	if (!error &&
	    !auth_allows(&request->identity, request->address.bucket, entry->key, PERMISSION_READ))
		error = S3_ACCESS_DENIED;
	if (!error && entry->range.data &&
	    s3_range_parse(entry->range, UINT64_MAX, &range) == RANGE_IGNORED)
		return s3_blame(request, S3_BAD_ARGUMENT, entry->range);
	return s3_blame(request, error, entry->key);
}

yields enum s3_error s3_read_batch(struct s3_request *request)
{
	struct str document;
	struct s3_batch batch = {0};
	enum s3_error error = s3_receive_document(request, s3_list_document_size_max,
	                                          CHECKSUM_OF_BODY, &document);
	if (!error)
		error = s3_batch_parse(document, request->arena, &batch);
	for (size_t i = 0; !error && i < batch.count; i++)
		error = vet(request, &batch.entries[i]);
	if (error)
		return error;

	s3_reply(request, 200);
	http_reply_header(request->http, STR("Content-Type"), STR("application/x-tar"));
	http_reply_length(request->http, HTTP_LENGTH_UNKNOWN);
	struct group *group = must_realloc(NULL, sizeof(*group));
	group->request = request;
	enum status status = STATUS_OK;
	for (size_t done = 0; !status && done < batch.count; done += group->count)
		status = serve_group(group, batch.entries + done, batch.count - done);
	free(group);
	if (!status)
		http_send_last(request->http, &(struct iovec){(void *)zeros, sizeof(zeros)}, 1);
	return s3_error_from(status);
}
