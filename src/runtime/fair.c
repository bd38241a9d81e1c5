#include "runtime/fair.h"

enum {
	turn_precision = 1024
};

/* What a unit costs each class: the inverse of its share. */
static const uint64_t class_costs[class_count] = {
	[CLASS_SERVING] = 1,
	[CLASS_TRAINING] = 16,
	[CLASS_BACKGROUND] = 128,
};

/* Turns wrap around. */
static bool is_before(uint64_t a, uint64_t b)
{
	return (int64_t)(a - b) < 0;
}

static struct fair_item *first_of(struct list *link)
{
	return CONTAINER_OF(link, struct fair_item, in_class);
}

static uint64_t turn_after(uint64_t turn, const struct fair_item *item)
{
	return turn + item->cost * turn_precision / ticket_weight(item->ticket);
}

static uint64_t class_turn_after(const struct fair_queue *queue, const struct fair_item *item)
{
	enum sched_class class = item->ticket.class;
	return queue->classes[class].turn + item->cost * class_costs[class];
}

void fair_init(struct fair_queue *queue)
{
	*queue = (struct fair_queue){0};
	for (size_t i = 0; i < class_count; i++)
		list_init(&queue->classes[i].firsts);
}

void fair_add(struct fair_queue *queue, struct fair_item *item, struct ticket ticket, uint64_t cost)
{
	struct fair_class *class = &queue->classes[ticket.class];
	item->ticket = ticket;
	item->cost = max_u64(cost, 1);
	queue->count++;
	if (list_is_empty(&class->firsts))
		class->turn = queue->now;
	list_for_each (link, &class->firsts) {
		if (first_of(link)->ticket.tenant == ticket.tenant) {
			list_append(&first_of(link)->line, &item->line);
			return;
		}
	}
	item->turn = turn_after(class->now, item);
	list_init(&item->line);
	list_append(&class->firsts, &item->in_class);
}

struct fair_item *fair_next(struct fair_queue *queue, fair_filter *filter, void *context)
{
	struct fair_item *next = NULL;
	for (size_t i = 0; i < class_count; i++) {
		struct fair_item *best = NULL;
		list_for_each (link, &queue->classes[i].firsts) {
			struct fair_item *item = first_of(link);
			if ((!best || is_before(item->turn, best->turn)) &&
			    (!filter || filter(item, context)))
				best = item;
		}
		if (best && (!next || is_before(class_turn_after(queue, best),
		                                class_turn_after(queue, next))))
			next = best;
	}
	return next;
}

/* The clock never steps back, so one that a filter has held up has saved up only one turn. */
static uint64_t advance(uint64_t *now, uint64_t turn)
{
	return *now = is_before(*now, turn) ? turn : *now;
}

void fair_take(struct fair_queue *queue, struct fair_item *item)
{
	struct fair_class *class = &queue->classes[item->ticket.class];
	class->turn = advance(&queue->now, class_turn_after(queue, item));
	advance(&class->now, item->turn);
	queue->count--;
	list_remove(&item->in_class);
	if (list_is_empty(&item->line))
		return;
	struct fair_item *second = CONTAINER_OF(item->line.next, struct fair_item, line);
	list_remove(&item->line);
	second->turn = turn_after(class->now, second);
	list_append(&class->firsts, &second->in_class);
}
