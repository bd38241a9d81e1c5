#include <stdlib.h>

#include "s3client/fake_server.h"

static const struct s3client_name name = {STR_INIT("b"), STR_INIT("k")};

static bool count_bytes(void *context, uint64_t offset, const void *data, size_t size)
{
	(void)offset, (void)data;
	*(size_t *)context += size;
	return true;
}

static void sink_gets_the_range_or_nothing(void **state)
{
	struct fake *fake = *state;
	size_t taken = 0;
	struct s3client_sink sink = {count_bytes, &taken};
	struct s3client_range range = {2, 3, STR("\"e\"")};
	fake_answer(fake, 200, "", "012");
	fake_answer(fake, 206, "Content-Range: bytes 3-5/10\r\n", "345");
	fake_answer(fake, 206, "Content-Range: bytes 2-4/10\r\n", "");
	for (int i = 0; i < 3; i++) {
		assert_false(s3client_get(fake->client, name, range, sink));
		assert_contains(fake_error(fake), "asked for bytes=2-4");
	}
	assert_int_equal(taken, 0);

	fake_answer(fake, 206, "Content-Range: bytes 2-4/10\r\n", "234");
	assert_true(s3client_get(fake->client, name, range, sink));
	assert_int_equal(taken, 3);
	assert_contains(fake_request(fake, 3), "if-match: \"e\"\r\n");
}

static void range_without_a_sink_is_kept_in_memory(void **state)
{
	struct fake *fake = *state;
	struct s3client_range range = {2, 3};
	fake_answer(fake, 206, "Content-Range: bytes 2-4/10\r\n", "234");
	fake_answer(fake, 200, "", "012");
	assert_true(s3client_get(fake->client, name, range, (struct s3client_sink){0}));
	assert_str(s3client_answer(fake->client), "234");
	assert_false(s3client_get(fake->client, name, range, (struct s3client_sink){0}));
}

static void head_reads_size_time_and_etag(void **state)
{
	struct fake *fake = *state;
	struct s3client_object object;
	fake_answer_raw(fake, "HTTP/1.1 200 OK\r\nContent-Length: 5000000000\r\nETag: \"e\"\r\n"
	                      "Last-Modified: Thu, 01 Jan 1970 00:00:02 GMT\r\n\r\n");
	assert_true(s3client_head(fake->client, name, &object));
	assert_int_equal(object.size, 5000000000);
	assert_int_equal(object.modified_ms, 2000);
	assert_str(object.etag, "\"e\"");
}

static void empty_key_never_reaches_the_bucket(void **state)
{
	struct fake *fake = *state;
	assert_false(s3client_delete(fake->client, (struct s3client_name){STR("b"), STR("")}));
	assert_false(s3client_delete(fake->client, (struct s3client_name){STR("b")}));
	assert_false(s3client_delete_bucket(fake->client, STR("b/k")));
	assert_int_equal(fake_request_count(fake), 0);
}

static void listing_decodes_keys_and_goes_on_from_its_token(void **state)
{
	struct fake *fake = *state;
	struct s3client_listing listing = {STR("b"), .delimiter = STR("/")};
	struct s3client_page page;
	fake_answer(fake, 200, "",
	            "<ListBucketResult><Contents><Key>a+b%2B%01</Key><Size>7</Size></Contents>"
	            "<CommonPrefixes><Prefix>d%2F</Prefix></CommonPrefixes><IsTruncated>true"
	            "</IsTruncated><NextContinuationToken>t+1</NextContinuationToken>"
	            "<EncodingType>url</EncodingType></ListBucketResult>");
	fake_answer(
		fake, 200, "",
		"<ListBucketResult><Contents><Key>z+%41&amp;</Key></Contents></ListBucketResult>");
	assert_true(s3client_list(fake->client, &listing, &page));
	assert_int_equal(page.object_count, 1);
	assert_str(page.objects[0].key, "a b+\001");
	assert_int_equal(page.objects[0].size, 7);
	assert_str(page.prefixes[0], "d/");

	listing.token = page.next_token;
	assert_true(s3client_list(fake->client, &listing, &page));
	assert_contains(fake_request(fake, 1), "continuation-token=t%2B1");
	assert_str(page.objects[0].key, "z+%41&");
	assert_null(page.next_token.data);
}

