/* That each key of a bucket is in one of the states of store/tier_rows.h, and counted as such. */
#include <inttypes.h>

#include "repair/pass.h"
#include "store/tracking.h"

struct survey {
	struct pass *pass;
	const struct bucket *bucket;
	struct backlog stored, actual; /* without a backlog, `stored` is zeroed */
};

static void require(struct survey *survey, bool holds, struct str key, const char *otherwise)
{
	if (!holds && survey->pass->sound)
		pass_fault_in(survey->pass, FINDING_INDEX, survey->bucket->name, key, "%s",
		              otherwise);
}

static void note_sequence(struct pass *pass, uint64_t sequence)
{
	pass->highest_sequence = max_u64(pass->highest_sequence, sequence);
}

static bool has_name(struct pass *pass, uint64_t space, struct str key)
{
	return !catalog_name(pass->tree, space, key, &pass->bytes);
}

static bool is_queued(struct survey *survey, struct str key, uint64_t position)
{
	struct pass *pass = survey->pass;
	struct tier_key row = tier_key_of_pair(TIER_ROW_QUEUE, survey->bucket->id, position);
	struct str queued;
	return !tree_get(pass->tree, TABLE_TIER, tier_key_str(&row), &pass->bytes) &&
	       !queue_entry_decode(text_str(&pass->bytes), &queued) && str_equal(queued, key);
}

static bool is_resident(struct survey *survey, struct str key, bool fetched, uint64_t sequence,
                        uint64_t piece_end)
{
	struct pass *pass = survey->pass;
	struct tier_key row = key_of_resident(fetched, sequence);
	struct resident resident;
	return !tree_get(pass->tree, TABLE_TIER, tier_key_str(&row), &pass->bytes) &&
	       !resident_decode(&(struct index_row){tier_key_str(&row), text_str(&pass->bytes)},
	                        &resident) &&
	       resident.bucket_id == survey->bucket->id && str_equal(resident.key, key) &&
	       resident.end == piece_end;
}

static void survey_object(struct survey *survey, struct str key, const struct object_record *object)
{
	const struct backlog *stored = &survey->stored;
	const struct tier_mark *mark = &object->mark;
	bool pending = has_name(survey->pass, pending_space(survey->bucket), key);
	if (!mark->clean) {
		require(survey, pending || !stored->epoch || stored->rework, key,
		        "it is neither in the backing store nor queued for it");
		return;
	}
	note_sequence(survey->pass, max_u64(mark->epoch, mark->sequence));
	backlog_add_cached(&survey->actual, object->info.size, mark->pinned);
	require(survey, !pending, key, "it is marked as drained, and is queued too");
	require(survey, mark->epoch == stored->epoch || stored->rework, key,
	        "it is marked as drained to a backing store that its bucket does not have");
	require(survey, mark->pinned || is_resident(survey, key, mark->fetched, mark->sequence, 0),
	        key, "it is not listed for eviction");
}

static void survey_pending(struct survey *survey, struct str key, const struct pending *pending)
{
	struct pass *pass = survey->pass;
	note_sequence(pass, max_u64(pending->generation, pending->position));
	survey->actual.pending_keys++;
	survey->actual.dirty_bytes += pending->size;
	struct object_record object;
	bool occupied = has_name(pass, objects_space(survey->bucket), key) &&
	                !object_decode(text_str(&pass->bytes), &object);
	require(survey,
	        pending->tombstone ? !occupied : occupied && object.info.size == pending->size, key,
	        "the change that waits for the backing store is not what the key holds");
	require(survey, is_queued(survey, key, pending->position), key,
	        "its change has no place in the queue for the backing store");
}

static void scan_pieces(struct tree_cursor *rows, struct tree *tree, const struct stub *stub)
{
	tree_scan(rows, tree, TABLE_TIER,
	          TIER_ROW(tier_key_of(TIER_ROW_PIECE, stub->object.manifest_id)));
}

