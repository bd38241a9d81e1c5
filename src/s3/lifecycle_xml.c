#include "s3/lifecycle_xml.h"

#include "base/pairs.h"
#include "codec/date.h"
#include "codec/encoding.h"
#include "s3/tags.h"
#include "s3/xml_reader.h"
#include "s3/xml_writer.h"

#define DAY_MS (UINT64_C(24) * 60 * 60 * 1000)
#define EMPTY_RULE ((struct lifecycle_rule){.size_above = UINT64_MAX, .size_below = UINT64_MAX})

/* The names in a rule's `inert`. They are stored. */
#define DELETE_MARKER STR("ExpiredObjectDeleteMarker")
#define NONCURRENT_DAYS STR("NoncurrentDays")
#define NONCURRENT_VERSIONS STR("NewerNoncurrentVersions")

struct reader {
	struct arena *arena;
	struct lifecycle_rule *rules;
	size_t count, capacity;

	/* Of the rule being read. */
	struct lifecycle_rule rule;
	struct s3_tag_set tags;
	struct text inert;
	bool has_status, has_filter;
};

static enum s3_error read_string(struct reader *reader, struct str text, struct str *slot)
{
	if (slot->data)
		return str_equal(*slot, text) ? S3_OK : S3_BAD_XML;
	*slot = arena_copy(reader->arena, text);
	return S3_OK;
}

static enum s3_error read_size(struct str text, uint64_t *slot)
{
	return *slot == UINT64_MAX && s3_xml_to_u64(text, slot) ? S3_OK : S3_BAD_XML;
}

static enum s3_error read_days(struct str text, uint32_t *slot)
{
	uint64_t days;
	if (*slot)
		return S3_BAD_XML;
	if (!s3_xml_to_u64(text, &days) || !days || days > INT32_MAX)
		return S3_BAD_RULE_TIME;
	*slot = (uint32_t)days;
	return S3_OK;
}

static enum s3_error read_date(struct str text, uint64_t *slot)
{
	if (*slot)
		return S3_BAD_XML;
	bool midnight = date_parse_iso(str_trim(text), slot) && *slot && *slot % DAY_MS == 0;
	return midnight ? S3_OK : S3_BAD_RULE_TIME;
}

static enum s3_error keep_inert(struct reader *reader, struct str name, struct str value)
{
	if (pairs_find(text_str(&reader->inert), name).data)
		return S3_BAD_XML;
	pairs_append(&reader->inert, name, value);
	return S3_OK;
}

static enum s3_error visit_filter(struct reader *reader, struct str path, struct str text)
{
	struct lifecycle_rule *rule = &reader->rule;
	if (str_equal(path, STR("And")))
		return str_trim(text).size ? S3_BAD_XML : S3_OK;
	s3_xml_enter(&path, STR("And/"));
	if (str_equal(path, STR("Prefix")))
		return read_string(reader, text, &rule->prefix);
	if (str_equal(path, STR("ObjectSizeGreaterThan")))
		return read_size(text, &rule->size_above);
	if (str_equal(path, STR("ObjectSizeLessThan")))
		return read_size(text, &rule->size_below);
	return s3_tag_set_visit(&reader->tags, path, text, reader->arena);
}

static enum s3_error visit_expiration(struct reader *reader, struct str name, struct str text)
{
	if (str_equal(name, STR("Days")))
		return read_days(text, &reader->rule.expire_days);
	if (str_equal(name, STR("Date")))
		return read_date(text, &reader->rule.expire_date_ms);
	bool value;
	if (!str_equal(name, DELETE_MARKER) || !s3_xml_to_bool(text, &value))
		return S3_BAD_XML;
	return keep_inert(reader, name, value ? STR("true") : STR("false"));
}

static enum s3_error visit_noncurrent(struct reader *reader, struct str name, struct str text)
{
	if (!str_equal(name, NONCURRENT_DAYS) && !str_equal(name, NONCURRENT_VERSIONS))
		return S3_BAD_XML;
	uint32_t number = 0;
	enum s3_error error = read_days(text, &number);
	return error ? error : keep_inert(reader, name, str_trim(text));
}

