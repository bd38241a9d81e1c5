/*
 * Takes random steps as a client, an administrator, another node and the weather, and holds every
 * answer against a model. The seed decides the steps, but not how far the drain has got by each.
 * STOKER_SOAK_SEEDS adds runs; STOKER_MODEL_SEED makes that one alone, and prints its steps.
 */
#include "tier/model.h"

#include <stdio.h>
#include <stdlib.h>

#include "telemetry/knobs.h"

enum {
	seed_count = 6,
	step_count = 250,
};

static void read_whole(struct model *model, size_t key)
{
	model_check_read(model, key, true);
}

static void read_range(struct model *model, size_t key)
{
	model_check_read(model, key, false);
}

static void list(struct model *model, size_t key)
{
	(void)key;
	model_check_listing(model);
}

static void prefetch(struct model *model, size_t key)
{
	struct content content = model->objects[key].content;
	struct tier_prefetch range = {.size = UINT64_MAX, .pin = !model_below(model, 3)};
	if (model_below(model, 2)) {
		range.offset = model_below(model, content.size + 1);
		range.size = model_below(model, 2 * MIB);
	}
	bool local = model_is_local(model, key);
	enum status status = tier_prefetch(model->node->tier, model_name(model, key), &range);
	if (!model_judge(model, status, content.seed ? STATUS_OK : STATUS_NOT_FOUND, !local))
		return;
	assert_int_equal(range.object_size, content.size);
	assert_in_range(range.fetched_bytes, 0, local ? 0 : content.size);
	status = tier_prefetch(model->node->tier, model_name(model, key), &range);
	if (model_judge(model, status, STATUS_OK, !local) && range.size)
		assert_int_equal(range.fetched_bytes, 0);
}

static void evict(struct model *model, size_t key)
{
	const char *prefix = model_below(model, 2) ? model_keys[key] : model_choose_prefix(model);
	enum key_status before[model_key_count];
	for (size_t i = 0; i < model_key_count; i++)
		before[i] = audit_key(model->node, model_keys[i]);
	node_evict(model->node, prefix);
	for (size_t i = 0; i < model_key_count; i++) {
		bool named = str_starts_with(str_from(model_keys[i]), str_from(prefix));
		if (before[i] == KEY_CLEAN)
			assert_int_equal(model_is_local(model, i), !named);
	}
}

static void set_weather(struct model *model, enum weather weather)
{
	struct fake *fake = model->node->fake;
	struct fake_habits habits = fake_habits(fake);
	habits.lost_answers = weather == WEATHER_FLAKY;
	habits.refused_prefix = weather == WEATHER_REFUSING ? MODEL_REFUSED_PREFIX : NULL;
	habits.down = weather == WEATHER_DOWN;
	fake_set_habits(fake, habits);
	fake_open_gate(fake);
	if (weather == WEATHER_STALLED)
		fake_close_gate(fake,
		                (struct gate){CALL_PUT | CALL_DELETE,
		                              model_below(model, 2) ? GATE_AFTER : GATE_BEFORE});
	model->weather = weather;
}

static void clear_up(struct model *model)
{
	set_weather(model, WEATHER_FINE);
	node_end_outage(model->node);
}

static void change_weather(struct model *model, size_t key)
{
	(void)key;
	enum weather next = (enum weather)model_below(model, weather_count);
	if (model->through && (next == WEATHER_STALLED || next == WEATHER_FLAKY))
		next = WEATHER_FINE;
	if (next != WEATHER_DOWN)
		clear_up(model);
	set_weather(model, next);
}

static void flush(struct model *model, size_t key)
{
	(void)key;
	const char *prefix = model_choose_prefix(model);
	clear_up(model);
	assert_int_equal(node_try_flush(model->node, prefix).keys, 0);
	for (size_t i = 0; i < model_key_count; i++)
		if (str_starts_with(str_from(model_keys[i]), str_from(prefix)))
			assert_true(audit_key(model->node, model_keys[i]) < KEY_DIRTY);
}

