#include "store/scrub.h"

#include "base/clock.h"
#include "base/log.h"
#include "store/keys.h"
#include "store/stream.h"
#include "telemetry/telemetry.h"

#define META_SCRUB STR("scrub")
#define OBJECT_DONE UINT64_MAX

enum {
	scrub_version = 1,
	step_bytes = 4 * 1024 * 1024,
	object_cost_bytes = 64 * 1024
};

static enum status load_position(struct index_txn *txn, void *argument)
{
	struct scrub *scrub = argument;
	struct wire in = {0};
	enum status status = index_get(txn, TABLE_META, META_SCRUB, &in.rest);
	if (status || wire_get(&in, 1) != scrub_version)
		return status;
	scrub->worked_ms = wire_get(&in, 8);
	scrub->finished_ms = wire_get(&in, 8);
	scrub->manifest_id = wire_get(&in, 8);
	scrub->offset = wire_get(&in, 8);
	scrub->found_damage = wire_get(&in, 1);
	text_set(&scrub->bucket, wire_get_str(&in, 1));
	text_set(&scrub->key, str_head(wire_get_str(&in, 2), store_key_size_max));
	return STATUS_OK;
}

static enum status save_position(struct index_txn *txn, void *argument)
{
	const struct scrub *scrub = argument;
	struct text record = {0};
	wire_put(&record, scrub_version, 1);
	wire_put(&record, scrub->worked_ms, 8);
	wire_put(&record, scrub->finished_ms, 8);
	wire_put(&record, scrub->manifest_id, 8);
	wire_put(&record, scrub->offset, 8);
	wire_put(&record, scrub->found_damage, 1);
	wire_put_str(&record, text_str(&scrub->bucket), 1);
	wire_put_str(&record, text_str(&scrub->key), 2);
	return tables_put(txn, TABLE_META, META_SCRUB, &record);
}

void scrub_open(struct scrub *scrub, struct store *store)
{
	*scrub = (struct scrub){store};
	store_read(store, load_position, scrub);
}

void scrub_close(struct scrub *scrub)
{
	text_free(&scrub->bucket);
	text_free(&scrub->key);
}

yields enum status scrub_save(struct scrub *scrub)
{
	return index_commit(scrub->store->index, save_position, scrub);
}

uint64_t store_scrubbed_ms(struct store *store)
{
	struct scrub scrub;
	scrub_open(&scrub, store);
	scrub_close(&scrub);
	return scrub.finished_ms;
}

struct step {
	struct scrub *scrub;
	struct bucket bucket;
	uint64_t object_size;
	struct stream stream;
};

/* Moves to the first object at or after the position in this bucket. */
static enum status open_next_object(struct index_txn *txn, struct step *step)
{
	struct scrub *scrub = step->scrub;
	struct names_cursor cursor = {txn, objects_space(&step->bucket)};
	enum status status = names_seek(&cursor, text_str(&scrub->key));
	for (; !status || status == STATUS_DAMAGED; status = names_next(&cursor)) {
		struct object_record object;
		bool same = str_equal(cursor.name, text_str(&scrub->key));
		if (same && scrub->offset == OBJECT_DONE)
			continue;
		if (object_decode(cursor.record, &object)) {
			log_error("the record of s3://%.*s/%.*s is damaged",
			          STR_ARG(step->bucket.name), STR_ARG(cursor.name));
			damage_note(scrub->store, (struct object_name){&step->bucket, cursor.name},
			            0, true);
			continue;
		}
		if (!same || scrub->manifest_id != object.manifest_id ||
		    scrub->offset > object.info.size) {
			scrub->manifest_id = object.manifest_id;
			text_set(&scrub->key, cursor.name);
			scrub->offset = scrub->found_damage = 0;
		}
		step->object_size = object.info.size;
		stream_open(&step->stream, scrub->store, object.manifest_id, object.info.part_count,
		            TICKET_BACKGROUND);
		return STATUS_OK;
	}
	if (status != STATUS_NOT_FOUND)
		log_error("the scrub cannot list all of s3://%.*s: run `stoker check`",
		          STR_ARG(step->bucket.name));
	return status;
}

static enum status open_next(struct index_txn *txn, void *argument)
{
	struct step *step = argument;
	struct scrub *scrub = step->scrub;
	struct index_row row;
	index_seek(txn, TABLE_BUCKETS, text_str(&scrub->bucket), &row);
	for (; row.key.size; index_next(txn, TABLE_BUCKETS, &row)) {
		if (row.key.size > store_bucket_name_size_max ||
		    bucket_decode(row.value, &step->bucket))
			continue;
		if (!str_equal(row.key, text_str(&scrub->bucket))) {
			text_set(&scrub->bucket, row.key);
			scrub->key.size = 0;
		}
		step->bucket.name = text_str(&scrub->bucket);
		if (!open_next_object(txn, step))
			return STATUS_OK;
	}
	return STATUS_NOT_FOUND;
}

static yields uint64_t verify(struct step *step)
{
	struct scrub *scrub = step->scrub;
	struct object_name name = {&step->bucket, text_str(&scrub->key)};
	uint64_t size = min_u64(step_bytes, step->object_size - scrub->offset);
	const struct window *window;
	enum status status;
	stream_select(&step->stream, scrub->offset, size, STREAM_SCRUB);
	while (!(status = stream_next(&step->stream, &window)) && window)
		telemetry_add(COUNTER_SCRUBBED_BYTES, window->wanted);
	if (status && !scrub->found_damage && !step->stream.drive_is_missing)
		stream_report_failure(&step->stream, name, status);
	scrub->found_damage |= status != STATUS_OK;

	scrub->offset += size;
	if (scrub->offset == step->object_size) {
		scrub->offset = OBJECT_DONE;
		if (!scrub->found_damage)
			damage_note(scrub->store, name, step->stream.layout.manifest_id, false);
	}
	return max_u64(size, object_cost_bytes);
}

yields uint64_t scrub_step(struct scrub *scrub)
{
	struct step step = {scrub};
	if (!scrub->bucket.size)
		scrub->worked_ms = 0;
	enum status status = store_read(scrub->store, open_next, &step);
	if (status == STATUS_NOT_FOUND) {
		scrub->bucket.size = scrub->key.size = 0;
		scrub->finished_ms = clock_wall_ms();
		return 0;
	}
	if (status)
		return step_bytes;
	uint64_t cost = verify(&step);
	stream_close(&step.stream);
	return cost;
}
