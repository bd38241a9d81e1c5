/* Brings one range of a remote onto the drives. Whoever holds a fill also holds its remote. */
#pragma once

#include "tier/remote.h"

struct fill {
	struct remote *remote;
	uint64_t start, end;
	atomic_bool was_read;
	bool is_early; /* fetched for a reader who had not asked yet */

	/* Once it is done. */
	enum status status;
	uint64_t manifest_id;
	uint64_t sequence; /* of the key's copy, if this made it */
	bool installed, churns;
	struct buffer buffer; /* has the bytes in place of a manifest, if they only pass through */

	/* Under the watch's lock. */
	bool done, spoilt;
	unsigned references;
	struct list in_remote, waiters;
	struct fetch *in_line; /* while it waits for its turn to download */
	struct pin pin;
};

/* All but the first are for tier/early.h, which has found the room beforehand. */
enum placement {
	PLACE_ANYWHERE,
	PLACE_DRIVES,
	PLACE_FILE,   /* not in a pack */
	PLACE_BUFFER, /* or, if none is to be had after all, a file */
};

struct fill_order {
	struct ticket ticket;
	enum lane lane;
	enum claimant claimant;
	enum placement placement;
};

/* Where the bytes from an offset on are to be had. */
struct cover {
	struct fill *fill; /* held; NULL if a piece has them */
	uint64_t start, end;
	bool is_new; /* this call started the fill */
};

/* Finds a piece or a fill that has `offset`, or else starts one that ends by `limit`. */
enum status fill_cover(struct remote *remote, uint64_t offset, uint64_t limit,
                       struct fill_order order, struct cover *cover);

/* STATUS_CHANGED; the backing store's errors; or the drives', which leave it worth asking. */
yields enum status fill_await(struct fill *fill);
bool fill_is_done(struct fill *fill);

/* Keeps later readers from the fills that hold this offset. */
void fill_spoil(struct remote *remote, uint64_t offset);

void fill_release(struct fill *fill); /* may be NULL */

/*
 * Asks for an object and its first bytes in one request, and returns as soon as it is known what
 * the object is. Its first fill then goes on in the background.
 */
yields enum status fill_first(struct link *link, struct watch *watch, uint64_t changes,
                              struct fill_order order, struct remote **remote, struct fill **fill);
