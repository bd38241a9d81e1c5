#include "unit.h"

#include "auth/scratch.h"
#include "base/text.h"
#include "cli/settings.h"

static struct settings settings;
static struct problem problem;

static bool parse(struct scratch *scratch, struct str content)
{
	settings = (struct settings){0};
	return settings_parse_file(content, "/etc/s.ini", &scratch->arena, &settings, &problem);
}

static bool load(struct scratch *scratch, char **argv, char **environment)
{
	int argc = 0;
	while (argv[argc])
		argc++;
	return settings_load(argc, argv, environment, &scratch->arena, &settings, &problem);
}

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define NO_VARIABLES ((char *[]){NULL})

static void a_file_as_people_type_it_reads_like_a_clean_one(void **state)
{
	static const char *const contents[] = {
		"drives = /a, /b\nmemory = 1536MiB\ntls-cert = /c d\n",
		"\ufeffdrives = /a, /b\r\n\r\nmemory = 1.5 GiB\r\ntls-cert = /c d",
		"drive=/a\rdrive=/b\rmemory=1536m\rtls_cert=/c d\r",
		"[Serve]\n\tDRIVES : /a,/b,\n\t  Memory:\t1.5g  \n  TLS Cert = '/c d'\n",
		"# a\n; b\ndrives=/a,/b # both\nmemory=1.5Gi ; lots\ntls-cert='/c d'# it's",
		"drives = [\"/a\", '/b']\nmemory = \"1.5Gi\"\n\"tlsCert\" = \"/c d\"\n",
		"export STOKER_DRIVES='/a,/b'\nSTOKER_MEMORY=1536M\n--tls-cert=/c d\n",
		"drives\u00a0= /a, /b\nmemory = 1.5\u00a0GiB\u200b\ntls-cert = \u201c/c d\u201d\n",
		"---\ndrives: [/a, /b]\nmemory: 1536MiB\ntls_cert: /c d\n",
	};
	for (size_t i = 0; i < COUNT_OF(contents); i++) {
		if (!parse(*state, str_from(contents[i])))
			fail_msg("%zu: %s", i, problem.text);
		assert_int_equal(settings.drives.count, 2);
		assert_string_equal(settings.drives.items[0], "/a");
		assert_string_equal(settings.drives.items[1], "/b");
		assert_int_equal(settings.memory_bytes, 1536 * MIB);
		assert_string_equal(settings.tls_certificate, "/c d");
	}
}

static void utf16_with_a_mark_is_text(void **state)
{
	assert_true(parse(*state, STR("\xff\xfej\0s\0o\0n\0=\0y\0e\0s\0\r\0\n\0")));
	assert_true(settings.json);
	assert_true(parse(*state, STR("\xfe\xff\0j\0s\0o\0n\0=\0o\0n")));
	assert_true(settings.json);
	assert_false(parse(*state, STR("j\0s\0o\0n\0=\0o\0n\0")));
	assert_contains(problem.text, "UTF-8");
}

static void a_long_line_is_read_whole(void **state)
{
	struct text content = {0};
	text_printf(&content, "# %5000s io = epoll\ndrives = /0", "");
	for (int i = 1; i < 64; i++)
		text_printf(&content, ", /%0100d", i);
	assert_true(parse(*state, text_str(&content)));
	assert_int_equal(settings.io, RUNTIME_BACKEND_AUTO);
	assert_int_equal(settings.drives.count, 64);
	assert_int_equal(strlen(settings.drives.items[63]), 101);
	text_printf(&content, "\nthread = 2\n");
	assert_false(parse(*state, text_str(&content)));
	assert_contains(problem.text, "line 3:");
	text_free(&content);
}

