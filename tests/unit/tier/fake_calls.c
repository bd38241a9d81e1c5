/* The backing store as the tiers see it. */
#include "tier/fake_state.h"

#include <stdio.h>
#include <stdlib.h>

#include "backing/kind.h"
#include "base/clock.h"

enum {
	journalled_size_min = MIB,
	delivery_size = 200 * 1000, /* in step with no block or piece */
	cancel_poll_ns = 5 * 1000 * 1000,
};

struct handle {
	struct backing backing;
	struct fake *fake;
};

static enum status give_up(struct backing_call *call, enum status status, const char *why)
{
	problem_set(&call->problem, "%s", why);
	return status;
}

static bool is_cancelled(struct backing_call *call)
{
	pthread_mutex_unlock(&fake_lock);
	bool cancelled = call->cancelled && call->cancelled(call->context);
	pthread_mutex_lock(&fake_lock);
	return cancelled;
}

/* With the lock. Returns whether the call may go on. */
static enum status pass(struct fake *fake, struct backing_call *call, enum fake_calls kind,
                        enum gate_place place, struct str key)
{
	struct gate *gate = &fake->gate;
	if (gate->calls & kind && gate->place == place &&
	    (!gate->key || str_equal(key, str_from(gate->key)))) {
		uint64_t openings = fake->openings;
		if (gate->once)
			gate->calls = 0;
		fake->held_calls++;
		while (!is_cancelled(call) && fake->openings == openings) {
			uint64_t until_ns = clock_read_ns(CLOCK_REALTIME) + cancel_poll_ns;
			pthread_cond_timedwait(&fake_gate_opened, &fake_lock,
			                       &(struct timespec){(time_t)(until_ns / 1000000000),
			                                          (long)(until_ns % 1000000000)});
		}
		if (fake->openings == openings) {
			fake->held_calls--;
			return give_up(call, STATUS_UNAVAILABLE, "cancelled");
		}
	}
	return fake->habits.down ? give_up(call, STATUS_UNAVAILABLE, "switched off") : STATUS_OK;
}

static struct fake *enter(struct backing *backing)
{
	pthread_mutex_lock(&fake_lock);
	return CONTAINER_OF(backing, struct handle, backing)->fake;
}

static enum status leave(enum status status)
{
	pthread_mutex_unlock(&fake_lock);
	return status;
}

static void close_handle(struct backing *backing)
{
	free(CONTAINER_OF(backing, struct handle, backing));
}

static const char *check_key(const struct backing *backing, struct str key)
{
	(void)backing;
	return str_find(key, STR("//")) < 0 ? NULL : "it has an empty segment";
}

static enum status ping(struct backing *backing, struct backing_call *call)
{
	return leave(pass(enter(backing), call, 0, GATE_BEFORE, STR_NONE));
}

static enum status probe(struct backing *backing, struct backing_call *call, bool writable,
                         struct backing_traits *traits)
{
	(void)writable;
	*traits = (struct backing_traits){""};
	return ping(backing, call);
}

static enum status head(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_object *object)
{
	struct fake *fake = enter(backing);
	fake->census.heads++;
	enum status status = pass(fake, call, CALL_HEAD, GATE_BEFORE, key);
	if (status)
		return leave(status);
	const struct stored *stored = fake_find(fake, key);
	if (stored)
		*object = fake_copy_object(&call->arena, stored->about);
	status = pass(fake, call, CALL_HEAD, GATE_AFTER, key);
	return leave(status || stored ? status : STATUS_NOT_FOUND);
}

static enum status deliver(const struct backing_sink *sink, struct str bytes)
{
	enum status status = STATUS_OK;
	for (; !status && bytes.size; bytes = str_skip(bytes, delivery_size))
		status = sink->write(sink->context, bytes.data, min_u64(bytes.size, delivery_size));
	return status;
}

/* As with S3, a get that has begun goes on with its version whatever happens to the key. */
static enum status choose_answer(struct fake *fake, struct backing_call *call, struct str key,
                                 struct backing_range range, struct backing_object *object,
                                 struct str *bytes)
{
	const struct stored *stored = fake_find(fake, key);
	if (range.version.size && !(stored && str_equal(range.version, stored->about.version)))
		return STATUS_CHANGED;
	if (!stored)
		return STATUS_NOT_FOUND;
	*object = fake_copy_object(&call->arena, stored->about);
	struct str all = {stored->bytes, object->size};
	*bytes = arena_copy(&call->arena, str_head(str_skip(all, range.offset), range.size));
	fake->census.sent_bytes += bytes->size;
	return STATUS_OK;
}

