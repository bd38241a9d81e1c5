#include "url.h"

#define SCHEME STR("s3://")

static bool refuse(const char *url, const char *fault, struct failure *failure)
{
	return failure_set(failure, STOKER_INVALID, "\"%.200s\" %s", url, fault);
}

bool url_parse_prefix(const char *url, struct s3client_name *name, struct failure *failure)
{
	if (!url)
		return failure_set(failure, STOKER_INVALID, "the address is NULL");
	struct str rest = str_from(url);
	if (!str_is_utf8(rest))
		return failure_set(failure, STOKER_INVALID, "the address is not UTF-8");
	if (!str_equal_nocase(str_head(rest, SCHEME.size), SCHEME))
		return refuse(url, "does not begin with s3://", failure);
	rest = str_skip(rest, SCHEME.size);
	name->bucket = str_cut(&rest, '/');
	name->key = rest.data ? rest : STR("");
	if (!name->bucket.size || name->bucket.size > url_bucket_size_max ||
	    str_equal(name->bucket, STR("_stoker")))
		return refuse(url, "names no bucket", failure);
	return name->key.size <= url_key_size_max ||
	       refuse(url, "has a key of over 1,024 bytes", failure);
}

bool url_parse_object(const char *url, struct s3client_name *name, struct failure *failure)
{
	return url_parse_prefix(url, name, failure) &&
	       (name->key.size || refuse(url, "names no object: write s3://BUCKET/KEY", failure));
}
