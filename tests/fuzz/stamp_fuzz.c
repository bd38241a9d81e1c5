/* Stamps and stored headers: what is read is written back with the same meaning. */
#include "backing/s3_headers.h"
#include "backing/stamp.h"
#include "base/pairs.h"
#include "fuzz.h"

static void check_stamp(struct str input, struct arena *arena)
{
	struct backing_object first = {.size = 3}, second = first;
	if (!stamp_decode(input, arena, &first)) {
		assert(first.size == 3 && !first.stamped && !first.modified_ms && !first.tags.data);
		return;
	}
	struct text *stamp = fuzz_text();
	stamp_encode(stamp, &first);
	for (size_t i = 0; i < stamp->size; i++)
		assert(stamp->data[i] > ' ' && stamp->data[i] < 0x7f);
	assert(stamp_decode(fuzz_isolate(text_str(stamp)), arena, &second));
	assert(second.modified_ms == first.modified_ms && etag_equal(&second.etag, &first.etag));
	assert(checksum_equal(&second.checksum, &first.checksum));
	assert(str_equal(second.tags, first.tags));
}

static void check_headers(struct str input, struct arena *arena)
{
	struct text *answer = fuzz_text();
	pairs_append(answer, STR("etag"), STR("v"));
	size_t etag_end = answer->size;
	pairs_append(answer, REMOTE_STAMP_HEADER, STR("1;0;0;00000000000000000000000000000000;;"));
	pairs_append(answer, STR("x-amz-meta-stoker-headers"), input);
	struct backing_object first = {0}, second = {0};
	assert(remote_headers_read(fuzz_isolate(text_str(answer)), arena, &first));

	struct remote_headers sent;
	assert(remote_headers_write(&sent, &first, true, arena));
	answer->size = etag_end;
	for (size_t i = 0; i < sent.count; i++)
		pairs_append(answer, sent.fields[i].name, sent.fields[i].value);
	assert(remote_headers_read(text_str(answer), arena, &second));
	assert(second.headers.size == first.headers.size);
	for (struct str name, value; pairs_next(&first.headers, &name, &value);) {
		assert(str_find(value, STR("\r")) < 0 && str_find(value, STR("\n")) < 0);
		assert(str_equal(pairs_find(second.headers, name), value));
	}
}

void fuzz_one(struct str input, struct arena *arena)
{
	check_stamp(input, arena);
	check_headers(input, arena);
}
