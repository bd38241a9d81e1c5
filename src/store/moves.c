#include "store/moves.h"

#include "store/redraft.h"

static void push(struct moves *moves, struct move move)
{
	if (moves->count == moves->capacity) {
		moves->capacity = max_u64(2 * moves->capacity, 64);
		moves->items = must_realloc(moves->items, moves->capacity * sizeof(move));
	}
	moves->items[moves->count++] = move;
}

void moves_add(struct moves *moves, const struct extent *ranges, size_t count, struct str copy)
{
	struct extent to = {0};
	for (size_t i = 0; i < count; i++)
		for (struct extent rest = ranges[i];
		     rest.size && (to.size || extent_next(&copy, &to));) {
			uint32_t size = (uint32_t)min_u64(rest.size, to.size);
			push(moves, (struct move){{rest.blob_id, rest.offset, size},
			                          to.blob_id,
			                          to.offset});
			rest = (struct extent){rest.blob_id, rest.offset + size, rest.size - size};
			to = (struct extent){to.blob_id, to.offset + size, to.size - size};
		}
}

/* The first move that ends after the extent's start, or NULL if its blob has none. */
static const struct move *find_move(const struct moves *moves, struct extent extent)
{
	size_t low = 0;
	for (size_t high = moves->count; low < high;) {
		struct extent from = moves->items[(low + high) / 2].from;
		if (from.blob_id < extent.blob_id ||
		    (from.blob_id == extent.blob_id && from.offset + from.size <= extent.offset))
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	bool found = low < moves->count && moves->items[low].from.blob_id == extent.blob_id;
	return found ? &moves->items[low] : NULL;
}

void moves_translate(const struct moves *moves, struct str extents, struct text *out)
{
	out->size = 0;
	for (struct extent rest; extent_next(&extents, &rest);)
		while (rest.size) {
			const struct move *move = find_move(moves, rest);
			struct extent piece = rest;
			if (move && move->from.offset <= rest.offset) {
				uint32_t into = rest.offset - move->from.offset;
				piece = (struct extent){
					move->to_blob, move->to_offset + into,
					(uint32_t)min_u64(rest.size, move->from.size - into)};
			}
			extent_join(out, piece);
			rest.offset += piece.size;
			rest.size -= piece.size;
		}
}
