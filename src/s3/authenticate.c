/* Signature Version 4, in the Authorization header or a presigned address; 2 in an address. */
#include "base/clock.h"
#include "codec/date.h"
#include "codec/encoding.h"
#include "s3/credential.h"
#include "s3/request.h"
#include "s3/sigv2.h"

#define EMPTY_SHA256 STR("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")

enum {
	absent_headers_max = 4 /* signed, and then dropped by the client's own library or a proxy */
};

static enum s3_error read_credential(const struct s3_request *request,
                                     struct s3_credential *credential)
{
	struct str authorization = s3_header(request, HEADER_AUTHORIZATION);
	uint64_t present = request->query.present;
	if (present & (PARAMETER_BIT(ALGORITHM) | PARAMETER_BIT(SIGNATURE)))
		return authorization.data ? S3_TWO_SIGNATURES
		                          : s3_credential_from_query(&request->query, credential);
	return s3_credential_from_header(authorization, credential);
}

static enum s3_error read_scope(struct s3_request *request, const struct s3_credential *credential,
                                struct sigv4_scope *scope)
{
	bool presigned = credential->lifetime_s > 0;
	struct str timestamp = presigned ? s3_parameter(request, PARAMETER_DATE)
	                                 : s3_header(request, HEADER_AMZ_DATE);
	uint64_t signed_ms;
	if (!timestamp.data) {
		struct str date = s3_header(request, HEADER_DATE);
		if (!date_parse_http(date, &signed_ms) && !date_parse_compact(date, &signed_ms))
			return S3_NO_DATE;
		struct date_text compact = date_format_compact(signed_ms);
		timestamp = arena_copy(request->arena, str_from(compact.text));
	} else if (!date_parse_compact(timestamp, &signed_ms)) {
		return presigned ? S3_BAD_PRESIGNED : S3_NO_DATE;
	}
	enum s3_error error = s3_credential_check_time(credential, signed_ms, clock_wall_ms());
	if (error)
		return error;
	if (!str_starts_with(timestamp, credential->day))
		return presigned ? S3_BAD_PRESIGNED : S3_BAD_AUTHORIZATION;
	*scope = (struct sigv4_scope){timestamp, credential->region, STR("s3")};
	return S3_OK;
}

static bool must_be_signed(struct str name)
{
	/* The payload's hash is part of what is signed, whether or not it is listed. */
	if (str_starts_with(name, S3_AMZ_PREFIX))
		return !str_equal(name, s3_header_name(HEADER_CONTENT_SHA256));
	return str_equal(name, s3_header_name(HEADER_HOST));
}

/* No header is taken twice, or a short list could make a huge text to sign. */
static enum s3_error gather_headers(struct s3_request *request, struct str names,
                                    struct sigv4_request *signable)
{
	const struct http_header *sent = request->http->headers;
	size_t sent_count = request->http->header_count, count = 0, absent = 0;
	struct sigv4_field *fields =
		arena_allocate(request->arena, (sent_count + absent_headers_max) * sizeof(*fields));
	bool taken[http_header_count_max] = {0};
	while (names.size) {
		struct str name = str_cut(&names, ';');
		size_t before = count;
		for (size_t i = 0; i < sent_count; i++) {
			if (!taken[i] && str_equal(sent[i].name, name)) {
				fields[count++] = (struct sigv4_field){name, sent[i].value};
				taken[i] = true;
			}
		}
		if (count > before)
			continue;
		if (++absent > absent_headers_max)
			return S3_WRONG_SIGNATURE;
		bool length = str_equal(name, s3_header_name(HEADER_CONTENT_LENGTH));
		fields[count++] = (struct sigv4_field){name, length ? STR("0") : STR("")};
	}
	for (size_t i = 0; i < sent_count; i++)
		if (!taken[i] && must_be_signed(sent[i].name))
			return s3_blame(request, S3_UNSIGNED_HEADER, sent[i].name);
	signable->headers = fields;
	signable->header_count = count;
	return S3_OK;
}