static enum status get(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_range range, const struct backing_sink *sink)
{
	struct backing_object object;
	struct str bytes;
	struct fake *fake = enter(backing);
	fake->census.gets++;
	enum status status = pass(fake, call, CALL_GET, GATE_BEFORE, key);
	if (status)
		return leave(status);
	enum status answer = choose_answer(fake, call, key, range, &object, &bytes);
	if ((status = leave(pass(fake, call, CALL_GET, GATE_AFTER, key))) || (status = answer) ||
	    (sink->begin && (status = sink->begin(sink->context, &object))) ||
	    (status = deliver(sink, str_head(bytes, bytes.size / 2))) ||
	    (status = leave(pass(enter(backing), call, CALL_GET, GATE_MIDWAY, key))))
		return status;
	return deliver(sink, str_skip(bytes, bytes.size / 2));
}

static struct str *begin_change(struct fake *fake, struct str key)
{
	struct str *slot = NULL;
	for (size_t i = 0; i < changes_max; i++) {
		bool overlaps_another_change = str_equal(fake->changing[i], key);
		assert(!overlaps_another_change);
		if (!fake->changing[i].size)
			slot = &fake->changing[i];
	}
	assert(slot);
	*slot = key;
	return slot;
}

static enum status admit_change(struct fake *fake, struct backing_call *call, enum fake_calls kind,
                                struct str key, struct backing_condition condition)
{
	enum status status = pass(fake, call, kind, GATE_BEFORE, key);
	if (status)
		return status;
	const char *refused = fake->habits.refused_prefix;
	if (refused && str_starts_with(key, str_from(refused)))
		return give_up(call, STATUS_REFUSED, "over quota");
	const struct stored *stored = fake_find(fake, key);
	bool holds = !(condition.absent && stored) &&
	             (!condition.match.size ||
	              (stored && str_equal(condition.match, stored->about.version)));
	return holds || !fake->habits.honours_conditions ? STATUS_OK : STATUS_CONDITION_FAILED;
}

static enum status answer_change(struct fake *fake, struct backing_call *call, enum fake_calls kind,
                                 struct str key)
{
	enum status status = pass(fake, call, kind, GATE_AFTER, key);
	if (status || !fake->habits.lost_answers)
		return status;
	fake->habits.lost_answers--;
	return give_up(call, STATUS_UNAVAILABLE, "the answer was lost");
}

static enum status read_range(const struct backing_source *source, char *bytes, uint64_t offset,
                              uint64_t end)
{
	uint64_t crc, at = offset;
	enum status status = source->crc(source->context, offset, end - offset, &crc);
	if (status)
		return status;
	void *cursor = source->open(source->context, offset, end - offset);
	for (struct str next; !(status = source->next(cursor, &next)) && next.size;
	     at += next.size) {
		assert(next.size <= end - at);
		memcpy(bytes + at, next.data, next.size);
	}
	source->close(cursor);
	bool matches =
		at == end && crc == crc_update(source->crc_kind, 0, bytes + offset, at - offset);
	assert(status || matches);
	return status;
}

/* A large object goes in two parts, cut at a place that is no block's edge. */
static enum status read_source(const struct backing_source *source, char *bytes, uint64_t size)
{
	uint64_t cut = size < journalled_size_min ? 0 : size / 3 | 1;
	enum status status = read_range(source, bytes, cut, size);
	return status || !cut ? status : read_range(source, bytes, 0, cut);
}

static enum status begin_upload(struct backing *backing, const struct backing_source *source,
                                uint64_t *upload)
{
	struct fake *fake = enter(backing);
	uint64_t number = ++fake->serial;
	leave(STATUS_OK);
	char token[24];
	snprintf(token, sizeof(token), "%llu", (unsigned long long)number);
	enum status status = source->journal(source->context, str_from(token));
	if (status)
		return status;
	enter(backing);
	assert(fake->census.leftovers < leftovers_max);
	fake->leftovers[fake->census.leftovers++] = *upload = number;
	return leave(STATUS_OK);
}

static void end_upload(struct fake *fake, uint64_t upload)
{
	for (size_t i = 0; i < fake->census.leftovers; i++)
		if (fake->leftovers[i] == upload)
			fake->leftovers[i] = fake->leftovers[--fake->census.leftovers];
}

/* Only an outage or a cancellation leaves an upload behind. */
static enum status put(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_object *object, const struct backing_source *source,
                       struct backing_condition condition)
{
	struct fake *fake = enter(backing);
	fake->census.puts++;
	struct str *change = begin_change(fake, key);
	enum status status = leave(pass(fake, call, 0, GATE_BEFORE, key));

