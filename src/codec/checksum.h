/* A client's checksum of an object or part, in any of S3's algorithms. */
#pragma once

#include "base/base.h"

/* These numbers are stored. The CRCs have the numbers of `enum crc_kind`. */
enum checksum_kind {
	CHECKSUM_NONE = 0,
	CHECKSUM_CRC32 = 1,
	CHECKSUM_CRC32C = 2,
	CHECKSUM_CRC64NVME = 3,
	CHECKSUM_SHA1 = 4,
	CHECKSUM_SHA256 = 5,
	CHECKSUM_MD5 = 6,
};

enum {
	checksum_size_max = 32
};

struct checksum {
	enum checksum_kind kind;
	bool composite;                   /* taken over the parts' checksums, not over the data */
	uint8_t bytes[checksum_size_max]; /* a CRC is big-endian, as on the wire */
};

size_t checksum_size(enum checksum_kind kind);
bool checksum_is_crc(enum checksum_kind kind);
bool checksum_equal(const struct checksum *a, const struct checksum *b); /* in kind and bytes */
struct checksum checksum_from_crc(enum checksum_kind kind, uint64_t crc);
uint64_t checksum_to_crc(const struct checksum *checksum);

/* A checksum being taken. It may hold memory until checksum_end, which must always be called. */
struct checksum_state {
	enum checksum_kind kind;
	uint64_t crc;
	struct evp_md_ctx_st *digest;
};

/* With CHECKSUM_NONE, or on a zeroed state, the other two do nothing. */
void checksum_begin(struct checksum_state *state, enum checksum_kind kind);
void checksum_update(struct checksum_state *state, const void *data, size_t size);
struct checksum checksum_end(struct checksum_state *state); /* leaves the state zeroed */

struct checksum checksum_of(enum checksum_kind kind, const void *data, size_t size);
