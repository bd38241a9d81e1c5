/* Seeded calls against a model that knows exactly which keys a cache bucket must have. */
#include <stdio.h>

#include "kv/entry.h"
#include "kv/rig.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	key_count = 48,
	group_size = 8,
	step_count = 1500,
};

struct known {
	char key[8];
	bool is_there;
	struct content content;
	uint64_t written_ms, ttl_ms, leased_until_ms;
	uint64_t used; /* twice the time of its last use, and one more for a use within a step */
	bool has_expired;
};

struct model {
	struct rig *rig;
	uint64_t seed;
	struct known keys[key_count];
	struct kv_reader *old_reader;
};

static uint64_t choose(struct model *model, uint64_t bound)
{
	return random_below(&model->seed, bound);
}

static bool is_leased(const struct model *model, const struct known *known)
{
	return known->is_there && known->leased_until_ms > model->rig->now_ms;
}

static bool is_listed(const struct known *known)
{
	return known->is_there && !known->has_expired;
}

static void use(struct model *model, struct known *known)
{
	known->used = 2 * (is_leased(model, known) ? known->leased_until_ms : model->rig->now_ms) +
	              !is_leased(model, known);
}

static uint64_t bytes_of(const struct model *model, const struct known *except, bool only_leased)
{
	uint64_t bytes = 0;
	for (const struct known *known = model->keys; known < model->keys + key_count; known++)
		if (known->is_there && known != except && (!only_leased || is_leased(model, known)))
			bytes += known->content.size;
	return bytes;
}

/* A lease lies in the future, so the leased come last. */
static void evict_down_to(struct model *model, uint64_t bytes, const struct known *spared)
{
	while (bytes_of(model, spared, false) > bytes) {
		struct known *oldest = NULL;
		for (struct known *known = model->keys; known < model->keys + key_count; known++)
			if (known->is_there && known != spared &&
			    (!oldest || known->used < oldest->used))
				oldest = known;
		assert(oldest);
		oldest->is_there = false;
	}
}

static void pass_time(struct model *model, uint64_t duration_ms)
{
	struct rig *rig = model->rig;
	kv_lock(rig->kv);
	rig->now_ms += duration_ms;
	entries_sweep(rig->kv, kv_bucket_find(rig->kv, rig->fixture.bucket.id));
	kv_unlock(rig->kv);
	for (struct known *known = model->keys; known < model->keys + key_count; known++) {
		uint64_t ttl_ms = known->ttl_ms ? known->ttl_ms : rig->limits.ttl_ms;
		known->has_expired |= ttl_ms && known->written_ms + ttl_ms <= rig->now_ms;
		known->is_there &= !known->has_expired || is_leased(model, known);
	}
}

static enum status must_be_absent(const struct object_info *current, const void *unused)
{
	(void)unused;
	return current ? STATUS_CONDITION_FAILED : STATUS_OK;
}

static void put(struct model *model, struct known *known)
{
	static const uint64_t sizes[] = {0, 5000, 64 * KIB, MIB, 2 * MIB, 3 * MIB, 12 * MIB};
	uint64_t size = sizes[choose(model, COUNT_OF(sizes))],
		 limit = model->rig->limits.size_bytes;
	struct put put = {known->key,
	                  {model->seed, choose(model, 2) ? size : choose(model, size + 1)},
	                  choose(model, 4) ? 0 : 1 + choose(model, 20000),
	                  {choose(model, 8) ? NULL : must_be_absent},
	                  !choose(model, 4)};
	size = put.content.size;
	enum status expected = size > limit                              ? STATUS_TOO_LARGE
	                       : put.condition.check && is_listed(known) ? STATUS_CONDITION_FAILED
	                                                                 : STATUS_OK;
	if (!expected && bytes_of(model, known, true) + size > limit)
		return; /* it would wait for a clock that stands still */
	assert_int_equal(rig_put(model->rig, put), expected);
	if (expected)
		return;
	evict_down_to(model, limit - size, known);
	known->leased_until_ms = known->is_there ? known->leased_until_ms : 0;
	known->is_there = true;
	known->has_expired = false;
	known->content = put.content;
	known->written_ms = model->rig->now_ms;
	known->ttl_ms = put.ttl_ms;
	use(model, known);
}

static void finish_old_reader(struct model *model)
{
	struct kv_reader *reader = model->old_reader;
	if (reader)
		assert_int_equal(rig_read(reader, 0, kv_reader_info(reader)->size), STATUS_OK);
	kv_reader_close(reader);
	model->old_reader = NULL;
}

