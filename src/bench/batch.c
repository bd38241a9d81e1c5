#include "bench/batch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "codec/encoding.h"
#include "codec/tar.h"

void batch_add(struct batch *batch, struct str key, struct pattern pattern)
{
	if (batch->count == batch->capacity) {
		batch->capacity = max_u64(2 * batch->capacity, 64);
		batch->members =
			must_realloc(batch->members, batch->capacity * sizeof(*batch->members));
	}
	text_append(&batch->document,
	            batch->count ? STR("<Object><Key>") : STR("<Batch><Object><Key>"));
	xml_append_escaped(&batch->document, key);
	text_append(&batch->document, STR("</Key></Object>"));
	batch->answer_size += tar_head_size(&(struct tar_entry){STR(""), key, batch->object_size});
	batch->members[batch->count++] = (struct batch_member){pattern, batch->answer_size};
	batch->answer_size += align_up(batch->object_size, tar_block_size);
}

struct check {
	const struct batch *batch;
	size_t member;
	uint64_t received;
	bool differs;
};

static bool check_bytes(void *context, uint64_t offset, const void *data, size_t size)
{
	struct check *check = context;
	const struct batch *batch = check->batch;
	check->received = offset + size;
	if (!offset)
		check->member = 0;
	for (; check->member < batch->count; check->member++) {
		const struct batch_member *member = &batch->members[check->member];
		uint64_t end = member->offset + batch->object_size;
		uint64_t from = max_u64(offset, member->offset), to = min_u64(check->received, end);
		struct pattern pattern = member->pattern;
		pattern.offset = from - member->offset;
		if (from < to && pattern_match(pattern, (const char *)data + (from - offset),
		                               to - from) < to - from)
			check->differs = true;
		if (to < end)
			break;
	}
	return !check->differs;
}

void batch_read(struct batch *batch, struct worker *worker)
{
	struct text path = {0};
	struct check check = {batch};
	text_printf(&path, "/%.*s", STR_ARG(batch->bucket));
	text_append(&batch->document, STR("</Batch>"));
	struct s3client_request request = {
		"POST",
		text_str(&path),
		&(struct sigv4_field){STR("batch"), STR("")},
		1,
		.body = {batch->document.size, batch->document.data},
		.sink = {check_bytes, &check},
		.repeatable = true,
	};
	uint64_t since_ns = clock_steady_ns();
	bool answered = s3client_send(worker->client, &request);
	if (check.differs || (answered && check.received != batch->answer_size + tar_end_size))
		worker_fail(worker,
		            "wrong bytes: a batch read of s3://%.*s does not give what was written",
		            STR_ARG(batch->bucket));
	else if (!answered)
		worker_fail_request(worker);
	else
		for (size_t i = 0; i < batch->count; i++)
			worker_count(worker, batch->object_size, since_ns);
	text_free(&path);
	batch->document.size = batch->count = batch->answer_size = 0;
}

void batch_free(struct batch *batch)
{
	text_free(&batch->document);
	free(batch->members);
}