static void paths_start_from_the_file_and_keep_their_punctuation(void **state)
{
	setenv("HOME", "/home/me", 1);
	assert_true(parse(*state, STR("drives = data, ~/nvme, \"/a,b ;c #d\", /it's#1\n")));
	assert_int_equal(settings.drives.count, 4);
	assert_string_equal(settings.drives.items[0], "/etc/data");
	assert_string_equal(settings.drives.items[1], "/home/me/nvme");
	assert_string_equal(settings.drives.items[2], "/a,b ;c #d");
	assert_string_equal(settings.drives.items[3], "/it's#1");
}

static void a_mistake_in_the_file_names_its_line_and_cause(void **state)
{
	static const char *const examples[][2] = {
		{"\n# c\r\nmemroy = 1g\n", "/etc/s.ini, line 3: unknown setting \"memroy\"; the "
	                                   "nearest known one is \"memory\""},
		{"max_memory = 1g", "nearest known one is \"memory\""},
		{"cert = x", "nearest known one is \"tls-cert\""},
		{"io = epoll\njson\n", "line 2: expected NAME = VALUE"},
		{"json\nmemroy = 1\n", "line 1: expected NAME = VALUE"},
		{"[serve\n", "line 1: expected"},
		{"[tls]\ncert = x\n", "line 2: unknown section [tls]"},
		{"io = epoll\nIO = uring\n", "line 2: io is already set on line 1"},
		{"memory =  # later\n", "line 1: memory needs a value"},
		{"memory = 512\n", "a bare number counts bytes"},
		{"memory = 1,5 GB\n", "expected a size"},
		{"memory = \"1g\n", "quotes"},
		{"threads = 0", "from 1 to 256"},
		{"threads = 257", "from 1 to 256"},
		{"listen = 9000", "HOST:PORT"},
		{"listen = ::1:9000", "[::1]:9000"},
		{"listen = a:65536", "HOST:PORT"},
		{"domain = http://s3.test", "no scheme"},
		{"idle-timeout = 0", "from 1ms"},
		{"drives = /a /b", "commas"},
		{"drives = /a:/b", "commas"},
		{"drives = [\"/a,/b\"]", "commas"},
		{"drives = /a,,/b", "commas"},
		{"config = other.ini", "cannot name another"},
	};
	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		assert_false(parse(*state, str_from(examples[i][0])));
		assert_contains(problem.text, examples[i][1]);
	}
}

static void a_misplaced_secret_is_not_repeated(void **state)
{
	static const char *const contents[] = {"secret_key = hunter2", "hunter2", "token: hunter2",
	                                       "export AWS_SECRET_ACCESS_KEY=hunter2",
	                                       "password hunter2=="};
	for (size_t i = 0; i < COUNT_OF(contents); i++) {
		assert_false(parse(*state, str_from(contents[i])));
		assert_null(strstr(problem.text, "hunter2"));
	}
}

static void flags_beat_the_environment_which_beats_the_file(void **state)
{
	struct scratch *scratch = *state;
	const char *path = scratch_write(scratch, "s.ini",
	                                 "drives = /f\nthreads = 1\nmemory = 1g\nio = epoll\n");
	char *config = (char *)arena_printf(&scratch->arena, "STOKER_CONFIG=%s", path).data;
	char **environment = WORDS(config, "STOKER_THREADS=2", "STOKER_MEMORY='2g'\r",
	                           "STOKER_DRIVES=/e", "STOKER_IO=", "STOKER_PORT=tcp://x:1");
	assert_true(load(scratch, WORDS("serve", "--threads=3"), environment));
	assert_int_equal(settings.threads, 3);
	assert_int_equal(settings.memory_bytes, 2 * GIB);
	assert_int_equal(settings.io, RUNTIME_BACKEND_EPOLL);
	assert_int_equal(settings.drives.count, 1);
	assert_string_equal(settings.drives.items[0], "/e");

	assert_true(load(scratch, WORDS("serve", "a, b", "--io", "auto", "--", "-c"), environment));
	assert_int_equal(settings.io, RUNTIME_BACKEND_AUTO);
	assert_int_equal(settings.drives.count, 2);
	assert_string_equal(settings.drives.items[0], "a, b");
	assert_string_equal(settings.drives.items[1], "-c");
}

