#include "tier/model.h"

#define X10 "xxxxxxxxxx"
#define X100 X10 X10 X10 X10 X10 X10 X10 X10 X10 X10
/* More than one segment of the index. */
#define LONG_FOLDER "b/" X100 X100 X100 X100 X100 "/"

const char *const model_keys[model_key_count] = {
	"a",
	"a.1",
	"a/",
	"a/1",
	"a/b/1",
	"a/b/2",
	"a0",
	"b/1",
	(LONG_FOLDER "1"),
	(LONG_FOLDER "2"),
	"c",
	"\xc3\xa9/1",
};

const char *model_choose_prefix(struct model *model)
{
	static const char *const prefixes[] = {"", "", "", "a", "a/", "a/b", "b/", (LONG_FOLDER),
	                                       "z"};
	return prefixes[model_below(model, COUNT_OF(prefixes))];
}

bool model_is_local(struct model *model, size_t key)
{
	return audit_key(model->node, model_keys[key]) >= KEY_CLEAN;
}

bool model_judge(struct model *model, enum status status, enum status expected, bool needs_backing)
{
	bool outage = model->weather == WEATHER_DOWN || model->weather == WEATHER_FLAKY;
	if (status != expected && !(status == STATUS_UNAVAILABLE && outage && needs_backing))
		fail_msg("got \"%s\" in place of \"%s\"", status_text(status),
		         status_text(expected));
	return !status;
}

void model_adopt(struct model *model, size_t key, struct content content)
{
	struct backing_object object = {0};
	assert_int_equal(fake_stat(model->node->fake, model_keys[key], &model->arena, &object),
	                 content.seed != 0);
	model->objects[key] = (struct expected){content,
	                                        object.modified_ms,
	                                        object.etag,
	                                        object.checksum,
	                                        {object.headers, object.tags}};
}

static void check_info(const struct expected *expected, const struct object_info *info)
{
	assert_int_equal(info->size, expected->content.size);
	assert_int_equal(info->modified_ms, expected->modified_ms);
	assert_true(etag_equal(&info->etag, &expected->etag));
	assert_true(!expected->checksum.kind ||
	            checksum_equal(&info->checksum, &expected->checksum));
	assert_true(str_equal(info->attributes.headers, expected->attributes.headers));
	assert_true(str_equal(info->attributes.tags, expected->attributes.tags));
}

static enum status lookup_status(const struct expected *expected)
{
	return expected->content.seed ? STATUS_OK : STATUS_NOT_FOUND;
}

void model_check_stat(struct model *model, size_t key)
{
	struct object_info info;
	bool local = model_is_local(model, key);
	enum status status =
		tier_stat(model->node->tier, model_name(model, key), &model->arena, &info);
	if (model_judge(model, status, lookup_status(&model->objects[key]), !local))
		check_info(&model->objects[key], &info);
}

void model_check_read(struct model *model, size_t key, bool whole)
{
	static const enum tier_intent intents[] = {INTENT_ANY_RANGE, INTENT_ANY_RANGE,
	                                           INTENT_FROM_START, INTENT_WHOLE_COPY};
	const struct expected *expected = &model->objects[key];
	enum tier_intent intent = intents[model_below(model, whole ? COUNT_OF(intents) : 2)];
	uint64_t size = expected->content.size, offset = whole ? 0 : model_below(model, size + 1);
	if (!whole)
		size = model_below(model,
		                   min_u64(size - offset, 3 * MIB >> model_below(model, 8)) + 1);

	struct tier_reader *reader;
	bool local = model_is_local(model, key);
	enum status status = node_open(model->node, model_keys[key], intent, &reader);
	if (!model_judge(model, status, lookup_status(expected), !local))
		return;
	check_info(expected, tier_reader_info(reader));
	assert_true(tier_reader_local(reader) || intent != INTENT_WHOLE_COPY);
	tier_reader_select(reader, offset, size);
	status = reader_compare(reader, expected->content.seed, offset, size);
	tier_reader_close(reader);
	model_judge(model, status, STATUS_OK, !local);
}

/* A listing as text, a line for each entry. */
struct transcript {
	struct model *model;
	struct text lines, last;
	size_t count;
};