static bool next_piece(struct tree_cursor *rows, struct piece *piece)
{
	while (tree_next(rows))
		if (!piece_decode(&(struct index_row){rows->key, rows->value}, piece))
			return true;
	return false;
}

static void survey_stub(struct survey *survey, struct str key, const struct stub *stub)
{
	struct pass *pass = survey->pass;
	const struct tier_mark *mark = &stub->object.mark;
	ids_add(&pass->piece_sets, stub->object.manifest_id);
	note_sequence(pass, max_u64(mark->epoch, mark->sequence));
	backlog_add_cached(&survey->actual, stub->held_bytes, mark->pinned);
	require(survey,
	        !has_name(pass, objects_space(survey->bucket), key) &&
	                !has_name(pass, pending_space(survey->bucket), key),
	        key, "it is partly cached, and has an object or a delete too");
	require(survey, mark->epoch == survey->stored.epoch || survey->stored.rework, key,
	        "it is partly cached from a backing store that its bucket does not have");

	uint64_t end = 0, held_bytes = 0;
	bool apart = true, listed = true;
	struct tree_cursor rows;
	scan_pieces(&rows, pass->tree, stub);
	for (struct piece piece; next_piece(&rows, &piece); end = piece.end) {
		apart &= piece.start >= end;
		held_bytes += piece.end - piece.start;
		listed &= mark->pinned || is_resident(survey, key, true, piece.sequence, piece.end);
	}
	require(survey, apart && end <= stub->object.info.size && held_bytes == stub->held_bytes,
	        key, "its cached pieces do not add up");
	require(survey, listed, key, "a cached piece of it is not listed for eviction");
}

static void survey_names(struct survey *survey)
{
	struct pass *pass = survey->pass;
	struct catalog_cursor names;
	for (catalog_scan(&names, pass->tree, objects_space(survey->bucket));
	     catalog_next(&names);) {
		struct object_record object;
		if (!object_decode(names.record, &object) &&
		    (object.mark.clean || survey->stored.epoch))
			survey_object(survey, names.name, &object);
	}
	for (catalog_scan(&names, pass->tree, pending_space(survey->bucket));
	     catalog_next(&names);) {
		struct pending pending;
		if (pending_decode(names.record, &pending))
			pass_undecodable(pass, TABLE_NAMES);
		else
			survey_pending(survey, names.name, &pending);
	}
	pass->name_rows += names.rows;
	for (catalog_scan(&names, pass->tree, stubs_space(survey->bucket)); catalog_next(&names);) {
		struct stub stub;
		if (stub_decode(names.record, &stub))
			pass_undecodable(pass, TABLE_NAMES);
		else
			survey_stub(survey, names.name, &stub);
	}
	pass->name_rows += names.rows;
}

static bool miscounts(struct survey *survey, const char *what, uint64_t stored, uint64_t actual)
{
	if (stored != actual)
		pass_fault_in(survey->pass, FINDING_COUNT, survey->bucket->name, STR_NONE,
		              "the index counts %" PRIu64 " %s, not %" PRIu64, stored, what,
		              actual);
	return stored != actual;
}

static void check_counts(struct survey *survey)
{
	const struct backlog *stored = &survey->stored, *actual = &survey->actual;
	bool wrong = miscounts(survey, "dirty keys", stored->pending_keys, actual->pending_keys);
	wrong |= miscounts(survey, "dirty bytes", stored->dirty_bytes, actual->dirty_bytes);
	wrong |= miscounts(survey, "cached bytes", stored->cached_bytes, actual->cached_bytes);
	wrong |= miscounts(survey, "pinned bytes", stored->pinned_bytes, actual->pinned_bytes);
	if (!wrong)
		return;
	struct text record = {0};
	backlog_encode(&record, actual);
	pass_correct(survey->pass, TABLE_TIER,
	             TIER_ROW(tier_key_of(TIER_ROW_BACKLOG, survey->bucket->id)), &record);
}

