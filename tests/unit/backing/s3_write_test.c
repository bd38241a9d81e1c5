/* Puts and deletes of the S3 back end. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backing/s3.h"
#include "backing/s3_rig.h"
#include "base/pairs.h"
#include "telemetry/telemetry.h"

#define V1 "ETag: \"v1\"\r\n"
#define COMPLETED                                                                                  \
	"<CompleteMultipartUploadResult><ETag>\"v-2\"</ETag></CompleteMultipartUploadResult>"

static const uint64_t two_parts = 5 * MIB + 3;
static const struct backing_condition always, if_absent = {.absent = true};

static char data[5 * MIB + 3] = "abc";
static struct backing_object object;
static char journal[64]; /* each token, after the number of requests before it */
static enum status source_status;
static void (*before_part)(uint64_t offset);

static void *open_cursor(void *context, uint64_t offset, uint64_t size)
{
	(void)context;
	struct str *rest = must_calloc(1, sizeof(*rest));
	*rest = (struct str){data + offset, size};
	return rest;
}

static enum status next_bytes(void *cursor, struct str *bytes)
{
	struct str *rest = cursor;
	*bytes = str_head(*rest, 100000);
	*rest = str_skip(*rest, bytes->size);
	return source_status;
}

static enum status find_crc(void *context, uint64_t offset, uint64_t size, uint64_t *crc)
{
	(void)context;
	if (before_part)
		before_part(offset);
	*crc = crc_update(CRC_32, 0, data + offset, size);
	return STATUS_OK;
}

static enum status note_token(void *context, struct str token)
{
	(void)context;
	size_t used = strlen(journal);
	snprintf(journal + used, sizeof(journal) - used, "%zu:%.*s ", fake_request_count(rig.fake),
	         STR_ARG(token));
	return STATUS_OK;
}

static enum status put(uint64_t size, struct backing_condition condition)
{
	static const struct backing_source source = {open_cursor, next_bytes, free,
	                                             find_crc,    CRC_32,     note_token};
	knob_set(KNOB_UPLOAD_PART_BYTES, 5 * MIB);
	knob_set(KNOB_UPLOAD_CONCURRENCY, 1); /* the script has one order */
	object.size = size;
	journal[0] = 0;
	enum status status =
		backing_put(rig.backing, &rig.call, STR("k"), &object, &source, condition);
	object.tags = STR_NONE;
	source_status = STATUS_OK;
	before_part = NULL;
	return status;
}

static void answer_begin(void)
{
	answer(200, "",
	       "<InitiateMultipartUploadResult><UploadId>u</UploadId></"
	       "InitiateMultipartUploadResult>");
}

static void answer_up_to_complete(void)
{
	answer_begin();
	answer(200, V1, "");
	answer(200, V1, "");
}

static void retry_sends_the_same_bytes_with_their_crc(void **state)
{
	(void)state;
	answer(500, "", "");
	answer(200, V1, "");
	assert_int_equal(put(3, (struct backing_condition){.match = STR("v0")}), STATUS_OK);
	assert_str(object.version, "v1");
	assert_contains(request(1), "x-amz-checksum-crc32: NSRBwg==\r\n");
	assert_contains(request(1), "if-match: \"v0\"\r\n");
	assert_contains(request(1), "\r\n\r\nabc");
}

static void conditional_put_that_had_landed_succeeds(void **state)
{
	fake_answer_raw(*state, "");
	answer(412, "", ERROR("PreconditionFailed"));
	fake_answer_with_metadata(*state, 0, V1);
	assert_int_equal(put(3, if_absent), STATUS_OK);
	assert_str(object.version, "v1");

	/* The same bytes at the same time are still another writer's. */
	answer(412, "", ERROR("PreconditionFailed"));
	fake_answer_with_metadata(*state, 0, V1);
	assert_int_equal(put(3, if_absent), STATUS_CONDITION_FAILED);
}

static void stamp_gives_way_to_metadata_but_tags_are_never_lost(void **state)
{
	(void)state;
	answer(400, "", ERROR("MetadataTooLarge"));
	answer(200, "", EMPTY_LISTING);
	answer(200, V1, "");
	assert_int_equal(put(3, always), STATUS_OK);
	assert_contains(request(0), "x-amz-meta-stoker: 1;3;");
	assert_null(strstr(request(2), "x-amz-meta-stoker"));

	struct text tags = {0};
	pairs_append(&tags, STR("a"), STR("b"));
	object.tags = text_str(&tags);
	answer(400, "", ERROR("MetadataTooLarge"));
	answer(200, "", EMPTY_LISTING);
	assert_int_equal(put(3, always), STATUS_REFUSED);
	assert_contains(rig.call.problem.text, "tags");
	text_free(&tags);
}

