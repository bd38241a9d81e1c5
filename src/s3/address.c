#include "s3/address.h"

#include "s3/headers.h"
#include "store/store.h"

enum {
	bucket_name_size_min = 3
};

enum s3_error s3_key_check(struct str key)
{
	if (key.size > store_key_size_max)
		return S3_KEY_TOO_LONG;
	return key.size && !memchr(key.data, 0, key.size) && str_is_utf8(key) ? S3_OK : S3_BAD_KEY;
}

enum s3_error s3_version_check(struct str version)
{
	return !version.size || str_equal(version, STR("null")) ? S3_OK : S3_BAD_VERSION;
}

bool s3_bucket_name_is_valid(struct str name)
{
	if (name.size < bucket_name_size_min || name.size > store_bucket_name_size_max)
		return false;
	unsigned labels = 0;
	bool numeric = true;
	while (name.data) {
		struct str label = str_cut(&name, '.');
		if (!label.size || label.data[0] == '-' || label.data[label.size - 1] == '-')
			return false;
		for (size_t i = 0; i < label.size; i++) {
			char byte = label.data[i];
			if ((byte >= 'a' && byte <= 'z') || byte == '-')
				numeric = false;
			else if (byte < '0' || byte > '9')
				return false;
		}
		labels++;
	}
	return !(numeric && labels == 4);
}

/* What precedes ".domain" in the host's name, or STR_NONE. */
static struct str hosted_bucket(struct str host, struct str domain)
{
	struct str name = str_cut(&host, ':');
	if (str_ends_with(name, STR(".")))
		name.size--;
	if (!domain.size || name.size < domain.size + 2)
		return STR_NONE;
	size_t dot = name.size - domain.size - 1;
	if (name.data[dot] != '.' || !str_equal_nocase(str_skip(name, dot + 1), domain))
		return STR_NONE;
	return str_head(name, dot);
}

enum s3_error s3_address_parse(struct str host, struct str path, struct str domain,
                               struct arena *arena, struct s3_address *address)
{
	*address = (struct s3_address){0};
	if (!str_starts_with(path, STR("/")))
		return S3_BAD_URI;
	path = str_skip(path, 1);

	struct str bucket = domain.size ? hosted_bucket(host, domain) : STR_NONE, key;
	bool hosted = bucket.data != NULL;
	if (hosted)
		bucket = s3_lower_case(bucket, arena);
	else if (!s3_decode(str_cut(&path, '/'), false, arena, &bucket))
		return S3_BAD_URI;
	if (!s3_decode(path, false, arena, &key) || (key.size && !bucket.size))
		return S3_BAD_URI;
	enum s3_error error = key.size ? s3_key_check(key) : S3_OK;
	if (!error)
		*address = (struct s3_address){bucket, key, hosted};
	return error;
}

static bool decode_source(struct str raw, struct arena *arena, struct str *path)
{
	if (!s3_decode(raw, false, arena, path))
		return false;
	if (str_starts_with(*path, STR("/")))
		*path = str_skip(*path, 1);
	return path->size > 0;
}

enum s3_error s3_address_parse_copy_source(struct str value, struct arena *arena,
                                           struct s3_address *address)
{
	*address = (struct s3_address){0};
	struct str marker = STR("?versionId="), version = STR_NONE, path;
	ptrdiff_t at = str_find(value, marker);
	if (at >= 0) {
		version = str_skip(value, (size_t)at + marker.size);
		value = str_head(value, (size_t)at);
	}
	if (!decode_source(value, arena, &path))
		return S3_BAD_ARGUMENT;
	address->bucket = str_cut(&path, '/');
	address->key = path;
	if (!address->bucket.size || !address->key.size)
		return S3_BAD_ARGUMENT;
	enum s3_error error = s3_key_check(address->key);
	return error ? error : s3_version_check(version);
}

enum s3_error s3_address_parse_rename_source(struct str value, struct str bucket,
                                             struct arena *arena, struct str *key)
{
	if (!decode_source(value, arena, key))
		return S3_BAD_ARGUMENT;
	struct str rest = *key;
	if (str_equal(str_cut(&rest, '/'), bucket) && rest.size)
		*key = rest;
	return s3_key_check(*key);
}
