#include "sched/tenant.h"

#include <stdalign.h>
#include <string.h>

#include "base/clock.h"
#include "runtime/mutex.h"
#include "runtime/runtime.h"
#include "sched/limit.h"
#include "sched/share.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

#define MS UINT64_C(1000000)

enum {
	table_size = 16384, /* well above the most keys */
	/* What a request costs whatever its size. */
	request_overhead_bytes = 32 * 1024,
	advance_max_bytes = 1024 * 1024,
	pause_max_ms = 20, /* so soon does a waiter see new terms */
	contest_ms = 1000,
	step_min_bytes = 1024,
	visit_shard_count = 8,
};

/* Those who wait stand in line, and only the first watches the clock. */
struct line {
	struct mutex first;
	struct limit limit;
	_Atomic uint64_t per_second;
};

/* Never freed, only used again. */
struct tenant {
	_Atomic uint32_t number; /* 0: forgotten */
	_Atomic uint32_t weight;
	_Atomic enum sched_class class;
	_Atomic uint64_t waiting_bytes;
	struct line requests, bytes;

	struct mutex first_held;
	atomic_uint held; /* waiting for its share */
	struct standing {
		struct share_member member;
		uint64_t usual_bytes; /* of a request */
	} standings[class_count];     /* each under its contest's lock */

	/* By thread, so that a request writes no cache line that many others use. */
	struct {
		alignas(64) atomic_uint count;
	} visits[visit_shard_count];
};

/* A tenant that has its class to itself takes no lock. */
struct contest {
	pthread_mutex_t lock;
	struct share share;
	_Atomic uint32_t last_tenant;
	_Atomic uint64_t until_ns;
};

static struct {
	pthread_mutex_t lock;
	_Atomic(struct tenant *) table[table_size];
	struct contest contests[class_count];
	_Atomic uint64_t count;
} tenants = {PTHREAD_MUTEX_INITIALIZER};

static struct tenant *find(uint32_t number)
{
	for (uint32_t i = 0; number && i < table_size; i++) {
		struct tenant *tenant = tenants.table[(number + i) % table_size];
		if (!tenant || tenant->number == number)
			return tenant;
	}
	return NULL;
}

/* A visit ends on the thread that began it. */
static atomic_uint *own_visits(struct tenant *tenant)
{
	return &tenant->visits[(unsigned)runtime_thread_number() % visit_shard_count].count;
}

static bool is_visited(const struct tenant *tenant)
{
	for (size_t i = 0; i < visit_shard_count; i++)
		if (tenant->visits[i].count)
			return true;
	return false;
}

static struct tenant *find_vacant(uint32_t number)
{
	for (uint32_t i = 0; i < table_size; i++) {
		_Atomic(struct tenant *) *place = &tenants.table[(number + i) % table_size];
		struct tenant *tenant = *place;
		if (tenant && (tenant->number || is_visited(tenant)))
			continue;
		if (!tenant) {
			tenant = must_allocate_aligned(alignof(struct tenant), sizeof(*tenant));
			memset(tenant, 0, sizeof(*tenant));
			mutex_init(&tenant->requests.first);
			mutex_init(&tenant->bytes.first);
			mutex_init(&tenant->first_held);
		}
		tenants.count++;
		*place = tenant;
		return tenant;
	}
	return NULL;
}

static void open_contests(void)
{
	for (size_t i = 0; i < class_count; i++) {
		pthread_mutex_init(&tenants.contests[i].lock, NULL);
		share_init(&tenants.contests[i].share, i == CLASS_SERVING);
	}
}

void tenant_set_terms(uint32_t number, struct tenant_terms terms)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, open_contests);
	pthread_mutex_lock(&tenants.lock);
	struct tenant *tenant = find(number);
	if (tenant || (tenant = find_vacant(number))) {
		tenant->class = terms.class;
		tenant->weight = terms.weight ? terms.weight : 1;
		tenant->requests.per_second = terms.requests_per_second;
		tenant->bytes.per_second = terms.bytes_per_second;
		tenant->number = number;
	}
	pthread_mutex_unlock(&tenants.lock);
}

