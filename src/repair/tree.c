#include "repair/tree.h"

#include <stdlib.h>

#include "base/arena.h"

enum {
	gaps_max = 1024 /* with more, nothing is certain to be absent from the table */
};

/* Keys that may have been lost. The bounds are included. */
struct gap {
	struct str low, high;
	bool has_row_below, has_row_above;
};

struct table {
	struct page_root root;
	uint64_t flaws;
	struct gap gaps[gaps_max];
};

struct tree {
	struct page_file file;
	struct table tables[tree_count];
	struct arena arena;
	uint8_t *claimed; /* a bit for each page, during the survey */
	uint64_t claimed_count;
	uint8_t *freed; /* a bit for each page in the list of free pages */
};

const char *tree_table_name(unsigned table)
{
	if (table < index_table_count)
		return index_table_name(table);
	return table == tree_of_tables ? "list of tables" : "list of free pages";
}

static void add_gap(struct tree *tree, unsigned number, struct str low, struct str high)
{
	struct table *table = &tree->tables[number];
	if (table->flaws < gaps_max)
		table->gaps[table->flaws] =
			(struct gap){arena_copy(&tree->arena, low), arena_copy(&tree->arena, high)};
	table->flaws++;
}

static bool is_in_gap(const struct table *table, struct str key)
{
	for (size_t i = 0; i < min_u64(table->flaws, gaps_max); i++) {
		const struct gap *gap = &table->gaps[i];
		if (str_compare(key, gap->low) >= 0 &&
		    (!gap->high.data || str_compare(key, gap->high) <= 0))
			return true;
	}
	return table->flaws > gaps_max;
}

/* A free page holds what was once a sound part of the tree, so a bad pointer to it looks right. */
static bool is_free(const struct tree *tree, uint64_t number)
{
	return number <= tree->file.last_page && tree->freed[number / 8] >> number % 8 & 1;
}

/* A page that is used twice, or both used and free, would be overwritten while in use. */
static void claim_page(struct tree *tree, uint64_t number)
{
	if (number < 2 || number > tree->file.last_page ||
	    tree->claimed[number / 8] >> number % 8 & 1) {
		add_gap(tree, tree_of_free_pages, STR_NONE, STR_NONE);
		return;
	}
	tree->claimed[number / 8] |= 1 << number % 8;
	tree->claimed_count++;
}

static bool is_below(const struct tree_cursor *cursor, struct str key, struct str bound)
{
	return page_compare_keys(cursor->table, key, bound) < 0;
}

static bool is_within(const struct tree_cursor *cursor, const struct tree_level *level,
                      struct str key)
{
	return !(level->low.data && is_below(cursor, key, level->low)) &&
	       (!level->high.data || is_below(cursor, key, level->high));
}

static void survey_page(struct tree_cursor *cursor, const struct tree_level *level)
{
	const struct page *page = &level->page;
	claim_page(cursor->tree, page->number);
	bool flawed = page->flawed;
	if (page->leaf && page->count) {
		struct str first = page_node_at(page, 0).key;
		struct str last = page_node_at(page, page->count - 1).key;
		if (!is_within(cursor, level, first) || !is_within(cursor, level, last)) {
			add_gap(cursor->tree, cursor->table, first, last);
			flawed = true;
		}
	}
	if (flawed)
		add_gap(cursor->tree, cursor->table, level->low, level->high);
}

/* Of a leaf, the first row at or after the prefix; of a branch, the child that would hold it. */
static size_t find_start(const struct tree_cursor *cursor, const struct page *page)
{
	struct str prefix = {cursor->prefix, cursor->prefix_size};
	size_t low = !page->leaf, high = page->count;
	while (prefix.size && low < high) {
		size_t middle = (low + high) / 2;
		int order = str_compare(page_node_at(page, middle).key, prefix);
		if (order < 0 || (!order && !page->leaf))
			low = middle + 1;
		else
			high = middle;
	}
	return low - !page->leaf;
}

static void descend(struct tree_cursor *cursor, uint64_t number, struct str low, struct str high)
{
	struct tree *tree = cursor->tree;
	bool leaf = cursor->depth + 1 == tree->tables[cursor->table].root.depth;
	const struct page *page =
		is_free(tree, number) ? NULL : page_load(&tree->file, cursor->table, number, leaf);
	if (!page) {
		if (cursor->surveying)
			add_gap(tree, cursor->table, low, high);
		return;
	}
	struct tree_level *level = &cursor->levels[cursor->depth++];
	*level = (struct tree_level){*page, find_start(cursor, page), low, high};
	level->page.bytes = must_realloc(NULL, tree->file.page_size);
	memcpy(level->page.bytes, page->bytes, tree->file.page_size);
	if (cursor->surveying)
		survey_page(cursor, level);
}

