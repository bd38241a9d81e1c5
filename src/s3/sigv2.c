#include "s3/sigv2.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "codec/encoding.h"
#include "s3/credential.h"

#define CREDENTIAL_BITS                                                                            \
	(PARAMETER_BIT(OLD_ACCESS_KEY) | PARAMETER_BIT(OLD_EXPIRES) | PARAMETER_BIT(OLD_SIGNATURE))

/* Those that version 2 signs and that a call on an object takes, in the order of signing. */
static const enum s3_parameter subresources[] = {
	PARAMETER_ACL,
	PARAMETER_PART_NUMBER,
	PARAMETER_RESPONSE_CACHE_CONTROL,
	PARAMETER_RESPONSE_CONTENT_DISPOSITION,
	PARAMETER_RESPONSE_CONTENT_ENCODING,
	PARAMETER_RESPONSE_CONTENT_LANGUAGE,
	PARAMETER_RESPONSE_CONTENT_TYPE,
	PARAMETER_RESPONSE_EXPIRES,
	PARAMETER_TAGGING,
	PARAMETER_UPLOAD_ID,
	PARAMETER_UPLOADS,
	PARAMETER_VERSION_ID,
};

static enum s3_error blame(struct s3_sigv2 *claim, enum s3_error error, struct str culprit)
{
	claim->culprit = culprit;
	return error;
}

static bool is_subresource(struct str name)
{
	for (size_t i = 0; i < COUNT_OF(subresources); i++)
		if (str_equal(name, s3_parameter_name(subresources[i])))
			return true;
	return false;
}

static bool is_among(struct str name, enum s3_parameter first, enum s3_parameter last)
{
	for (enum s3_parameter parameter = first; parameter <= last; parameter++)
		if (str_equal(name, s3_parameter_name(parameter)))
			return true;
	return false;
}

/* Two parameters folded into the value of the first would have the same signature. */
static bool hides_subresource(struct str value)
{
	str_cut(&value, '&');
	while (value.size) {
		struct str field = str_cut(&value, '&');
		if (is_subresource(str_cut(&field, '=')))
			return true;
	}
	return false;
}

/* Likewise two headers. */
static bool hides_header(struct http_header header)
{
	return str_find(header.name, STR(":")) >= 0 || str_find(header.name, STR("\n")) >= 0 ||
	       str_find(header.value, STR("\n")) >= 0;
}

static bool is_signed_header(struct str name)
{
	return str_starts_with(name, S3_AMZ_PREFIX) ||
	       str_equal(name, s3_header_name(HEADER_CONTENT_MD5)) ||
	       str_equal(name, s3_header_name(HEADER_CONTENT_TYPE));
}

/* Accounts for every parameter. One that copies a header stands in for it, or must equal it. */
static enum s3_error merge_query(const struct http_request *http, const struct s3_query *query,
                                 struct s3_sigv2 *claim)
{
	struct http_header *all = arena_allocate(
		http->arena, (http->header_count + query->field_count) * sizeof(*all));
	struct s3_headers merged = {.all = all};
	for (size_t i = 0; i < http->header_count; i++)
		all[merged.count++] = http->headers[i];

	for (size_t i = 0; i < query->field_count; i++) {
		struct sigv4_field field = query->fields[i];
		if (is_among(field.name, PARAMETER_OLD_ACCESS_KEY, PARAMETER_OLD_SIGNATURE))
			continue;
		if (is_subresource(field.name)) {
			if (hides_subresource(field.value))
				return blame(claim, S3_BAD_ARGUMENT, field.name);
			continue;
		}
		struct http_header copy = {s3_lower_case(field.name, http->arena),
		                           str_trim(field.value)};
		if (!is_signed_header(copy.name) ||
		    is_among(field.name, PARAMETER_ALGORITHM, PARAMETER_SIGNATURE))
			return blame(claim, S3_OLD_UNSIGNED, field.name);
		if (hides_header(copy))
			return blame(claim, S3_BAD_ARGUMENT, field.name);
		struct str sent = s3_headers_join(&merged, copy.name, http->arena);
		if (!sent.data)
			all[merged.count++] = copy;
		else if (!str_equal(sent, copy.value))
			return blame(claim, S3_OLD_COPY_DIFFERS, copy.name);
	}
	claim->query = *query;
	claim->query.present &= ~CREDENTIAL_BITS;
	claim->query.unknown = STR_NONE;
	claim->query.field_count = 0;
	s3_headers_collect(all, merged.count, &claim->query, http->arena, &claim->headers);
	return S3_OK;
}

static int compare_names(const void *left, const void *right)
{
	return str_compare(*(const struct str *)left, *(const struct str *)right);
}

