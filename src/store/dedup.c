#include "store/dedup.h"

#include <stdlib.h>

#include "base/log.h"
#include "store/chunker.h"
#include "store/redraft.h"
#include "telemetry/telemetry.h"

enum {
	span_size = 4 * chunk_size_max, /* also the largest safetensors header that is used */
};

struct dedup {
	struct shrink_batch *batch;
	bool (*proceed)(void *context, uint64_t read_bytes);
	void *context;

	struct redraft draft;
	char *span, *twin;
	struct str rest;      /* of the span */
	uint64_t read_offset; /* where in the object that ends */
	struct text own, found;
	struct text verified; /* a run of equal chunks reads its twin once */
};

struct dedup *dedup_create(struct shrink_batch *batch,
                           bool (*proceed)(void *context, uint64_t read_bytes), void *context)
{
	struct dedup *dedup = must_calloc(1, sizeof(*dedup));
	*dedup = (struct dedup){batch, proceed, context, .span = must_realloc(NULL, span_size),
	                        .twin = must_realloc(NULL, chunk_size_max)};
	return dedup;
}

void dedup_destroy(struct dedup *dedup)
{
	free(dedup->span);
	free(dedup->twin);
	text_free(&dedup->own);
	text_free(&dedup->found);
	text_free(&dedup->verified);
	free(dedup);
}

static yields enum status refill(struct dedup *dedup)
{
	struct redraft *draft = &dedup->draft;
	size_t kept = dedup->rest.size;
	size_t size = min_u64(span_size - kept, draft->object.info.size - dedup->read_offset);
	if (kept >= chunk_size_max || !size)
		return STATUS_OK;
	memmove(dedup->span, dedup->rest.data, kept);
	enum status status = redraft_locate(draft, dedup->read_offset, size, &dedup->own);
	if (!status)
		status = extents_read(dedup->batch->store, text_str(&dedup->own),
		                      dedup->span + kept, size);
	dedup->rest = (struct str){dedup->span, kept + size};
	dedup->read_offset += size;
	if (status == STATUS_DAMAGED)
		damage_note(dedup->batch->store, draft->name, draft->object.manifest_id, true);
	return status;
}

/* The table only says where to look: what decides is what the drives give back. */
static yields bool found_is_twin(struct dedup *dedup, struct str chunk)
{
	struct str found = text_str(&dedup->found);
	if (extents_size(found) != chunk.size)
		return false;
	if (!str_equal(found, text_str(&dedup->verified))) {
		dedup->verified.size = 0;
		if (extents_read(dedup->batch->store, found, dedup->twin, chunk.size))
			return false;
		text_append(&dedup->verified, found);
	}
	return !memcmp(dedup->twin, chunk.data, chunk.size);
}

static yields enum status place_chunk(struct dedup *dedup, struct str chunk)
{
	struct redraft *draft = &dedup->draft;
	struct edit edit = {EDIT_CHUNK};
	memcpy(edit.hash, checksum_of(CHECKSUM_SHA256, chunk.data, chunk.size).bytes,
	       chunk_hash_size);
	telemetry_add(COUNTER_HASHED_BYTES, chunk.size);
	enum status status = redraft_locate(draft, draft->offset, chunk.size, &dedup->own);
	if (status)
		return status;
	edit.extents = text_str(&dedup->own);
	if (!shrink_batch_find_chunk(dedup->batch, edit.hash, &dedup->found)) {
		if (str_equal(text_str(&dedup->found), edit.extents))
			return redraft_append(draft, edit.extents, false);
		if (found_is_twin(dedup, chunk))
			return redraft_append(draft, text_str(&dedup->found), true);
	}
	status = shrink_batch_add(dedup->batch, &edit);
	return status ? status : redraft_append(draft, edit.extents, false);
}

static yields enum status place_chunks(struct dedup *dedup)
{
	struct chunker chunker;
	enum status status = STATUS_OK;
	chunker_open(&chunker, dedup->rest, dedup->draft.object.info.size);
	while (!status && dedup->rest.size) {
		struct str chunk = str_head(dedup->rest, chunker_next(&chunker, dedup->rest));
		dedup->rest = str_skip(dedup->rest, chunk.size);
		if (!dedup->proceed(dedup->context, chunk.size))
			status = STATUS_BUSY;
		else if (!(status = place_chunk(dedup, chunk)))
			status = refill(dedup);
	}
	chunker_close(&chunker);
	return status;
}

yields enum status dedup_run(struct dedup *dedup, uint64_t manifest_id)
{
	struct redraft *draft = &dedup->draft;
	dedup->rest = STR("");
	dedup->read_offset = dedup->verified.size = 0;
	enum status status = redraft_open(draft, dedup->batch, manifest_id, SHRINK_DEDUP);
	if (!status && !(status = refill(dedup)))
		status = place_chunks(dedup);
	if (status == STATUS_DAMAGED || status == STATUS_IO_ERROR)
		log_error("cannot deduplicate s3://%.*s/%.*s: %s",
		          STR_ARG(draft->name.bucket->name), STR_ARG(draft->name.key),
		          status_text(status));
	enum status closed = redraft_close(draft);
	return status ? status : closed;
}
