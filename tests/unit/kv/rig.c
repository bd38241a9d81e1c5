#include "kv/rig.h"

#include <stdlib.h>

#include "base/wire.h"

static uint64_t read_clock(void *context)
{
	return ((struct rig *)context)->now_ms;
}

static bool may_grow(void *context, uint64_t bytes)
{
	(void)bytes;
	return !((struct rig *)context)->drives_are_full;
}

bool rig_start(struct rig *rig)
{
	struct problem problem;
	struct kv_options options = {may_grow, read_clock, rig};
	rig->kv = kv_create(rig->fixture.store, &options, &problem);
	assert_non_null(rig->kv);
	assert_int_equal(kv_prepare(rig->kv, &problem), STATUS_OK);
	rig_configure(rig, rig->limits);
	if (!kv_restore(rig->kv, &problem))
		rig_stop(rig);
	return rig->kv;
}

void rig_stop(struct rig *rig)
{
	if (rig->kv)
		kv_stop(rig->kv, 60000);
	rig->kv = NULL;
}

struct rig *rig_create(struct kv_limits limits, const struct disk_seam *seam)
{
	struct rig *rig = must_calloc(1, sizeof(*rig));
	fixture_prepare(&rig->fixture, 2);
	rig->fixture.options.seam = seam;
	fixture_open(&rig->fixture);
	rig->limits = limits;
	rig->now_ms = UINT64_C(1) << 40;
	assert_true(rig_start(rig));
	return rig;
}

void rig_destroy(struct rig *rig)
{
	rig_stop(rig);
	fixture_destroy(&rig->fixture);
	free(rig);
}

void rig_configure(struct rig *rig, struct kv_limits limits)
{
	rig->limits = limits;
	kv_configure(rig->kv, &rig->fixture.bucket, limits);
}

struct kv_report rig_report(struct rig *rig)
{
	struct kv_report report = {0};
	kv_report(rig->kv, &rig->fixture.bucket, &report);
	return report;
}

/* A word in each sector tells any two sectors apart, at a small part of the cost of filling them.
 */
enum {
	stride = 512
};

static char byte_at(uint64_t seed, uint64_t offset)
{
	return (char)mix_u64(mix_u64(seed) + offset);
}

static struct object_name name_of(struct rig *rig, const char *key)
{
	return (struct object_name){&rig->fixture.bucket, str_from(key)};
}

enum status rig_put(struct rig *rig, struct put put)
{
	struct write_request request = {name_of(rig, put.key), TEST_TICKET,
	                                put.hides_size ? STORE_SIZE_UNKNOWN : put.content.size};
	struct kv_writer *writer = NULL;
	enum status status = kv_writer_open(rig->kv, &request, &writer);
	for (uint64_t at = 0; !status && at < put.content.size;) {
		void *space;
		size_t size;
		if ((status = kv_writer_space(writer, &space, &size)))
			break;
		size = min_u64(min_u64(size, put.content.size - at), 700 * KIB + 1);
		for (uint64_t i = align_up(at, stride); i < at + size; i += stride)
			((char *)space)[i - at] = byte_at(put.content.seed, i);
		kv_writer_advance(writer, size);
		at += size;
	}
	char seed[8];
	wire_store(seed, put.content.seed, 8);
	struct write_commit commit = {
		.attributes = {{seed, 8}}, .condition = put.condition, .ttl_ms = put.ttl_ms};
	struct object_info info;
	if (!status)
		status = kv_writer_commit(writer, &commit, &info);
	kv_writer_close(writer);
	return status;
}

enum status rig_stat(struct rig *rig, const char *key)
{
	struct arena arena = {0};
	struct object_info info;
	enum status status = kv_stat(rig->kv, name_of(rig, key), &arena, &info);
	arena_clear(&arena);
	return status;
}

enum status rig_delete(struct rig *rig, const char *key)
{
	struct deletion deletion = {str_from(key)};
	return kv_delete(rig->kv, &rig->fixture.bucket, &deletion, 1);
}

enum status rig_rename(struct rig *rig, const char *from, const char *to)
{
	struct copy_request request = {name_of(rig, from), name_of(rig, to), .remove_source = true};
	struct object_info info;
	return kv_move(rig->kv, &request, &info);
}

enum status rig_open(struct rig *rig, const char *key, struct kv_reader **reader)
{
	return kv_reader_open(rig->kv, name_of(rig, key), TEST_TICKET, reader);
}

uint64_t rig_seed_of(const struct object_info *info)
{
	return wire_load(info->attributes.headers.data, 8);
}

enum status rig_read(struct kv_reader *reader, uint64_t offset, uint64_t size)
{
	uint64_t seed = rig_seed_of(kv_reader_info(reader)), at = offset;
	kv_reader_select(reader, offset, size);
	struct store_chunk chunk;
	enum status status;
	for (; !(status = kv_reader_next(reader, &chunk)) && chunk.size; at += chunk.size)
		for (uint64_t i = align_up(at, stride); i < at + chunk.size; i += stride)
			if (((char *)chunk.pieces[0].iov_base)[i - at] != byte_at(seed, i))
				return STATUS_DAMAGED;
	return status || at == offset + size ? status : STATUS_DAMAGED;
}

enum status rig_get(struct rig *rig, const char *key, struct content *content)
{
	struct kv_reader *reader;
	enum status status = rig_open(rig, key, &reader);
	if (status)
		return status;
	const struct object_info *info = kv_reader_info(reader);
	if (content)
		*content = (struct content){rig_seed_of(info), info->size};
	status = rig_read(reader, 0, info->size);
	kv_reader_close(reader);
	return status;
}
