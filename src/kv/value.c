#include "kv/value.h"

#include <stdlib.h>

#include "codec/crc.h"

/* With its two runs, a free one beside them, and what the heap adds to each. */
#define PIECE_FOOTPRINT (sizeof(struct piece) + 3 * sizeof(struct run) + 80)

struct value *value_create(void)
{
	struct value *value = must_calloc(1, sizeof(*value));
	value->holds = 1;
	return value;
}

void value_release(struct kv *kv, struct value *value)
{
	if (--value->holds)
		return;
	for (uint32_t i = 0; i < value->piece_count; i++) {
		struct piece *piece = value->pieces[i];
		piece_set_state(kv, piece, PIECE_UNLISTED);
		piece_set_ram(piece, NULL);
		piece_set_drive(piece, NULL);
		free(piece);
	}
	kv->ram.index_bytes -=
		value->piece_count * PIECE_FOOTPRINT + value->part_count * sizeof(*value->parts);
	free(value->pieces);
	free(value->parts);
	free(value);
}

struct run *value_drive_run(const struct value *value)
{
	for (uint32_t i = 0; i < value->piece_count; i++)
		if (value->pieces[i]->drive)
			return value->pieces[i]->drive;
	return NULL;
}

struct piece *value_add_piece(struct kv *kv, struct value *value, uint32_t size)
{
	size_t count = value->piece_count++;
	if (!(count & (count - 1)))
		value->pieces = must_realloc(value->pieces, max_u64(2 * count, 1) * sizeof(void *));
	struct piece *piece = value->pieces[count] = must_realloc(NULL, sizeof(*piece));
	*piece = (struct piece){.value = value, .size = size};
	list_init(&piece->link);
	kv->ram.index_bytes += PIECE_FOOTPRINT;
	return piece;
}

void value_set_parts(struct kv *kv, struct value *value, struct part_info *parts, uint32_t count)
{
	value->parts = parts;
	value->part_count = count;
	kv->ram.index_bytes += count * sizeof(*parts);
}

static void count_piece(const struct piece *piece, bool in)
{
	if (!piece->value->entry)
		return;
	struct kv_bucket *bucket = piece->value->entry->bucket;
	uint64_t change = in ? piece->size : -(uint64_t)piece->size;
	bucket->ram_bytes += piece->ram ? change : 0;
	bucket->drive_bytes += piece->drive ? change : 0;
}

void value_set_entry(struct value *value, struct entry *entry)
{
	for (uint32_t i = 0; i < value->piece_count; i++)
		count_piece(value->pieces[i], false);
	value->entry = entry;
	for (uint32_t i = 0; i < value->piece_count; i++)
		count_piece(value->pieces[i], true);
}

static void set_run(struct piece *piece, struct run **place, struct run *run)
{
	count_piece(piece, false);
	if (*place) {
		(*place)->owner = NULL;
		space_release(*place);
	}
	*place = run;
	if (run)
		run->owner = piece;
	count_piece(piece, true);
}

void piece_set_ram(struct piece *piece, struct run *run)
{
	set_run(piece, &piece->ram, run);
}

void piece_set_drive(struct piece *piece, struct run *run)
{
	set_run(piece, &piece->drive, run);
}

static uint64_t leaving_bytes(const struct piece *piece)
{
	bool leaves = piece->state == PIECE_SPILLING || piece->state == PIECE_COLD;
	return leaves ? align_up(piece->size, run_unit) : 0;
}

void piece_set_state(struct kv *kv, struct piece *piece, enum piece_state state)
{
	kv->ram.leaving_bytes -= leaving_bytes(piece);
	piece->state = state;
	kv->ram.leaving_bytes += leaving_bytes(piece);
	list_remove(&piece->link);
	if (state == PIECE_WARM || state == PIECE_COLD)
		list_append(state == PIECE_WARM ? &kv->ram.warm : &kv->ram.cold, &piece->link);
}

static uint32_t checksum_block(struct str data)
{
	return (uint32_t)crc_update(CRC_32C, 0, data.data, min_u64(data.size, piece_block_size));
}

void piece_take_checksums(struct piece *piece, const char *data)
{
	uint32_t *checksum = piece->checksums;
	for (struct str rest = {data, piece->size}; rest.size;
	     rest = str_skip(rest, piece_block_size))
		*checksum++ = checksum_block(rest);
}

bool piece_verify(const struct piece *piece, uint32_t offset, struct str data)
{
	const uint32_t *checksum = &piece->checksums[offset / piece_block_size];
	for (; data.size; data = str_skip(data, piece_block_size))
		if (*checksum++ != checksum_block(data))
			return false;
	return true;
}
