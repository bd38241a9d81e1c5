#include "codec/tar.h"

#include <stdlib.h>

#include "unit.h"

static void a_pax_record_counts_its_own_length(void **state)
{
	(void)state;
	char name[tar_name_size_max], head[tar_head_size_max];
	memset(name, 'n', sizeof(name));
	for (size_t size = 101; size <= sizeof(name); size++) {
		struct tar_entry entry = {STR(""), {name, size}};
		assert_true(tar_head_size(&entry) <= sizeof(head));
		tar_write_head(&entry, head);
		char *record = head + tar_block_size, *rest;
		size_t length = strtoul(record, &rest, 10);
		assert_int_equal(length, strtoul(head + 124, NULL, 8));
		assert_int_equal(length, (size_t)(rest - record) + strlen(" path=") + size + 1);
		assert_int_equal(record[length - 1], '\n');
	}
}

static void a_size_past_the_octal_field_goes_in_a_record(void **state)
{
	(void)state;
	char head[tar_head_size_max];
	assert_int_equal(tar_head_size(&(struct tar_entry){STR(""), STR("a"), 8 * GIB - 1}), 512);
	struct tar_entry entry = {STR(""), STR("a"), 8 * GIB};
	assert_int_equal(tar_head_size(&entry), 1536);
	tar_write_head(&entry, head);
	assert_string_equal(head + tar_block_size, "19 size=8589934592\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pax_record_counts_its_own_length),
		cmocka_unit_test(a_size_past_the_octal_field_goes_in_a_record),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
