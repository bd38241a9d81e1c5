#include "s3/credential.h"

#define ALGORITHM STR("AWS4-HMAC-SHA256")

static struct str cut_last_step(struct str *path)
{
	const char *slash = path->size ? memrchr(path->data, '/', path->size) : NULL;
	if (!slash)
		return STR_NONE;
	struct str step = str_skip(*path, (size_t)(slash - path->data) + 1);
	path->size -= step.size + 1;
	return step;
}

/* From the end, because an access key may hold slashes. */
static bool parse_scope(struct str text, struct s3_credential *credential)
{
	if (!str_equal(cut_last_step(&text), STR("aws4_request")) ||
	    !str_equal(cut_last_step(&text), STR("s3")))
		return false;
	credential->region = cut_last_step(&text);
	credential->day = cut_last_step(&text);
	credential->access_key = text;
	return text.size && credential->day.size == STR("YYYYMMDD").size &&
	       credential->region.size <= s3_region_size_max && str_is_utf8(credential->region);
}

enum s3_error s3_credential_from_header(struct str authorization, struct s3_credential *credential)
{
	*credential = (struct s3_credential){0};
	struct str algorithm = str_cut(&authorization, ' '), scope = STR_NONE;
	if (!algorithm.size)
		return S3_UNSIGNED;
	if (!str_equal(algorithm, ALGORITHM))
		return S3_OLD_SIGNATURE;

	while (authorization.size) {
		struct str value = str_trim(str_cut(&authorization, ','));
		struct str name = str_cut(&value, '=');
		struct str *slot = NULL;
		if (str_equal(name, STR("Credential")))
			slot = &scope;
		else if (str_equal(name, STR("SignedHeaders")))
			slot = &credential->signed_headers;
		else if (str_equal(name, STR("Signature")))
			slot = &credential->signature;
		if (!slot || slot->data || !value.size)
			return S3_BAD_AUTHORIZATION;
		*slot = value;
	}
	bool whole = parse_scope(scope, credential) && credential->signed_headers.size &&
	             credential->signature.size;
	return whole ? S3_OK : S3_BAD_AUTHORIZATION;
}

enum s3_error s3_credential_from_query(const struct s3_query *query,
                                       struct s3_credential *credential)
{
	const struct str *known = query->known;
	*credential = (struct s3_credential){
		.signed_headers = known[PARAMETER_SIGNED_HEADERS],
		.signature = known[PARAMETER_SIGNATURE],
	};
	if (!str_equal(known[PARAMETER_ALGORITHM], ALGORITHM) ||
	    !parse_scope(known[PARAMETER_CREDENTIAL], credential) ||
	    !credential->signed_headers.size || !credential->signature.size ||
	    !known[PARAMETER_DATE].size || !known[PARAMETER_EXPIRES].size)
		return S3_BAD_PRESIGNED;
	if (!str_to_u64(known[PARAMETER_EXPIRES], &credential->lifetime_s) ||
	    !credential->lifetime_s || credential->lifetime_s > s3_presigned_lifetime_max_s)
		return S3_BAD_EXPIRY;
	return S3_OK;
}

enum s3_error s3_credential_check_time(const struct s3_credential *credential, uint64_t signed_ms,
                                       uint64_t now_ms)
{
	const uint64_t skew_max_ms = s3_clock_skew_max_s * UINT64_C(1000);
	bool early = signed_ms > now_ms + skew_max_ms;
	if (!credential->lifetime_s)
		return early || now_ms > signed_ms + skew_max_ms ? S3_TIME_SKEWED : S3_OK;
	if (early)
		return S3_NOT_YET_VALID;
	return now_ms > signed_ms + credential->lifetime_s * 1000 ? S3_EXPIRED : S3_OK;
}