static enum s3_error read_status(struct reader *reader, struct str text)
{
	text = str_trim(text);
	reader->rule.enabled = str_equal(text, STR("Enabled"));
	bool valid =
		!reader->has_status && (reader->rule.enabled || str_equal(text, STR("Disabled")));
	reader->has_status = true;
	return valid ? S3_OK : S3_BAD_XML;
}

static enum s3_error visit_rule_field(struct reader *reader, struct str path, struct str text)
{
	struct lifecycle_rule *rule = &reader->rule;
	if (s3_xml_enter(&path, STR("Filter/")))
		return visit_filter(reader, path, text);
	if (s3_xml_enter(&path, STR("Expiration/")))
		return visit_expiration(reader, path, text);
	if (s3_xml_enter(&path, STR("NoncurrentVersionExpiration/")))
		return visit_noncurrent(reader, path, text);
	if (str_equal(path, STR("AbortIncompleteMultipartUpload/DaysAfterInitiation")))
		return read_days(text, &rule->abort_days);
	if (str_equal(path, STR("ID")))
		return read_string(reader, text, &rule->id);
	if (str_equal(path, STR("Status")))
		return read_status(reader, text);
	if (str_equal(path, STR("Prefix"))) {
		rule->legacy_prefix = true;
		return read_string(reader, text, &rule->prefix);
	}
	if (str_starts_with(path, STR("Transition")) ||
	    str_starts_with(path, STR("NoncurrentVersionTransition")))
		return S3_UNSUPPORTED_FEATURE;

	/* What is left holds other elements. Text here, as in <Filter>logs/</Filter>, is a slip. */
	bool filter = str_equal(path, STR("Filter"));
	reader->has_filter |= filter;
	bool known = filter || str_equal(path, STR("Expiration")) ||
	             str_equal(path, STR("NoncurrentVersionExpiration")) ||
	             str_equal(path, STR("AbortIncompleteMultipartUpload"));
	return known && !str_trim(text).size ? S3_OK : S3_BAD_XML;
}

static enum s3_error check_rule(const struct reader *reader)
{
	const struct lifecycle_rule *rule = &reader->rule;
	bool above = rule->size_above != UINT64_MAX, below = rule->size_below != UINT64_MAX;
	if (!reader->has_status || (rule->legacy_prefix && reader->has_filter) ||
	    (rule->expire_days && rule->expire_date_ms))
		return S3_BAD_XML;
	if (rule->prefix.size > store_key_size_max)
		return S3_KEY_TOO_LONG;
	if (!rule->expire_days && !rule->expire_date_ms && !rule->abort_days && !reader->inert.size)
		return S3_RULE_WITHOUT_ACTION;
	if (rule->abort_days && (reader->tags.count || above || below))
		return S3_RULE_FILTERS_UPLOADS;
	if (above && below && rule->size_above >= rule->size_below)
		return S3_BAD_RULE_SIZES;
	if (rule->id.size > s3_rule_id_size_max)
		return S3_BAD_RULE_ID;
	for (size_t i = 0; i < reader->count; i++)
		if (str_equal(reader->rules[i].id, rule->id))
			return S3_BAD_RULE_ID;
	return reader->count < reader->capacity ? S3_OK : S3_XML_ENTRIES;
}

static struct str random_id(struct arena *arena)
{
	uint8_t bytes[16];
	char digits[2 * sizeof(bytes)];
	random_bytes(bytes, sizeof(bytes));
	hex_encode(digits, bytes, sizeof(bytes));
	return arena_copy(arena, (struct str){digits, sizeof(digits)});
}

static enum s3_error end_rule(struct reader *reader)
{
	enum s3_error error = check_rule(reader);
	if (error)
		return error;
	struct lifecycle_rule *rule = &reader->rules[reader->count++];
	*rule = reader->rule;
	if (!rule->id.size)
		rule->id = random_id(reader->arena);
	if (!rule->prefix.data)
		rule->prefix = STR("");
	rule->tags = s3_tag_set_pairs(&reader->tags, reader->arena);
	rule->inert = arena_copy(reader->arena, text_str(&reader->inert));

