/* Which keys a store holds apart from all others. Some stores tidy a key as if it were a path. */
#include "backing/s3.h"

#define TOO_LONG(limits) "the backing store takes keys of up to " limits ", with its prefix"

static const struct remote_make makes[] = {
	/* Not probed, so it may be any of the others. */
	{"", remote_key_size_max, remote_key_size_max, TOO_LONG("1,024 bytes")},
	{"s3", remote_key_size_max, remote_key_size_max, TOO_LONG("1,024 bytes"),
         .abort_is_safe = true},
	{"aws", remote_key_size_max, remote_key_size_max, TOO_LONG("1,024 bytes"),
         .keeps_empty_segments = true, .abort_is_safe = true},
	{"minio", remote_key_size_max, 255, TOO_LONG("1,024 bytes and 255 between slashes"),
         .abort_is_safe = true},
	/* LMDB's 511 bytes, less the id of the bucket. */
	{"garage", 479, 479, TOO_LONG("479 bytes"), .keeps_empty_segments = true},
};

const struct remote_make *remote_make_named(struct str traits)
{
	for (size_t i = 0; i < COUNT_OF(makes); i++)
		if (str_equal(traits, str_from(makes[i].traits)))
			return &makes[i];
	return &makes[0];
}

static const char *check_segments(const struct remote_make *make, struct str rest, bool is_start)
{
	for (; rest.size; is_start = false) {
		struct str segment = str_cut(&rest, '/');
		if (!segment.size && is_start)
			return "the backing store cannot hold a key that begins with a slash";
		if (!segment.size && !make->keeps_empty_segments)
			return "the backing store cannot hold a key with two slashes in a row";
		if (str_equal(str_trim(segment), STR(".")) ||
		    str_equal(str_trim(segment), STR("..")))
			return "the backing store cannot hold a key with . or .. between slashes";
		if (segment.size > make->segment_size_max)
			return make->too_long;
	}
	return NULL;
}

const char *remote_check_key(const struct backing *backing, struct str key)
{
	const struct remote *remote = remote_of(backing);
	if (!key.size || !str_is_utf8(key) || str_find(key, STR("\0")) >= 0)
		return "the backing store takes only keys of UTF-8 text without a zero byte";
	if (remote->root.size + key.size > remote->make->key_size_max)
		return remote->make->too_long;
	const char *reason = check_segments(remote->make, remote->root, true);
	return reason ? reason : check_segments(remote->make, key, !remote->root.size);
}
