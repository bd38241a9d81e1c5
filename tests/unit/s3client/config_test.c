#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "s3client/endpoint.h"
#include "s3client/fake_server.h"

static char home[] = "/tmp/stoker-config-test-XXXXXX";
static struct s3client_flags flags;
static struct s3client_config config;
static struct problem problem;

static int make_home(void **state)
{
	(void)state;
	return !mkdtemp(home) || chdir(home);
}

static int remove_home(void **state)
{
	(void)state;
	s3client_config_free(&config);
	unlink("config");
	unlink("credentials");
	return rmdir(home);
}

static int start_bare(void **state)
{
	(void)state;
	unlink("config");
	unlink("credentials");
	clearenv();
	setenv("HOME", home, 1);
	setenv("AWS_CONFIG_FILE", "~/config", 1);
	setenv("AWS_SHARED_CREDENTIALS_FILE", "~/credentials", 1);
	flags = (struct s3client_flags){0};
	s3client_set_local_finder(NULL);
	return 0;
}

static void write_file(const char *name, struct str content)
{
	FILE *file = fopen(name, "w");
	assert_int_equal(fwrite(content.data, 1, content.size, file), content.size);
	fclose(file);
}

static bool find(void)
{
	s3client_config_free(&config);
	return s3client_config_find(&flags, &config, &problem);
}

static void set_stoker_keys(void)
{
	setenv("STOKER_ACCESS_KEY", "root", 1);
	setenv("STOKER_SECRET_KEY", "root-secret", 1);
}

static void assert_found(const char *endpoint, const char *access_key)
{
	if (!find())
		fail_msg("%s", problem.text);
	assert_string_equal(config.endpoint, endpoint);
	assert_string_equal(config.access_key, access_key);
}

static void assert_refused(const char *words)
{
	assert_false(find());
	assert_contains(problem.text, words);
}

static void default_is_the_local_server_and_never_aws(void **state)
{
	(void)state;
	assert_refused("no keys for http://127.0.0.1:9000");
	write_file("credentials", STR("[default]\naws_access_key_id=A\naws_secret_access_key=S\n"
	                              "aws_session_token=T\nregion=eu-west-1"));
	assert_found(S3CLIENT_LOCAL_ENDPOINT, "A");
	set_stoker_keys();
	assert_found(S3CLIENT_LOCAL_ENDPOINT, "root");
	assert_null(config.session_token);
}

static void flags_outrank_variables_which_outrank_profiles(void **state)
{
	(void)state;
	set_stoker_keys();
	write_file("config", STR("[profile p]\nendpoint_url=http://localhost:1\nregion=r1\n"));
	write_file("credentials", STR("[p]\naws_access_key_id=P\naws_secret_access_key=S\n"));
	setenv("AWS_PROFILE", "p", 1);
	assert_found("http://localhost:1", "P");
	assert_string_equal(config.region, "r1");

	setenv("AWS_ENDPOINT_URL", "http://localhost:2", 1);
	setenv("AWS_ACCESS_KEY_ID", "E\r", 1);
	setenv("AWS_SECRET_ACCESS_KEY", "S", 1);
	setenv("AWS_REGION", "r2", 1);
	assert_found("http://localhost:2", "E");
	assert_string_equal(config.region, "r2");
	setenv("AWS_ENDPOINT_URL_S3", "http://localhost:3", 1);
	assert_found("http://localhost:3", "E");

	flags = (struct s3client_flags){"http://localhost:4", "r4", "p"};
	assert_found("http://localhost:4", "P");
	assert_string_equal(config.region, "r4");
}

static bool find_on_port_five(const char *endpoint, struct s3client_local *local,
                              struct problem *unused)
{
	(void)unused;
	if (!endpoint)
		*local = (struct s3client_local){"http://127.0.0.1:5", "local", "secret"};
	return true;
}

static void local_server_is_used_when_nothing_is_set(void **state)
{
	(void)state;
	s3client_set_local_finder(find_on_port_five);
	assert_found("http://127.0.0.1:5", "local");
	flags.endpoint = "localhost:6";
	assert_refused("no keys for http://localhost:6");
}

static void services_section_gives_the_endpoint_of_s3_alone(void **state)
{
	(void)state;
	set_stoker_keys();
	write_file("config", STR("[default]\nservices = s\nsts =\n  region = wrong\n"
	                         "[services s]\ns3 =\n  endpoint_url = http://localhost:1\n"
	                         "sqs =\n  endpoint_url = http://localhost:2\n"));
	assert_found("http://localhost:1", "root");
	assert_string_equal(config.region, "us-east-1");
}

