#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <openssl/hmac.h>

#include "codec/checksum.h"
#include "codec/encoding.h"
#include "sigv4/sigv4.h"

#define FIELD(name, value)                                                                         \
	{                                                                                          \
		STR_INIT(name), STR_INIT(value)                                                    \
	}
#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

/* The key, the time and the expected signatures are those of the examples in S3's API reference. */
static const struct str secret = STR_INIT("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY");
static const struct sigv4_scope scope = {STR_INIT("20130524T000000Z"), STR_INIT("us-east-1"),
                                         STR_INIT("s3")};

static struct sigv4_signature sign(struct sigv4_request request)
{
	struct sigv4_key key = sigv4_derive_key(secret, &scope);
	return sigv4_sign_request(&key, &scope, &request);
}

static void assert_signature(struct sigv4_signature signature, const char *expected)
{
	assert_memory_equal(signature.hex, expected, sigv4_hex_size);
}

static void the_example_get_is_signed_as_published(void **state)
{
	(void)state;
	static const struct sigv4_field headers[] = {
		FIELD("host", "examplebucket.s3.amazonaws.com"),
		FIELD("range", "bytes=0-9"),
		FIELD("x-amz-content-sha256", EMPTY_SHA256),
		FIELD("x-amz-date", "20130524T000000Z"),
	};
	struct sigv4_request request = {STR("GET"),        STR("/test.txt"), NULL, 0, headers,
	                                COUNT_OF(headers), STR(EMPTY_SHA256)};
	assert_signature(sign(request),
	                 "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

static void the_example_presigned_address_is_signed_as_published(void **state)
{
	(void)state;
	static const struct sigv4_field query[] = {
		FIELD("X-Amz-SignedHeaders", "host"),
		FIELD("X-Amz-Credential",
	              "AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request"),
		FIELD("X-Amz-Expires", "86400"),
		FIELD("X-Amz-Algorithm", "AWS4-HMAC-SHA256"),
		FIELD("X-Amz-Date", "20130524T000000Z"),
	};
	static const struct sigv4_field host = FIELD("host", "examplebucket.s3.amazonaws.com");
	struct sigv4_request request = {
		STR("GET"), STR("/test.txt"),       query, COUNT_OF(query), &host,
		1,          STR("UNSIGNED-PAYLOAD")};
	assert_signature(sign(request),
	                 "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404");
}

static void the_example_chunks_and_trailer_are_signed_as_published(void **state)
{
	(void)state;
	static const struct sigv4_field headers[] = {
		FIELD("content-encoding", "aws-chunked"),
		FIELD("host", "s3.amazonaws.com"),
		FIELD("x-amz-content-sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"),
		FIELD("x-amz-date", "20130524T000000Z"),
		FIELD("x-amz-decoded-content-length", "66560"),
		FIELD("x-amz-storage-class", "REDUCED_REDUNDANCY"),
		FIELD("x-amz-trailer", "x-amz-checksum-crc32c"),
	};
	static const struct {
		size_t size;
		const char *signature;
	} chunks[] = {
		{65536, "b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2"},
		{1024, "1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7"},
		{0, "2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992"},
	};
	struct sigv4_signature signature =
		sign((struct sigv4_request){STR("PUT"), STR("/examplebucket/chunkObject.txt"), NULL,
	                                    0, headers, COUNT_OF(headers), headers[2].value});
	assert_signature(signature,
	                 "106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e");

	static char data[65536];
	memset(data, 'a', sizeof(data));
	struct sigv4_key key = sigv4_derive_key(secret, &scope);
	for (size_t i = 0; i < COUNT_OF(chunks); i++) {
		struct checksum digest = checksum_of(CHECKSUM_SHA256, data, chunks[i].size);
		signature = sigv4_sign_chunk(&key, &scope, &signature, digest.bytes);
		assert_signature(signature, chunks[i].signature);
	}
	struct str trailer = STR("x-amz-checksum-crc32c:sOO8/Q==\n");
	struct checksum digest = checksum_of(CHECKSUM_SHA256, trailer.data, trailer.size);
	assert_signature(sigv4_sign_trailer(&key, &scope, &signature, digest.bytes),
	                 "d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435");
}

static struct sigv4_key openssl_hmac(const void *key, size_t key_size, struct str message)
{
	struct sigv4_key code;
	assert_non_null(HMAC(EVP_sha256(), key, (int)key_size, (const uint8_t *)message.data,
	                     message.size, code.bytes, NULL));
	return code;
}

static void assert_canonical_form(struct sigv4_request request, struct str canonical)
{
	struct text text = {0};
	text_append(
		&text,
		STR("AWS4-HMAC-SHA256\n20130524T000000Z\n20130524/us-east-1/s3/aws4_request\n"));
	struct checksum digest = checksum_of(CHECKSUM_SHA256, canonical.data, canonical.size);
	hex_append(&text, digest.bytes, sigv4_digest_size);
	struct sigv4_key code = sigv4_derive_key(secret, &scope);
	code = openssl_hmac(code.bytes, sizeof(code.bytes), text_str(&text));
	char expected[sigv4_hex_size];
	hex_encode(expected, code.bytes, sizeof(code.bytes));
	assert_signature(sign(request), expected);
	text_free(&text);
}

static void queries_sort_as_encoded_and_headers_are_joined_and_trimmed(void **state)
{
	(void)state;
	static const struct sigv4_field query[] = {
		FIELD("a", "2"),  FIELD("a-b", ""),  FIELD("a{", " +"),
		FIELD("a", "10"), {STR_INIT("acl")},
	};
	static const struct sigv4_field headers[] = {
		FIELD("a", "  x \t y  z "),
		FIELD("b", "2"),
		FIELD("b", "1"),
		FIELD("c", ""),
	};
	assert_canonical_form(
		(struct sigv4_request){STR("GET"), STR("/"), query, COUNT_OF(query), headers,
	                               COUNT_OF(headers), STR("hash")},
		STR("GET\n/\na=10&a=2&a%7B=%20%2B&a-b=&acl=\na:x y z\nb:2,1\nc:\n\na;b;c\nhash"));
}

static void long_paths_and_queries_are_signed_whole(void **state)
{
	(void)state;
	static char path[1100];
	memset(path, 'p', sizeof(path));
	struct sigv4_field query[100];
	for (size_t size = 1; size <= sizeof(path); size++) {
		struct text canonical = {0};
		text_printf(&canonical, "GET\n%.*s\n", (int)size, path);
		size_t count = 1 + size % COUNT_OF(query);
		for (size_t i = 0; i < count; i++) {
			query[i] = (struct sigv4_field)FIELD("name", "/");
			text_append(&canonical, i ? STR("&name=%2F") : STR("name=%2F"));
		}
		text_append(&canonical, STR("\n\n\nhash"));
		assert_canonical_form(
			(struct sigv4_request){
				STR("GET"), {path, size}, query, count, NULL, 0, STR("hash")},
			text_str(&canonical));
		text_free(&canonical);
	}
}

static void a_remembered_key_never_stands_in_for_another(void **state)
{
	(void)state;
	static const struct sigv4_scope scopes[] = {
		{STR_INIT("20130524T000000Z"), STR_INIT("ab"), STR_INIT("s3")},
		{STR_INIT("20130524T000000Z"), STR_INIT("a"), STR_INIT("bs3")},
		{STR_INIT("20130525T000000Z"), STR_INIT("ab"), STR_INIT("s3")},
		{STR_INIT("20130524T000000Z"), STR_INIT(""), STR_INIT("s3")},
	};
	char seed[300] = "AWS4";
	memset(seed + 4, 's', sizeof(seed) - 4);
	for (size_t size = 4; size <= sizeof(seed); size++)
		for (size_t i = 0; i < 2 * COUNT_OF(scopes); i++) {
			const struct sigv4_scope *used = &scopes[i % COUNT_OF(scopes)];
			struct sigv4_key expected =
				openssl_hmac(seed, size, str_head(used->timestamp, 8));
			expected = openssl_hmac(&expected, sizeof(expected), used->region);
			expected = openssl_hmac(&expected, sizeof(expected), used->service);
			expected = openssl_hmac(&expected, sizeof(expected), STR("aws4_request"));
			struct sigv4_key key =
				sigv4_derive_key((struct str){seed + 4, size - 4}, used);
			assert_memory_equal(&key, &expected, sizeof(key));
		}
}

static void only_the_whole_signature_matches(void **state)
{
	(void)state;
	struct sigv4_signature signature;
	memcpy(signature.hex, EMPTY_SHA256, sizeof(signature.hex));
	assert_true(sigv4_matches(&signature, STR(EMPTY_SHA256)));
	assert_false(sigv4_matches(&signature, str_head(STR(EMPTY_SHA256), 63)));
	assert_false(sigv4_matches(&signature, STR(EMPTY_SHA256 "0")));
	assert_false(sigv4_matches(&signature, STR_NONE));
	signature.hex[63] = '4';
	assert_false(sigv4_matches(&signature, STR(EMPTY_SHA256)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_example_get_is_signed_as_published),
		cmocka_unit_test(the_example_presigned_address_is_signed_as_published),
		cmocka_unit_test(the_example_chunks_and_trailer_are_signed_as_published),
		cmocka_unit_test(queries_sort_as_encoded_and_headers_are_joined_and_trimmed),
		cmocka_unit_test(long_paths_and_queries_are_signed_whole),
		cmocka_unit_test(a_remembered_key_never_stands_in_for_another),
		cmocka_unit_test(only_the_whole_signature_matches),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
