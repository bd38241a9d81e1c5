#include "runtime/tally.h"

#include <pthread.h>

struct place {
	struct tally_tenant tenant;
	struct tally tallies[tally_period_count];
};

static struct {
	pthread_mutex_t lock;
	struct tally classes[tally_period_count][class_count];
	size_t count;
	uint32_t numbers[tally_places]; /* apart, so that a search touches few cache lines */
	uint64_t posts, last_posts[tally_places];
	struct place places[tally_places], others;
} books;

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void open_books(void)
{
	pthread_mutex_init(&books.lock, NULL);
	books.others.tenant =
		(struct tally_tenant){TALLY_OTHERS_NUMBER, CLASS_TRAINING, TALLY_OTHERS};
}

static void lock_books(void)
{
	pthread_once(&once, open_books);
	pthread_mutex_lock(&books.lock);
}

static bool is_idle(const struct place *place)
{
	return usage_is_empty(&place->tallies[TALLY_COARSE].usage) &&
	       usage_is_empty(&place->tallies[TALLY_FINE].usage);
}

/* A newcomer gets the place that was unused for longest, so that live series keep counting. */
static struct place *place_of(const struct tally_tenant *tenant)
{
	size_t at = 0, stalest = 0;
	for (; at < books.count && books.numbers[at] != tenant->number; at++)
		if (books.last_posts[at] < books.last_posts[stalest])
			stalest = at;
	if (at == books.count) {
		if (books.count < tally_places)
			books.count++;
		else if (is_idle(&books.places[stalest]))
			at = stalest;
		else
			return &books.others;
		books.numbers[at] = tenant->number;
		books.places[at] = (struct place){*tenant};
		if (!tenant->number)
			books.places[at].tenant =
				(struct tally_tenant){0, CLASS_BACKGROUND, TALLY_UPKEEP};
	}
	books.last_posts[at] = ++books.posts;
	return &books.places[at];
}

static void add(struct tally *tally, const struct usage *usage, const struct latencies *latencies)
{
	usage_add(&tally->usage, usage);
	if (latencies)
		latencies_add(&tally->latencies, latencies);
}

void tally_post(const struct tally_tenant *tenant, const struct usage *usage,
                const struct latencies *latencies)
{
	lock_books();
	struct place *place = place_of(tenant);
	if (tenant->name[0] && place != &books.others)
		place->tenant = *tenant;
	for (size_t period = 0; period < tally_period_count; period++) {
		add(&books.classes[period][tenant->class], usage, latencies);
		add(&place->tallies[period], usage, latencies);
	}
	pthread_mutex_unlock(&books.lock);
}

void tally_read(enum tally_period period, struct tally classes[class_count], tally_visitor *visit,
                void *context)
{
	lock_books();
	memcpy(classes, books.classes[period], sizeof(books.classes[period]));
	if (period != TALLY_EVER)
		memset(books.classes[period], 0, sizeof(books.classes[period]));
	for (size_t i = 0; i <= books.count; i++) {
		struct place *place = i < books.count ? &books.places[i] : &books.others;
		struct tally *tally = &place->tallies[period];
		if (usage_is_empty(&tally->usage))
			continue;
		visit(&place->tenant, tally, context);
		if (period != TALLY_EVER)
			*tally = (struct tally){0};
	}
	pthread_mutex_unlock(&books.lock);
}