static void files_are_read_as_people_type_them(void **state)
{
	(void)state;
	const struct str files[] = {
		STR("\xef\xbb\xbf[default]\r\naws_access_key_id = A\r\naws_secret_access_key = "
	            "s#/=\r\n"),
		STR("[default]\raws_access_key_id=A\raws_secret_access_key=s#/="),
		STR("# mine\n [ Default ] ; here\n\tAWS_ACCESS_KEY_ID : A # old: B\n"
	            "    AWS_Secret_Access_Key\t=\xc2\xa0s#/=  \n"),
		STR("[profile default]\naws_access_key_id = \"A\"\naws_secret_access_key = "
	            "'s#/='\n"),
		STR("[default]\naws_access_key_id = “A”\naws_secret_access_key = ‘s#/=’\n"),
		STR("[default]\nregion =\n  aws_access_key_id=A\n  aws_secret_access_key=s#/=\n"),
		STR("[default]\nexport AWS_ACCESS_KEY_ID=A\nexport AWS_SECRET_ACCESS_KEY=s#/=\n"),
		STR("[other]\nnonsense\n[default]\naws_access_key_id=A\naws_secret_access_key=s#/"
	            "=\n"
	            "[last]\naws_access_key_id=B\n"),
	};
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		write_file("credentials", files[i]);
		assert_found(S3CLIENT_LOCAL_ENDPOINT, "A");
		assert_string_equal(config.secret_key, "s#/=");
	}
}

static void utf16_and_long_tokens_are_read(void **state)
{
	(void)state;
	struct text plain = {0}, wide = {0};
	text_printf(&plain,
	            "[default]\r\naws_access_key_id=A\r\naws_secret_access_key=S\r\n"
	            "aws_session_token=%02000d\r\n",
	            7);
	text_append(&wide, STR("\xff\xfe"));
	for (size_t i = 0; i < plain.size; i++)
		text_append(&wide, (struct str){(char[]){plain.data[i], 0}, 2});
	write_file("credentials", text_str(&wide));
	assert_found(S3CLIENT_LOCAL_ENDPOINT, "A");
	assert_int_equal(strlen(config.session_token), 2000);
	text_free(&plain);
	text_free(&wide);
}

static void mistakes_are_named_without_showing_a_secret(void **state)
{
	(void)state;
	write_file("credentials", STR("[default]\r\n\r\naws_secret_access_key hunter2\r\n"));
	assert_refused("credentials, line 3");
	assert_null(strstr(problem.text, "hunter2"));
	write_file("credentials", STR("[default\n"));
	assert_refused("line 1");
	unlink("credentials");

	flags.profile = "typo";
	assert_refused("no profile 'typo'");
	flags = (struct s3client_flags){.endpoint = "http://me:hunter2@localhost"};
	assert_refused("--endpoint must not hold");
	assert_null(strstr(problem.text, "hunter2"));
	flags = (struct s3client_flags){"https://localhost", .ca_bundle = "missing.pem"};
	setenv("AWS_ACCESS_KEY_ID", "A", 1);
	assert_refused("AWS_SECRET_ACCESS_KEY is not");
	setenv("AWS_SECRET_ACCESS_KEY", "S", 1);
	assert_refused("cannot read the CA bundle missing.pem");
}

static void endpoints_are_normalized_or_refused(void **state)
{
	(void)state;
	set_stoker_keys();
	const char *good[][2] = {
		{" HTTP://LocalHost:9000/ ", "http://localhost:9000"},
		{"127.0.0.1:9100", "http://127.0.0.1:9100"},
		{"[::1]:9000", "http://[::1]:9000"},
		{"https://store.invalid:443", "https://store.invalid"},
	};
	for (size_t i = 0; i < COUNT_OF(good); i++) {
		flags.endpoint = good[i][0];
		assert_found(good[i][1], "root");
	}
	const char *bad[] = {"store.invalid:9000",     "s3://bucket", "http://localhost/bucket",
	                     "http://localhost:99999", "http://",     "http://local host"};
	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		flags.endpoint = bad[i];
		assert_refused(bad[i]);
	}
	assert_true(endpoint_is_loopback("http://127.8.0.1"));
	assert_false(endpoint_is_loopback("http://127.0.0.1.invalid"));
}

#define bare_test(name) cmocka_unit_test_setup(name, start_bare)

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(default_is_the_local_server_and_never_aws),
		bare_test(flags_outrank_variables_which_outrank_profiles),
		bare_test(local_server_is_used_when_nothing_is_set),
		bare_test(services_section_gives_the_endpoint_of_s3_alone),
		bare_test(files_are_read_as_people_type_them),
		bare_test(utf16_and_long_tokens_are_read),
		bare_test(mistakes_are_named_without_showing_a_secret),
		bare_test(endpoints_are_normalized_or_refused),
	};
	return cmocka_run_group_tests(tests, make_home, remove_home);
}
