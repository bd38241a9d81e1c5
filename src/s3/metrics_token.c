#include "s3/metrics_token.h"

#include "codec/encoding.h"

#define SCHEME STR("Bearer ")

/* No request can be signed in this scope, whose service is not S3. */
static struct sigv4_signature proof_of(const struct identity *identity)
{
	struct sigv4_scope scope = {STR("19700101T000000Z"), STR("stoker"), STR("metrics-token")};
	struct sigv4_key key = sigv4_derive_key(identity->secret_key, &scope);
	struct sigv4_signature proof;
	hex_encode(proof.hex, key.bytes, sizeof(key.bytes));
	return proof;
}

struct str s3_metrics_token(const struct identity *identity, struct arena *arena)
{
	struct sigv4_signature proof = proof_of(identity);
	return arena_printf(arena, "%.*s.%.*s", STR_ARG(identity->access_key), sigv4_hex_size,
	                    proof.hex);
}

bool s3_brings_metrics_token(const struct s3_request *request)
{
	struct str scheme = str_head(s3_header(request, HEADER_AUTHORIZATION), SCHEME.size);
	return str_equal_nocase(scheme, SCHEME) &&
	       str_equal(request->address.key, STR("metrics")) &&
	       str_equal(request->http->method, STR("GET")) && !request->http->content_length;
}

enum s3_error s3_check_metrics_token(struct s3_request *request)
{
	struct str token =
		str_trim(str_skip(s3_header(request, HEADER_AUTHORIZATION), SCHEME.size));
	size_t key_size = token.size - min_u64(token.size, 1 + sigv4_hex_size);
	if (!key_size || key_size > auth_access_key_size_max || token.data[key_size] != '.')
		return S3_WRONG_SIGNATURE;
	enum status status = auth_find(request->service->auth, str_head(token, key_size),
	                               request->arena, &request->identity);
	if (status)
		return status == STATUS_NOT_FOUND ? S3_UNKNOWN_ACCESS_KEY : s3_error_from(status);
	struct sigv4_signature proof = proof_of(&request->identity);
	return sigv4_matches(&proof, str_skip(token, key_size + 1)) ? S3_OK : S3_WRONG_SIGNATURE;
}
