/*
 * Appends small blobs to a drive's current pack. Whoever finds the packer idle writes and syncs
 * everything that waits, as one batch; those who come meanwhile form the next.
 *
 * A batch is padded to 4 KiB, so a block with acknowledged bytes is never written again, and a
 * crash can tear only records that no one was told of. A failed write or sync seals the pack, as
 * does a restart.
 */
#pragma once

#include "disk/drive.h"

struct packer;
struct pack;

struct pack_append {
	char *records; /* aligned, with room to be padded to the next 4 KiB */
	size_t size;   /* a multiple of pack_record_alignment */
	struct ticket ticket;

	/* On success. Compaction leaves the pack alone until it is released. */
	struct pack *pack;
	struct file_name file;
	uint64_t offset, file_bytes;
};

/* A packer `with_reserve` keeps a spare pack allocated, for when the drive is full. */
struct packer *packer_create(struct drive *drive, const struct file_ledger *ledger,
                             bool with_reserve);
void packer_destroy(struct packer *packer);

/* Durable on return. */
yields enum status packer_append(struct packer *packer, struct pack_append *append);

/* After the append's commit has succeeded or failed. */
void packer_release(struct packer *packer, struct pack *pack);

/* Whether the pack may still gain blobs. Once false, it stays so. */
bool packer_uses(struct packer *packer, uint64_t pack_id);

/* If this is the current pack, later batches go to a new one. */
yields void packer_seal(struct packer *packer, uint64_t pack_id);

/* Allocates the spare pack, if it is missing. */
yields enum status packer_restock(struct packer *packer);

/* Gives back what the current pack has allocated ahead. False if that is nothing. */
yields bool packer_trim(struct packer *packer, uint64_t *pack_id, uint64_t *file_bytes);