static enum s3_error choose_payload_hash(const struct s3_request *request, bool presigned,
                                         struct str *hash)
{
	*hash = s3_header(request, HEADER_CONTENT_SHA256);
	if (hash->data)
		return S3_OK;
	*hash = presigned ? STR("UNSIGNED-PAYLOAD") : EMPTY_SHA256;
	return presigned || !request->http->content_length ? S3_OK : S3_NO_PAYLOAD_HASH;
}

static bool is_signed_as(struct s3_signing *signing, const struct sigv4_request *signable,
                         struct str claimed)
{
	signing->signature = sigv4_sign_request(&signing->key, &signing->scope, signable);
	return sigv4_matches(&signing->signature, claimed);
}

/*
 * Most clients sign the path as they send it. Others, and any behind a proxy that rewrites escapes,
 * sign its canonical form. Both name the same key.
 */
static bool is_signed_with_canonical_path(struct s3_request *request, struct sigv4_request signable,
                                          struct str claimed)
{
	struct str decoded;
	if (!s3_decode(signable.path, false, request->arena, &decoded))
		return false;
	struct text path = {0};
	percent_append(&path, decoded, true);
	bool differs = !str_equal(text_str(&path), signable.path);
	signable.path = text_str(&path);
	bool matches = differs && is_signed_as(&request->signing, &signable, claimed);
	text_free(&path);
	return matches;
}

static enum s3_error verify(struct s3_request *request, const struct s3_credential *credential)
{
	struct sigv4_request signable = {
		.method = request->http->method,
		.path = request->http->path,
		.query = request->query.fields,
		.query_count = request->query.field_count,
	};
	bool presigned = credential->lifetime_s > 0;
	enum s3_error error = gather_headers(request, credential->signed_headers, &signable);
	if (!error)
		error = choose_payload_hash(request, presigned, &signable.payload_hash);
	if (error)
		return error;

	struct s3_signing *signing = &request->signing;
	signing->key = sigv4_derive_key(request->identity.secret_key, &signing->scope);
	if (is_signed_as(signing, &signable, credential->signature) ||
	    is_signed_with_canonical_path(request, signable, credential->signature))
		return S3_OK;
	/* Whoever uses a presigned address may add a hash that its maker did not know. */
	signable.payload_hash = STR("UNSIGNED-PAYLOAD");
	return presigned && is_signed_as(signing, &signable, credential->signature)
	               ? S3_OK
	               : S3_WRONG_SIGNATURE;
}

static enum s3_error find_identity(struct s3_request *request, struct str access_key)
{
	enum status status =
		auth_find(request->service->auth, access_key, request->arena, &request->identity);
	return status == STATUS_NOT_FOUND ? S3_UNKNOWN_ACCESS_KEY : s3_error_from(status);
}

static enum s3_error authenticate_version_2(struct s3_request *request)
{
	if (s3_header(request, HEADER_AUTHORIZATION).data ||
	    request->query.present & (PARAMETER_BIT(ALGORITHM) | PARAMETER_BIT(SIGNATURE)))
		return S3_TWO_SIGNATURES;
	struct s3_sigv2 claim;
	enum s3_error error =
		s3_sigv2_read(request->http, &request->query, &request->address, &claim);
	if (!error)
		error = s3_sigv2_check_time(&claim, clock_wall_ms());
	if (!error)
		error = find_identity(request, claim.access_key);
	if (error)
		return s3_blame(request, error, claim.culprit);
	if (!s3_sigv2_matches(&claim, request->identity.secret_key))
		return S3_WRONG_SIGNATURE;
	request->query = claim.query;
	request->headers = claim.headers;
	return S3_OK;
}

enum s3_error s3_authenticate(struct s3_request *request)
{
	if (request->query.present & PARAMETER_BIT(OLD_ACCESS_KEY))
		return authenticate_version_2(request);
	struct s3_credential credential;
	enum s3_error error = read_credential(request, &credential);
	if (!error)
		error = read_scope(request, &credential, &request->signing.scope);
	if (!error)
		error = find_identity(request, credential.access_key);
	return error ? error : verify(request, &credential);
}
