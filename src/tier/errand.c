#include "tier/internal.h"

#include "runtime/event.h"
#include "runtime/runtime.h"

enum {
	scouts_max = 8,
	/* Threads in each lane for the links that have few, whatever the others hang on. */
	reserve = 16,
	newcomer_share = 2,
	serving_reserve = 16, /* more threads for waiting clients, which the others leave free */
};

static const struct {
	unsigned per_link, in_all;
} limits[lane_count] = {
	[LANE_DEMAND] = {32, 64},
	[LANE_AHEAD] = {24, 48},
	[LANE_DRAIN] = {36, 64},
};

static _Thread_local bool on_errand;

static bool is_serving(const struct errand *errand)
{
	return errand->lane == LANE_DEMAND && errand->ticket.class == CLASS_SERVING;
}

/* Serving errands do not count against the others' limits, or enough of them would starve those. */
static bool may_start(const struct errands *errands, const struct errand *errand)
{
	enum lane lane = errand->lane;
	const struct errand_share *share = &errand->link->errands;
	unsigned own = share->running[lane], own_extra = 0, all_extra = 0;
	if (is_serving(errand)) {
		own_extra = all_extra = serving_reserve;
	} else if (lane == LANE_DEMAND) {
		own_extra = (unsigned)min_u64(share->serving, serving_reserve);
		all_extra = (unsigned)min_u64(errands->serving, serving_reserve);
	}
	return own < limits[lane].per_link + own_extra &&
	       errands->running[lane] <
	               limits[lane].in_all + all_extra + (own < newcomer_share ? reserve : 0);
}

static bool may_start_first(const struct fair_item *item, void *errands)
{
	return may_start(errands, CONTAINER_OF(item, struct errand, turn));
}

static struct errand *take_next(struct errands *errands)
{
	for (enum lane lane = 0; lane < lane_count; lane++) {
		struct fair_item *next = fair_next(&errands->lanes[lane], may_start_first, errands);
		if (next) {
			fair_take(&errands->lanes[lane], next);
			return CONTAINER_OF(next, struct errand, turn);
		}
	}
	return NULL;
}

static void run_unlocked(struct errands *errands, struct errand *errand)
{
	struct link *link = link_hold(errand->link);
	enum lane lane = errand->lane;
	bool serving = is_serving(errand);
	errands->serving += serving;
	link->errands.serving += serving;
	errands->running[lane]++;
	link->errands.running[lane]++;
	pthread_mutex_unlock(&errands->lock);
	thread_work_for(errand->ticket);
	errand->run(errand);
	pthread_mutex_lock(&errands->lock);
	errands->serving -= serving;
	link->errands.serving -= serving;
	errands->running[lane]--;
	link->errands.running[lane]--;
	pthread_mutex_unlock(&errands->lock);
	link_release(link);
	pthread_mutex_lock(&errands->lock);
}

static void *work_errands(void *argument)
{
	struct errands *errands = argument;
	pthread_setname_np(pthread_self(), "stoker-backing");
	on_errand = true;
	pthread_setaffinity_np(pthread_self(), sizeof(errands->cores), &errands->cores);
	pthread_mutex_lock(&errands->lock);
	for (;;) {
		struct errand *errand = take_next(errands);
		if (errand) {
			run_unlocked(errands, errand);
			continue;
		}
		if (errands->stopping)
			break;
		errands->idle++;
		while (!errands->summoned && !errands->stopping)
			pthread_cond_wait(&errands->posted, &errands->lock);
		if (errands->summoned)
			errands->summoned--;
	}
	pthread_mutex_unlock(&errands->lock);
	return NULL;
}

static int add_thread(struct errands *errands)
{
	int error = pthread_create(&errands->threads[errands->thread_count], NULL, work_errands,
	                           errands);
	errands->thread_count += !error;
	return error;
}

bool errands_start(struct errands *errands, struct problem *problem)
{
	pthread_mutex_init(&errands->lock, NULL);
	pthread_cond_init(&errands->posted, NULL);
	sched_getaffinity(0, sizeof(errands->cores), &errands->cores);
	for (enum lane lane = 0; lane < lane_count; lane++)
		fair_init(&errands->lanes[lane]);
	int error = add_thread(errands);
	return !error || problem_set(problem, "cannot start a thread: %s", strerror(error));
}

void errands_stop(struct errands *errands)
{
	pthread_mutex_lock(&errands->lock);
	errands->stopping = true;
	pthread_cond_broadcast(&errands->posted);
	pthread_mutex_unlock(&errands->lock);
	while (errands->thread_count)
		pthread_join(errands->threads[--errands->thread_count], NULL);
}

/* An errand that cannot start yet is taken by the thread whose errand makes way for it. */
void errand_post(struct errand *errand)
{
	struct errands *errands = &errand->link->tier->errands;
	errand->ticket = errand->lane == LANE_DRAIN ? TICKET_BACKGROUND : fiber_ticket();
	/* A tenant has a line for each store, or one that hangs would block its way to the others.
	 */
	struct ticket line = errand->ticket;
	line.tenant ^= (uint32_t)mix_u64((uintptr_t)errand->link);
	pthread_mutex_lock(&errands->lock);
	fair_add(&errands->lanes[errand->lane], &errand->turn, line, 1);
	if (may_start(errands, errand) && !errands->stopping) {
		if (errands->idle) {
			errands->idle--;
			errands->summoned++;
			pthread_cond_signal(&errands->posted);
		} else if (errands->thread_count < errand_threads_max) {
			add_thread(errands);
		}
	}
	pthread_mutex_unlock(&errands->lock);
}

bool errand_is_futile(struct link *link)
{
	if (!link->down)
		return false;
	struct errands *errands = &link->tier->errands;
	pthread_mutex_lock(&errands->lock);
	bool futile = link->errands.running[LANE_DEMAND] >= scouts_max;
	pthread_mutex_unlock(&errands->lock);
	return futile;
}

struct awaited {
	struct errand errand;
	enum status (*work)(void *argument);
	void *argument;
	enum status status;
	struct event done;
};

static void run_awaited(struct errand *errand)
{
	struct awaited *awaited = CONTAINER_OF(errand, struct awaited, errand);
	awaited->status = errand_is_futile(errand->link) ? STATUS_UNAVAILABLE
	                                                 : awaited->work(awaited->argument);
	event_set(&awaited->done);
}

yields enum status errand_call(struct link *link, enum status (*work)(void *argument),
                               void *argument)
{
	if (on_errand)
		return work(argument);
	if (errand_is_futile(link))
		return STATUS_UNAVAILABLE;
	struct awaited awaited = {{link, LANE_DEMAND, run_awaited}, work, argument};
	errand_post(&awaited.errand);
	event_wait_for(&awaited.done, WAIT_BACKING);
	return awaited.status;
}