static void restart(struct model *model, size_t key)
{
	(void)key;
	node_restart(model->node);
}

static void turn_knobs(struct model *model, size_t key)
{
	(void)key;
	knob_set(KNOB_STRIPE_COUNT, 1 + model_below(model, 3));
	knob_set(KNOB_STRIPE_BYTES, (1 + model_below(model, 8)) * MIB);
	knob_set(KNOB_DIRTY_SHARE_PERCENT, 1 + model_below(model, 100));
	knob_set(KNOB_UPLOAD_CONCURRENCY, 1 + model_below(model, 32));
	knob_set(KNOB_SAVE_ROOM_PERCENT, model_below(model, 51));
}

static void switch_mode(struct model *model, size_t key)
{
	(void)key;
	clear_up(model);
	model->through = !model->through && model_below(model, 2);
	node_set(model->node, "write", model->through ? "through" : "");
}

/* With `revalidate=never`, or in an outage, the node may rightly show its old copy. */
static void act_as_another_node(struct model *model, size_t key)
{
	struct content content = model_choose_content(model);
	content.size += 16; /* or its version could be that of the object that it replaces */
	if (!model_below(model, 4))
		content = NOTHING;
	if (audit_key(model->node, model_keys[key]) >= KEY_DIRTY)
		return;
	audit_await_quiet(model->node, false);
	if (content.seed)
		fake_put(model->node->fake, model_keys[key], content);
	else
		fake_delete(model->node->fake, model_keys[key]);
	model_adopt(model, key, content);
	if (model->asks_always && model->weather != WEATHER_DOWN && model->weather != WEATHER_FLAKY)
		model_check_read(model, key, model_below(model, 2));
	else
		node_evict(model->node, model_keys[key]);
}

/* Sets up the other fake, with objects under some of the keys. */
static struct fake *prepare_next_store(struct model *model, struct content *contents)
{
	struct fake *next = fake_at(model->node->fake == fake_at(0));
	fake_wipe(next);
	for (size_t key = 0; key < model_key_count; key++) {
		contents[key] = model_below(model, 2) ? model_choose_content(model) : NOTHING;
		if (contents[key].seed)
			fake_put(next, model_keys[key], contents[key]);
	}
	fake_set_habits(next, (struct fake_habits){.honours_conditions = model_below(model, 2),
	                                           .page_size_max = model_below(model, 3)});
	return next;
}

static void enter_store(struct model *model, struct fake *next, const struct content *contents,
                        const bool *kept)
{
	set_weather(model, WEATHER_FINE);
	model->node->fake = next;
	audit_await_quiet(model->node, true);
	for (size_t key = 0; key < model_key_count; key++)
		if (!kept[key])
			model_adopt(model, key, contents[key]);
	node_set(model->node, "write", model->through ? "through" : "");
	node_set(model->node, "revalidate", model->asks_always ? "0" : "never");
}

/* With force, the new store gets what is whole on the drives, over what it has. */
static void change_backing_store(struct model *model, size_t unused)
{
	(void)unused;
	struct node *node = model->node;
	struct content contents[model_key_count];
	struct fake *next = prepare_next_store(model, contents);
	bool force = model_below(model, 2), kept[model_key_count], waited = false;
	audit_await_quiet(node, false);
	for (size_t key = 0; key < model_key_count; key++) {
		enum key_status status = audit_key(node, model_keys[key]);
		kept[key] = force && (status == KEY_CLEAN || status == KEY_DIRTY);
		waited |= status >= KEY_DIRTY;
	}
	bool by_way_of_none = model_below(model, 2) && force;
	if (by_way_of_none)
		assert_int_equal(node_configure(node, "backing", "", true), STATUS_OK);
	enum status status =
		node_configure(node, "backing", fake_url(next), force && !by_way_of_none);
	if (status == STATUS_NOT_EMPTY && waited && !force)
		return;
	assert_int_equal(status, STATUS_OK);
	for (size_t key = 0; !force && key < model_key_count; key++)
		assert_true(fake_holds(node->fake, model_keys[key], model->objects[key].content));
	enter_store(model, next, contents, kept);
}

