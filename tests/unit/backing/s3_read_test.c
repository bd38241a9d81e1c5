/* Settings, probes, reads and listings of the S3 back end. */
#include "backing/s3_rig.h"

#define V1 "ETag: \"v1\"\r\n"
#define KEY(name) "<Contents><Key>" name "</Key><ETag>\"v\"</ETag><Size>1</Size></Contents>"
#define FOLDER(name) "<CommonPrefixes><Prefix>" name "</Prefix></CommonPrefixes>"
#define MORE(token)                                                                                \
	"<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"
#define LISTING(content)                                                                           \
	"<ListBucketResult><EncodingType>url</EncodingType>" content "</ListBucketResult>"

static struct {
	unsigned begins;
	struct backing_object object;
	char bytes[16];
} got;

static enum status note_object(void *context, const struct backing_object *object)
{
	(void)context;
	got.begins++;
	got.object = *object;
	return STATUS_OK;
}

static enum status note_bytes(void *context, const void *data, size_t size)
{
	(void)context;
	if (strlen(got.bytes) + size >= sizeof(got.bytes))
		return STATUS_NO_SPACE;
	strncat(got.bytes, data, size);
	return STATUS_OK;
}

static enum status get(uint64_t offset, uint64_t size, const char *version)
{
	memset(&got, 0, sizeof(got));
	return backing_get(rig.backing, &rig.call, STR("k"),
	                   (struct backing_range){offset, size, str_from(version)},
	                   &(struct backing_sink){note_object, note_bytes});
}

static enum status head(void)
{
	return backing_head(rig.backing, &rig.call, STR("k"), &got.object);
}

static void check_refused(struct backing_config config, const char *words)
{
	assert_null(backing_open(&config, &rig.call.problem));
	assert_contains(rig.call.problem.text, words);
	assert_null(strstr(rig.call.problem.text, "hush"));
}

static void malformed_settings_are_named_and_secrets_are_not(void **state)
{
	(void)state;
	check_refused(rig_config("https://a:hush@host/b"), "goes in endpoint");
	check_refused(rig_config("s3://a:hush@host/b"), "s3://BUCKET");
	check_refused(rig_config("s3://"), "s3://BUCKET");
	check_refused(rig_config("s3://b/../c"), "prefix");
	struct backing_config config = rig_config("s3://b");
	config.secret_key = STR("hush\nhush");
	check_refused(config, "secret-key holds");
	config.access_key = STR(" ");
	check_refused(config, "needs access-key");
	config.endpoint = STR_NONE;
	check_refused(config, "needs endpoint");
}

static void url_reads_as_people_type_it(void **state)
{
	(void)state;
	static const char *const urls[] = {"s3://b/p", " S3://b/p//\r\n"};
	for (size_t i = 0; i < COUNT_OF(urls); i++) {
		rig_reopen(urls[i], "");
		answer(200, V1, "");
		assert_int_equal(head(), STATUS_OK);
		assert_contains(request(i), "HEAD /b/p/k HTTP");
		assert_contains(request(i), " stoker-node/0000000000000abc\r\n");
		assert_contains(request(i), "/us-east-1/s3/");
	}
}

static void key_that_could_hit_a_neighbour_is_never_sent(void **state)
{
	rig_reopen("s3://b", "s3");
	static const char *const keys[] = {"/x", "a//b", "a/../b", "./a", "a/.", "\xff"};
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		struct str key = str_from(keys[i]);
		struct backing_condition none = {0};
		assert_int_equal(backing_head(rig.backing, &rig.call, key, &got.object),
		                 STATUS_NOT_FOUND);
		assert_int_equal(backing_put(rig.backing, &rig.call, key, &got.object, NULL, none),
		                 STATUS_REFUSED);
		assert_int_equal(backing_delete(rig.backing, &rig.call, key, none), STATUS_OK);
	}
	assert_null(backing_check_key(rig.backing, STR("a/..b/")));
	assert_int_equal(fake_request_count(*state), 0);
}

