/*
 * The commands that write. A long value goes into a writer as it arrives, before the options that
 * follow it are known, and is committed only once its whole command has passed every check.
 */
#include "base/clock.h"
#include "resp/reply.h"
#include "s3/address.h"
#include "s3/request.h"
#include "telemetry/telemetry.h"
#include "tier/objects.h"

enum {
	deletions_per_batch = 128
};

struct expiry_option {
	const char *name;
	int64_t unit_ms;
	bool is_absolute;
};

static const struct expiry_option expiry_options[] = {
	{"ex", 1000}, {"px", 1}, {"exat", 1000, true}, {"pxat", 1, true}};

struct set {
	struct str key, value;
	struct condition condition;
	const struct expiry_option *expiry; /* or NULL */
	struct str time;
	bool answers_with_count;
};

static enum status must_be_absent(const struct object_info *current, const void *argument)
{
	(void)argument;
	return current ? STATUS_CONDITION_FAILED : STATUS_OK;
}

static enum status must_be_present(const struct object_info *current, const void *argument)
{
	(void)argument;
	return current ? STATUS_OK : STATUS_CONDITION_FAILED;
}

static yields enum status open_value(struct resp_connection *connection, struct str key,
                                     uint64_t size)
{
	struct incoming_value *value = &connection->value;
	if (s3_key_check(key))
		return STATUS_BAD_KEY;
	value->request =
		(struct write_request){{&value->bucket, key}, connection->identity.ticket, size};
	value->bucket = connection->bucket;
	enum status status =
		tier_writer_open(connection->door->service.tier, &value->request, &value->writer);
	value->is_open = !status;
	if (value->is_open && s3_bucket_wants_md5(&value->bucket))
		checksum_begin(&value->md5, CHECKSUM_MD5);
	return status;
}

/* Counts `left` down, with bytes from `source` or without one from the channel. */
static yields enum status fill_value(struct resp_connection *connection, const char *source,
                                     uint64_t *left)
{
	struct incoming_value *value = &connection->value;
	while (*left && !connection->channel.broken) {
		void *space;
		size_t size;
		enum status status = tier_writer_space(&value->writer, &space, &size);
		if (status)
			return status;
		size = min_u64(size, tenant_step_bytes(&connection->visit));
		if (source)
			memcpy(space, source + (value->request.size - *left), size);
		else
			size = channel_read(&connection->channel, space, size);
		if (!size)
			break;
		checksum_update(&value->md5, space, size);
		tier_writer_advance(&value->writer, size);
		telemetry_add(COUNTER_RECEIVED_BYTES, size);
		account_count(USAGE_RECEIVED_BYTES, size);
		tenant_charge(&connection->visit, size);
		*left -= size;
	}
	return *left ? STATUS_IO_ERROR : STATUS_OK;
}

yields void write_end_value(struct resp_connection *connection)
{
	struct incoming_value *value = &connection->value;
	if (value->is_open) {
		tier_writer_close(&value->writer);
		checksum_end(&value->md5);
	}
	value->is_open = value->is_streamed = false;
}

yields void write_stream_value(struct resp_connection *connection, struct str key, uint64_t size,
                               enum status status)
{
	if (!status)
		status = open_value(connection, key, size);
	if (!status)
		status = fill_value(connection, NULL, &size);
	if (status)
		write_end_value(connection);
	while (size && !connection->channel.broken)
		size -= channel_read(&connection->channel, NULL, size);
	connection->value.is_streamed = true;
	connection->value.status = status;
}

static yields enum status store_value(struct resp_connection *connection, const struct set *set,
                                      uint64_t ttl_ms)
{
	struct incoming_value *value = &connection->value;
	uint64_t size = set->value.size;
	enum status status =
		value->is_streamed ? value->status : open_value(connection, set->key, size);
	if (!status && !value->is_streamed)
		status = fill_value(connection, set->value.data, &size);
	if (status)
		return status;
	struct checksum md5 = checksum_end(&value->md5);
	struct write_commit commit = {
		.md5 = md5.kind ? md5.bytes : NULL, .condition = set->condition, .ttl_ms = ttl_ms};
	struct object_info info;
	return tier_writer_commit(&value->writer, &commit, &info);
}

/* A value that has expired already still replaces the old one. */
static yields enum status store_expired(struct resp_connection *connection, const struct set *set)
{
	if (s3_key_check(set->key))
		return STATUS_BAD_KEY;
	struct deletion deletion = {set->key, set->condition};
	enum status status =
		tier_delete(connection->door->service.tier, &connection->bucket, &deletion, 1);
	return status ? status : deletion.status;
}