static void add_line(struct transcript *transcript, struct str key, const uint64_t *size)
{
	text_printf(&transcript->lines, "%.*s %lld\n", STR_ARG(key), size ? (long long)*size : -1);
	transcript->last.size = 0;
	text_append(&transcript->last, key);
	transcript->count++;
}

static bool etag_is_acceptable(struct model *model, const struct list_entry *entry)
{
	for (size_t key = 0; key < model_key_count; key++) {
		if (!str_equal(entry->key, str_from(model_keys[key])))
			continue;
		struct content content = model->objects[key].content;
		if (etag_equal(&entry->object->etag, &model->objects[key].etag))
			return true;
		struct etag alias = fake_etag_of(content);
		return etag_equal(&entry->object->etag, &alias);
	}
	return false;
}

/* A failed assertion here would leave the listing's call half done, so it marks the line. */
static void note_entry(const struct list_entry *entry, void *context)
{
	struct transcript *transcript = context;
	if (entry->object && !etag_is_acceptable(transcript->model, entry))
		text_append(&transcript->lines, STR("(wrong ETag) "));
	add_line(transcript, entry->key, entry->object ? &entry->object->size : NULL);
}

/* Returns whether the page is truncated. */
static bool predict_page(const struct list_request *request, struct transcript *page)
{
	struct str last = request->after;
	for (size_t i = 0; i < model_key_count; i++) {
		const struct content *content = &page->model->objects[i].content;
		struct str key = str_from(model_keys[i]),
			   rest = str_skip(key, request->prefix.size);
		ptrdiff_t at = request->delimiter.size ? str_find(rest, request->delimiter) : -1;
		if (at >= 0)
			key.size = request->prefix.size + (size_t)at + request->delimiter.size;
		if (!content->seed || !str_starts_with(key, request->prefix) ||
		    str_compare(key, last) <= 0)
			continue;
		if (page->count == request->limit)
			return true;
		add_line(page, last = key, at < 0 ? &content->size : NULL);
	}
	return false;
}

static struct str keep(struct model *model, struct text *text)
{
	struct str kept = arena_copy(&model->arena, text_str(text));
	text_free(text);
	return kept;
}

/* Returns whether another page follows, and sets the request for it. */
static bool check_page(struct model *model, struct list_request *request)
{
	struct transcript got = {model}, wanted = {model};
	bool truncated, more = predict_page(request, &wanted);
	enum status status =
		tier_list_objects(model->node->tier, request, note_entry, &got, &truncated);
	struct str got_lines = keep(model, &got.lines), wanted_lines = keep(model, &wanted.lines);
	request->after = keep(model, &got.last);
	text_free(&wanted.last);
	if (!model_judge(model, status, model->weather == WEATHER_DOWN ? STATUS_UNAVAILABLE : 0,
	                 true))
		return false;
	assert_string_equal(got_lines.data, wanted_lines.data);
	/* A full page may promise more than there is, since the backing store's next keys can be
	 * deleted.
	 */
	assert_true(truncated ? got.count == request->limit : !more);
	return truncated;
}

void model_check_listing(struct model *model)
{
	static const char *const delimiters[] = {"", "/", "/", "b/"};
	struct list_request request = {&model->node->fixture.bucket};
	request.prefix = str_from(model_choose_prefix(model));
	request.delimiter = str_from(delimiters[model_below(model, COUNT_OF(delimiters))]);
	request.limit = model_below(model, 3) ? 1 + model_below(model, 4) : 1000;
	if (!model_below(model, 4))
		request.after = str_from(model_keys[model_below(model, model_key_count)]);
	while (check_page(model, &request))
		;
}

void model_check_backing(struct model *model, size_t key)
{
	if (audit_key(model->node, model_keys[key]) >= KEY_DIRTY)
		return;
	const struct expected *expected = &model->objects[key];
	struct backing_object object;
	assert_true(fake_holds(model->node->fake, model_keys[key], expected->content));
	if (fake_stat(model->node->fake, model_keys[key], &model->arena, &object))
		check_info(expected,
		           &(struct object_info){object.size, object.modified_ms, object.etag,
		                                 object.checksum,
		                                 .attributes = {object.headers, object.tags}});
}