static void probe_finds_garage_and_its_limits(void **state)
{
	(void)state;
	answer(200, "", EMPTY_LISTING);
	answer(404, "", "<Error><Code>NoSuchKey</Code><Region>us-east-1</Region></Error>");
	answer(200, "",
	       "<InitiateMultipartUploadResult><UploadId>u</UploadId></"
	       "InitiateMultipartUploadResult>");
	answer(204, "", "");
	struct backing_traits traits;
	assert_int_equal(backing_probe(rig.backing, &rig.call, true, &traits), STATUS_OK);
	assert_contains(request(3), "DELETE /b/p/.stoker-probe-");
	rig_reopen("s3://b/p", traits.text);
	struct str key = arena_printf(&rig.call.arena, "%0478d", 0);
	assert_contains(backing_check_key(rig.backing, key), "479");
	assert_null(backing_check_key(rig.backing, str_skip(key, 1)));
	assert_null(backing_check_key(rig.backing, STR("a//b")));
}

static void probe_names_the_wrong_setting(void **state)
{
	(void)state;
	static const struct {
		unsigned status;
		const char *headers, *body, *words;
	} cases[] = {
		{400, "", "<Error><Code>X</Code><Region>garage</Region></Error>", "region=garage"},
		{301, "x-amz-bucket-region: eu\r\n", ERROR("PermanentRedirect"), "region=eu"},
		{403, "", ERROR("SignatureDoesNotMatch"), "secret-key is wrong"},
		{403, "", ERROR("InvalidAccessKeyId"), "know this access-key"},
		{403, "", ERROR("AccessDenied"), "may not list"},
		{404, "", ERROR("NoSuchBucket"), "does not exist"},
		{508, "", ERROR("LoopDetected"), "this same server"},
		{200, "", "<html/>", "check endpoint"},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct backing_traits traits;
		answer(cases[i].status, cases[i].headers, cases[i].body);
		assert_int_equal(backing_probe(rig.backing, &rig.call, true, &traits),
		                 STATUS_UNAVAILABLE);
		assert_contains(rig.call.problem.text, cases[i].words);
	}
}

static void only_a_404_about_the_key_is_not_found(void **state)
{
	answer(404, "", "");
	answer(404, "", ERROR("NoSuchKey"));
	assert_int_equal(head(), STATUS_NOT_FOUND);
	answer(404, "", ERROR("NoSuchKey"));
	assert_int_equal(head(), STATUS_NOT_FOUND);
	assert_int_equal(fake_request_count(*state), 3); /* a run of misses costs one each */

	answer(404, "", ERROR("NoSuchBucket"));
	assert_int_equal(head(), STATUS_UNAVAILABLE);
	for (int i = 0; i < 3; i++)
		answer(404, "", i ? "a proxy has no such route" : "");
	assert_int_equal(head(), STATUS_UNAVAILABLE);
}

static void failure_is_the_keys_only_while_the_store_answers(void **state)
{
	(void)state;
	answer(403, "", ERROR("AccessDenied"));
	answer(200, "", EMPTY_LISTING);
	assert_int_equal(get(0, 1, NULL), STATUS_REFUSED);
	assert_contains(rig.call.problem.text, "GET /b/p/k: AccessDenied");
	answer(403, "", ERROR("AccessDenied"));
	answer(403, "", ERROR("AccessDenied"));
	assert_int_equal(get(0, 1, NULL), STATUS_UNAVAILABLE);
	for (int i = 0; i < 3; i++)
		answer(503, "", ERROR("ServiceUnavailable"));
	answer(200, "", EMPTY_LISTING);
	assert_int_equal(get(0, 1, NULL), STATUS_REFUSED);
}

static void break_off_after_two_bytes(void)
{
	fake_answer_raw(rig.fake, "HTTP/1.1 206 X\r\n" V1
	                          "Content-Range: bytes 1-5/6\r\nContent-Length: 5\r\n\r\nbc");
}

static void broken_read_goes_on_with_the_same_version(void **state)
{
	(void)state;
	break_off_after_two_bytes();
	answer(206, V1 "Content-Range: bytes 3-5/6\r\n", "def");
	assert_int_equal(get(1, UINT64_MAX, NULL), STATUS_OK);
	assert_string_equal(got.bytes, "bcdef");
	assert_true(got.begins == 1 && got.object.size == 6);
	assert_contains(request(1), "range: bytes=3-5\r\n");
	assert_contains(request(1), "if-match: \"v1\"\r\n");

	break_off_after_two_bytes();
	answer(206, "ETag: \"v2\"\r\nContent-Range: bytes 3-5/6\r\n", "XYZ");
	assert_int_equal(get(1, 5, NULL), STATUS_CHANGED);
	assert_string_equal(got.bytes, "bc");
	break_off_after_two_bytes();
	answer(404, "", ERROR("NoSuchKey"));
	assert_int_equal(get(1, 5, NULL), STATUS_CHANGED);
}

