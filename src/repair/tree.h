/*
 * One snapshot of an index file that may be damaged anywhere. It never writes, and returns only
 * rows that pass their checksums. Opening walks every page, so that from then on "not found" is
 * told apart from "may have been where the damage is". One thread owns a tree.
 */
#pragma once

#include "repair/page.h"

struct tree;

/* NULL if not even the file's head can be read. */
struct tree *tree_open(const char *path, bool previous, struct problem *problem);
void tree_close(struct tree *tree);

const char *tree_table_name(unsigned table);

/* The number of damaged places in one of the `tree_count` trees. */
uint64_t tree_flaws(const struct tree *tree, unsigned table);
bool tree_is_sound(const struct tree *tree);

/* False for a copy, and if a later snapshot may have been lost with the file's head. */
bool tree_is_latest(const struct tree *tree);
uint64_t tree_row_count(const struct tree *tree, enum index_table table);

/* STATUS_NOT_FOUND only if the row is certainly absent; else STATUS_DAMAGED. */
enum status tree_get(struct tree *tree, enum index_table table, struct str key, struct text *value);
enum status tree_has(struct tree *tree, enum index_table table, struct str key);

struct tree_level {
	struct page page;
	size_t position;
	struct str low, high; /* of its keys; without data for no bound */
};

/* Any number may be open. `key` and `value` last until the next call. */
struct tree_cursor {
	struct str key, value;

	struct tree *tree;
	unsigned table;
	bool surveying;
	size_t prefix_size, depth;
	char prefix[index_key_size_max];
	struct tree_level levels[page_depth_max];
	struct text buffer;
};

/* Over the readable rows whose keys start with `prefix`, in order. */
void tree_scan(struct tree_cursor *cursor, struct tree *tree, unsigned table, struct str prefix);

/* False at the end, and the cursor is then released. Call tree_stop to leave before that. */
bool tree_next(struct tree_cursor *cursor);
void tree_stop(struct tree_cursor *cursor);
