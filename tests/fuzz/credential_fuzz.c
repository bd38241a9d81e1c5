/* The Authorization header and a presigned query: each accepted claim reads the same as the other.
 */
#include "codec/encoding.h"
#include "fuzz.h"
#include "s3/credential.h"
#include "s3/sigv2.h"

static void append_field(struct text *query, const char *name, struct str value)
{
	text_printf(query, "&X-Amz-%s=", name);
	percent_append(query, value, false);
}

static void check_as_presigned(const struct s3_credential *claim, struct arena *arena)
{
	struct text *scope = fuzz_text(), *raw = fuzz_text();
	struct str steps[] = {claim->access_key, claim->day, claim->region, STR("s3")};
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		text_append(scope, steps[i]);
		text_append_char(scope, '/');
	}
	text_append(scope, STR("aws4_request"));
	text_append(raw, STR("X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Date=0&X-Amz-Expires=60"));
	append_field(raw, "Credential", text_str(scope));
	append_field(raw, "SignedHeaders", claim->signed_headers);
	append_field(raw, "Signature", claim->signature);

	struct s3_query query;
	struct s3_credential again;
	assert(!s3_query_parse(text_str(raw), arena, &query));
	assert(!s3_credential_from_query(&query, &again) && again.lifetime_s == 60);
	assert(str_equal(again.access_key, claim->access_key) && str_equal(again.day, claim->day));
	assert(str_equal(again.region, claim->region));
	assert(str_equal(again.signed_headers, claim->signed_headers));
	assert(str_equal(again.signature, claim->signature));
}

static void check_claim(const struct s3_credential *claim, struct arena *arena)
{
	assert(claim->access_key.size && claim->signed_headers.size && claim->signature.size);
	assert(claim->day.size == 8 && claim->region.size <= s3_region_size_max);
	const uint64_t signed_ms = UINT64_C(1800000000000),
		       week_ms = UINT64_C(7) * 24 * 3600 * 1000;
	assert(!s3_credential_check_time(claim, signed_ms, signed_ms));
	assert(s3_credential_check_time(claim, signed_ms, signed_ms + week_ms + 1));
	check_as_presigned(claim, arena);
}

static void check_version_2(const struct s3_query *query, struct arena *arena)
{
	struct http_request http = {.method = STR("GET"), .path = STR("/b/k"), .arena = arena};
	struct s3_address address = {.bucket = STR("b"), .key = STR("k")};
	struct s3_sigv2 claim;
	if (s3_sigv2_read(&http, query, &address, &claim))
		return;
	for (unsigned parameter = 0; parameter < s3_parameter_count; parameter++)
		if (claim.query.present >> parameter & 1)
			assert(str_find(claim.signed_text, s3_parameter_name(parameter)) >= 0);
	assert(!s3_sigv2_matches(&claim, STR("secret")));
}

void fuzz_one(struct str input, struct arena *arena)
{
	struct s3_credential claim;
	if (!s3_credential_from_header(input, &claim)) {
		assert(!claim.lifetime_s && fuzz_lies_within(claim.access_key, input));
		check_claim(&claim, arena);
	}
	struct s3_query query;
	if (s3_query_parse(input, arena, &query))
		return;
	check_version_2(&query, arena);
	if (!s3_credential_from_query(&query, &claim)) {
		assert(claim.lifetime_s);
		check_claim(&claim, arena);
	}
}
