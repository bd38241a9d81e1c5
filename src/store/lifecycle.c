#include "store/lifecycle.h"

#include "base/pairs.h"
#include "base/wire.h"
#include "store/object.h"

#define DOCUMENT_NAME STR("lifecycle")
#define DAY_MS (UINT64_C(24) * 3600 * 1000)

enum {
	document_version = 1,
	flag_enabled = 1,
	flag_legacy_prefix = 2,
};

static bool encode_rule(struct text *out, const struct lifecycle_rule *rule)
{
	if (rule->id.size > UINT16_MAX || rule->prefix.size > UINT16_MAX ||
	    rule->tags.size > store_setting_size_max || rule->inert.size > store_setting_size_max)
		return false;
	wire_put(out,
	         (rule->enabled ? flag_enabled : 0) |
	                 (rule->legacy_prefix ? flag_legacy_prefix : 0),
	         1);
	wire_put_str(out, rule->id, 2);
	wire_put_str(out, rule->prefix, 2);
	wire_put_str(out, rule->tags, 4);
	wire_put(out, rule->size_above, 8);
	wire_put(out, rule->size_below, 8);
	wire_put(out, rule->expire_days, 4);
	wire_put(out, rule->expire_date_ms, 8);
	wire_put(out, rule->abort_days, 4);
	wire_put_str(out, rule->inert, 4);
	return out->size <= store_setting_size_max;
}

static bool is_pairs(struct str pairs)
{
	struct str name, value;
	while (pairs.size)
		if (!pairs_next(&pairs, &name, &value))
			return false;
	return true;
}

/* Strict, because a filter that is half understood would delete more than was asked. */
static bool decode_rule(struct wire *in, struct lifecycle_rule *rule)
{
	uint64_t flags = wire_get(in, 1);
	rule->enabled = flags & flag_enabled;
	rule->legacy_prefix = flags & flag_legacy_prefix;
	rule->id = wire_get_str(in, 2);
	rule->prefix = wire_get_str(in, 2);
	rule->tags = wire_get_str(in, 4);
	rule->size_above = wire_get(in, 8);
	rule->size_below = wire_get(in, 8);
	rule->expire_days = (uint32_t)wire_get(in, 4);
	rule->expire_date_ms = wire_get(in, 8);
	rule->abort_days = (uint32_t)wire_get(in, 4);
	rule->inert = wire_get_str(in, 4);
	return !in->failed && !(flags & ~(uint64_t)(flag_enabled | flag_legacy_prefix)) &&
	       is_pairs(rule->tags);
}

yields enum status store_lifecycle_put(struct store *store, const struct bucket *bucket,
                                       const struct lifecycle_rule *rules, size_t count)
{
	if (count > lifecycle_rules_max)
		return STATUS_TOO_LARGE;
	struct text document = {0};
	if (count) {
		wire_put(&document, document_version, 1);
		wire_put(&document, count, 2);
	}
	bool fits = true;
	for (size_t i = 0; i < count && fits; i++)
		fits = encode_rule(&document, &rules[i]);
	enum status status =
		fits ? store_bucket_put_document(store, bucket, DOCUMENT_NAME, text_str(&document))
		     : STATUS_TOO_LARGE;
	text_free(&document);
	return status;
}

enum status store_lifecycle_get(struct store *store, const struct bucket *bucket,
                                struct arena *arena, struct lifecycle_rule **rules, size_t *count)
{
	struct wire in = {0};
	enum status status =
		store_bucket_get_document(store, bucket, DOCUMENT_NAME, arena, &in.rest);
	if (status)
		return status;
	uint64_t version = wire_get(&in, 1), stored = wire_get(&in, 2);
	if (in.failed || version != document_version || stored > lifecycle_rules_max)
		return STATUS_DAMAGED;
	struct lifecycle_rule *decoded = arena_allocate(arena, stored * sizeof(*decoded));
	for (size_t i = 0; i < stored; i++)
		if (!decode_rule(&in, &decoded[i]))
			return STATUS_DAMAGED;
	if (in.rest.size)
		return STATUS_DAMAGED;
	*rules = decoded;
	*count = stored;
	return STATUS_OK;
}

static uint64_t midnight_after(uint64_t time_ms, uint32_t days)
{
	return (time_ms / DAY_MS + days + 1) * DAY_MS;
}

static bool has_tags(struct str tags, struct str wanted)
{
	struct str name, value;
	while (pairs_next(&wanted, &name, &value)) {
		struct str found = pairs_find(tags, name);
		if (!found.data || !str_equal(found, value))
			return false;
	}
	return true;
}

uint64_t lifecycle_expiry_ms(const struct lifecycle_rule *rule, struct str key,
                             const struct object_info *object)
{
	if (!rule->enabled || !str_starts_with(key, rule->prefix) ||
	    (rule->size_above != UINT64_MAX && object->size <= rule->size_above) ||
	    (rule->size_below != UINT64_MAX && object->size >= rule->size_below) ||
	    !has_tags(object->attributes.tags, rule->tags))
		return 0;
	return rule->expire_days ? midnight_after(object->modified_ms, rule->expire_days)
	                         : rule->expire_date_ms;
}

uint64_t lifecycle_abort_ms(const struct lifecycle_rule *rule, struct str key, uint64_t created_ms)
{
	/* S3 allows no filter on tags or size here. One that got in must not widen the rule. */
	if (!rule->enabled || !rule->abort_days || !str_starts_with(key, rule->prefix) ||
	    rule->tags.size || rule->size_above != UINT64_MAX || rule->size_below != UINT64_MAX)
		return 0;
	return midnight_after(created_ms, rule->abort_days);
}
