/*
 * One reader's way through a range of a remote: over the pieces that the drives have, with fills
 * running ahead, and straight from the backing store where the drives cannot take a copy.
 */
#pragma once

#include "store/stream.h"
#include "tier/convoy.h"

enum {
	run_pieces_max = 16
};

/* Neighbouring pieces, read as one stream so that the drive does not pause between them. */
struct run {
	struct run_piece {
		uint64_t start, end;
		struct pin pin;
		bool missed;
	} pieces[run_pieces_max];
	size_t count, entered;
	struct stream stream;
};

struct passage {
	struct convoy convoy;
	uint64_t start, offset, end;
	uint64_t ahead_bytes; /* worth fetching past the end, for a client that reads on in order */
	struct run run;
	uint64_t bypass_end; /* up to here the drives are left out */
	struct buffer buffer;
	struct fill *lent; /* whose buffer the last chunk lies in */
	unsigned failures;
};

/* Holds neither `remote` nor anything else yet. Takes over `first`, which may be NULL. */
void passage_begin(struct passage *passage, struct remote *remote, struct ticket ticket,
                   struct fill *first);
void passage_select(struct passage *passage, uint64_t offset, uint64_t size);
yields enum status passage_next(struct passage *passage, struct store_chunk *chunk);
yields void passage_end(struct passage *passage);
