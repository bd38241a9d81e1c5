/*
 * The bytes of a benchmark's objects, made and checked at the speed of the CPU's cache. Each 4 KiB
 * block is one random table under a mask of its own, so no two blocks are equal and a compressor
 * finds nothing, and any range can be made without the bytes before it. Any thread may call.
 */
#pragma once

#include "s3client/s3client.h"

/* Object number `object` of the run with this seed, from `offset` on. */
struct pattern {
	uint64_t seed, object, offset;
};

void pattern_fill(struct pattern pattern, void *out, size_t size);

/* How many leading bytes are right: `size` if all are. */
size_t pattern_match(struct pattern pattern, const void *data, size_t size);

struct checksum pattern_checksum(struct pattern pattern, uint64_t size, enum checksum_kind kind);

/* Makes the bytes straight in the client's buffer. `pattern` must outlive the request. */
struct s3client_body pattern_body(struct pattern *pattern, uint64_t size, struct checksum checksum);

/* Checks an answer against `size` bytes of the pattern. */
struct pattern_check {
	struct pattern pattern;
	uint64_t size;
	uint64_t matched;
	bool differs; /* at pattern.offset + matched */
};

struct s3client_sink pattern_sink(struct pattern_check *check);