static const struct step {
	const char *name;
	unsigned weight;
	void (*take)(struct model *model, size_t key);
} steps[] = {
	{"put", 16, model_put},
	{"upload", 2, model_upload},
	{"delete", 7, model_delete},
	{"copy", 4, model_copy},
	{"rename", 4, model_rename},
	{"tag", 3, model_set_tags},
	{"stat", 6, model_check_stat},
	{"read", 7, read_whole},
	{"read a range", 12, read_range},
	{"list", 10, list},
	{"prefetch", 4, prefetch},
	{"evict", 8, evict},
	{"flush", 4, flush},
	{"another node", 5, act_as_another_node},
	{"weather", 4, change_weather},
	{"knobs", 3, turn_knobs},
	{"restart", 1, restart},
	{"write mode", 2, switch_mode},
	{"backing store", 1, change_backing_store},
};

static const struct step *choose_step(struct model *model)
{
	uint64_t total = 0;
	for (size_t i = 0; i < COUNT_OF(steps); i++)
		total += steps[i].weight;
	const struct step *step = steps;
	for (uint64_t lot = model_below(model, total); lot >= step->weight; step++)
		lot -= step->weight;
	return step;
}

static void begin_run(struct model *model, uint64_t seed)
{
	*model = (struct model){node_create_on(1 + seed % 3, 0), seed, .asks_always = seed & 1};
	knob_set(KNOB_FETCH_BYTES, (1 + seed % 3) * MIB);
	fake_set_habits(model->node->fake, (struct fake_habits){.honours_conditions = seed & 2,
	                                                        .page_size_max = seed % 3});
	if (model->asks_always)
		node_set(model->node, "revalidate", "0");
	for (size_t key = 0; key < model_key_count; key += 2) {
		struct content content = model_choose_content(model);
		fake_put(model->node->fake, model_keys[key], content);
		model_adopt(model, key, content);
	}
}

static void end_run(struct model *model)
{
	clear_up(model);
	node_flush(model->node);
	for (size_t key = 0; key < model_key_count; key++) {
		assert_true(audit_key(model->node, model_keys[key]) < KEY_DIRTY);
		model_check_backing(model, key);
		model_check_read(model, key, true);
		assert_int_equal(node_delete(model->node, model_keys[key]), STATUS_OK);
	}
	node_expect_nothing_stored(model->node);
}

static int destroy_model(void **state)
{
	struct model *model = *state;
	if (model->node)
		node_destroy(model->node);
	arena_clear(&model->arena);
	*model = (struct model){0};
	return 0;
}

static void every_answer_and_the_backing_store_agree_with_the_model(void **state)
{
	struct model *model = *state;
	uint64_t first = 0, extra = 0, seen[key_status_count] = {0};
	bool alone = str_to_u64(str_from(getenv("STOKER_MODEL_SEED")), &first);
	str_to_u64(str_from(getenv("STOKER_SOAK_SEEDS")), &extra);
	uint64_t end = alone ? first + 1 : seed_count + extra;
	for (uint64_t seed = first; seed < end; seed++) {
		print_message("seed %llu\n", (unsigned long long)seed);
		begin_run(model, seed);
		for (size_t i = 0; i < step_count; i++) {
			const struct step *step = choose_step(model);
			size_t key = model_choose_key(model);
			enum key_status status = audit_key(model->node, model_keys[key]);
			seen[status]++;
			if (alone)
				print_message("%s: key %zu in state %d, weather %d, through %d\n",
				              step->name, key, status, model->weather,
				              model->through);
			step->take(model, key);
			audit_books(model->node);
			model_check_backing(model, key);
		}
		end_run(model);
		destroy_model(state);
	}
	for (size_t i = 0; !alone && i < key_status_count; i++)
		assert_int_not_equal(seen[i], 0);
}

int main(void)
{
	static struct model model;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate_setup_teardown(
			every_answer_and_the_backing_store_agree_with_the_model, NULL,
			destroy_model, &model),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