static void append_line(struct text *out, struct str line)
{
	if (line.size)
		text_append(out, line);
	text_append_char(out, '\n');
}

static void append_amz_headers(struct text *out, const struct s3_headers *headers,
                               struct arena *arena)
{
	struct str *names = arena_allocate(arena, (headers->count + 1) * sizeof(*names));
	size_t count = 0;
	for (size_t i = 0; i < headers->count; i++)
		if (str_starts_with(headers->all[i].name, S3_AMZ_PREFIX))
			names[count++] = headers->all[i].name;
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++) {
		if (i && str_equal(names[i], names[i - 1]))
			continue;
		text_append(out, names[i]);
		text_append_char(out, ':');
		append_line(out, s3_headers_join(headers, names[i], arena));
	}
}

static void append_subresources(struct text *out, const struct s3_query *query)
{
	const uint64_t bare = PARAMETER_BIT(ACL) | PARAMETER_BIT(TAGGING) | PARAMETER_BIT(UPLOADS);
	char separator = '?';
	for (size_t i = 0; i < COUNT_OF(subresources); i++) {
		struct str value = query->known[subresources[i]];
		if (!value.data)
			continue;
		text_append_char(out, separator);
		separator = '&';
		text_append(out, s3_parameter_name(subresources[i]));
		if (value.size || !(bare >> subresources[i] & 1)) {
			text_append_char(out, '=');
			text_append(out, value);
		}
	}
}

static struct str text_to_sign(const struct http_request *http, const struct s3_address *address,
                               const struct s3_sigv2 *claim)
{
	struct text out = {0};
	append_line(&out, http->method);
	append_line(&out, claim->headers.known[HEADER_CONTENT_MD5]);
	append_line(&out, claim->headers.known[HEADER_CONTENT_TYPE]);
	append_line(&out, claim->query.known[PARAMETER_OLD_EXPIRES]);
	append_amz_headers(&out, &claim->headers, http->arena);
	if (address->hosted) {
		text_append_char(&out, '/');
		percent_append(&out, address->bucket, false);
	}
	text_append(&out, http->path);
	append_subresources(&out, &claim->query);
	struct str text = arena_copy(http->arena, text_str(&out));
	text_free(&out);
	return text;
}

enum s3_error s3_sigv2_read(const struct http_request *http, const struct s3_query *query,
                            const struct s3_address *address, struct s3_sigv2 *claim)
{
	*claim = (struct s3_sigv2){
		.access_key = query->known[PARAMETER_OLD_ACCESS_KEY],
		.signature = query->known[PARAMETER_OLD_SIGNATURE],
	};
	if (!claim->access_key.size || !claim->signature.size ||
	    !str_to_u64(query->known[PARAMETER_OLD_EXPIRES], &claim->expires_s))
		return S3_OLD_BAD_PRESIGNED;
	/* No bucket can have the name that the admin calls use. */
	if (!address->key.size || str_starts_with(address->bucket, STR("_")))
		return S3_OLD_NOT_OBJECT;
	enum s3_error error = merge_query(http, query, claim);
	if (error)
		return error;

	const struct str *known = claim->headers.known;
	/* With its unsigned "?attributes" cut off, such an address would read the object. */
	if (known[HEADER_OBJECT_ATTRIBUTES].data)
		return blame(claim, S3_OLD_UNSIGNED, s3_parameter_name(PARAMETER_ATTRIBUTES));
	/* Signed chunks are chained to a version 4 signature. */
	if (str_starts_with(known[HEADER_CONTENT_SHA256], STR("STREAMING-AWS4")))
		return S3_OLD_SIGNATURE;
	claim->signed_text = text_to_sign(http, address, claim);
	return S3_OK;
}

enum s3_error s3_sigv2_check_time(const struct s3_sigv2 *claim, uint64_t now_ms)
{
	if (claim->expires_s > now_ms / 1000 + s3_presigned_lifetime_max_s + s3_clock_skew_max_s)
		return S3_OLD_BAD_EXPIRY;
	return now_ms > claim->expires_s * 1000 ? S3_EXPIRED : S3_OK;
}

bool s3_sigv2_matches(const struct s3_sigv2 *claim, struct str secret)
{
	uint8_t claimed[SHA_DIGEST_LENGTH], actual[SHA_DIGEST_LENGTH];
	size_t size;
	return base64_decode(claim->signature, claimed, sizeof(claimed), &size) &&
	       size == sizeof(claimed) &&
	       HMAC(EVP_sha1(), secret.data, (int)secret.size,
	            (const uint8_t *)claim->signed_text.data, claim->signed_text.size, actual,
	            NULL) &&
	       !CRYPTO_memcmp(claimed, actual, sizeof(actual));
}
