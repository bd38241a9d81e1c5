#include "kv/treap.h"

static int compare(struct treap_name a, struct treap_name b)
{
	if (a.bucket_id != b.bucket_id)
		return a.bucket_id < b.bucket_id ? -1 : 1;
	return str_compare(a.key, b.key);
}

struct treap_node *treap_find(struct treap_node *root, struct treap_name name)
{
	for (int order; root && (order = compare(name, root->name));)
		root = order < 0 ? root->left : root->right;
	return root;
}

struct treap_node *treap_seek(struct treap_node *root, struct treap_name name)
{
	struct treap_node *found = NULL;
	while (root) {
		bool qualifies = compare(name, root->name) <= 0;
		found = qualifies ? root : found;
		root = qualifies ? root->left : root->right;
	}
	return found;
}

static struct treap_node **step_towards(struct treap_node *from, const struct treap_node *node)
{
	return compare(node->name, from->name) < 0 ? &from->left : &from->right;
}

void treap_insert(struct treap_node **root, struct treap_node *node)
{
	while (*root && (*root)->priority > node->priority)
		root = step_towards(*root, node);
	struct treap_node **before = &node->left, **after = &node->right;
	for (struct treap_node *rest = *root; rest;) {
		if (compare(rest->name, node->name) < 0) {
			*before = rest;
			before = &rest->right;
			rest = rest->right;
		} else {
			*after = rest;
			after = &rest->left;
			rest = rest->left;
		}
	}
	*before = *after = NULL;
	*root = node;
}

void treap_remove(struct treap_node **root, struct treap_node *node)
{
	while (*root != node)
		root = step_towards(*root, node);
	struct treap_node *before = node->left, *after = node->right;
	while (before && after) {
		if (before->priority > after->priority) {
			*root = before;
			root = &before->right;
			before = before->right;
		} else {
			*root = after;
			root = &after->left;
			after = after->left;
		}
	}
	*root = before ? before : after;
}
