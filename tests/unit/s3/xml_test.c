/* The XML reader and the documents that are mapped with it. */
#include "base/pairs.h"
#include "s3/documents.h"
#include "s3/expect.h"
#include "s3/lifecycle_xml.h"
#include "s3/tags.h"
#include "s3/xml_reader.h"

#define HEX "000102030405060708090a0b0c0d0e0f"
#define PART(number) "<Part><ETag>" HEX "</ETag><PartNumber>" #number "</PartNumber></Part>"
#define RULE(fields) "<Rule><Status>Enabled</Status>" fields "</Rule>"
#define EXPIRE "<Expiration><Days>1</Days></Expiration>"

static struct str repeated(void **state, const char *start, const char *piece, size_t count,
                           const char *end)
{
	struct text text = {0};
	text_append(&text, str_from(start));
	for (size_t i = 0; i < count; i++)
		text_printf(&text, piece, i + 1);
	text_append(&text, str_from(end));
	struct str copy = arena_copy(*state, text_str(&text));
	text_free(&text);
	return copy;
}

static enum s3_error accept_all(void *context, struct str path, struct str text)
{
	(void)context, (void)path, (void)text;
	return S3_OK;
}

static enum s3_error read_any(struct str document)
{
	return s3_xml_read(document, STR("a"), accept_all, NULL);
}

static void a_doctype_or_broken_xml_is_refused(void **state)
{
	(void)state;
	assert_int_equal(read_any(STR("<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>")), S3_XML_DOCTYPE);
	const char *broken[] = {"", "<a>", "<b/>", "<a>&e;</a>", "<a/><a/>", "<a>\xff</a>"};
	for (size_t i = 0; i < COUNT_OF(broken); i++)
		assert_int_equal(read_any(str_from(broken[i])), S3_BAD_XML);
}

static void depth_text_and_the_parsers_memory_are_limited(void **state)
{
	assert_int_equal(read_any(repeated(state, "", "<a>", s3_xml_depth_max + 1, "")),
	                 S3_XML_LIMIT);
	assert_int_equal(read_any(repeated(state, "<a><b>", "x", s3_xml_text_size_max, "</b></a>")),
	                 S3_OK);
	assert_int_equal(
		read_any(repeated(state, "<a><b>", "x", s3_xml_text_size_max + 1, "</b></a>")),
		S3_XML_LIMIT);
	assert_int_equal(read_any(repeated(state, "<a><", "b", s3_xml_path_size_max, "/></a>")),
	                 S3_XML_LIMIT);
	assert_int_equal(read_any(repeated(state, "<a ", "b%zu='' ", 50000, "/>")), S3_XML_LIMIT);
	assert_int_equal(read_any(repeated(state, "<a>", "<b%zu/>", 50000, "</a>")), S3_XML_LIMIT);
}

static void a_delete_list_keeps_keys_exactly_and_reads_as_people_type_it(void **state)
{
	struct str document = STR(
		"\xef\xbb\xbf<?xml version='1.0'?>\r\n<s3:Delete xmlns:s3='u'>\r\n"
		" <Quiet> True </Quiet> <Object><Key> a&amp;&#13;<![CDATA[<]]> </Key></Object>\r\n"
		" <Object><Size> 5 "
		"</Size><Key>b</Key><VersionId>null</VersionId><ETag>*</ETag></Object>"
		"</s3:Delete>\n");
	struct s3_delete_list list;
	assert_int_equal(s3_delete_list_parse(document, *state, &list), S3_OK);
	assert_true(list.quiet);
	assert_int_equal(list.count, 2);
	assert_str(list.entries[0].key, " a&\r< ");
	assert_null(s3_delete_condition(&list.entries[0].conditions).check);
	assert_int_equal(list.entries[1].conditions.size, 5);
	assert_str(list.entries[1].conditions.match, "*");
}

