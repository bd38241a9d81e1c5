/* The rows of checkpoint_rows.h, to and from bytes. */
#include "store/checkpoint_rows.h"

void checkpoint_encode(struct text *out, const struct checkpoint_record *record)
{
	record_begin(out);
	wire_put(out, record->state, 1);
	wire_put(out, record->kind, 1);
	wire_put(out, record->flags, 2);
	wire_put(out, record->order, 8);
	wire_put(out, record->marked, 8);
	wire_put(out, record->since, 8);
	wire_put(out, record->changed, 8);
	wire_put(out, record->written_ms, 8);
	wire_put(out, record->files, 8);
	wire_put(out, record->bytes, 8);
	wire_put(out, record->ranks, 4);
}

enum status checkpoint_decode(struct str bytes, struct checkpoint_record *record)
{
	struct wire in = record_open(bytes);
	uint64_t state = wire_get(&in, 1), kind = wire_get(&in, 1);
	record->state = (enum checkpoint_state)state;
	record->kind = (enum marker_kind)kind;
	record->flags = (unsigned)wire_get(&in, 2);
	record->order = wire_get(&in, 8);
	record->marked = wire_get(&in, 8);
	record->since = wire_get(&in, 8);
	record->changed = wire_get(&in, 8);
	record->written_ms = wire_get(&in, 8);
	record->files = wire_get(&in, 8);
	record->bytes = wire_get(&in, 8);
	record->ranks = wire_get(&in, 4);
	in.failed |= !state || state > CHECKPOINT_PRUNING || !kind || kind > MARKER_ORBAX ||
	             record->flags >= checkpoint_flags_end || record->ranks > checkpoint_ranks_max;
	return record_close(&in);
}

void checkpoint_file_encode(struct text *out, const struct checkpoint_file *file)
{
	record_begin(out);
	wire_put(out, file->extra, 1);
	wire_put(out, file->written, 8);
}

enum status checkpoint_file_decode(struct str bytes, struct checkpoint_file *file)
{
	struct wire in = record_open(bytes);
	uint64_t extra = wire_get(&in, 1);
	in.failed |= extra > 1;
	*file = (struct checkpoint_file){wire_get(&in, 8), extra};
	return record_close(&in);
}
