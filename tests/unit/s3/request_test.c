/* The parsers of a request's head: query, headers, address and credential. */
#include "s3/address.h"
#include "s3/credential.h"
#include "s3/expect.h"
#include "s3/headers.h"

#define HEADER(name, value)                                                                        \
	{                                                                                          \
		STR_INIT(name), STR_INIT(value)                                                    \
	}

static struct s3_query query_of(void **state, const char *raw)
{
	struct s3_query query;
	assert_int_equal(s3_query_parse(str_from(raw), *state, &query), S3_OK);
	return query;
}

static void a_query_is_decoded_and_absent_differs_from_empty(void **state)
{
	struct s3_query query = query_of(state, "prefix=a+b%2Bc%2f=&&uploads&%6darker=&x-id=List");
	assert_str(query.known[PARAMETER_PREFIX], "a b+c/=");
	assert_non_null(query.known[PARAMETER_UPLOADS].data);
	assert_null(query.known[PARAMETER_DELIMITER].data);
	assert_int_equal(query.present,
	                 PARAMETER_BIT(PREFIX) | PARAMETER_BIT(UPLOADS) | PARAMETER_BIT(MARKER));
	assert_int_equal(query.field_count, 4);
	assert_null(query.unknown.data);
}

static void an_unknown_parameter_is_reported(void **state)
{
	assert_str(query_of(state, "prefix=a&policy").unknown, "policy");
	assert_str(query_of(state, "uploadid=1").unknown, "uploadid");
}

static void a_bad_query_is_refused(void **state)
{
	struct s3_query query;
	assert_int_equal(s3_query_parse(STR("prefix=%4"), *state, &query), S3_BAD_URI);
	assert_int_equal(s3_query_parse(STR("prefix=a&prefix=b"), *state, &query),
	                 S3_REPEATED_PARAMETER);
	char many[s3_query_fields_max];
	memset(many, '&', sizeof(many));
	assert_int_equal(s3_query_parse((struct str){many, sizeof(many)}, *state, &query),
	                 S3_TOO_MANY_PARAMETERS);
}

static void repeated_headers_are_joined_and_the_query_adds_to_them(void **state)
{
	const struct http_header sent[] = {HEADER("if-match", "a"),
	                                   HEADER("x-amz-checksum-sha1", "s"),
	                                   HEADER("if-match", "b"), HEADER("if-match", "c")};
	struct s3_query query = query_of(state, "X-Amz-Tagging=k%3Dv&X-Amz-Date=1&x-amz-meta-a=1&x-"
	                                        "amz-checksum-crc32=AAAAAA%3D%3D");
	struct s3_headers headers;
	s3_headers_collect(sent, COUNT_OF(sent), &query, *state, &headers);
	assert_str(headers.known[HEADER_IF_MATCH], "a,b,c");
	assert_str(headers.known[HEADER_TAGGING], "k=v");
	assert_null(headers.known[HEADER_AMZ_DATE].data);
	assert_true(headers.has_metadata);
	assert_int_equal(headers.checksum_count, 1);
	assert_int_equal(headers.checksum_kind, CHECKSUM_SHA1);
}

static bool is_unsupported(void **state, const char *name, const char *value)
{
	struct s3_headers headers;
	s3_headers_collect(&(struct http_header){str_from(name), str_from(value)}, 1,
	                   &(struct s3_query){0}, *state, &headers);
	return headers.unsupported.data != NULL;
}

static void only_headers_that_ask_for_something_missing_are_unsupported(void **state)
{
	assert_true(is_unsupported(state, "x-amz-acl", "public-read"));
	assert_true(is_unsupported(state, "x-amz-checksum-xxhash64", "AAAAAAAAAAA="));
	assert_true(is_unsupported(state, "x-amz-write-offset-bytes", "0"));
	assert_false(is_unsupported(state, "x-amz-acl", ""));
	assert_false(is_unsupported(state, "x-amz-acl", "private"));
	assert_false(is_unsupported(state, "x-amz-bucket-object-lock-enabled", "False"));
	assert_false(is_unsupported(state, "x-amz-user-agent", "anything"));
}

static void expect_address(void **state, const char *host, const char *path, const char *bucket,
                           const char *key)
{
	struct s3_address address;
	assert_int_equal(
		s3_address_parse(str_from(host), str_from(path), STR("s3.test"), *state, &address),
		S3_OK);
	assert_str(address.bucket, bucket);
	assert_str(address.key, key);
}

static void a_path_is_decoded_and_never_normalised(void **state)
{
	expect_address(state, "h", "/", "", "");
	expect_address(state, "h", "/b/", "b", "");
	expect_address(state, "h", "/b//x/../y+%20%2F", "b", "/x/../y+ /");
}

static void a_host_under_the_domain_names_the_bucket(void **state)
{
	expect_address(state, "My.Data.S3.test:9000", "/a/b", "my.data", "a/b");
	expect_address(state, "data.s3.test.", "/", "data", "");
	expect_address(state, "s3.test", "/a/b", "a", "b");
	expect_address(state, "nots3.test", "/a/b", "a", "b");
	expect_address(state, "[::1]:9000", "/a/b", "a", "b");
}

static void a_bad_path_is_refused(void **state)
{
	const struct {
		const char *path;
		enum s3_error error;
	} cases[] = {
		{"*", S3_BAD_URI},
		{"//key", S3_BAD_URI},
		{"/b/%zz", S3_BAD_URI},
		{"/b/a%00b", S3_BAD_KEY},
		{"/b/%ff", S3_BAD_KEY},
		{arena_printf(*state, "/b/%01025d", 0).data, S3_KEY_TOO_LONG},
		{arena_printf(*state, "/b/%01023d%%41", 0).data, S3_OK},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct s3_address address;
		assert_int_equal(s3_address_parse(STR("h"), str_from(cases[i].path), STR_NONE,
		                                  *state, &address),
		                 cases[i].error);
	}
}