static void start(struct tree_cursor *cursor, struct tree *tree, unsigned table, struct str prefix,
                  bool surveying)
{
	assert(prefix.size <= sizeof(cursor->prefix));
	cursor->tree = tree;
	cursor->table = table;
	cursor->surveying = surveying;
	cursor->depth = 0;
	cursor->buffer = (struct text){0};
	if ((cursor->prefix_size = prefix.size))
		memcpy(cursor->prefix, prefix.data, prefix.size);
	const struct page_root *root = &tree->tables[table].root;
	if (root->depth && root->depth <= page_depth_max)
		descend(cursor, root->page, STR_NONE, STR_NONE);
}

void tree_scan(struct tree_cursor *cursor, struct tree *tree, unsigned table, struct str prefix)
{
	start(cursor, tree, table, prefix, false);
}

/* A child's bounds never reach past its parent's, so no key is visited twice. */
static void enter_child(struct tree_cursor *cursor, const struct tree_level *level, size_t position)
{
	struct page_node node = page_node_at(&level->page, position);
	struct str low = level->low, high = level->high;
	if (position && !(low.data && is_below(cursor, node.key, low)))
		low = node.key;
	if (position + 1 < level->page.count) {
		struct str next = page_node_at(&level->page, position + 1).key;
		if (!high.data || is_below(cursor, next, high))
			high = next;
	}
	if (!low.data || !high.data || is_below(cursor, low, high))
		descend(cursor, node.leads_to, low, high);
	else if (cursor->surveying)
		add_gap(cursor->tree, cursor->table, STR_NONE, STR_NONE);
}

static bool take_row(struct tree_cursor *cursor, const struct page_node *node)
{
	uint32_t overflow_pages;
	bool read = page_read_value(&cursor->tree->file, cursor->table, node, &cursor->buffer,
	                            &overflow_pages);
	if (cursor->surveying && !read)
		add_gap(cursor->tree, cursor->table, node->key, node->key);
	for (uint32_t i = 0; cursor->surveying && i < overflow_pages; i++)
		claim_page(cursor->tree, node->leads_to + i);
	cursor->key = node->key;
	cursor->value = text_str(&cursor->buffer);
	return read;
}

bool tree_next(struct tree_cursor *cursor)
{
	while (cursor->depth) {
		struct tree_level *level = &cursor->levels[cursor->depth - 1];
		if (level->position >= level->page.count) {
			free(level->page.bytes);
			cursor->depth--;
		} else if (!level->page.leaf) {
			enter_child(cursor, level, level->position++);
		} else {
			struct page_node node = page_node_at(&level->page, level->position++);
			if (!is_within(cursor, level, node.key))
				continue;
			if (!str_starts_with(node.key,
			                     (struct str){cursor->prefix, cursor->prefix_size}))
				break;
			if (take_row(cursor, &node))
				return true;
		}
	}
	tree_stop(cursor);
	return false;
}

void tree_stop(struct tree_cursor *cursor)
{
	while (cursor->depth)
		free(cursor->levels[--cursor->depth].page.bytes);
	text_free(&cursor->buffer);
}

enum status tree_get(struct tree *tree, enum index_table table, struct str key, struct text *value)
{
	struct tree_cursor cursor;
	tree_scan(&cursor, tree, table, key);
	bool found = tree_next(&cursor) && cursor.key.size == key.size;
	if (found && value) {
		value->size = 0;
		text_append(value, cursor.value);
	}
	tree_stop(&cursor);
	if (found)
		return STATUS_OK;
	return is_in_gap(&tree->tables[table], key) ? STATUS_DAMAGED : STATUS_NOT_FOUND;
}

enum status tree_has(struct tree *tree, enum index_table table, struct str key)
{
	return tree_get(tree, table, key, NULL);
}

static void note_table(struct tree *tree, struct str name, struct str root)
{
	for (unsigned i = 0; i < index_table_count; i++)
		if (str_equal(name, str_from(tree_table_name(i))) &&
		    root.size == sizeof(struct page_root))
			memcpy(&tree->tables[i].root, root.data, root.size);
}

