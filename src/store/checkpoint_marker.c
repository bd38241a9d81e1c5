#include "store/checkpoint_marker.h"

#include "base/pairs.h"

static struct str file_name_of(struct str key)
{
	const char *slash = key.size ? memrchr(key.data, '/', key.size) : NULL;
	return slash ? str_skip(key, (size_t)(slash + 1 - key.data)) : key;
}

bool checkpoint_is_marker(const struct bucket *bucket, struct str key)
{
	struct str name = file_name_of(key);
	struct str own = pairs_find(bucket->settings, STR("checkpoint-marker"));
	if (own.size)
		return str_equal(name, own);
	return str_equal(name, STR(".metadata")) || str_equal(name, STR("commit_success.txt")) ||
	       (str_starts_with(name, STR("__")) && str_ends_with(name, STR(".metadata")));
}
