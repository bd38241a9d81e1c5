/*
 * SHA-256 and MD5 with their state in the open, so that several streams can advance in one pass.
 * Each step of either waits for the step before it, and one stream leaves most of a core unused.
 */
#pragma once

#include "codec/checksum.h"

enum {
	digest_block_size = 64,
	digest_lanes_max = 16,
};

/* It holds no memory, and may be dropped at any time. */
struct digest {
	enum checksum_kind kind; /* CHECKSUM_SHA256 or CHECKSUM_MD5 */
	uint32_t words[8];
	uint64_t size;
	uint8_t tail[digest_block_size];
};

/* A digest that is zeroed or has ended takes in nothing. */
void digest_begin(struct digest *digest, enum checksum_kind kind);
void digest_update(struct digest *digest, const void *data, size_t size);
struct checksum digest_end(struct digest *digest);

/* Whole blocks that a digest has still to take in. */
struct digest_lane {
	uint32_t *words;
	const uint8_t *data;
	size_t blocks;
};

/* digest_update, but for the blocks that it returns. Run them before the digest is used again. */
struct digest_lane digest_defer(struct digest *digest, const void *data, size_t size);

/* A way to take in the same number of blocks on each of several lanes. */
struct digest_method {
	const char *name;
	size_t lanes_min; /* fewer are faster by another method */
	size_t lanes_max;
	void (*run)(struct digest_lane *const lanes[], size_t count, size_t blocks);
};

/* The fastest on this CPU for so many streams. It may have fewer lanes than that. */
const struct digest_method *digest_method_for(enum checksum_kind kind, size_t streams);

/* Advances each of the `count` lanes, none of which has fewer than `blocks` left. */
void digest_run(const struct digest_method *method, struct digest_lane *const lanes[], size_t count,
                size_t blocks);
