#include "repair/draft.h"

enum {
	/* In the worst order, each step dirties a few pages. */
	steps_per_commit = 8192
};

bool draft_note(struct draft *draft, enum status status)
{
	if (!draft->failure)
		draft->failure = status;
	return !draft->failure;
}

static bool begin(struct draft *draft)
{
	memset(draft->txn.cursors, 0, sizeof(draft->txn.cursors));
	draft->txn.lmdb = NULL;
	return draft_note(draft, index_status(mdb_txn_begin(draft->index->environment, NULL, 0,
	                                                    &draft->txn.lmdb)));
}

bool draft_open(struct draft *draft, const char *folder, struct problem *problem)
{
	*draft = (struct draft){index_open(folder, true, problem)};
	draft->txn.index = draft->index;
	return draft->index && (begin(draft) || problem_set(problem, "cannot write to %s: %s",
	                                                    folder, status_text(draft->failure)));
}

enum status draft_close(struct draft *draft, bool keep)
{
	if (draft->txn.lmdb && keep && !draft->failure)
		draft_note(draft, index_status(mdb_txn_commit(draft->txn.lmdb)));
	else if (draft->txn.lmdb)
		mdb_txn_abort(draft->txn.lmdb);
	if (draft->index)
		index_close(draft->index);
	text_free(&draft->txn.scratch);
	return draft->failure;
}

bool draft_step(struct draft *draft)
{
	if (draft->failure || ++draft->steps % steps_per_commit)
		return !draft->failure;
	draft_note(draft, index_status(mdb_txn_commit(draft->txn.lmdb)));
	return begin(draft);
}

void draft_put(struct draft *draft, enum index_table table, struct str key, struct str value)
{
	if (!draft->failure)
		draft_note(draft, index_put(&draft->txn, table, key, value));
}

static void copy(struct text *to, struct str from)
{
	to->size = 0;
	text_append(to, from);
}

static bool is_found(struct draft *draft, enum status status)
{
	return status != STATUS_NOT_FOUND && draft_note(draft, status);
}

bool draft_get(struct draft *draft, enum index_table table, struct str key, struct text *value)
{
	struct str stored;
	if (draft->failure || !is_found(draft, index_get(&draft->txn, table, key, &stored)))
		return false;
	if (value)
		copy(value, stored);
	return true;
}

bool draft_next(struct draft *draft, enum index_table table, struct str prefix,
                struct draft_cursor *cursor)
{
	if (cursor->key.size)
		text_append_char(&cursor->key, 0);
	else
		copy(&cursor->key, prefix);
	struct index_row row;
	if (draft->failure ||
	    !is_found(draft, index_seek(&draft->txn, table, text_str(&cursor->key), &row)) ||
	    !str_starts_with(row.key, prefix)) {
		draft_stop(cursor);
		return false;
	}
	copy(&cursor->key, row.key);
	copy(&cursor->value, row.value);
	return true;
}

void draft_stop(struct draft_cursor *cursor)
{
	text_free(&cursor->key);
	text_free(&cursor->value);
}