static void upload_is_journalled_before_its_first_part(void **state)
{
	(void)state;
	answer_up_to_complete();
	answer(200, "", COMPLETED);
	assert_int_equal(put(two_parts, if_absent), STATUS_OK);
	assert_str(object.version, "v-2");
	assert_string_equal(journal, "1:u 4: ");
	assert_contains(request(0), "x-amz-meta-stoker: ");
	assert_contains(request(2), "Content-Length: 3\r\n");
	assert_contains(request(3), "if-none-match: *\r\n");
}

static void failed_source_aborts_the_upload(void **state)
{
	answer_begin();
	fake_answer_raw(*state, "");
	answer(204, "", "");
	source_status = STATUS_DAMAGED;
	assert_int_equal(put(two_parts, always), STATUS_DAMAGED);
	assert_contains(request(2), "DELETE /b/p/k?uploadId=u ");
	assert_string_equal(journal, "1:u 3: ");
}

static void token_stays_while_the_upload_may(void **state)
{
	(void)state;
	answer_begin();
	answer(404, "", ERROR("NoSuchBucket"));
	answer(503, "", "");
	assert_int_equal(put(two_parts, always), STATUS_UNAVAILABLE);
	assert_string_equal(journal, "1:u ");
	answer(404, "", ERROR("NoSuchUpload"));
	assert_int_equal(backing_abandon(rig.backing, &rig.call, STR("k"), STR("u")), STATUS_OK);
}

static void complete_whose_answer_was_lost_is_found_by_its_stamp(void **state)
{
	answer_up_to_complete();
	fake_answer_raw(*state, "");
	answer(404, "", ERROR("NoSuchUpload"));
	fake_answer_with_metadata(*state, 0, "ETag: \"v-2\"\r\n");
	assert_int_equal(put(two_parts, always), STATUS_OK);
	assert_str(object.version, "v-2");
	assert_int_equal(fake_request_count(*state), 6);
}

static void nothing_can_abort_a_complete_that_garage_may_be_running(void **state)
{
	rig_reopen("s3://b/p", "garage");
	answer_up_to_complete();
	for (int i = 0; i < 3; i++)
		answer(504, "", "");
	answer(200, V1, "");
	assert_int_equal(put(two_parts, always), STATUS_UNAVAILABLE);
	assert_string_equal(journal, "1:u 3: ");
	assert_int_equal(fake_request_count(*state), 7);
	assert_contains(request(6), "HEAD ");
}

static void upload_that_another_writer_discarded_starts_again(void **state)
{
	(void)state;
	answer_begin();
	answer(404, "", ERROR("NoSuchUpload"));
	answer(404, "", ERROR("NoSuchUpload"));
	answer_up_to_complete();
	answer(200, "", COMPLETED);
	assert_int_equal(put(two_parts, always), STATUS_OK);
}

static void parts_are_whole_mebibytes_and_few_enough(void **state)
{
	(void)state;
	knob_set(KNOB_UPLOAD_PART_BYTES, 6 * MIB + 1);
	assert_int_equal(remote_part_size(60000 * MIB), 6 * MIB);
	assert_int_equal(remote_part_size(60000 * MIB + 1), 7 * MIB);
}

static bool at_once(void *context)
{
	(void)context;
	return true;
}

static void put_waits_for_a_transfer_slot(void **state)
{
	struct remote_visit other = remote_enter(remote_of(rig.backing), &rig.call, STR_NONE);
	assert_int_equal(remote_take_slot(other.remote, &rig.call), STATUS_OK);
	rig.call.cancelled = at_once;
	assert_int_equal(put(3, always), STATUS_UNAVAILABLE);
	assert_null(strstr(rig.call.problem.text, "PUT"));
	remote_give_slot(&other);
	remote_leave(&other);
	rig.call.cancelled = NULL;
	answer(200, V1, "");
	assert_int_equal(put(3, always), STATUS_OK);
	assert_int_equal(fake_request_count(*state), 1);
}

