/* A circular, intrusive, doubly linked list. The head is a link that belongs to no item. */
#pragma once

#include "base/base.h"

struct list {
	struct list *next, *previous;
};

#define list_for_each(link, head)                                                                  \
	for (struct list * (link) = (head)->next; (link) != (head); (link) = (link)->next)

static inline void list_init(struct list *head)
{
	head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
	return head->next == head;
}

static inline void list_append(struct list *head, struct list *link)
{
	link->next = head;
	link->previous = head->previous;
	head->previous->next = link;
	head->previous = link;
}

static inline void list_prepend(struct list *head, struct list *link)
{
	list_append(head->next, link);
}

/* Leaves `link` as an empty list, so removing it again does no harm. */
static inline void list_remove(struct list *link)
{
	link->previous->next = link->next;
	link->next->previous = link->previous;
	list_init(link);
}

/* Removes and returns the first link, or NULL. */
static inline struct list *list_pop(struct list *head)
{
	struct list *first = head->next;
	if (first == head)
		return NULL;
	head->next = first->next;
	first->next->previous = head;
	list_init(first);
	return first;
}
