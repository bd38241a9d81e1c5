/* Names in byte order, as a treap whose nodes lie in what they name. It has no lock. */
#pragma once

#include "base/str.h"

struct treap_name {
	uint64_t bucket_id;
	struct str key;
};

struct treap_node {
	struct treap_node *left, *right;
	struct treap_name name;
	uint64_t priority; /* at random, so that no choice of keys makes the tree deep */
};

struct treap_node *treap_find(struct treap_node *root, struct treap_name name);

/* The first node that does not sort before `name`, or NULL. */
struct treap_node *treap_seek(struct treap_node *root, struct treap_name name);

/* No node has its name yet. */
void treap_insert(struct treap_node **root, struct treap_node *node);
void treap_remove(struct treap_node **root, struct treap_node *node);