void tenant_forget(uint32_t number)
{
	pthread_mutex_lock(&tenants.lock);
	struct tenant *tenant = find(number);
	if (tenant) {
		tenant->number = 0;
		tenants.count--;
	}
	pthread_mutex_unlock(&tenants.lock);
}

bool tenant_has_others(void)
{
	return tenants.count > 1;
}

static uint64_t step_of(uint64_t per_second)
{
	return per_second ? max_u64(per_second / (1000 / pause_max_ms), step_min_bytes) : SIZE_MAX;
}

/* False if the deadline passed first. Those ahead in the line have earlier deadlines. */
static yields bool pass(struct line *line, uint64_t amount, uint64_t deadline_ns)
{
	if (!line->per_second)
		return true;
	mutex_lock_for(&line->first, WAIT_LIMIT);
	uint64_t wait_ns;
	for (;;) {
		uint64_t now_ns = clock_steady_ns(), per_second = line->per_second;
		wait_ns = limit_take(&line->limit, per_second, min_u64(amount, step_of(per_second)),
		                     now_ns);
		if (!wait_ns || now_ns >= deadline_ns)
			break;
		fiber_sleep_for(min_u64(wait_ns / MS, pause_max_ms), WAIT_LIMIT);
	}
	mutex_unlock(&line->first);
	return !wait_ns;
}

/* More requests would only make each one's next bytes later than its client waits for. */
static bool is_backlogged(const struct tenant *tenant)
{
	uint64_t per_second = tenant->bytes.per_second;
	return per_second && tenant->waiting_bytes > per_second * (tenant_wait_max_ms / 1000);
}

static yields bool await_limits(struct tenant *tenant, uint64_t now_ns)
{
	uint64_t deadline_ns = now_ns + tenant_wait_max_ms * MS;
	if (!pass(&tenant->requests, 1, deadline_ns))
		return false;
	while (is_backlogged(tenant)) {
		if (clock_steady_ns() >= deadline_ns)
			return false;
		fiber_sleep_for(pause_max_ms, WAIT_LIMIT);
	}
	return true;
}

/* Puts the fiber under the terms now in force. Returns their contest, if there is a rival. */
static struct contest *follow_terms(const struct tenant *tenant, uint64_t now_ns)
{
	struct ticket ticket = {tenant->number, tenant->class, tenant->weight};
	fiber_set_ticket(ticket);
	struct contest *contest = &tenants.contests[ticket.class];
	if (contest->last_tenant != ticket.tenant) {
		contest->last_tenant = ticket.tenant;
		contest->until_ns = now_ns + contest_ms * MS;
	}
	return now_ns < contest->until_ns ? contest : NULL;
}

static struct standing *lock_standing(struct contest *contest, struct tenant *tenant)
{
	struct standing *standing = &tenant->standings[contest - tenants.contests];
	pthread_mutex_lock(&contest->lock);
	standing->member.weight = tenant->weight;
	return standing;
}

/*
 * A request pays for a usual one in advance. Otherwise all who wait would go at once, because none
 * of them has been counted yet.
 */
static bool try_to_go(struct contest *contest, struct tenant_visit *visit, uint64_t bytes,
                      uint64_t busy_ns)
{
	struct standing *standing = lock_standing(contest, visit->tenant);
	uint64_t now_ns = visit->began_ns = clock_steady_ns();
	bool goes = share_may_go(&contest->share, &standing->member, now_ns);
	uint64_t credit = bytes ? bytes : standing->usual_bytes;
	uint64_t cost = credit + (bytes ? 0 : request_overhead_bytes);
	share_count(&contest->share, &standing->member, goes ? (int64_t)cost : 0, busy_ns, now_ns);
	pthread_mutex_unlock(&contest->lock);
	visit->credit += goes ? credit : 0;
	return goes;
}