/* False after replying why not. The result is 0 or less for a time in the past. */
static yields bool read_ttl(struct resp_connection *connection, const struct set *set,
                            int64_t *ttl_ms)
{
	int64_t time, now_ms = (int64_t)clock_wall_ms();
	if (!resp_parse_integer(set->time, &time)) {
		resp_reply_not_an_integer(connection);
		return false;
	}
	bool is_absolute = set->expiry->is_absolute;
	if (time <= 0 || time > (INT64_MAX - (is_absolute ? 0 : now_ms)) / set->expiry->unit_ms) {
		resp_reply_error(connection, "ERR invalid expire time in '%s' command",
		                 connection->command->name);
		return false;
	}
	*ttl_ms = time * set->expiry->unit_ms - (is_absolute ? now_ms : 0);
	return true;
}

static yields void run_set(struct resp_connection *connection, const struct set *set)
{
	int64_t ttl_ms = 0;
	if (set->expiry && !read_ttl(connection, set, &ttl_ms))
		return;
	enum status status = set->expiry && ttl_ms <= 0
	                             ? store_expired(connection, set)
	                             : store_value(connection, set, (uint64_t)ttl_ms);
	write_end_value(connection); /* its buffers must not wait for a client that does not read */
	if (status && status != STATUS_CONDITION_FAILED)
		resp_reply_failure(connection, status);
	else if (set->answers_with_count)
		resp_reply_integer(connection, !status);
	else if (status)
		resp_reply_null(connection);
	else
		resp_reply_ok(connection);
}

/* An option may be repeated, but not joined by another of its kind. */
static bool read_option(struct set *set, struct str option, struct resp_words *words)
{
	for (size_t i = 0; i < COUNT_OF(expiry_options); i++) {
		const struct expiry_option *earlier = set->expiry;
		if (!str_equal_nocase(option, str_from(expiry_options[i].name)))
			continue;
		set->expiry = &expiry_options[i];
		set->time = resp_words_next(words);
		return set->time.data && (!earlier || earlier == set->expiry);
	}
	struct condition earlier = set->condition;
	if (str_equal_nocase(option, STR("nx")))
		set->condition.check = must_be_absent;
	else if (str_equal_nocase(option, STR("xx")))
		set->condition.check = must_be_present;
	else
		return false;
	return !earlier.check || earlier.check == set->condition.check;
}

yields void write_set(struct resp_connection *connection, struct resp_words words)
{
	struct set set = {resp_words_next(&words)};
	set.value = resp_words_next(&words);
	while (words.count) {
		struct str option = resp_words_next(&words);
		if (read_option(&set, option, &words))
			continue;
		if (str_equal_nocase(option, STR("get")) ||
		    str_equal_nocase(option, STR("keepttl")))
			resp_reply_error(connection, "ERR SET with %.*s is not supported",
			                 STR_ARG(option));
		else
			resp_reply_syntax_error(connection);
		return;
	}
	run_set(connection, &set);
}

yields void write_setnx(struct resp_connection *connection, struct resp_words words)
{
	struct set set = {resp_words_next(&words), .condition = {must_be_absent},
	                  .answers_with_count = true};
	set.value = resp_words_next(&words);
	run_set(connection, &set);
}

static yields void set_expiring(struct resp_connection *connection, struct resp_words words,
                                const struct expiry_option *expiry)
{
	struct set set = {resp_words_next(&words), .expiry = expiry};
	set.time = resp_words_next(&words);
	set.value = resp_words_next(&words);
	run_set(connection, &set);
}

yields void write_setex(struct resp_connection *connection, struct resp_words words)
{
	set_expiring(connection, words, &expiry_options[0]);
}

yields void write_psetex(struct resp_connection *connection, struct resp_words words)
{
	set_expiring(connection, words, &expiry_options[1]);
}

static yields enum status delete_batch(struct resp_connection *connection, struct resp_words *words,
                                       int64_t *deleted)
{
	struct deletion deletions[deletions_per_batch];
	size_t count = 0;
	while (words->count && count < deletions_per_batch) {
		struct str key = resp_words_next(words);
		if (!s3_key_check(key))
			deletions[count++] = (struct deletion){key, {must_be_present}};
	}
	enum status status = count ? tier_delete(connection->door->service.tier,
	                                         &connection->bucket, deletions, count)
	                           : STATUS_OK;
	for (size_t i = 0; !status && i < count; i++) {
		*deleted += !deletions[i].status;
		if (deletions[i].status != STATUS_CONDITION_FAILED)
			status = deletions[i].status;
	}
	return status;
}

yields void write_del(struct resp_connection *connection, struct resp_words words)
{
	int64_t deleted = 0;
	enum status status = STATUS_OK;
	while (words.count && !status) {
		status = delete_batch(connection, &words, &deleted);
		fiber_be_fair();
	}
	if (status)
		resp_reply_failure(connection, status);
	else
		resp_reply_integer(connection, deleted);
}
