/* Looks at a bucket's folders as a client would see them, and brings their rows up to date. */
#pragma once

#include "store/checkpoint.h"
#include "tier/internal.h"

enum {
	survey_page_size = 500
};

struct page_entry {
	struct str key;
	uint64_t size, modified_ms;
};

/* It may yield, and change what was listed. STATUS_NOT_FOUND ends the listing without fault. */
typedef yields enum status page_visitor(const struct page_entry *entries, size_t count,
                                        void *context);
yields enum status survey_pages(struct tier *tier, struct object_name prefix, page_visitor *visit,
                                void *context);

/* Gives a row to each marker under the prefix that lacks one. */
yields enum status survey_markers(struct tier *tier, const struct checkpoint_rules *rules,
                                  struct object_name prefix);
/* Whether that has been done for the whole bucket. */
bool survey_is_done(struct tier *tier, const struct bucket *bucket);

/*
 * These change the record with its row, and give STATUS_CHANGED if a write came between. The first
 * completes a waiting checkpoint if it is quiet and whole. The second tears a complete one that has
 * lost a file in the backing store.
 */
yields enum status survey_settle(struct tier *tier, struct checkpoint *checkpoint);
yields enum status survey_recount(struct tier *tier, struct checkpoint *checkpoint);

struct survey_rows {
	struct checkpoint *items;
	size_t count, capacity;
	bool more;
	struct arena arena;
};

/* Adds the rows from `from` on whose names start with that of `prefix`, up to a limit. */
enum status survey_load(struct tier *tier, const struct checkpoint *prefix, struct str from,
                        struct survey_rows *rows);
void survey_rows_free(struct survey_rows *rows);

/* For qsort. */
int survey_compare_newest_first(const void *a, const void *b);