void audit_tier_keys(struct pass *pass, const struct bucket *bucket)
{
	struct survey survey = {pass, bucket};
	enum status found = catalog_backlog(pass->tree, bucket, &survey.stored);
	survey.actual = (struct backlog){survey.stored.epoch, survey.stored.rework};
	note_sequence(pass, survey.stored.epoch);
	require(&survey, !catalog_backing(bucket).size == !survey.stored.epoch, STR_NONE,
	        "its settings and its backlog disagree on whether it has a backing store");
	survey_names(&survey);
	require(&survey, survey.stored.epoch || survey.stored.rework || !survey.actual.pending_keys,
	        STR_NONE, "it has no backing store, but changes wait for one");
	if (!found && pass->sound)
		check_counts(&survey);
}

static enum status check_piece(struct pass *pass, const struct index_row *row)
{
	struct piece piece;
	if (piece_decode(row, &piece))
		return STATUS_DAMAGED;
	uint64_t set = wire_load(row->key.data + 1, 8);
	ids_add(&pass->manifest_holds, piece.manifest_id);
	pass->highest_id = max_u64(pass->highest_id, set);
	note_sequence(pass, piece.sequence);
	bool dropped =
		!tree_has(pass->tree, TABLE_TIER, TIER_ROW(tier_key_of(TIER_ROW_DROPPED, set)));
	if (pass->sound && ids_count(&pass->piece_sets, set) + dropped != 1)
		pass_fault(pass, FINDING_INDEX,
		           "the cached piece %016" PRIx64 " has no owner, or several",
		           piece.manifest_id);
	return STATUS_OK;
}

/* Queue entries and residents that lead nowhere are no fault: the server drops them. */
static enum status check_row(struct pass *pass, const struct index_row *row)
{
	switch (row->key.size ? row->key.data[0] : 0) {
	case TIER_ROW_BACKLOG:
		return backlog_decode(row->value, &(struct backlog){0});
	case TIER_ROW_FETCHED:
	case TIER_ROW_WRITTEN:
		return resident_decode(row, &(struct resident){0});
	case TIER_ROW_SEQUENCE:
		return number_decode(row->value, &(uint64_t){0});
	case TIER_ROW_PIECE:
		return check_piece(pass, row);
	case TIER_ROW_QUEUE:
		return queue_entry_decode(row->value, &(struct str){0});
	case TIER_ROW_LEFTOVER:
		return leftover_decode(row->value, &(struct leftover){0});
	case TIER_ROW_DROPPED:
		return STATUS_OK;
	default:
		return STATUS_DAMAGED;
	}
}

void audit_tier_rows(struct pass *pass)
{
	ids_sort(&pass->piece_sets);
	struct tree_cursor rows;
	for (tree_scan(&rows, pass->tree, TABLE_TIER, STR("")); tree_next(&rows);)
		if (check_row(pass, &(struct index_row){rows.key, rows.value}))
			pass_undecodable(pass, TABLE_TIER);
	if (pass->sound && catalog_next_sequence(pass->tree) <= pass->highest_sequence)
		pass_fault(pass, FINDING_INDEX,
		           "the index would give out sequence numbers that are in use");
}

void audit_tier_pieces(struct pass *pass, const struct bucket *bucket)
{
	struct catalog_cursor names;
	for (catalog_scan(&names, pass->tree, stubs_space(bucket)); catalog_next(&names);) {
		struct stub stub;
		if (stub_decode(names.record, &stub))
			continue;
		bool whole = true;
		struct tree_cursor rows;
		scan_pieces(&rows, pass->tree, &stub);
		for (struct piece piece; whole && next_piece(&rows, &piece);)
			whole = pass_object_is_whole(
				pass, &(struct object_record){piece.manifest_id,
			                                      {.size = piece.end - piece.start}});
		tree_stop(&rows);
		if (!whole)
			pass_fault_in(pass, FINDING_CACHED, bucket->name, names.name,
			              "%s; " ONLY_A_COPY, pass->cause.text);
	}
}