	uint64_t upload = 0;
	char *bytes = must_calloc(1, object->size + 1);
	if (!status && object->size >= journalled_size_min)
		status = begin_upload(backing, source, &upload);
	if (!status)
		status = read_source(source, bytes, object->size);

	enter(backing);
	if (status || (status = admit_change(fake, call, CALL_PUT, key, condition))) {
		free(bytes);
	} else {
		struct backing_object about = *object;
		about.key = key;
		about.version = STR_NONE;
		about.stamped = true;
		assert(!about.checksum.composite);
		object->version =
			arena_copy(&call->arena, fake_insert(fake, about, bytes)->about.version);
		status = answer_change(fake, call, CALL_PUT, key);
	}
	bool tidied = upload && status != STATUS_UNAVAILABLE;
	if (tidied)
		end_upload(fake, upload);
	*change = STR_NONE;
	leave(STATUS_OK);
	enum status noted = tidied ? source->journal(source->context, STR("")) : STATUS_OK;
	return status ? status : noted;
}

static enum status abandon(struct backing *backing, struct backing_call *call, struct str key,
                           struct str token)
{
	uint64_t upload;
	bool token_is_ours = str_to_u64(token, &upload);
	assert(token_is_ours);
	struct fake *fake = enter(backing);
	enum status status = pass(fake, call, 0, GATE_BEFORE, key);
	if (!status)
		end_upload(fake, upload);
	return leave(status);
}

static enum status remove_key(struct backing *backing, struct backing_call *call, struct str key,
                              struct backing_condition condition)
{
	struct fake *fake = enter(backing);
	fake->census.deletes++;
	struct str *change = begin_change(fake, key);
	enum status status = admit_change(fake, call, CALL_DELETE, key, condition);
	if (!status) {
		fake_erase(fake, fake_find(fake, key));
		status = answer_change(fake, call, CALL_DELETE, key);
	}
	*change = STR_NONE;
	return leave(status);
}

/* As with S3, it shows none of what a put has stamped on the object. */
static struct backing_object entry_of(const struct backing_listing *listing,
                                      const struct backing_object *object)
{
	struct str rest = str_skip(object->key, listing->prefix.size);
	ptrdiff_t at = listing->delimiter.size ? str_find(rest, listing->delimiter) : -1;
	if (at >= 0)
		return (struct backing_object){str_head(
			object->key, listing->prefix.size + (size_t)at + listing->delimiter.size)};
	return (struct backing_object){object->key, object->size, object->modified_ms,
	                               object->version, .etag = etag_of_version(object->version)};
}

static enum status list(struct backing *backing, struct backing_call *call,
                        const struct backing_listing *listing, struct backing_page *page)
{
	assert(listing->limit >= 1 && listing->limit <= backing_page_size_max);
	struct fake *fake = enter(backing);
	enum status status = pass(fake, call, CALL_LIST, GATE_BEFORE, listing->prefix);
	if (status)
		return leave(status);
	size_t limit = fake->habits.page_size_max;
	limit = limit ? min_u64(limit, listing->limit) : listing->limit;
	*page = (struct backing_page){arena_allocate(&call->arena, limit * sizeof(*page->entries))};
	struct str last = listing->after;
	for (size_t i = 0; i < fake->census.objects && !page->truncated; i++) {
		struct backing_object entry = entry_of(listing, &fake->objects[i].about);
		if (!str_starts_with(entry.key, listing->prefix) ||
		    str_compare(entry.key, last) <= 0)
			continue;
		page->truncated = page->count == limit;
		if (!page->truncated)
			page->entries[page->count++] = fake_copy_object(&call->arena, entry);
		last = entry.key;
	}
	return leave(pass(fake, call, CALL_LIST, GATE_AFTER, listing->prefix));
}

static const struct backing_kind kind = {
	.scheme = "s3://",
	.open = fake_open,
	.close = close_handle,
	.check_key = check_key,
	.probe = probe,
	.ping = ping,
	.head = head,
	.get = get,
	.put = put,
	.abandon = abandon,
	.remove = remove_key,
	.list = list,
};

struct backing *fake_open(const struct backing_config *config, struct problem *problem)
{
	for (size_t i = 0; i < fake_count; i++) {
		if (!str_equal(config->url, str_from(fake_at(i)->url)))
			continue;
		struct handle *handle = must_calloc(1, sizeof(*handle));
		*handle = (struct handle){{&kind}, fake_at(i)};
		return &handle->backing;
	}
	problem_set(problem, "there is no such fake");
	return NULL;
}
