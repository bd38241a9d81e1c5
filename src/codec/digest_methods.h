/* The block functions behind codec/digest.h, private to this folder and its tests. */
#pragma once

#include "codec/digest.h"

enum {
	digest_methods_max = 8
};

/* The last takes one stream. */
struct digest_methods {
	struct digest_method all[digest_methods_max]; /* that this CPU can run, best first */
	size_t count;
};

const struct digest_methods *digest_methods(enum checksum_kind kind);

void md5_find_methods(struct digest_methods *methods);
void sha256_find_methods(struct digest_methods *methods);

static inline void digest_offer(struct digest_methods *methods, struct digest_method method)
{
	assert(methods->count < digest_methods_max);
	methods->all[methods->count++] = method;
}
