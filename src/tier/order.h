/*
 * Tells reads that follow the order of keys from shuffled ones, without knowing which keys exist.
 *
 * Among the last keys that were read, a new key's lower neighbour is a recent one if the reader
 * moves upwards, even by several streams at once or beside other readers. In a shuffle it is recent
 * once in four times, so a long chain of such steps all but never comes about.
 */
#pragma once

#include "base/str.h"

enum {
	order_chain_min = 16 /* steps, before reads count as ordered */
};

struct order;

struct order *order_create(void);
void order_destroy(struct order *order);

/*
 * Notes a read by `reader`, a hash of the tenant and the bucket. If it is in order, returns the
 * start of `key` that the whole chain shares, up to a slash; else STR_NONE. It never waits: a read
 * that meets another thread here goes unnoted.
 */
struct str order_note(struct order *order, uint64_t reader, struct str key);
