#include "s3/metadata.h"

#include "base/pairs.h"
#include "codec/date.h"
#include "codec/encoding.h"
#include "s3/reply.h"
#include "s3/tags.h"
#include "store/lifecycle.h"
#include "tier/objects.h"

static const struct standard_header {
	struct str spelling;
	enum s3_header header;
	enum s3_parameter override;
	bool guides_caches;
} standard_headers[] = {
	{STR_INIT("Content-Type"), HEADER_CONTENT_TYPE, PARAMETER_RESPONSE_CONTENT_TYPE},
	{STR_INIT("Content-Encoding"), HEADER_CONTENT_ENCODING,
         PARAMETER_RESPONSE_CONTENT_ENCODING},
	{STR_INIT("Content-Language"), HEADER_CONTENT_LANGUAGE,
         PARAMETER_RESPONSE_CONTENT_LANGUAGE},
	{STR_INIT("Content-Disposition"), HEADER_CONTENT_DISPOSITION,
         PARAMETER_RESPONSE_CONTENT_DISPOSITION},
	{STR_INIT("Cache-Control"), HEADER_CACHE_CONTROL, PARAMETER_RESPONSE_CACHE_CONTROL, true},
	{STR_INIT("Expires"), HEADER_EXPIRES, PARAMETER_RESPONSE_EXPIRES, true},
};

/* "aws-chunked" describes the request, not the object. */
static struct str without_framing(struct str codings, struct arena *arena)
{
	char *kept = arena_allocate(arena, codings.size + 1), *end = kept;
	while (codings.size) {
		struct str coding = str_cut(&codings, ',');
		if (!coding.size || str_equal_nocase(str_trim(coding), STR("aws-chunked")))
			continue;
		if (end > kept)
			*end++ = ',';
		end = mempcpy(end, coding.data, coding.size);
	}
	return str_trim((struct str){kept, (size_t)(end - kept)});
}

/* A name from the query has not been through the HTTP parser. */
static bool is_token(struct str name)
{
	for (size_t i = 0; i < name.size; i++) {
		unsigned char byte = (unsigned char)name.data[i];
		if (byte <= ' ' || byte >= 0x7f || strchr("\"(),/:;<=>?@[\\]{}", byte))
			return false;
	}
	return true;
}

static enum s3_error append_user_metadata(struct s3_request *request, struct text *pairs,
                                          size_t *total_size)
{
	const struct s3_headers *headers = &request->headers;
	size_t user_size = 0;
	for (size_t i = 0; i < headers->count; i++) {
		struct str name = headers->all[i].name;
		if (!str_starts_with(name, S3_METADATA_PREFIX) ||
		    pairs_find(text_str(pairs), name).data)
			continue;
		if (!is_token(name))
			return s3_blame(request, S3_BAD_ARGUMENT, name);
		struct str value = s3_headers_join(headers, name, request->arena);
		user_size += name.size - S3_METADATA_PREFIX.size + value.size;
		if (user_size > s3_user_metadata_size_max)
			return S3_METADATA_TOO_LARGE;
		*total_size += name.size + value.size;
		pairs_append(pairs, name, value);
	}
	return S3_OK;
}

static enum s3_error append_headers(struct s3_request *request, struct text *pairs)
{
	size_t total_size = 0;
	for (size_t i = 0; i < COUNT_OF(standard_headers); i++) {
		enum s3_header header = standard_headers[i].header;
		struct str name = s3_header_name(header), value = s3_header(request, header);
		if (header == HEADER_CONTENT_ENCODING && value.size)
			value = without_framing(value, request->arena);
		if (!value.size)
			continue;
		total_size += name.size + value.size;
		pairs_append(pairs, name, value);
	}
	enum s3_error error = request->headers.has_metadata
	                              ? append_user_metadata(request, pairs, &total_size)
	                              : S3_OK;
	return !error && total_size > s3_metadata_size_max ? S3_METADATA_TOO_LARGE : error;
}

enum s3_error s3_attributes_from_request(struct s3_request *request, struct attributes *attributes)
{
	*attributes = (struct attributes){STR(""), STR("")};
	struct text pairs = {0};
	enum s3_error error = append_headers(request, &pairs);
	if (!error && pairs.size)
		attributes->headers = arena_copy(request->arena, text_str(&pairs));
	text_free(&pairs);
	struct str tagging = s3_header(request, HEADER_TAGGING);
	if (!error && tagging.size)
		error = s3_tags_from_header(tagging, request->arena, &attributes->tags);
	return error;
}

static void reply_standard(struct s3_request *request, const struct standard_header *standard,
                           struct str stored)
{
	struct str value = s3_parameter(request, standard->override);
	if (!value.size && stored.size)
		value = pairs_find(stored, s3_header_name(standard->header));
	if (!value.size && standard->header == HEADER_CONTENT_TYPE)
		value = STR("binary/octet-stream");
	if (value.size)
		http_reply_header(request->http, standard->spelling, value);
}

void s3_reply_attributes(struct s3_request *request, const struct attributes *attributes)
{
	struct str pairs = attributes->headers;
	for (size_t i = 0; i < COUNT_OF(standard_headers); i++)
		reply_standard(request, &standard_headers[i], pairs);
	for (struct str name, value; pairs.size && pairs_next(&pairs, &name, &value);)
		if (str_starts_with(name, S3_METADATA_PREFIX))
			http_reply_header(request->http, name, value);
	if (attributes->tags.size)
		s3_reply_number(request, STR("x-amz-tagging-count"),
		                s3_tags_count(attributes->tags));
}

void s3_reply_cache_attributes(struct s3_request *request, const struct attributes *attributes)
{
	for (size_t i = 0; i < COUNT_OF(standard_headers); i++)
		if (standard_headers[i].guides_caches)
			reply_standard(request, &standard_headers[i], attributes->headers);
}

static void reply_expiry(struct s3_request *request, uint64_t expiry_ms, struct str rule_id)
{
	struct text value = {0};
	text_printf(&value, "expiry-date=\"%s\", rule-id=\"", date_format_http(expiry_ms).text);
	percent_append(&value, rule_id, true);
	text_append_char(&value, '"');
	http_reply_header(request->http, STR("x-amz-expiration"), text_str(&value));
	text_free(&value);
}

void s3_reply_expiration(struct s3_request *request, const struct object_info *object)
{
	/* An arena of its own, so that the rules are gone before the client sets the pace. */
	struct arena arena = {0};
	struct lifecycle_rule *rules;
	size_t count;
	if (store_lifecycle_get(request->store, &request->bucket, &arena, &rules, &count))
		count = 0;
	uint64_t first_ms = UINT64_MAX;
	struct str rule_id = STR_NONE;
	for (size_t i = 0; i < count; i++) {
		uint64_t expiry_ms = lifecycle_expiry_ms(&rules[i], request->name.key, object);
		if (expiry_ms && expiry_ms < first_ms) {
			first_ms = expiry_ms;
			rule_id = rules[i].id;
		}
	}
	if (first_ms != UINT64_MAX)
		reply_expiry(request, first_ms, rule_id);
	arena_clear(&arena);
}

void s3_reply_expiration_of_key(struct s3_request *request)
{
	struct object_info info;
	if (!tier_peek(request->tier, request->name, request->arena, &info))
		s3_reply_expiration(request, &info);
}