static void a_delete_list_has_one_to_a_thousand_understood_entries(void **state)
{
	const struct {
		const char *entry;
		size_t count;
		enum s3_error error;
	} cases[] = {
		{"", 0, S3_XML_ENTRIES},
		{"<Object><Key/></Object>", 1000, S3_OK},
		{"<Object><Key>%zu</Key></Object>", 1001, S3_XML_ENTRIES},
		{"<Object/>", 1, S3_BAD_XML},
		{"<Object><Key>a</Key><Key>b</Key></Object>", 1, S3_BAD_XML},
		{"<Object><Key>a</Key><Unless>b</Unless></Object>", 1, S3_BAD_XML},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct s3_delete_list list;
		struct str document =
			repeated(state, "<Delete>", cases[i].entry, cases[i].count, "</Delete>");
		assert_int_equal(s3_delete_list_parse(document, *state, &list), cases[i].error);
	}
}

static enum s3_error parse_parts(void **state, const char *piece, size_t count,
                                 struct s3_part_list *list)
{
	return s3_part_list_parse(repeated(state, "<CompleteMultipartUpload>", piece, count,
	                                   "</CompleteMultipartUpload>"),
	                          *state, list);
}

static void a_part_list_holds_ten_thousand_parts_with_checksums(void **state)
{
	const char *part =
		"<Part><ChecksumCRC32>AQIDBA==</ChecksumCRC32><ChecksumSHA1/>"
		"<ETag>&quot;" HEX "-1&quot;</ETag><PartNumber>%zu</PartNumber></Part>\n";
	struct s3_part_list list;
	assert_int_equal(parse_parts(state, part, store_parts_max, &list), S3_OK);
	assert_int_equal(list.count, store_parts_max);
	const struct part_choice *last = &list.parts[store_parts_max - 1];
	assert_int_equal(last->number, store_parts_max);
	assert_int_equal(last->etag[15], 15);
	assert_int_equal(checksum_to_crc(&last->checksum), 0x01020304);
}

static void a_bad_part_list_says_what_is_wrong(void **state)
{
	struct s3_part_list list;
	assert_int_equal(parse_parts(state, PART(2) PART(1), 1, &list), S3_PART_ORDER);
	assert_int_equal(parse_parts(state, PART(1), 2, &list), S3_PART_ORDER);
	assert_int_equal(parse_parts(state, PART(4294967297), 1, &list), S3_BAD_PART_NUMBER);
	assert_int_equal(parse_parts(state, "<Part><ETag>x</ETag></Part>", 1, &list),
	                 S3_INVALID_PART);
	assert_int_equal(parse_parts(state, "<Part><PartNumber>1</PartNumber></Part>", 1, &list),
	                 S3_BAD_XML);
	assert_int_equal(parse_parts(state, "", 0, &list), S3_XML_ENTRIES);
}

static void tags_are_sorted_and_limited_in_characters(void **state)
{
	struct str header, xml;
	assert_int_equal(s3_tags_from_header(STR("z=a+b%26&k"), *state, &header), S3_OK);
	assert_int_equal(
		s3_tags_from_xml(
			STR("<Tagging><TagSet><Tag><Key>k</Key><Value/></Tag>"
	                    "<Tag><Value>a b&amp;</Value><Key>z</Key></Tag></TagSet></Tagging>"),
			*state, &xml),
		S3_OK);
	assert_true(str_equal(header, xml));
	assert_str(pairs_find(xml, STR("z")), "a b&");

	assert_int_equal(
		s3_tags_from_header(repeated(state, "", "\xc3\xa9", 128, ""), *state, &header),
		S3_OK);
	const struct str bad[] = {repeated(state, "", "k", 129, ""),
	                          repeated(state, "k=", "v", 257, ""),
	                          repeated(state, "", "k%zu=&", 11, ""),
	                          STR("k=1&k=2"),
	                          STR("=v"),
	                          STR("k=%01"),
	                          STR("k=%EF%BF%BF"),
	                          STR("%EF%BF%BE=v")};
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(s3_tags_from_header(bad[i], *state, &header), S3_BAD_TAG);
}

/* Parses rules and writes them again. */
static enum s3_error rewrite_rules(void **state, struct str rules_xml, struct str *written)
{
	struct lifecycle_rule *rules;
	size_t count;
	struct str document =
		arena_printf(*state, "<LifecycleConfiguration>%.*s</LifecycleConfiguration>",
	                     STR_ARG(rules_xml));
	enum s3_error error = s3_lifecycle_parse(document, *state, &rules, &count);
	struct text out = {0};
	for (size_t i = 0; !error && i < count; i++)
		s3_lifecycle_write_rule(&out, &rules[i]);
	*written = arena_copy(*state, text_str(&out));
	text_free(&out);
	return error;
}

