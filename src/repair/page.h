/*
 * The pages of an LMDB 0.9 data file, read with pread and checked before any of their bytes are
 * followed. LMDB itself trusts its pages, so on a damaged file it can crash, assert or loop, and
 * it cannot step over a bad page to the rows behind it.
 */
#pragma once

#include "base/text.h"
#include "index/index.h"

enum {
	page_head_size = 16,
	page_size_max = 32768,
	page_depth_max = 32,
	/* LMDB's own trees, numbered after the index's tables. */
	tree_of_tables = index_table_count,
	tree_of_free_pages,
	tree_count,
};

/* As LMDB stores it, in the host's byte order. */
struct page_root {
	uint32_t page_size; /* only in the root of the free pages */
	uint16_t flags, depth;
	uint64_t branch_pages, leaf_pages, overflow_pages, rows, page;
};

_Static_assert(sizeof(struct page_root) == 48, "the size of MDB_db");

struct page_file {
	int file;
	uint32_t page_size;
	uint64_t last_page, transaction;
	struct page_root free_pages, tables;
	bool doubtful_head; /* or the file is marked as a copy: there may be later commits */
	struct page *cache;
};

struct page {
	uint64_t number;
	unsigned tree;
	bool leaf;
	bool flawed; /* some nodes were left out */
	size_t count;
	char *bytes;
};

struct page_node {
	struct str key;
	struct str value;  /* of a leaf; without data if it lies in overflow pages */
	uint64_t leads_to; /* a child, or the first overflow page */
};

/* Takes the last snapshot, or with `previous` the one before it. */
bool page_file_open(struct page_file *file, const char *path, bool previous,
                    struct problem *problem);
void page_file_close(struct page_file *file);

/* NULL if it is not that page. Its nodes are sound and in order, and last until the next load. */
const struct page *page_load(struct page_file *file, unsigned tree, uint64_t number, bool leaf);
struct page_node page_node_at(const struct page *page, size_t position);

/* Verifies and removes the checksum. `*overflow_pages` is how many pages of its own it has. */
bool page_read_value(struct page_file *file, unsigned tree, const struct page_node *node,
                     struct text *value, uint32_t *overflow_pages);

int page_compare_keys(unsigned tree, struct str a, struct str b);

static inline uint64_t page_u64(const char *bytes)
{
	uint64_t value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}