/* The first part begins only when the second, which needs another thread, has been sent. */
static void raise_the_knob(uint64_t offset)
{
	if (offset)
		return;
	knob_set(KNOB_UPLOAD_CONCURRENCY, 2);
	while (fake_request_count(rig.fake) < 2)
		usleep(1000);
}

static void an_upload_takes_on_threads_when_the_knob_is_raised(void **state)
{
	(void)state;
	answer_up_to_complete();
	answer(200, "", COMPLETED);
	before_part = raise_the_knob;
	assert_int_equal(put(two_parts, always), STATUS_OK);
	assert_contains(request(1), "partNumber=2");
}

static void *heed(void *done)
{
	remote_heed_slots(remote_of(rig.backing), &(struct backing_call){.patient = true});
	*(atomic_bool *)done = true;
	return NULL;
}

static unsigned count_paused(struct remote *remote)
{
	pthread_mutex_lock(&remote->lock);
	unsigned count = remote->slots_paused;
	pthread_mutex_unlock(&remote->lock);
	return count;
}

static void a_drain_pauses_in_mid_transfer_when_the_knob_is_lowered(void **state)
{
	(void)state;
	struct remote *remote = remote_of(rig.backing);
	struct remote_visit visit = remote_enter(remote, &rig.call, STR_NONE);
	for (int i = 0; i < 2; i++)
		assert_int_equal(remote_take_slot(remote, &rig.call), STATUS_OK);
	knob_set(KNOB_UPLOAD_CONCURRENCY, 1);
	pthread_t thread;
	atomic_bool done = false;
	assert_int_equal(pthread_create(&thread, NULL, heed, &done), 0);
	bool paused = false;
	while (!done && !(paused = count_paused(remote)))
		usleep(1000);
	remote_give_slot(&visit);
	pthread_join(thread, NULL);
	remote_leave(&visit);
	assert_true(paused);
}

static uint64_t drained_before_last_part;

static void note_drained(uint64_t offset)
{
	(void)offset;
	drained_before_last_part = telemetry_counter(COUNTER_DRAINED_BYTES);
}

static void drained_bytes_count_as_they_leave(void **state)
{
	(void)state;
	uint64_t before = telemetry_counter(COUNTER_DRAINED_BYTES);
	answer_up_to_complete();
	answer(200, "", COMPLETED);
	before_part = note_drained;
	assert_int_equal(put(two_parts, always), STATUS_OK);
	assert_int_equal(drained_before_last_part - before, 5 * MIB);
	assert_int_equal(telemetry_counter(COUNTER_DRAINED_BYTES) - before, two_parts);
}

static void conditional_delete_fails_only_on_another_version(void **state)
{
	(void)state;
	struct backing_condition condition = {.match = STR("v0")};
	answer(412, "", ERROR("PreconditionFailed"));
	answer(200, V1, "");
	assert_int_equal(backing_delete(rig.backing, &rig.call, STR("k"), condition),
	                 STATUS_CONDITION_FAILED);
	answer(412, "", ERROR("PreconditionFailed"));
	answer(404, "", "");
	answer(404, "", ERROR("NoSuchKey"));
	assert_int_equal(backing_delete(rig.backing, &rig.call, STR("k"), condition), STATUS_OK);
	answer(404, "", ERROR("NoSuchBucket"));
	assert_int_equal(backing_delete(rig.backing, &rig.call, STR("k"), always),
	                 STATUS_UNAVAILABLE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(retry_sends_the_same_bytes_with_their_crc),
		rig_test(conditional_put_that_had_landed_succeeds),
		rig_test(stamp_gives_way_to_metadata_but_tags_are_never_lost),
		rig_test(upload_is_journalled_before_its_first_part),
		rig_test(failed_source_aborts_the_upload),
		rig_test(token_stays_while_the_upload_may),
		rig_test(complete_whose_answer_was_lost_is_found_by_its_stamp),
		rig_test(nothing_can_abort_a_complete_that_garage_may_be_running),
		rig_test(upload_that_another_writer_discarded_starts_again),
		rig_test(parts_are_whole_mebibytes_and_few_enough),
		rig_test(put_waits_for_a_transfer_slot),
		rig_test(an_upload_takes_on_threads_when_the_knob_is_raised),
		rig_test(a_drain_pauses_in_mid_transfer_when_the_knob_is_lowered),
		rig_test(drained_bytes_count_as_they_leave),
		rig_test(conditional_delete_fails_only_on_another_version),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
