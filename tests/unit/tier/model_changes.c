/* The steps by which a client changes a key. */
#include "tier/model.h"

#include "base/pairs.h"

size_t model_choose_key(struct model *model)
{
	return model_below(model, model_key_count);
}

struct content model_choose_content(struct model *model)
{
	static const uint64_t bounds[] = {1, 100, 5000, 70000, 70000, 2 * MIB, 5 * MIB};
	uint64_t size = model_below(model, bounds[model_below(model, COUNT_OF(bounds))]);
	if (size > MIB && !model_below(model, 3))
		size = align_down(size, MIB);
	return (struct content){++model->content_seeds, size};
}

static struct str choose_pairs(struct model *model, struct str name)
{
	struct text pairs = {0};
	if (model_below(model, 3))
		pairs_append(&pairs, name,
		             arena_printf(&model->arena, "%u", (unsigned)model_below(model, 1000)));
	struct str kept = arena_copy(&model->arena, text_str(&pairs));
	text_free(&pairs);
	return kept;
}

static struct attributes choose_attributes(struct model *model)
{
	struct str headers = choose_pairs(model, STR("x-amz-meta-step"));
	return (struct attributes){headers, choose_pairs(model, STR("tag"))};
}

static enum status check_match(const struct object_info *current, const void *etag)
{
	return current && (etag_equal(&current->etag, etag) ||
	                   (current->has_alias && etag_equal(&current->alias, etag)))
	               ? STATUS_OK
	               : STATUS_CONDITION_FAILED;
}

static bool is_refused(struct model *model, size_t key)
{
	return model->weather == WEATHER_REFUSING &&
	       str_starts_with(str_from(model_keys[key]), STR(MODEL_REFUSED_PREFIX));
}

/* A change of one key, and what must come of it. */
struct attempt {
	struct condition condition;
	enum status expected;
	bool needs_backing;
};

static struct attempt plan(struct model *model, size_t key, bool may_be_conditional)
{
	static const struct etag wrong = {{1}};
	const struct expected *object = &model->objects[key];
	const struct {
		struct condition condition;
		bool holds;
	} choices[8] = {
		{if_absent, !object->content.seed},
		{{check_match, &object->etag}, object->content.seed != 0},
		{{check_match, &wrong}, false},
	};
	size_t choice = model_below(model, COUNT_OF(choices));
	struct attempt attempt = {.needs_backing = model->through};
	if (may_be_conditional)
		attempt.condition = choices[choice].condition;
	if (attempt.condition.check && !model_is_local(model, key))
		attempt.needs_backing = true;
	if (attempt.condition.check && !choices[choice].holds)
		attempt.expected = STATUS_CONDITION_FAILED;
	else if (model->through && model->weather == WEATHER_DOWN)
		attempt.expected = STATUS_UNAVAILABLE;
	else if (model->through && is_refused(model, key))
		attempt.expected = STATUS_REFUSED;
	return attempt;
}

static bool judge(struct model *model, enum status status, struct attempt attempt)
{
	return model_judge(model, status, attempt.expected, attempt.needs_backing);
}

static void record(struct model *model, size_t key, struct content content,
                   const struct object_info *info, struct attributes attributes)
{
	assert_int_equal(info->size, content.size);
	model->objects[key] = (struct expected){
		content, info->modified_ms, info->etag,
		info->checksum.composite ? (struct checksum){0} : info->checksum, attributes};
	if (model->through)
		assert_int_equal(audit_key(model->node, model_keys[key]), KEY_CLEAN);
}

void model_put(struct model *model, size_t key)
{
	struct content content = model_choose_content(model);
	struct attempt attempt = plan(model, key, true);
	struct write_request request = {model_name(model, key), .size = content.size};
	request.crc_kind = model_below(model, 2) ? CRC_32 : CRC_32C;
	if (!model_below(model, 5))
		request.size = STORE_SIZE_UNKNOWN;
	struct write_commit commit = {.attributes = choose_attributes(model),
	                              .condition = attempt.condition};
	struct object_info info;
	if (judge(model, node_write(model->node, request, content, 0, commit, &info), attempt))
		record(model, key, content, &info, commit.attributes);
}

