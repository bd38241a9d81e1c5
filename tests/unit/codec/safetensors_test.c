#include "base/text.h"
#include "codec/safetensors.h"
#include "numbers.h"

#define ENTRY(name, dtype, shape, offsets)                                                         \
	"'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"

static struct problem problem;

/* Single quotes stand for double ones. */
static bool parse(const char *json, uint64_t data_size, struct safetensors *file)
{
	size_t size = safetensors_prefix_size + strlen(json);
	uint8_t *header = exactly(size);
	little_store(header, strlen(json), safetensors_prefix_size);
	for (size_t i = 0; json[i]; i++)
		header[safetensors_prefix_size + i] = json[i] == '\'' ? '"' : json[i];
	bool parsed = safetensors_parse(header, size, size + data_size, file, &problem);
	free(header);
	return parsed;
}

static void assert_says(const char *cause)
{
	if (!strstr(problem.text, cause))
		fail_msg("expected '%s' in '%s'", cause, problem.text);
}

static void tensors_come_in_order_of_offset_and_are_found_by_name(void **state)
{
	(void)state;
	static const char json[] = "{ 'z\\u00e9\\'}' : {'data_offsets':[13, 17],\r\n"
				   "'shape':[],'dtype':'F32','new':[{}]},"
				   "'__metadata__':{'a':'}\\\\','b':'{'},"
				   "'empty':{'dtype':'I64','shape':[3,0],'data_offsets':[1,1]},"
				   "'a':{'dtype':'BF16','shape':[2,3],'data_offsets':[1,13]},"
				   "'':{'dtype':'F4','shape':[2],'data_offsets':[0,1]}}    ";
	uint64_t start = safetensors_prefix_size + strlen(json);
	struct safetensors file;
	assert_true(parse(json, 17, &file));
	static const char *const names[] = {"", "empty", "a", "z\xc3\xa9\"}"};
	assert_int_equal(file.count, COUNT_OF(names));
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_ptr_equal(safetensors_find(&file, str_from(names[i])), &file.tensors[i]);
	assert_null(safetensors_find(&file, STR("__metadata__")));
	assert_string_equal(file.metadata.data, "{\"a\":\"}\\\\\",\"b\":\"{\"}");

	const struct safetensors_tensor *a = &file.tensors[2];
	assert_string_equal(a->dtype->name, "BF16");
	assert_true(a->rank == 2 && a->shape[0] == 2 && a->shape[1] == 3);
	assert_true(a->offset == start + 1 && a->size == 12);
	assert_true(file.tensors[3].rank == 0 && file.tensors[3].size == 4);

	struct tensor_layout layout = safetensors_layout(&file, start, 17);
	assert_true(layout.kind == TENSOR_BF16 && layout.phase == 1);
	layout = safetensors_layout(&file, start + 11, 100);
	assert_true(layout.kind == TENSOR_FP32 && layout.phase == 2);
	assert_int_equal(safetensors_layout(&file, 0, start).kind, TENSOR_RAW);
	assert_int_equal(safetensors_layout(&file, start + 17, 5).kind, TENSOR_RAW);
	safetensors_free(&file);

	assert_true(parse("{'__metadata__':null}", 0, &file));
	assert_null(safetensors_find(&file, STR("a")));
	safetensors_free(&file);
}

static void a_damaged_header_is_refused_with_its_cause(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{"{" ENTRY("a", "U8", "4", "0,4") "," ENTRY("b", "U8", "2", "3,5") "}",
	         "\"b\" overlaps"},
		{"{" ENTRY("a", "U8", "1", "0,1") "," ENTRY("a", "U8", "1", "1,2") "}", "twice"},
		{"{" ENTRY("a", "U8", "9", "0,9") "}", "beyond the end"},
		{"{" ENTRY("a", "F16", "3", "0,4") "}", "do not fit its shape"},
		{"{" ENTRY("a", "U8", "4294967296,4294967296", "0,0") "}", "overflows"},
		{"{" ENTRY("a", "U8", "0,4294967296,4294967296", "0,0") "}", "overflows"},
		{"{" ENTRY("a", "U8", "18446744073709551617", "0,1") "}", "JSON object"},
		{"{" ENTRY("a", "U8", "-1", "0,1") "}", "whole numbers"},
		{"{" ENTRY("a", "U8", "1.0", "0,1") "}", "whole numbers"},
		{"{" ENTRY("a", "F4", "3", "0,1") "}", "within a byte"},
		{"{" ENTRY("a", "U8", "1", "1,0") "}", "no start and end"},
		{"{" ENTRY("a", "U8", "1", "0,1,2") "}", "no start and end"},
		{"{" ENTRY("a\\u001b\\u009b", "F\\n", "1", "0,1") "}",
	         "\"a???\" has the unknown dtype \"F?\""},
		{"{" ENTRY("a\\u0000", "U8", "1", "0,1") "}", "expected a name"},
		{"{" ENTRY("\xff", "U8", "1", "0,1") "}", "expected a name"},
		{"{" ENTRY("a", "U8", "1", "0,1") ",}", "expected a name"},
		{"{" ENTRY("a", "U8", "1", "0,1"), "expected a comma"},
		{"{'a':{}}", "no dtype"},
		{"{'a':{'dtype':'U8'}}", "no shape"},
		{"{'a':{'a':[[[[[[[[[]]]]]]]]]}}", "JSON object"},
		{"{'a' 1}", "expected a colon at byte 13"},
		{"{'__metadata__':{'a':'}}", "metadata"},
		{"{}x", "only spaces"},
		{"[]", "no safetensors file"},
	};
	struct safetensors file;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_false(parse(cases[i][0], 8, &file));
		assert_says(cases[i][1]);
	}
}

static void a_length_is_checked_before_anything_is_read(void **state)
{
	(void)state;
	uint64_t size;
	struct safetensors file;
	assert_true(safetensors_header_size("\x10\0\0\0\0\0\0\0{", 9, 24, &size, &problem));
	assert_int_equal(size, 24);
	assert_false(safetensors_parse("\x10\0\0\0\0\0\0\0{", 9, 24, &file, &problem));
	assert_says("only a part");
	assert_false(safetensors_header_size("\x10\0\0\0\0\0\0\0", 8, 23, &size, &problem));
	assert_says("beyond the end");
	assert_false(safetensors_header_size("\xff\xff\xff\xff\xff\xff\xff\xff", 8, TIB, &size,
	                                     &problem));
	assert_says("the limit is 100000000");
	assert_false(safetensors_header_size("\x10", 1, 1, &size, &problem));
	assert_says("too short");
}

static void many_tensors_and_long_metadata_are_read(void **state)
{
	(void)state;
	enum {
		count = 5000
	};
	struct text json = {0};
	text_printf(&json, "{'__metadata__':{'picture':'%*s'}", 1000000, "");
	for (int i = count; i--;)
		text_printf(&json, "," ENTRY("%d", "U8", "", "%d,%d"), i, i, i + 1);
	text_append_char(&json, '}');
	struct safetensors file;
	assert_true(parse(json.data, count, &file));
	assert_int_equal(file.count, count);
	assert_ptr_equal(safetensors_find(&file, STR("4321")), &file.tensors[4321]);
	safetensors_free(&file);
	text_free(&json);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tensors_come_in_order_of_offset_and_are_found_by_name),
		cmocka_unit_test(a_damaged_header_is_refused_with_its_cause),
		cmocka_unit_test(a_length_is_checked_before_anything_is_read),
		cmocka_unit_test(many_tensors_and_long_metadata_are_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
