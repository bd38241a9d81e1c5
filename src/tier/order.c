#include "tier/order.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>

#include "base/text.h"

enum {
	history_count = 16,
	history_reads_max = 128,
	recent_share = 4,
	recent_reads_min = 8,
};

struct read {
	uint64_t reader, time; /* counted in the history's reads */
	struct text key;
	size_t shared_size; /* of the key, with every key of its chain */
	unsigned steps;
};

struct history {
	alignas(64) pthread_mutex_t lock;
	uint64_t now;
	size_t count;
	struct read *sorted[history_reads_max];
	struct read reads[history_reads_max];
};

struct order {
	struct history histories[history_count];
};

struct order *order_create(void)
{
	struct order *order = must_allocate_aligned(alignof(struct order), sizeof(*order));
	memset(order, 0, sizeof(*order));
	for (size_t i = 0; i < history_count; i++)
		pthread_mutex_init(&order->histories[i].lock, NULL);
	return order;
}

void order_destroy(struct order *order)
{
	for (size_t i = 0; i < history_count; i++)
		for (size_t j = 0; j < history_reads_max; j++)
			text_free(&order->histories[i].reads[j].key);
	free(order);
}

static int compare(const struct read *read, uint64_t reader, struct str key)
{
	if (read->reader != reader)
		return read->reader < reader ? -1 : 1;
	return str_compare(text_str(&read->key), key);
}

/* Of the first read that does not sort before the key. */
static size_t position_of(const struct history *history, uint64_t reader, struct str key)
{
	size_t low = 0, high = history->count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (compare(history->sorted[middle], reader, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool is_recent(const struct history *history, const struct read *read)
{
	return history->now - read->time < max_u64(history->count / recent_share, recent_reads_min);
}

/* Makes a place in the sorted reads at `at`, if need be at the cost of the oldest. */
static struct read *insert(struct history *history, size_t at)
{
	struct read **sorted = history->sorted;
	size_t from = history->count;
	if (from < history_reads_max) {
		sorted[from] = &history->reads[history->count++];
	} else {
		from = 0;
		for (size_t i = 1; i < history_reads_max; i++)
			from = sorted[i]->time < sorted[from]->time ? i : from;
	}
	struct read *read = sorted[from];
	if (from < at)
		memmove(sorted + from, sorted + from + 1, (--at - from) * sizeof(struct read *));
	else
		memmove(sorted + at + 1, sorted + at, (from - at) * sizeof(struct read *));
	sorted[at] = read;
	return read;
}

static size_t shared_size_of(struct str a, struct str b)
{
	size_t size = 0;
	while (size < a.size && size < b.size && a.data[size] == b.data[size])
		size++;
	return size;
}

/* NULL for a repetition, such as a retry. */
static const struct read *add(struct history *history, uint64_t reader, struct str key)
{
	size_t at = position_of(history, reader, key), shared_size = key.size;
	bool is_known = at < history->count && !compare(history->sorted[at], reader, key);
	if (is_known && is_recent(history, history->sorted[at]))
		return NULL;
	const struct read *below = at ? history->sorted[at - 1] : NULL;
	unsigned steps = 0;
	if (below && below->reader == reader && is_recent(history, below)) {
		steps = below->steps + (below->steps < order_chain_min);
		shared_size =
			shared_size_of(text_str(&below->key), str_head(key, below->shared_size));
	}
	struct read *read = is_known ? history->sorted[at] : insert(history, at);
	*read = (struct read){reader, ++history->now, read->key, shared_size, steps};
	text_set(&read->key, key);
	return read;
}

struct str order_note(struct order *order, uint64_t reader, struct str key)
{
	struct history *history = &order->histories[reader % history_count];
	if (pthread_mutex_trylock(&history->lock))
		return STR_NONE;
	const struct read *read = add(history, reader, key);
	bool is_ordered = read && read->steps == order_chain_min;
	size_t shared_size = is_ordered ? read->shared_size : 0;
	pthread_mutex_unlock(&history->lock);
	if (!is_ordered)
		return STR_NONE;
	const char *slash = memrchr(key.data, '/', shared_size);
	return str_head(key, slash ? (size_t)(slash - key.data) + 1 : 0);
}
