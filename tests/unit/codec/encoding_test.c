#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "codec/encoding.h"

static void assert_text_and_free(struct text *text, const char *expected)
{
	assert_string_equal(text->data, expected);
	text_free(text);
}

static void hex_reads_either_case_and_nothing_else(void **state)
{
	(void)state;
	uint8_t bytes[2];
	assert_true(hex_decode(STR("aF09"), bytes, 2));
	struct text text = {0};
	hex_append(&text, bytes, 2);
	assert_text_and_free(&text, "af09");
	assert_false(hex_decode(STR("af0"), bytes, 2));
	assert_false(hex_decode(STR("af091"), bytes, 2));
	assert_false(hex_decode(STR("ag09"), bytes, 2));
}

static void base64_matches_rfc_4648(void **state)
{
	(void)state;
	static const char *const encoded[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
	                                      "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
	for (size_t size = 0; size < COUNT_OF(encoded); size++) {
		struct text text = {0};
		base64_append(&text, "foobar", size);
		assert_text_and_free(&text, encoded[size]);
		char bytes[6];
		size_t got;
		assert_true(base64_decode(str_from(encoded[size]), bytes, size, &got));
		assert_int_equal(got, size);
		assert_memory_equal(bytes, "foobar", size);
	}
}

static void malformed_or_oversized_base64_is_refused(void **state)
{
	(void)state;
	static const char *const texts[] = {
		"Zg", "Zg=", "Z===", "====", "Zh==", "Zg==Zg==", "Zm 8", "Zm9vYmFy"};
	char bytes[5];
	size_t size;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_false(base64_decode(str_from(texts[i]), bytes, sizeof(bytes), &size));
	assert_false(base64_decode(STR("Zm9\0"), bytes, sizeof(bytes), &size));
}

static void percent_encoding_spares_only_unreserved_bytes(void **state)
{
	(void)state;
	struct text text = {0};
	percent_append(&text, STR("a-._~ +/\xc3\xa9*Z9"), true);
	assert_text_and_free(&text, "a-._~%20%2B/%C3%A9%2AZ9");
	percent_append(&text, STR("a/b"), false);
	assert_text_and_free(&text, "a%2Fb");
}

static void every_byte_survives_percent_encoding(void **state)
{
	(void)state;
	char bytes[256], decoded[3 * 256];
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char)i;
	struct text text = {0};
	percent_append(&text, (struct str){bytes, sizeof(bytes)}, false);
	size_t size;
	assert_true(percent_decode(text_str(&text), true, decoded, &size));
	assert_int_equal(size, sizeof(bytes));
	assert_memory_equal(decoded, bytes, size);
	text_free(&text);
}

static void a_plus_is_a_space_only_on_request_and_broken_escapes_fail(void **state)
{
	(void)state;
	char decoded[8];
	size_t size;
	assert_true(percent_decode(STR("+%2b"), true, decoded, &size));
	assert_memory_equal(decoded, " +", 2);
	assert_true(percent_decode(STR("+%2b"), false, decoded, &size));
	assert_memory_equal(decoded, "++", 2);
	assert_false(percent_decode(STR("a%"), false, decoded, &size));
	assert_false(percent_decode((struct str){"%41", 2}, false, decoded, &size));
	assert_false(percent_decode(STR("%4g"), false, decoded, &size));
}

static void markup_and_broken_utf8_stay_text_in_xml(void **state)
{
	(void)state;
	struct text text = {0};
	xml_append_escaped(&text, STR("<a b='\"'>&\r\n\x01 \xc3\xa9\xc3<\xf0\x9f"));
	assert_text_and_free(&text, "&lt;a b=&apos;&quot;&apos;&gt;&amp;&#xD;&#xA;&#x1; \xc3\xa9"
	                            "\xef\xbf\xbd&lt;\xef\xbf\xbd\xef\xbf\xbd");
	xml_append_readable(&text, STR("<\n\x01\xef\xbf\xbf"));
	assert_text_and_free(&text, "&lt;&#xA;\xef\xbf\xbd\xef\xbf\xbd");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hex_reads_either_case_and_nothing_else),
		cmocka_unit_test(base64_matches_rfc_4648),
		cmocka_unit_test(malformed_or_oversized_base64_is_refused),
		cmocka_unit_test(percent_encoding_spares_only_unreserved_bytes),
		cmocka_unit_test(every_byte_survives_percent_encoding),
		cmocka_unit_test(a_plus_is_a_space_only_on_request_and_broken_escapes_fail),
		cmocka_unit_test(markup_and_broken_utf8_stay_text_in_xml),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
