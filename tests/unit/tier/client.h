/* What clients and administrators ask of a node. node.h says which thread may call what. */
#pragma once

#include "tier/node.h"
#include "tier/writer.h"

/* Holds only for a key that is empty. */
extern const struct condition if_absent;

/* Writes the bytes of `content.seed` from `offset` on. It fills in the ticket and the checksum. */
enum status node_write(struct node *node, struct write_request request, struct content content,
                       uint64_t offset, struct write_commit commit, struct object_info *info);
enum status node_put(struct node *node, const char *key, struct content content);
enum status node_delete(struct node *node, const char *key);

enum status node_open(struct node *node, const char *key, enum tier_intent intent,
                      struct tier_reader **reader);

/* Reads the range that was selected. Bytes that are not those of `seed` give STATUS_INVALID. */
enum status reader_compare(struct tier_reader *reader, uint64_t seed, uint64_t offset,
                           uint64_t size);

/* Reads a whole object. Another size or other bytes give STATUS_INVALID. */
enum status node_read(struct node *node, const char *key, struct content expected);

enum status node_prefetch(struct node *node, const char *key, bool pin);

/* That a read gives these bytes, or with NOTHING finds no object. */
#define expect_read(node, key, content)                                                            \
	assert_int_equal(node_read(node, key, content),                                            \
	                 (content).seed ? STATUS_OK : STATUS_NOT_FOUND)

/* Returns once nothing waits, or all that waits is stuck. */
struct tier_flush node_try_flush(struct node *node, const char *prefix);
void node_flush(struct node *node);

/* Returns the sums over all slices. */
struct tier_eviction node_evict(struct node *node, const char *prefix);

struct tier_report node_report(struct node *node);

/* Brings the backing store back up, and waits until the tiers have noticed. */
void node_end_outage(struct node *node);