/* With no `bytes`, for the request itself. */
static yields void await_share(struct contest *contest, struct tenant_visit *visit, uint64_t bytes,
                               uint64_t busy_ns)
{
	struct tenant *tenant = visit->tenant;
	if (!tenant->held && try_to_go(contest, visit, bytes, busy_ns))
		return;
	telemetry_add(COUNTER_SHARE_WAITS, 1);
	tenant->held++;
	mutex_lock_for(&tenant->first_held, WAIT_WEIGHT);
	while (!try_to_go(contest, visit, bytes, 0))
		fiber_sleep_for(0, WAIT_WEIGHT);
	mutex_unlock(&tenant->first_held);
	tenant->held--;
}

yields bool tenant_begin(struct tenant_visit *visit, struct ticket ticket)
{
	struct tenant *tenant = find(ticket.tenant);
	*visit = (struct tenant_visit){0};
	if (!tenant) {
		fiber_set_ticket(ticket);
		return true;
	}
	uint64_t now_ns = clock_steady_ns(), busy_ns = now_ns - fiber_ready_since_ns(now_ns);
	struct contest *contest = follow_terms(tenant, now_ns);
	++*own_visits(tenant);
	if (!await_limits(tenant, now_ns)) {
		telemetry_add(COUNTER_SLOWED_REQUESTS, 1);
		--*own_visits(tenant);
		return false;
	}
	*visit =
		(struct tenant_visit){tenant, now_ns, .bytes_per_second = tenant->bytes.per_second};
	if (contest)
		await_share(contest, visit, 0, busy_ns);
	return true;
}

/* Bytes that were cut to fit another limit cost one step, or a new low one would stall them. */
static yields void pay_limit(struct tenant_visit *visit, uint64_t bytes)
{
	struct tenant *tenant = visit->tenant;
	for (uint64_t step; bytes; bytes -= step) {
		step = min_u64(bytes, step_of(tenant->bytes.per_second));
		tenant->waiting_bytes += step;
		pass(&tenant->bytes, step, UINT64_MAX);
		tenant->waiting_bytes -= step;
		if (tenant->bytes.per_second != visit->bytes_per_second)
			break;
	}
	visit->bytes_per_second = tenant->bytes.per_second;
	visit->began_ns = clock_steady_ns();
}

yields void tenant_charge(struct tenant_visit *visit, uint64_t bytes)
{
	struct tenant *tenant = visit->tenant;
	if (!tenant || !bytes)
		return;
	if (tenant->bytes.per_second || visit->bytes_per_second)
		pay_limit(visit, bytes);
	uint64_t now_ns = clock_steady_ns();
	struct contest *contest = follow_terms(tenant, now_ns);
	if (contest && bytes > visit->credit)
		await_share(contest, visit, bytes - visit->credit, now_ns - visit->began_ns);
	visit->credit -= min_u64(bytes, visit->credit);
	visit->bytes += bytes;
}

size_t tenant_step_bytes(const struct tenant_visit *visit)
{
	const struct tenant *tenant = visit->tenant;
	if (!tenant)
		return SIZE_MAX;
	bool makes_way = tenant->class != CLASS_SERVING && runtime_is_serving();
	return min_u64(step_of(tenant->bytes.per_second),
	               makes_way ? knob(KNOB_STEP_BYTES) : SIZE_MAX);
}

void tenant_end(struct tenant_visit *visit)
{
	struct tenant *tenant = visit->tenant;
	if (!tenant)
		return;
	uint64_t now_ns = clock_steady_ns();
	struct contest *contest = follow_terms(tenant, now_ns);
	if (contest) {
		struct standing *standing = lock_standing(contest, tenant);
		share_count(&contest->share, &standing->member, -(int64_t)visit->credit,
		            now_ns - visit->began_ns, clock_steady_ns());
		standing->usual_bytes = min_u64(visit->bytes, advance_max_bytes);
		pthread_mutex_unlock(&contest->lock);
	}
	--*own_visits(tenant);
	*visit = (struct tenant_visit){0};
}
