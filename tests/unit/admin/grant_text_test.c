#include "unit.h"

#include "admin/grant_text.h"

static void grants_read_as_people_type_them(void **state)
{
	(void)state;
	static const char *const examples[][2] = {
		{"data:r", "data:r"},
		{" data : RW\r\n", "data:rw"},
		{"data/:ro", "data:r"},
		{"s3://data/runs/7/:rw", "data/runs/7/:rw"},
		{"data/runs/*:r", "data/runs/:r"},
		{"data/*:r", "data:r"},
		{"*:rw", "*:rw"},
		{"*/public/:r", "*/public/:r"},
		{"data/12:30 Run:r", "data/12:30 Run:r"},
	};
	struct arena arena = {0};
	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		struct grant grant;
		struct problem problem;
		assert_true(grant_parse(str_from(examples[i][0]), &grant, &problem));
		assert_string_equal(grant_format(&grant, &arena).data, examples[i][1]);
	}
	arena_clear(&arena);
}

static void a_doubtful_grant_is_refused_and_not_guessed(void **state)
{
	(void)state;
	static const char *const texts[] = {
		NULL,
		"",
		"data",
		"data:",
		"data:w",
		"data:rwx",
		":r",
		"/a:r",
		"Data:r",
		"ab:r",
		"da*:r",
		"s3://data",
		"data/*.pt:r",
		"data/run*:r",
		"data/\xff:r",
		"aaa:r,bbb:r",
		"aaa/x:r,bbb:rw",
		"aaa/x:rw bbb:rw",
	};
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		struct grant grant;
		struct problem problem;
		if (grant_parse(str_from(texts[i]), &grant, &problem))
			fail_msg("%s was accepted", texts[i]);
		assert_non_null(strstr(problem.text, "bad grant"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(grants_read_as_people_type_them),
		cmocka_unit_test(a_doubtful_grant_is_refused_and_not_guessed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