static void every_flag_reaches_its_field(void **state)
{
	assert_true(
		load(*state,
	             WORDS("serve", "d", "--listen", "[::]:0", "--disk", "2 TB", "--domain",
	                   "*.S3.Example.com.", "--tls_cert", "c", "--TLS-KEY=k", "--idle-timeout",
	                   "2min", "--stall-timeout", "3", "--stop-timeout", "250ms", "--json"),
	             NO_VARIABLES));
	assert_string_equal(settings.listen, "[::]:0");
	assert_int_equal(settings.disk_bytes, 2000000000000);
	assert_string_equal(settings.domain, "s3.example.com");
	assert_string_equal(settings.tls_certificate, "c");
	assert_string_equal(settings.tls_key, "k");
	assert_int_equal(settings.idle_timeout_ms, 120000);
	assert_int_equal(settings.stall_timeout_ms, 3000);
	assert_int_equal(settings.stop_timeout_ms, 250);
	assert_true(settings.json);
}

static void a_mistake_in_the_flags_never_becomes_a_drive(void **state)
{
	const struct {
		char **argv;
		const char *cause;
	} examples[] = {
		{WORDS("serve"), "name a folder"},
		{WORDS("serve", ""), "empty"},
		{WORDS("serve", "d", "--memory"), "--memory needs a value"},
		{WORDS("serve", "d", "--memory", "--json"), "--memory needs a value"},
		{WORDS("serve", "d", "--memory", "4000000000", "GB"), "4000000000GB"},
		{WORDS("serve", "d", "--idle-timeout", "5", "min"), "5min"},
		{WORDS("serve", "d", "--json", "false"), "--json=false"},
		{WORDS("serve", "d", "memory=1g"), "--memory=1g"},
		{WORDS("serve", "d", "\u2014memory", "1g"), "typographic dash"},
		{WORDS("serve", "d", "--lisen", "a:1"), "nearest known one is --listen"},
		{WORDS("serve", "d", "--tls-key", "k"), "both"},
	};
	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		assert_false(load(*state, examples[i].argv, NO_VARIABLES));
		assert_contains(problem.text, examples[i].cause);
	}
}

static void any_bytes_give_settings_or_a_reason(void **state)
{
	static const char *const pieces[] = {
		"drives", "memory", "listen", "domain", "json", "=", "=",        ":",       " ",
		"\n",     "\r",     "\"",     "'",      "#",    ";", "[",        "]",       ",",
		"/a",     "~",      "1",      "g",      ".",    "*", "\xff\xfe", "\xe2\x80"};
	for (uint64_t seed = 1; seed <= 20000; seed++) {
		struct text content = {0};
		text_printf(&content, "%s%s", pieces[seed % 5], seed % 7 ? "=" : "");
		for (uint64_t i = 0; i < seed % 11; i++)
			text_append(&content,
			            str_from(pieces[mix_u64(seed * 16 + i) % COUNT_OF(pieces)]));
		problem.text[0] = 0;
		if (!parse(*state, text_str(&content)))
			assert_contains(problem.text, "/etc/s.ini");
		text_free(&content);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(a_file_as_people_type_it_reads_like_a_clean_one),
		SCRATCH_TEST(utf16_with_a_mark_is_text),
		SCRATCH_TEST(a_long_line_is_read_whole),
		SCRATCH_TEST(paths_start_from_the_file_and_keep_their_punctuation),
		SCRATCH_TEST(a_mistake_in_the_file_names_its_line_and_cause),
		SCRATCH_TEST(a_misplaced_secret_is_not_repeated),
		SCRATCH_TEST(flags_beat_the_environment_which_beats_the_file),
		SCRATCH_TEST(every_flag_reaches_its_field),
		SCRATCH_TEST(a_mistake_in_the_flags_never_becomes_a_drive),
		SCRATCH_TEST(any_bytes_give_settings_or_a_reason),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