static void wrong_listing_is_an_error_and_not_an_empty_page(void **state)
{
	struct fake *fake = *state;
	const char *bodies[] = {
		"",
		"<html>Welcome</html>",
		"<ListBucketResult><Contents><Key>a</Key>",
		"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
		"<!DOCTYPE x [<!ENTITY a 'b'>]><ListBucketResult/>",
	};
	for (size_t i = 0; i < COUNT_OF(bodies); i++) {
		struct s3client_page page;
		fake_answer(fake, 200, "", bodies[i]);
		assert_false(
			s3client_list(fake->client, &(struct s3client_listing){STR("b")}, &page));
		assert_contains(fake_error(fake), "not a valid ListBucketResult");
	}
}

static void buckets_are_made_in_the_region(void **state)
{
	struct fake *fake = *state;
	fake->config.region = "eu-north-1";
	fake_answer(fake, 200, "", "");
	assert_true(s3client_create_bucket(fake->client, STR("b")));
	assert_contains(fake_request(fake, 0), "<LocationConstraint>eu-north-1<");
}

static void batch_delete_names_the_key_that_stayed(void **state)
{
	struct fake *fake = *state;
	struct str keys[] = {STR("a<"), STR("b")};
	fake_answer(
		fake, 200, "",
		"<DeleteResult><Error><Key>b</Key><Code>AccessDenied</Code><Message>No</Message>"
		"</Error></DeleteResult>");
	assert_false(s3client_delete_many(fake->client, STR("b"), keys, 2));
	assert_string_equal(fake_error(fake), "POST /b: AccessDenied: 'b' was not deleted: No");
	assert_contains(fake_request(fake, 0), "<Key>a&lt;</Key>");
	assert_contains(fake_request(fake, 0), "content-md5: ");
}

static void copy_that_fails_inside_a_200_is_retried(void **state)
{
	struct fake *fake = *state;
	struct s3client_etag etag;
	fake_answer(fake, 200, "", " \n<Error><Code>InternalError</Code></Error>");
	fake_answer(fake, 200, "",
	            "<CopyObjectResult><ETag>&quot;e&quot;</ETag></CopyObjectResult>");
	assert_true(s3client_copy(fake->client, (struct s3client_name){STR("b"), STR("a ?")}, name,
	                          &etag));
	assert_string_equal(etag.text, "\"e\"");
	assert_contains(fake_request(fake, 1), "x-amz-copy-source: b/a%20%3F\r\n");
}

static void completion_lists_checksums_and_sees_a_late_error(void **state)
{
	struct fake *fake = *state;
	struct s3client_upload upload = {name, CHECKSUM_CRC32};
	struct s3client_body body = {3, "abc", .checksum = checksum_of(CHECKSUM_CRC32, "abc", 3)};
	struct s3client_part part;
	fake_answer(fake, 200, "",
	            "<InitiateMultipartUploadResult><UploadId>u/1</UploadId>"
	            "</InitiateMultipartUploadResult>");
	fake_answer(fake, 200, "ETag: p\r\n", "");
	fake_answer(fake, 200, "", "<Error><Code>InvalidPart</Code></Error>");
	assert_true(s3client_upload_begin(fake->client, &upload));
	assert_true(s3client_upload_part(fake->client, &upload, 1, &body, &part));
	assert_false(s3client_upload_complete(fake->client, &upload, &part, 1, NULL));

	assert_string_equal(s3client_error(fake->client)->code, "InvalidPart");
	assert_contains(fake_request(fake, 0), "x-amz-checksum-algorithm: CRC32\r\n");
	assert_contains(fake_request(fake, 1), "PUT /b/k?partNumber=1&uploadId=u%2F1 ");
	assert_contains(fake_request(fake, 2), "<ETag>p</ETag><ChecksumCRC32>NSRBwg==<");
	free(upload.id);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fake_test(sink_gets_the_range_or_nothing),
		fake_test(range_without_a_sink_is_kept_in_memory),
		fake_test(head_reads_size_time_and_etag),
		fake_test(empty_key_never_reaches_the_bucket),
		fake_test(listing_decodes_keys_and_goes_on_from_its_token),
		fake_test(wrong_listing_is_an_error_and_not_an_empty_page),
		fake_test(buckets_are_made_in_the_region),
		fake_test(batch_delete_names_the_key_that_stayed),
		fake_test(copy_that_fails_inside_a_200_is_retried),
		fake_test(completion_lists_checksums_and_sees_a_late_error),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
