#include "tier/by_pack.h"

#include <stdlib.h>

#include "store/tables.h"

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static uint64_t turn_of(const struct candidate *candidate)
{
	enum rank rank = candidate->standing.rank;
	bool comes_late =
		rank == RANK_AWAITED || (candidate->leaves_a_hole && rank >= RANK_READ_ONCE);
	return comes_late ? (uint64_t)rank_count + rank : rank;
}

int candidates_compare(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;
	uint64_t ours[] = {turn_of(first), first->standing.order, first->pack_id,
	                   first->resident.sequence};
	uint64_t theirs[] = {turn_of(second), second->standing.order, second->pack_id,
	                     second->resident.sequence};
	int order = 0;
	for (size_t i = 0; !order && i < COUNT_OF(ours); i++)
		order = compare_numbers(ours[i], theirs[i]);
	return order;
}

static int compare_places(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;
	int order = compare_numbers(first->pack_id, second->pack_id);
	return order ? order : compare_numbers(first->manifest_id, second->manifest_id);
}

static void locate(struct index_txn *txn, struct candidate *candidate)
{
	struct manifest_record manifest;
	struct extent extent;
	struct blob_record blob;
	if (!candidate->manifest_id ||
	    tables_get_manifest(txn, candidate->manifest_id, &manifest) ||
	    !extent_next(&manifest.extents, &extent) || manifest.extents.size ||
	    tables_get_blob(txn, extent.blob_id, &blob) || blob.place.file.kind != FILE_PACK)
		return;
	candidate->pack_id = blob.place.file.id;
	candidate->footprint =
		manifest.references == 1 && blob.references == 1 ? blob.place.footprint : 0;
}

/* The same copy may be there twice, side by side. */
static bool can_be_emptied(struct index_txn *txn, const struct candidate *members, size_t count)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < count; i++) {
		if (members[i].standing.rank == RANK_AWAITED)
			return false;
		if (!i || members[i].manifest_id != members[i - 1].manifest_id)
			bytes += members[i].footprint;
	}
	struct pack_record pack;
	return !tables_get_pack(txn, members->pack_id, &pack) && bytes >= pack.live_bytes;
}

static void rank_pack(struct index_txn *txn, struct candidate *members, size_t count)
{
	bool is_emptied = can_be_emptied(txn, members, count);
	qsort(members, count, sizeof(*members), candidates_compare);
	struct standing middle = members[count / 2].standing;
	for (struct candidate *member = members; member < members + count; member++) {
		member->leaves_a_hole = !is_emptied;
		if (is_emptied)
			member->standing = middle;
	}
}

void by_pack_rank(struct index_txn *txn, struct candidate *candidates, size_t count)
{
	for (size_t i = 0; i < count; i++)
		locate(txn, &candidates[i]);
	qsort(candidates, count, sizeof(*candidates), compare_places);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && candidates[end].pack_id == candidates[first].pack_id)
			end++;
		if (candidates[first].pack_id)
			rank_pack(txn, &candidates[first], end - first);
	}
}