static const char rules_sample[] =
	"<Rule><ID>a&amp;</ID><Filter><And><Prefix>p/</Prefix>"
	"<Tag><Key>k</Key><Value>v</Value></Tag>"
	"<ObjectSizeGreaterThan>0</ObjectSizeGreaterThan>"
	"<ObjectSizeLessThan>9</ObjectSizeLessThan></And></Filter><Status>Disabled</Status>"
	"<Expiration><Date>2030-01-01T00:00:00.000Z</Date></Expiration></Rule>"
	"<Rule><ID>b</ID><Prefix></Prefix><Status>Enabled</Status>"
	"<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>"
	"<NoncurrentVersionExpiration><NoncurrentDays>2</NoncurrentDays>"
	"</NoncurrentVersionExpiration>"
	"<AbortIncompleteMultipartUpload><DaysAfterInitiation>3</DaysAfterInitiation>"
	"</AbortIncompleteMultipartUpload></Rule>";

static void lifecycle_rules_come_back_as_they_went_in(void **state)
{
	struct str written;
	assert_int_equal(rewrite_rules(state, str_from(rules_sample), &written), S3_OK);
	assert_str(written, rules_sample);
}

static void mangled_rules_are_refused_or_mean_the_same_when_shown_again(void **state)
{
	uint64_t seed = 4;
	for (int round = 0; round < 2000; round++) {
		struct str once, twice;
		if (rewrite_rules(state, mangled(str_from(rules_sample), &seed, *state), &once))
			continue;
		assert_int_equal(rewrite_rules(state, once, &twice), S3_OK);
		assert_str(twice, once.data);
	}
}

static void a_rule_that_is_not_fully_understood_is_refused(void **state)
{
	const struct {
		const char *rules;
		enum s3_error error;
	} cases[] = {
		{RULE("<Filter>logs/</Filter>" EXPIRE), S3_BAD_XML},
		{RULE("<Filter>logs/<Prefix/></Filter>" EXPIRE), S3_BAD_XML},
		{RULE("<Filter><Prefix/>logs/</Filter>" EXPIRE), S3_BAD_XML},
		{RULE("<Filter><Suffix>.tmp</Suffix></Filter>" EXPIRE), S3_BAD_XML},
		{RULE("<Prefix>a</Prefix><Filter/>" EXPIRE), S3_BAD_XML},
		{"<Rule><Status>enabled</Status>" EXPIRE "</Rule>", S3_BAD_XML},
		{"<Rule>" EXPIRE "</Rule>", S3_BAD_XML},
		{RULE("<Filter/>"), S3_RULE_WITHOUT_ACTION},
		{RULE("<Expiration><Days>0</Days></Expiration>"), S3_BAD_RULE_TIME},
		{RULE("<Expiration><Date>2030-01-01T01:00:00Z</Date></Expiration>"),
	         S3_BAD_RULE_TIME},
		{RULE("<ID>a</ID>" EXPIRE) RULE("<ID>a</ID>" EXPIRE), S3_BAD_RULE_ID},
		{RULE("<Transition><Days>1</Days></Transition>"), S3_UNSUPPORTED_FEATURE},
		{repeated(state, "", RULE(EXPIRE), lifecycle_rules_max + 1, "").data,
	         S3_XML_ENTRIES},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct str written;
		assert_int_equal(rewrite_rules(state, str_from(cases[i].rules), &written),
		                 cases[i].error);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		arena_test(a_doctype_or_broken_xml_is_refused),
		arena_test(depth_text_and_the_parsers_memory_are_limited),
		arena_test(a_delete_list_keeps_keys_exactly_and_reads_as_people_type_it),
		arena_test(a_delete_list_has_one_to_a_thousand_understood_entries),
		arena_test(a_part_list_holds_ten_thousand_parts_with_checksums),
		arena_test(a_bad_part_list_says_what_is_wrong),
		arena_test(tags_are_sorted_and_limited_in_characters),
		arena_test(lifecycle_rules_come_back_as_they_went_in),
		arena_test(mangled_rules_are_refused_or_mean_the_same_when_shown_again),
		arena_test(a_rule_that_is_not_fully_understood_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