static void get(struct model *model, struct known *known)
{
	struct kv_reader *reader;
	assert_int_equal(rig_open(model->rig, known->key, &reader),
	                 known->is_there ? STATUS_OK : STATUS_NOT_FOUND);
	if (!known->is_there)
		return;
	use(model, known);
	uint64_t size = known->content.size, offset = choose(model, size + 1);
	assert_int_equal(kv_reader_info(reader)->size, size);
	assert_int_equal(rig_seed_of(kv_reader_info(reader)), known->content.seed);
	assert_int_equal(rig_read(reader, offset, choose(model, size - offset + 1)), STATUS_OK);
	finish_old_reader(model);
	model->old_reader = reader;
}

static void stat_key(struct model *model, struct known *known)
{
	assert_int_equal(rig_stat(model->rig, known->key),
	                 is_listed(known) ? STATUS_OK : STATUS_NOT_FOUND);
	if (!is_listed(known))
		return;
	known->leased_until_ms = model->rig->now_ms + knob(KNOB_CACHE_LEASE_MS);
	use(model, known);
}

static void rename_key(struct model *model, struct known *from, struct known *to)
{
	assert_int_equal(rig_rename(model->rig, from->key, to->key),
	                 is_listed(from) ? STATUS_OK : STATUS_NO_SOURCE);
	if (!is_listed(from))
		return;
	struct known moved = *from;
	memcpy(moved.key, to->key, sizeof(moved.key));
	moved.leased_until_ms = to->is_there ? to->leased_until_ms : 0;
	from->is_there = false;
	*to = moved;
	use(model, to);
}

static void note_entry(const struct list_entry *entry, void *listed)
{
	text_printf(listed, "%.*s ", STR_ARG(entry->key));
}

static void list(struct model *model, const struct known *after)
{
	bool rolls_up = choose(model, 2);
	struct list_request request = {
		&model->rig->fixture.bucket, choose(model, 2) ? STR("") : STR("c"),
		rolls_up ? STR("/") : STR(""), choose(model, 2) ? STR("") : str_from(after->key),
		.limit = 1 + choose(model, 20)};
	struct text expected = {0}, listed = {0};
	size_t count = 0, shown = rolls_up ? 2 : sizeof(after->key);
	struct str last = str_head(request.after, shown);
	for (const struct known *known = model->keys; known < model->keys + key_count; known++) {
		struct str name = str_head(str_from(known->key), shown);
		if (!is_listed(known) || !str_starts_with(name, request.prefix) ||
		    str_compare(name, last) <= 0)
			continue;
		last = name;
		if (count++ < request.limit)
			text_printf(&expected, "%.*s ", STR_ARG(name));
	}
	bool truncated;
	assert_int_equal(kv_list(model->rig->kv, &request, note_entry, &listed, &truncated), 0);
	assert_string_equal(text_str(&listed).data, text_str(&expected).data);
	assert_int_equal(truncated, count > request.limit);
	text_free(&expected);
	text_free(&listed);
}

static void configure(struct model *model)
{
	struct kv_limits limits = {(8 + choose(model, 48)) * MIB, model->rig->limits.ttl_ms};
	rig_configure(model->rig, limits);
	evict_down_to(model, limits.size_bytes, NULL);
	limits.ttl_ms = choose(model, 2) * (10000 + choose(model, 60000));
	rig_configure(model->rig, limits);
}

/* The leased count as just used, in the order in which they were confirmed. */
static void restart(struct model *model)
{
	finish_old_reader(model);
	rig_stop(model->rig);
	model->rig->now_ms += knob(KNOB_CACHE_LEASE_MS);
	assert_true(rig_start(model->rig));
}

static void take_step(struct model *model)
{
	struct known *known = &model->keys[choose(model, key_count)];
	uint64_t dice = choose(model, 200);
	if (dice < 70) {
		put(model, known);
	} else if (dice < 130) {
		get(model, known);
	} else if (dice < 150) {
		stat_key(model, known);
	} else if (dice < 158) {
		assert_int_equal(rig_delete(model->rig, known->key), STATUS_OK);
		known->is_there = false;
	} else if (dice < 170) {
		rename_key(model, known, &model->keys[choose(model, key_count)]);
	} else if (dice < 194) {
		list(model, known);
	} else if (dice < 198) {
		configure(model);
	} else {
		restart(model);
	}
}

static void a_cache_bucket_has_just_what_its_model_has(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 2; seed++) {
		struct model model = {rig_create((struct kv_limits){32 * MIB}, NULL), seed};
		for (unsigned i = 0; i < key_count; i++)
			snprintf(model.keys[i].key, sizeof(model.keys[i].key), "%c/%u",
			         'a' + i / group_size, i % group_size);
		for (unsigned step = 0; step < step_count; step++) {
			take_step(&model);
			pass_time(&model, 1 + choose(&model, 300));
			assert_int_equal(rig_report(model.rig).bytes,
			                 bytes_of(&model, NULL, false));
		}
		finish_old_reader(&model);
		rig_destroy(model.rig);
	}
	assert_true(telemetry_counter(COUNTER_DRIVE_READ_BYTES) > 100 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cache_bucket_has_just_what_its_model_has),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