	reader->rule = EMPTY_RULE;
	reader->tags = (struct s3_tag_set){0};
	text_free(&reader->inert);
	reader->has_status = reader->has_filter = false;
	return S3_OK;
}

static enum s3_error visit(void *reader, struct str path, struct str text)
{
	if (s3_xml_enter(&path, STR("Rule/")))
		return visit_rule_field(reader, path, text);
	return str_equal(path, STR("Rule")) ? end_rule(reader) : S3_BAD_XML;
}

yields enum s3_error s3_lifecycle_parse(struct str document, struct arena *arena,
                                        struct lifecycle_rule **rules, size_t *count)
{
	size_t shortest = STR("<Rule><Status>Enabled</Status></Rule>").size;
	struct reader reader = {
		.arena = arena,
		.capacity = min_u64(document.size / shortest, lifecycle_rules_max),
		.rule = EMPTY_RULE,
	};
	reader.rules = arena_allocate(arena, reader.capacity * sizeof(*reader.rules));
	enum s3_error error = s3_xml_read(document, STR("LifecycleConfiguration"), visit, &reader);
	text_free(&reader.inert);
	*rules = reader.rules;
	*count = reader.count;
	return !error && !reader.count ? S3_XML_ENTRIES : error;
}

static void write_filter(struct text *out, const struct lifecycle_rule *rule)
{
	bool above = rule->size_above != UINT64_MAX, below = rule->size_below != UINT64_MAX;
	size_t tests = (rule->prefix.size > 0) + s3_tags_count(rule->tags) + above + below;
	text_append(out, tests > 1 ? STR("<Filter><And>") : STR("<Filter>"));
	if (rule->prefix.size || !tests)
		xml_text(out, STR("Prefix"), rule->prefix);
	s3_tags_write(out, rule->tags);
	if (above)
		xml_number(out, STR("ObjectSizeGreaterThan"), rule->size_above);
	if (below)
		xml_number(out, STR("ObjectSizeLessThan"), rule->size_below);
	text_append(out, tests > 1 ? STR("</And></Filter>") : STR("</Filter>"));
}

static bool has_inert(const struct lifecycle_rule *rule, struct str name)
{
	return pairs_find(rule->inert, name).data != NULL;
}

static void write_inert(struct text *out, const struct lifecycle_rule *rule, struct str name)
{
	if (has_inert(rule, name))
		xml_text(out, name, pairs_find(rule->inert, name));
}

void s3_lifecycle_write_rule(struct text *out, const struct lifecycle_rule *rule)
{
	xml_open(out, STR("Rule"));
	xml_text(out, STR("ID"), rule->id);
	if (rule->legacy_prefix)
		xml_text(out, STR("Prefix"), rule->prefix);
	else
		write_filter(out, rule);
	xml_literal(out, STR("Status"), rule->enabled ? STR("Enabled") : STR("Disabled"));
	if (rule->expire_days || rule->expire_date_ms || has_inert(rule, DELETE_MARKER)) {
		xml_open(out, STR("Expiration"));
		if (rule->expire_days)
			xml_number(out, STR("Days"), rule->expire_days);
		if (rule->expire_date_ms)
			xml_time(out, STR("Date"), rule->expire_date_ms);
		write_inert(out, rule, DELETE_MARKER);
		xml_close(out, STR("Expiration"));
	}
	if (has_inert(rule, NONCURRENT_DAYS) || has_inert(rule, NONCURRENT_VERSIONS)) {
		xml_open(out, STR("NoncurrentVersionExpiration"));
		write_inert(out, rule, NONCURRENT_DAYS);
		write_inert(out, rule, NONCURRENT_VERSIONS);
		xml_close(out, STR("NoncurrentVersionExpiration"));
	}
	if (rule->abort_days) {
		xml_open(out, STR("AbortIncompleteMultipartUpload"));
		xml_number(out, STR("DaysAfterInitiation"), rule->abort_days);
		xml_close(out, STR("AbortIncompleteMultipartUpload"));
	}
	xml_close(out, STR("Rule"));
}
