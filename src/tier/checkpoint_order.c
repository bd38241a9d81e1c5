#include "tier/checkpoint_order.h"

#include "store/checkpoint.h"

struct question {
	struct checkpoint checkpoint;
	struct arena arena;
	struct text *awaited;
};

static enum status await(struct question *question, struct str key)
{
	text_append(question->awaited, key);
	return STATUS_NOT_FOUND;
}

static enum status await_member(struct index_txn *txn, struct str key, struct str record,
                                void *context)
{
	(void)record;
	struct question *question = context;
	struct file_facts facts;
	enum status status = checkpoint_judge_file(txn, &question->checkpoint, key, &facts);
	return status || facts.role == ROLE_MEMBER ? await(question, key) : STATUS_OK;
}

static enum status await_copy(struct index_txn *txn, struct str folder, struct str record,
                              void *context)
{
	struct question *question = context;
	struct checkpoint copy = question->checkpoint;
	copy.folder = folder;
	if (checkpoint_decode(record, &copy.record) || copy.record.state != CHECKPOINT_COMPLETE ||
	    !(copy.record.flags & CHECKPOINT_WAS_DRAINED) || checkpoint_is_drained(txn, &copy))
		return STATUS_OK;
	return await(question, checkpoint_marker_key(&question->arena, copy.rules, folder,
	                                             copy.record.kind, 0));
}

/* The old marker stays for as long as the backing store has no other whole copy of its state. */
static bool may_remove_marker(struct index_txn *txn, struct question *question)
{
	const struct checkpoint *checkpoint = &question->checkpoint;
	question->awaited->size = 0;
	checkpoint_walk(txn, checkpoints_space(checkpoint->bucket),
	                checkpoint_copies_prefix(&question->arena, checkpoint->folder), await_copy,
	                question);
	return !question->awaited->size;
}

static enum turn turn_of_marker(struct index_txn *txn, struct question *question,
                                const struct pending *pending)
{
	const struct checkpoint *checkpoint = &question->checkpoint;
	const struct checkpoint_record *record = &checkpoint->record;
	if (pending->tombstone)
		return may_remove_marker(txn, question) ? TURN_NOW : TURN_LATER;
	if (checkpoint_walk(txn, pending_space(checkpoint->bucket), checkpoint->folder,
	                    await_member, question) ||
	    question->awaited->size)
		return !pending->cleared && may_remove_marker(txn, question) ? TURN_CLEAR
		                                                             : TURN_LATER;
	if (record->state == CHECKPOINT_COMPLETE)
		return TURN_NOW;
	bool is_hopeless = record->state == CHECKPOINT_TORN || record->flags & CHECKPOINT_STALLED;
	/* Each rank's marker is a checkpoint of its own, and other nodes may hold the other ranks.
	 */
	if (record->kind == MARKER_RANK && record->flags & CHECKPOINT_STALLED && !record->since)
		return TURN_NOW;
	return is_hopeless ? TURN_NEVER : TURN_LATER;
}

static bool may_have_old_marker(struct index_txn *txn, struct question *question,
                                enum marker_kind kind, uint64_t rank)
{
	const struct checkpoint *checkpoint = &question->checkpoint;
	struct str key = checkpoint_marker_key(&question->arena, checkpoint->rules,
	                                       checkpoint->folder, kind, rank);
	struct pending pending;
	if (!checkpoint_marker_kind(checkpoint->rules, key) ||
	    tier_rows_get_pending(txn, checkpoint_name(checkpoint, key), &pending) ||
	    pending.cleared)
		return false;
	await(question, key);
	return true;
}

static enum turn turn_of_member(struct index_txn *txn, struct question *question, struct str key)
{
	uint64_t rank;
	enum marker_kind kind = question->checkpoint.record.kind;
	bool waits =
		may_have_old_marker(txn, question, kind == MARKER_RANK ? MARKER_DCP : kind, 0) ||
		(checkpoint_rank_of(key, &rank) &&
	         may_have_old_marker(txn, question, MARKER_RANK, rank));
	return waits ? TURN_LATER : TURN_NOW;
}

enum turn checkpoint_turn(struct index_txn *txn, struct object_name name,
                          const struct pending *pending, struct text *awaited)
{
	struct checkpoint_rules rules;
	struct question question = {{name.bucket, &rules}, .awaited = awaited};
	struct file_facts facts;
	if (!checkpoint_get_rules(txn, name.bucket, &rules) ||
	    checkpoint_get_owner(txn, &question.checkpoint, name.key) ||
	    checkpoint_judge_file(txn, &question.checkpoint, name.key, &facts) ||
	    facts.role > ROLE_MEMBER)
		return TURN_NOW;
	enum turn turn = facts.role == ROLE_MARKER ? turn_of_marker(txn, &question, pending)
	                                           : turn_of_member(txn, &question, name.key);
	arena_clear(&question.arena);
	return turn;
}
