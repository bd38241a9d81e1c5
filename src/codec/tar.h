/* The heads of a tar stream's entries: POSIX ustar, after a pax record where that cannot say it. */
#pragma once

#include "base/str.h"

enum {
	tar_block_size = 512,
	tar_name_size_max = 1100,
	/* A pax entry's head, its records, and the entry's own head. */
	tar_head_size_max = 5 * tar_block_size,
	tar_end_size = 2 * tar_block_size, /* of zeros */
};

struct tar_entry {
	struct str prefix, name; /* joined as they are */
	uint64_t size, modified_s;
};

size_t tar_head_size(const struct tar_entry *entry);

/* Writes that many bytes. The entry's data follows, and then zeros up to a whole block. */
void tar_write_head(const struct tar_entry *entry, char *out);

/* The size of the head that begins with this block, at most tar_head_size_max. */
size_t tar_head_size_from(const char block[tar_block_size]);

/* Reads the name, which has the prefix in it, and the size. False if `head` is no whole head. */
bool tar_read_head(struct str head, struct tar_entry *entry);
