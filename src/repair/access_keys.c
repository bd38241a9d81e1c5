/*
 * Tenants' keys exist only in an index. Each key's own row is restored, and the rows that follow
 * from those, its name's and the counts, are made anew.
 */
#include "repair/rebuild.h"

enum {
	record_version = 1,
	first_tenant = 2
};

struct counts {
	uint64_t next_tenant, keys;
};

static bool is_decided_before(const struct site *site, size_t source, struct str key)
{
	for (size_t i = 0; i < source; i++)
		if (tree_has(site->sources[i].tree, TABLE_ACCESS_KEYS, key) != STATUS_DAMAGED)
			return true;
	return false;
}

static void restore_key(struct rebuild *rebuild, const struct source *source, struct str key,
                        struct str record, struct counts *counts)
{
	struct wire in = {record};
	in.failed = wire_get(&in, 1) != record_version;
	uint64_t tenant = wire_get(&in, 4);
	wire_take(&in, 1 + 8); /* its class and time */
	struct str name = wire_get_str(&in, 1);
	struct text name_key = {0};
	text_append_char(&name_key, 'n');
	text_append(&name_key, name);
	if (!in.failed &&
	    !draft_get(&rebuild->target, TABLE_ACCESS_KEYS, text_str(&name_key), NULL)) {
		draft_put(&rebuild->target, TABLE_ACCESS_KEYS, key, record);
		draft_put(&rebuild->target, TABLE_ACCESS_KEYS, text_str(&name_key),
		          str_skip(key, 1));
		counts->keys++;
		counts->next_tenant = max_u64(counts->next_tenant, tenant + 1);
		if (!source->current)
			site_say(rebuild->site, FINDING_UNCERTAIN,
			         "the access key %.*s is as it was in %s: it may have been changed "
			         "or "
			         "deleted since",
			         STR_ARG(name), source->name);
	}
	text_free(&name_key);
}

void access_keys_restore(struct rebuild *rebuild)
{
	struct site *site = rebuild->site;
	struct counts counts = {first_tenant};
	for (size_t i = 0; i < site->source_count; i++) {
		struct tree_cursor rows;
		tree_scan(&rows, site->sources[i].tree, TABLE_ACCESS_KEYS, STR(""));
		while (tree_next(&rows)) {
			if (str_equal(rows.key, STR("c")) && rows.value.size >= 5)
				counts.next_tenant = max_u64(counts.next_tenant,
				                             wire_load(rows.value.data + 1, 4));
			else if (str_starts_with(rows.key, STR("k")) &&
			         !is_decided_before(site, i, rows.key))
				restore_key(rebuild, &site->sources[i], rows.key, rows.value,
				            &counts);
		}
	}
	if (!rebuild->current || tree_flaws(rebuild->current->tree, TABLE_ACCESS_KEYS))
		site_say(
			site, FINDING_NOTE,
			"access keys come back only from an index or a copy of it: see `stoker key "
			"list`, make those that are missing and delete those that are not wanted");
	if (counts.next_tenant == first_tenant)
		return;
	struct text record = {0};
	wire_put(&record, record_version, 1);
	wire_put(&record, min_u64(counts.next_tenant, UINT32_MAX), 4);
	wire_put(&record, counts.keys, 4);
	draft_put(&rebuild->target, TABLE_ACCESS_KEYS, STR("c"), text_str(&record));
	text_free(&record);
}
