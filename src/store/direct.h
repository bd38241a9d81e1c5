/*
 * For a client that reads a blob's own file itself. Such a file is only ever unlinked, so its
 * descriptor gives the same bytes for as long as it is open. One fiber owns a `struct direct`.
 */
#pragma once

#include "codec/crc.h"
#include "disk/transfer.h"
#include "store/reader.h"

/* A run of an object's bytes. A zeroed one may be closed. */
struct direct {
	uint64_t size;
	const char *obstacle; /* why no file may be handed out for them; else the rest is set */
	struct drive *drive;
	struct file_name name;
	uint32_t file_offset, file_size;
	enum crc_kind crc_kind;
	uint8_t block_shift;
	struct text checksums; /* from the block of `file_offset` on */

	bool is_open, has_turn;
	int file;
	struct sched_turn turn;
	struct event admitted;
	uint64_t started_ns;
};

/* The run that starts at `offset` of the reader's object, of at most `size` bytes, both above 0. */
enum status direct_find(struct direct *direct, struct store_reader *reader, uint64_t offset,
                        uint64_t size);

/* Opens the file anew and read-only, or sets the obstacle. */
yields void direct_open(struct direct *direct);

/* The object that the blob was first written for, which its trailer shows to any reader. */
yields enum status direct_first_name(const struct direct *direct, struct ticket ticket,
                                     struct arena *arena, struct str *bucket, struct str *key);

/* Cuts the run to a read of about `bytes`, or less where the drive must make way for serving. */
void direct_limit(struct direct *direct, uint64_t bytes, struct ticket ticket);
uint64_t direct_block_count(const struct direct *direct);

/* Waits until the drive may take the read. Its turn lasts until direct_close. */
yields void direct_await_turn(struct direct *direct, struct ticket ticket);

void direct_close(struct direct *direct);