static void bucket_names_follow_the_rules_of_s3(void **state)
{
	const char *good[] = {"abc", "a.b-c.1", "123", "1.2.3",
	                      arena_printf(*state, "%063d", 0).data};
	const char *bad[] = {"ab",
	                     "Abc",
	                     "a_b",
	                     "-ab",
	                     "ab-",
	                     "ab.",
	                     "a..b",
	                     "a.-b",
	                     "a-.b",
	                     "10.0.0.1",
	                     arena_printf(*state, "%064d", 0).data};
	for (size_t i = 0; i < COUNT_OF(good); i++)
		assert_true(s3_bucket_name_is_valid(str_from(good[i])));
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(s3_bucket_name_is_valid(str_from(bad[i])));
}

static void a_copy_source_is_read_in_each_of_its_forms(void **state)
{
	const char *forms[] = {"b/k%20%3F+", "/b/k%20%3F+?versionId=null", "%2Fb%2Fk%20%3F%2B"};
	struct s3_address address;
	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		assert_int_equal(s3_address_parse_copy_source(str_from(forms[i]), *state, &address),
		                 S3_OK);
		assert_str(address.bucket, "b");
		assert_str(address.key, "k ?+");
	}
	assert_int_equal(s3_address_parse_copy_source(STR("b/"), *state, &address),
	                 S3_BAD_ARGUMENT);
	assert_int_equal(s3_address_parse_copy_source(STR("b/k?versionId=3"), *state, &address),
	                 S3_BAD_VERSION);
}

#define AUTHORIZATION                                                                              \
	"AWS4-HMAC-SHA256 Credential=a/b/20260102/eu-x/s3/aws4_request,SignedHeaders=host;range, " \
	"Signature=ff"

static void an_authorization_header_comes_apart(void **state)
{
	(void)state;
	struct s3_credential credential;
	assert_int_equal(s3_credential_from_header(STR(AUTHORIZATION), &credential), S3_OK);
	assert_str(credential.access_key, "a/b");
	assert_str(credential.day, "20260102");
	assert_str(credential.region, "eu-x");
	assert_str(credential.signed_headers, "host;range");
	assert_str(credential.signature, "ff");

	assert_int_equal(s3_credential_from_header(STR_NONE, &credential), S3_UNSIGNED);
	assert_int_equal(s3_credential_from_header(STR("AWS key:c2ln"), &credential),
	                 S3_OLD_SIGNATURE);
	assert_int_equal(s3_credential_from_header(STR(AUTHORIZATION ",Signature=ee"), &credential),
	                 S3_BAD_AUTHORIZATION);
}

static void a_mangled_authorization_header_is_whole_or_refused(void **state)
{
	uint64_t seed = 2;
	for (int round = 0; round < 5000; round++) {
		struct s3_credential credential;
		if (s3_credential_from_header(mangled(STR(AUTHORIZATION), &seed, *state),
		                              &credential))
			continue;
		assert_true(credential.access_key.size && credential.signed_headers.size &&
		            credential.signature.size);
		assert_int_equal(credential.day.size, 8);
	}
}

static void a_signature_is_good_for_its_time_and_no_longer(void **state)
{
	const uint64_t now_ms = UINT64_C(1800000000000),
		       skew_ms = s3_clock_skew_max_s * UINT64_C(1000);
	struct s3_credential credential = {0};
	assert_int_equal(s3_credential_check_time(&credential, now_ms - skew_ms, now_ms), S3_OK);
	assert_int_equal(s3_credential_check_time(&credential, now_ms - skew_ms - 1, now_ms),
	                 S3_TIME_SKEWED);
	assert_int_equal(s3_credential_check_time(&credential, now_ms + skew_ms + 1, now_ms),
	                 S3_TIME_SKEWED);

	struct s3_query query =
		query_of(state, "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Date=d&X-Amz-Expires=3600&"
	                        "X-Amz-Credential=k%2F20260102%2Fr%2Fs3%2Faws4_request&X-Amz-"
	                        "SignedHeaders=host&X-Amz-Signature=ff");
	assert_int_equal(query.field_count, 5);
	assert_int_equal(s3_credential_from_query(&query, &credential), S3_OK);
	assert_int_equal(s3_credential_check_time(&credential, now_ms - 3600000, now_ms), S3_OK);
	assert_int_equal(s3_credential_check_time(&credential, now_ms - 3600001, now_ms),
	                 S3_EXPIRED);
	assert_int_equal(s3_credential_check_time(&credential, now_ms + skew_ms + 1, now_ms),
	                 S3_NOT_YET_VALID);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		arena_test(a_query_is_decoded_and_absent_differs_from_empty),
		arena_test(an_unknown_parameter_is_reported),
		arena_test(a_bad_query_is_refused),
		arena_test(repeated_headers_are_joined_and_the_query_adds_to_them),
		arena_test(only_headers_that_ask_for_something_missing_are_unsupported),
		arena_test(a_path_is_decoded_and_never_normalised),
		arena_test(a_host_under_the_domain_names_the_bucket),
		arena_test(a_bad_path_is_refused),
		arena_test(bucket_names_follow_the_rules_of_s3),
		arena_test(a_copy_source_is_read_in_each_of_its_forms),
		arena_test(an_authorization_header_comes_apart),
		arena_test(a_mangled_authorization_header_is_whole_or_refused),
		arena_test(a_signature_is_good_for_its_time_and_no_longer),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