static void bytes_from_another_place_never_reach_the_sink(void **state)
{
	(void)state;
	answer(200, V1, "abcdef");
	answer(200, "", EMPTY_LISTING);
	assert_int_equal(get(2, 2, NULL), STATUS_REFUSED);
	assert_int_equal(got.begins, 0);
	answer(200, V1, "abcdef");
	assert_int_equal(get(0, 2, NULL), STATUS_OK);
	assert_string_equal(got.bytes, "ab");
	answer(200, V1, "more than the sink has room for");
	assert_int_equal(get(0, 99, NULL), STATUS_NO_SPACE);
}

static void empty_object_has_an_empty_range(void **state)
{
	(void)state;
	answer(416, "", ERROR("InvalidRange"));
	answer(200, V1, "");
	assert_int_equal(get(0, MIB, "v1"), STATUS_OK);
	assert_true(got.begins == 1 && got.object.size == 0);
	answer(416, "", ERROR("InvalidRange"));
	answer(200, V1, "");
	assert_int_equal(get(0, MIB, "v0"), STATUS_CHANGED);
}

static bool once_it_was_asked(void *fake)
{
	return fake_request_count(fake) > 0;
}

static void cancelled_call_leaves_a_silent_store(void **state)
{
	fake_answer_raw(*state, FAKE_SILENCE);
	rig.call = (struct backing_call){once_it_was_asked, *state, .patient = true};
	assert_int_equal(get(0, 1, NULL), STATUS_UNAVAILABLE);
	assert_contains(rig.call.problem.text, "cancelled");
}

static struct backing_page list(const char *prefix, const char *after, size_t limit)
{
	struct backing_listing listing = {str_from(prefix), STR("/"), str_from(after), limit};
	struct backing_page page;
	assert_int_equal(backing_list(rig.backing, &rig.call, &listing, &page), STATUS_OK);
	return page;
}

static void listing_is_merged_and_begins_exactly_after(void **state)
{
	(void)state;
	answer(200, "", LISTING(FOLDER("p/a/") MORE("t1")));
	answer(200, "", LISTING(MORE("t2")));
	answer(200, "", LISTING(KEY("p/b%FF") KEY("p/c+d") KEY("p/e") FOLDER("p/b/")));
	struct backing_page page = list("", "a/x", 2);
	assert_true(page.count == 2 && page.truncated);
	assert_str(page.entries[0].key, "b/");
	assert_int_equal(page.entries[0].version.size, 0);
	assert_str(page.entries[1].key, "c d");
	assert_str(page.entries[1].version, "v");
	assert_contains(request(0), "start-after=p%2Fa%2Fx");
	assert_contains(request(2), "continuation-token=t2");

	answer(200, "", LISTING(KEY("p/")));
	page = list("", "", 9);
	assert_true(!page.count && !page.truncated);
}

static void start_outside_the_prefix_is_never_sent(void **state)
{
	answer(200, "", LISTING(KEY("p/m")));
	assert_int_equal(list("m", "a", 9).count, 1);
	assert_null(strstr(request(0), "start-after"));
	assert_int_equal(list("m", "n", 9).count, 0);
	assert_int_equal(fake_request_count(*state), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(malformed_settings_are_named_and_secrets_are_not),
		rig_test(url_reads_as_people_type_it),
		rig_test(key_that_could_hit_a_neighbour_is_never_sent),
		rig_test(probe_finds_garage_and_its_limits),
		rig_test(probe_names_the_wrong_setting),
		rig_test(only_a_404_about_the_key_is_not_found),
		rig_test(failure_is_the_keys_only_while_the_store_answers),
		rig_test(broken_read_goes_on_with_the_same_version),
		rig_test(bytes_from_another_place_never_reach_the_sink),
		rig_test(empty_object_has_an_empty_range),
		rig_test(cancelled_call_leaves_a_silent_store),
		rig_test(listing_is_merged_and_begins_exactly_after),
		rig_test(start_outside_the_prefix_is_never_sent),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