/* A row is a transaction's number, then a count and that many pages. */
static void note_free_pages(struct tree *tree, struct str key, struct str pages)
{
	if (key.size != 8 || page_u64(key.data) > tree->file.transaction || pages.size < 8 ||
	    page_u64(pages.data) >= pages.size / 8) {
		add_gap(tree, tree_of_free_pages, STR_NONE, STR_NONE);
		return;
	}
	for (uint64_t i = 1; i <= page_u64(pages.data); i++) {
		uint64_t number = page_u64(pages.data + 8 * i);
		claim_page(tree, number);
		if (number <= tree->file.last_page)
			tree->freed[number / 8] |= 1 << number % 8;
	}
}

/*
 * A gap's bounds come from branches, which have no checksums, so it is widened to the sound rows on
 * either side. `key` follows `previous`, and has no data at the end of the table.
 */
static void widen_gaps(struct tree *tree, struct table *table, size_t *first_open,
                       struct str previous, struct str key)
{
	for (size_t i = *first_open; i < min_u64(table->flaws, gaps_max); i++) {
		struct gap *gap = &table->gaps[i];
		if (!gap->has_row_below && str_compare(previous, gap->low) < 0)
			gap->low = arena_copy(&tree->arena, previous);
		gap->has_row_below = true;
		if (!gap->has_row_above &&
		    (!key.data || !gap->high.data || str_compare(key, gap->high) >= 0)) {
			gap->high = gap->high.data ? arena_copy(&tree->arena, key) : STR_NONE;
			gap->has_row_above = true;
		}
		*first_open += i == *first_open && gap->has_row_above;
	}
}

static void survey(struct tree *tree, unsigned number)
{
	struct table *table = &tree->tables[number];
	struct tree_cursor cursor;
	struct text previous = {0};
	size_t first_open = 0;
	uint64_t rows = 0;
	for (start(&cursor, tree, number, STR(""), true); tree_next(&cursor); rows++) {
		if (number == tree_of_tables)
			note_table(tree, cursor.key, cursor.value);
		else if (number == tree_of_free_pages)
			note_free_pages(tree, cursor.key, cursor.value);
		widen_gaps(tree, table, &first_open, text_str(&previous), cursor.key);
		previous.size = 0;
		text_append(&previous, cursor.key);
	}
	widen_gaps(tree, table, &first_open, text_str(&previous), STR_NONE);
	text_free(&previous);
	/* An empty table has all ones for a root; one that was never found has zeros. */
	if (!table->flaws &&
	    (rows != table->root.rows || (!rows && table->root.page != UINT64_MAX) ||
	     (number < index_table_count && table->root.flags)))
		add_gap(tree, number, STR_NONE, STR_NONE);
}

struct tree *tree_open(const char *path, bool previous, struct problem *problem)
{
	struct tree *tree = must_calloc(1, sizeof(*tree));
	if (!page_file_open(&tree->file, path, previous, problem)) {
		free(tree);
		return NULL;
	}
	tree->claimed = must_calloc(tree->file.last_page / 8 + 1, 1);
	tree->tables[tree_of_tables].root = tree->file.tables;
	tree->tables[tree_of_free_pages].root = tree->file.free_pages;
	tree->freed = must_calloc(tree->file.last_page / 8 + 1, 1);
	survey(tree, tree_of_free_pages);
	survey(tree, tree_of_tables);
	for (unsigned i = 0; i < index_table_count; i++)
		survey(tree, i);
	if (tree_is_sound(tree) && tree->claimed_count + 1 != tree->file.last_page)
		add_gap(tree, tree_of_free_pages, STR_NONE, STR_NONE);
	free(tree->claimed);
	tree->claimed = NULL;
	return tree;
}

void tree_close(struct tree *tree)
{
	if (!tree)
		return;
	page_file_close(&tree->file);
	arena_clear(&tree->arena);
	free(tree->freed);
	free(tree);
}

uint64_t tree_flaws(const struct tree *tree, unsigned table)
{
	return tree->tables[table].flaws;
}

bool tree_is_sound(const struct tree *tree)
{
	for (unsigned i = 0; i < tree_count; i++)
		if (tree->tables[i].flaws)
			return false;
	return tree_is_latest(tree);
}

bool tree_is_latest(const struct tree *tree)
{
	return !tree->file.doubtful_head;
}

uint64_t tree_row_count(const struct tree *tree, enum index_table table)
{
	return tree->tables[table].root.rows;
}