static bool put_part(struct model *model, size_t key, uint64_t upload_id, struct content content,
                     uint64_t offset, struct part_choice *part)
{
	struct write_request request = {model_name(model, key), .size = content.size,
	                                .upload_id = upload_id, .part_number = part->number};
	request.crc_kind = model_below(model, 2) ? CRC_32 : CRC_32C;
	struct object_info info = {0};
	enum status status =
		node_write(model->node, request, content, offset, (struct write_commit){0}, &info);
	memcpy(part->etag, info.etag.bytes, etag_size);
	return model_judge(model, status, STATUS_OK, model->through);
}

void model_upload(struct model *model, size_t key)
{
	struct store *store = model->node->fixture.store;
	struct content last = model_choose_content(model);
	struct content first = {last.seed, model_below(model, 2) * (STORE_PART_SIZE_MIN + 333)};
	struct upload_info started = {.attributes = choose_attributes(model)};
	assert_int_equal(store_upload_create(store, model_name(model, key), &started), STATUS_OK);
	struct part_choice parts[] = {{2}, {7}};
	struct attempt attempt = plan(model, key, true);
	struct completion completion = {model_name(model, key), started.id,
	                                parts + !first.size,    first.size ? 2 : 1,
	                                attempt.condition,      .ticket = TEST_TICKET};
	struct object_info info;
	if (put_part(model, key, started.id, first, 0, &parts[0]) &&
	    put_part(model, key, started.id, last, first.size, &parts[1]) &&
	    judge(model, tier_upload_complete(model->node->tier, &completion, &info), attempt))
		record(model, key, (struct content){last.seed, first.size + last.size}, &info,
		       started.attributes);
	else
		assert_int_equal(tier_upload_abort(model->node->tier, completion.name, started.id),
		                 STATUS_OK);
}

void model_delete(struct model *model, size_t key)
{
	struct deletion deletions[3];
	struct attempt attempts[COUNT_OF(deletions)];
	size_t count = model_below(model, 4) ? 1 : COUNT_OF(deletions);
	for (size_t i = 0; i < count; i++) {
		size_t each = (key + i) % model_key_count;
		attempts[i] = plan(model, each, model->objects[each].content.seed != 0);
		deletions[i] = (struct deletion){str_from(model_keys[each]), attempts[i].condition};
	}
	enum status status =
		tier_delete(model->node->tier, &model->node->fixture.bucket, deletions, count);
	for (size_t i = 0; i < count; i++)
		if (judge(model, status ? status : deletions[i].status, attempts[i]))
			model->objects[(key + i) % model_key_count] = (struct expected){0};
}

static void copy_or_rename(struct model *model, size_t from, bool rename)
{
	size_t to = model_choose_key(model);
	/* Written through, a rename is two changes, of which only the first would be made. */
	rename = rename && !(model->through && is_refused(model, from));
	struct expected source = model->objects[from];
	struct attempt attempt = plan(model, to, source.content.seed != 0);
	attempt.needs_backing |= !model_is_local(model, from);
	if (!source.content.seed)
		attempt.expected = STATUS_NO_SOURCE;
	struct copy_request request = {model_name(model, from), model_name(model, to),
	                               .target_condition = attempt.condition,
	                               .remove_source = rename};
	if (!rename && model_below(model, 2)) {
		source.attributes = choose_attributes(model);
		request.headers = &source.attributes.headers;
		request.tags = &source.attributes.tags;
	}
	struct object_info info;
	if (!judge(model, tier_copy(model->node->tier, &request, TEST_TICKET, &info), attempt))
		return;
	assert_true(etag_equal(&info.etag, &source.etag));
	if (rename) {
		assert_int_equal(info.modified_ms, source.modified_ms);
		model->objects[from] = (struct expected){0};
	}
	record(model, to, source.content, &info, source.attributes);
}

void model_copy(struct model *model, size_t key)
{
	copy_or_rename(model, key, false);
}

void model_rename(struct model *model, size_t key)
{
	copy_or_rename(model, key, true);
}

void model_set_tags(struct model *model, size_t key)
{
	struct str tags = choose_pairs(model, STR("tag"));
	struct attempt attempt = plan(model, key, false);
	attempt.needs_backing |= !model_is_local(model, key);
	if (!model->objects[key].content.seed)
		attempt.expected = STATUS_NOT_FOUND;
	if (judge(model,
	          tier_set_tags(model->node->tier, model_name(model, key), tags, TEST_TICKET),
	          attempt))
		model->objects[key].attributes.tags = tags;
}
