#include "store/checkpoint_marker.h"

#include <inttypes.h>

#include "base/pairs.h"

#define DCP_MARKER ".metadata"
#define ORBAX_MARKER "commit_success.txt"

static uint64_t number_of(struct str settings, struct str name, uint64_t otherwise)
{
	uint64_t number;
	return str_to_u64(pairs_find(settings, name), &number) ? number : otherwise;
}

bool checkpoint_rules_of(struct str settings, struct checkpoint_rules *rules)
{
	if (!settings.size) {
		*rules = (struct checkpoint_rules){0};
		return false;
	}
	bool all = str_equal(pairs_find(settings, STR("keep-checkpoints")), STR("all"));
	rules->keep = all ? CHECKPOINT_KEEP_ALL : number_of(settings, STR("keep-checkpoints"), 0);
	rules->quiet_ms = number_of(settings, STR("checkpoint-quiet"), checkpoint_quiet_default_ms);
	rules->grace_ms = number_of(settings, STR("checkpoint-grace"), checkpoint_grace_default_ms);
	struct str marker = str_head(pairs_find(settings, STR("checkpoint-marker")),
	                             checkpoint_marker_size_max);
	if (marker.size)
		memcpy(rules->marker, marker.data, marker.size);
	rules->marker[marker.size] = 0;
	return rules->keep;
}

bool checkpoint_rules_differ(struct str settings, struct str other_settings)
{
	struct checkpoint_rules rules, other;
	return checkpoint_rules_of(settings, &rules) !=
	               checkpoint_rules_of(other_settings, &other) ||
	       strcmp(rules.marker, other.marker) != 0;
}

static struct str file_name_of(struct str key)
{
	const char *slash = key.size ? memrchr(key.data, '/', key.size) : NULL;
	return slash ? str_skip(key, (size_t)(slash + 1 - key.data)) : key;
}

struct str key_folder(struct str key)
{
	struct str path = str_head(key, key.size - str_ends_with(key, STR("/")));
	return str_head(path, path.size - file_name_of(path).size);
}

struct str key_join(struct arena *arena, struct str folder, struct str name)
{
	return arena_printf(arena, "%.*s%.*s", STR_ARG(folder), STR_ARG(name));
}

/* Takes "__RANK" off the start of the name. */
static bool take_rank(struct str *name, uint64_t *rank)
{
	size_t end = 2;
	while (end < name->size && name->data[end] >= '0' && name->data[end] <= '9')
		end++;
	bool found = str_starts_with(*name, STR("__")) &&
	             str_to_u64(str_skip(str_head(*name, end), 2), rank) &&
	             *rank < checkpoint_ranks_max;
	*name = str_skip(*name, end);
	return found;
}

bool checkpoint_rank_of(struct str key, uint64_t *rank)
{
	struct str name = file_name_of(key);
	return take_rank(&name, rank);
}

enum marker_kind checkpoint_marker_kind(const struct checkpoint_rules *rules, struct str key)
{
	struct str name = file_name_of(key);
	uint64_t rank;
	if (rules->marker[0] && !str_equal(name, str_from(rules->marker)))
		return MARKER_NONE;
	if (str_equal(name, STR(DCP_MARKER)))
		return MARKER_DCP;
	if (str_equal(name, STR(ORBAX_MARKER)))
		return MARKER_ORBAX;
	if (rules->marker[0])
		return MARKER_OWN;
	return take_rank(&name, &rank) && str_equal(name, STR(DCP_MARKER)) ? MARKER_RANK
	                                                                   : MARKER_NONE;
}

bool checkpoint_is_marker(const struct bucket *bucket, struct str key)
{
	struct checkpoint_rules rules;
	checkpoint_rules_of(bucket->settings, &rules);
	return checkpoint_marker_kind(&rules, key);
}

struct str checkpoint_marker_key(struct arena *arena, const struct checkpoint_rules *rules,
                                 struct str folder, enum marker_kind kind, uint64_t rank)
{
	if (kind == MARKER_RANK)
		return arena_printf(arena, "%.*s__%" PRIu64 DCP_MARKER, STR_ARG(folder), rank);
	const char *name = kind == MARKER_ORBAX ? ORBAX_MARKER : DCP_MARKER;
	return key_join(arena, folder, str_from(kind == MARKER_OWN ? rules->marker : name));
}

bool checkpoint_fits_folder(struct str folder)
{
	return folder.size && str_find(folder, STR(".orbax-checkpoint-tmp")) < 0;
}

bool checkpoint_is_shard(struct str key)
{
	return str_ends_with(key, STR(".distcp"));
}
