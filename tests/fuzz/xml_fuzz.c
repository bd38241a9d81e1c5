/* The XML bodies: what is accepted is within its limits, and reads the same once written back. */
#include "base/pairs.h"
#include "fuzz.h"
#include "s3/documents.h"
#include "s3/lifecycle_xml.h"
#include "s3/tags.h"
#include "s3/xml_writer.h"

static void check_deletes(struct str document, struct arena *arena)
{
	struct s3_delete_list list, again;
	if (s3_delete_list_parse(document, arena, &list))
		return;
	assert(list.count && list.count <= s3_delete_keys_max);
	struct text *out = fuzz_text();
	xml_begin(out, STR("Delete"));
	for (size_t i = 0; i < list.count; i++) {
		xml_open(out, STR("Object"));
		xml_text(out, STR("Key"), list.entries[i].key);
		xml_close(out, STR("Object"));
	}
	xml_close(out, STR("Delete"));
	assert(!s3_delete_list_parse(text_str(out), arena, &again) && again.count == list.count);
	for (size_t i = 0; i < list.count; i++)
		assert(str_equal(again.entries[i].key, list.entries[i].key));
}

static void check_batch(struct str document, struct arena *arena)
{
	struct s3_batch batch;
	if (s3_batch_parse(document, arena, &batch))
		return;
	assert(batch.count && batch.count <= s3_batch_entries_max);
	for (size_t i = 0; i < batch.count; i++)
		assert(batch.entries[i].key.data);
}

static void check_parts(struct str document, struct arena *arena)
{
	struct s3_part_list list;
	if (s3_part_list_parse(document, arena, &list))
		return;
	assert(list.count && list.parts[list.count - 1].number <= store_parts_max);
	for (size_t i = 0; i < list.count; i++)
		assert(list.parts[i].number > (i ? list.parts[i - 1].number : 0));
}

static void check_tags(struct str pairs, struct arena *arena)
{
	assert(s3_tags_count(pairs) <= s3_tags_max);
	struct str previous = STR(""), again;
	for (struct str rest = pairs, key, value; pairs_next(&rest, &key, &value); previous = key)
		assert(str_compare(previous, key) < 0);
	struct text *out = fuzz_text();
	text_append(out, STR("<Tagging><TagSet>"));
	s3_tags_write(out, pairs);
	text_append(out, STR("</TagSet></Tagging>"));
	assert(!s3_tags_from_xml(text_str(out), arena, &again) && str_equal(again, pairs));
}

static bool are_the_same_rule(const struct lifecycle_rule *a, const struct lifecycle_rule *b)
{
	for (struct str rest = a->inert, name, value; pairs_next(&rest, &name, &value);)
		if (!str_equal(pairs_find(b->inert, name), value))
			return false;
	return str_equal(a->id, b->id) && a->enabled == b->enabled &&
	       a->legacy_prefix == b->legacy_prefix && str_equal(a->prefix, b->prefix) &&
	       str_equal(a->tags, b->tags) && a->size_above == b->size_above &&
	       a->size_below == b->size_below && a->expire_days == b->expire_days &&
	       a->expire_date_ms == b->expire_date_ms && a->abort_days == b->abort_days;
}

/* Tools read the rules, change one and put them all back. */
static void check_lifecycle(struct str document, struct arena *arena)
{
	struct lifecycle_rule *rules, *again;
	size_t count, count_again;
	if (s3_lifecycle_parse(document, arena, &rules, &count))
		return;
	struct text *out = fuzz_text();
	xml_begin(out, STR("LifecycleConfiguration"));
	for (size_t i = 0; i < count; i++)
		s3_lifecycle_write_rule(out, &rules[i]);
	xml_close(out, STR("LifecycleConfiguration"));
	assert(!s3_lifecycle_parse(text_str(out), arena, &again, &count_again));
	assert(count_again == count);
	for (size_t i = 0; i < count; i++)
		assert(are_the_same_rule(&rules[i], &again[i]));
}

void fuzz_one(struct str input, struct arena *arena)
{
	check_deletes(input, arena);
	check_parts(input, arena);
	check_batch(input, arena);
	check_lifecycle(input, arena);
	struct str pairs;
	if (!s3_tags_from_xml(input, arena, &pairs))
		check_tags(pairs, arena);
	if (!s3_tags_from_header(input, arena, &pairs))
		check_tags(pairs, arena);
	bool names_region;
	if (!s3_bucket_configuration_parse(input, &names_region) && names_region)
		assert(input.size > STR("<CreateBucketConfiguration><LocationConstraint>").size);
}
