#include "bench/crew.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/wait.h"
#include "bench/progress.h"
#include "command/interrupt.h"

enum {
	progress_interval_ms = 250,
	stack_size = 1 << 20,
	inline_size_max = 32768, /* a body up to this size leaves with its headers */
};

struct member {
	struct worker worker;
	pthread_t thread;
	atomic_uint_fast64_t bytes;
	uint64_t ended_ns, cpu_ns, retries;
	struct latency latency;
};

struct crew {
	const struct task *task;
	pthread_rwlock_t gate; /* held by the main thread until every thread exists */
	atomic_bool failed;
	struct problem problem; /* written by whoever set `failed` */
	uint64_t started_ns;
	unsigned size;
	struct member members[];
};

unsigned crew_core_count(void)
{
	cpu_set_t cores;
	if (sched_getaffinity(0, sizeof(cores), &cores))
		return (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
	return (unsigned)CPU_COUNT(&cores);
}

bool worker_may_go_on(const struct worker *worker)
{
	return !worker->crew->failed && !interrupt_is_pending();
}

void worker_sleep_until(const struct worker *worker, uint64_t steady_ns)
{
	const uint64_t look_up_ns = 50 * 1000 * 1000;
	for (uint64_t now_ns;
	     (now_ns = clock_steady_ns()) < steady_ns && worker_may_go_on(worker);) {
		struct timespec until = timespec_of_ns(min_u64(steady_ns, now_ns + look_up_ns));
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
	}
}

void worker_count(struct worker *worker, uint64_t bytes, uint64_t since_ns)
{
	struct member *member = CONTAINER_OF(worker, struct member, worker);
	latency_add(&member->latency, clock_steady_ns() - since_ns);
	atomic_fetch_add_explicit(&member->bytes, bytes, memory_order_relaxed);
}

bool worker_fail(struct worker *worker, const char *format, ...)
{
	struct crew *crew = worker->crew;
	if (atomic_exchange(&crew->failed, true))
		return false;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(crew->problem.text, sizeof(crew->problem.text), format, arguments);
	va_end(arguments);
	return false;
}

bool worker_fail_request(struct worker *worker)
{
	return worker_fail(worker, "%s", s3client_error(worker->client)->problem.text);
}

bool worker_read(struct worker *worker, struct s3client_name name, struct pattern pattern,
                 uint64_t size, bool as_range)
{
	struct pattern_check check = {pattern, size};
	struct s3client_range range = {pattern.offset, as_range ? size : 0};
	uint64_t since_ns = clock_steady_ns();
	bool done = s3client_get(worker->client, name, range, pattern_sink(&check));
	if (check.differs || (done && check.matched != size))
		return worker_fail(
			worker,
			"wrong data: s3://%.*s/%.*s differs from what was written at byte "
			"%" PRIu64 "%s",
			STR_ARG(name.bucket), STR_ARG(name.key), pattern.offset + check.matched,
			!check.differs          ? ", where it ends early"
			: check.matched == size ? ", where it should end"
						: "");
	if (!done)
		return worker_fail_request(worker);
	worker_count(worker, size, since_ns);
	return true;
}

bool worker_write(struct worker *worker, struct s3client_name name, struct pattern pattern,
                  uint64_t size, struct checksum checksum)
{
	char bytes[inline_size_max];
	struct s3client_body body = pattern_body(&pattern, size, checksum);
	if (size <= sizeof(bytes)) {
		pattern_fill(pattern, bytes, size);
		body.data = bytes;
	}
	uint64_t since_ns = clock_steady_ns();
	if (!s3client_put(worker->client, name, &body, NULL))
		return worker_fail_request(worker);
	worker_count(worker, size, since_ns);
	return true;
}

static void *run_member(void *context)
{
	struct member *member = context;
	struct worker *worker = &member->worker;
	struct crew *crew = worker->crew;
	pthread_rwlock_rdlock(&crew->gate);
	pthread_rwlock_unlock(&crew->gate);
	worker->started_ns = crew->started_ns;
	uint64_t retries_before = s3client_retries(worker->client);
	if (worker_may_go_on(worker))
		crew->task->work(worker, crew->task->context);
	member->ended_ns = clock_steady_ns();
	member->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	member->retries = s3client_retries(worker->client) - retries_before;
	return NULL;
}

/* Returns how many were started. They wait at the gate. */
static unsigned start_threads(struct crew *crew, unsigned count)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, stack_size);
	unsigned started = 0;
	for (; started < count; started++) {
		struct member *member = &crew->members[started];
		member->bytes = 0;
		memset(&member->latency, 0, sizeof(member->latency));
		int error = pthread_create(&member->thread, &attributes, run_member, member);
		if (error) {
			worker_fail(&member->worker, "cannot start %u threads: %s", count,
			            strerror(error));
			break;
		}
	}
	pthread_attr_destroy(&attributes);
	return started;
}

static void show_progress(const struct crew *crew, unsigned count, struct progress *progress)
{
	const struct task *task = crew->task;
	uint64_t bytes = 0;
	for (unsigned i = 0; i < count; i++)
		bytes += crew->members[i].bytes;
	struct progress_state state = {bytes, -1};
	if (interrupt_is_pending())
		state = (struct progress_state){0, -1,
		                                "stopping; Ctrl-C again quits without cleaning up"};
	else if (task->duration_ms)
		state.fraction = (double)(clock_steady_ns() - crew->started_ns) / 1e6 /
		                 (double)task->duration_ms;
	else if (task->bytes_expected)
		state.fraction = (double)bytes / (double)task->bytes_expected;
	progress_show(progress, state);
}

static void join_threads(struct crew *crew, unsigned count)
{
	struct progress progress = progress_begin(crew->task->label);
	for (unsigned i = 0; i < count;) {
		uint64_t until_ms = clock_wall_ms() + progress_interval_ms;
		struct timespec until = {(time_t)(until_ms / 1000),
		                         (long)(until_ms % 1000) * 1000000};
		if (pthread_timedjoin_np(crew->members[i].thread, NULL, &until) != ETIMEDOUT)
			i++;
		else
			show_progress(crew, count, &progress);
	}
	progress_hide(&progress);
}

struct usage {
	uint64_t process_ns, machine_ticks, machine_idle_ticks;
};

static struct usage read_usage(void)
{
	struct usage usage = {clock_read_ns(CLOCK_PROCESS_CPUTIME_ID)};
	char line[256];
	FILE *stat = fopen("/proc/stat", "re");
	if (!stat)
		return usage;
	/* "cpu" user nice system idle iowait irq softirq steal */
	char *at = fgets(line, sizeof(line), stat) ? strchr(line, ' ') : NULL;
	for (unsigned column = 0; at && column < 8; column++) {
		uint64_t ticks = strtoull(at, &at, 10);
		usage.machine_ticks += ticks;
		usage.machine_idle_ticks += column == 3 || column == 4 ? ticks : 0;
	}
	fclose(stat);
	return usage;
}

static void add_up(const struct crew *crew, unsigned count, struct usage before,
                   struct measure *measure)
{
	struct usage after = read_usage();
	uint64_t ended_ns = crew->started_ns, busiest_ns = 0;
	for (const struct member *member = crew->members; member < crew->members + count;
	     member++) {
		ended_ns = max_u64(ended_ns, member->ended_ns);
		busiest_ns = max_u64(busiest_ns, member->cpu_ns);
		measure->bytes += member->bytes;
		measure->retries += member->retries;
		latency_merge(&measure->latency, &member->latency);
	}
	measure->elapsed_ns += ended_ns - crew->started_ns;
	measure->busiest_thread_cpu_ns += busiest_ns;
	measure->client_cpu_ns += after.process_ns - before.process_ns;
	measure->machine_ticks += after.machine_ticks - before.machine_ticks;
	measure->machine_idle_ticks += after.machine_idle_ticks - before.machine_idle_ticks;
}

bool crew_run(struct crew *crew, const struct task *task, struct measure *measure,
              struct problem *problem)
{
	crew->task = task;
	pthread_rwlock_wrlock(&crew->gate);
	unsigned count = start_threads(
		crew, task->worker_count ? min_u64(task->worker_count, crew->size) : crew->size);
	struct usage before = read_usage();
	crew->started_ns = clock_steady_ns();
	pthread_rwlock_unlock(&crew->gate);
	join_threads(crew, count);
	if (measure)
		add_up(crew, count, before, measure);
	if (interrupt_is_pending())
		return problem_set(problem, "interrupted");
	if (crew->failed)
		*problem = crew->problem;
	return !crew->failed;
}

static void connect_client(struct worker *worker, void *context)
{
	struct s3client_object object;
	if (!s3client_head(worker->client, *(struct s3client_name *)context, &object))
		worker_fail_request(worker);
}

/* A client holds three descriptors, and the usual soft limit is 1,024. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;
	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

struct crew *crew_open(const struct s3client_config *config, unsigned size,
                       struct s3client_name known, struct problem *problem)
{
	return crew_open_teams(&(struct crew_team){config, size}, 1, known, problem);
}

struct crew *crew_open_teams(const struct crew_team *teams, size_t count,
                             struct s3client_name known, struct problem *problem)
{
	raise_descriptor_limit();
	unsigned size = 0;
	for (size_t i = 0; i < count; i++)
		size += teams[i].size;
	struct crew *crew = must_calloc(1, sizeof(*crew) + size * sizeof(crew->members[0]));
	pthread_rwlock_init(&crew->gate, NULL);
	for (const struct crew_team *team = teams; team < teams + count; team++)
		for (unsigned i = 0; i < team->size; i++, crew->size++)
			crew->members[crew->size].worker = (struct worker){
				crew->size, s3client_open(team->config), .crew = crew};
	struct task task = {"connecting", .work = connect_client, .context = &known};
	if (crew_run(crew, &task, NULL, problem))
		return crew;
	crew_close(crew);
	return NULL;
}

void crew_close(struct crew *crew)
{
	for (unsigned i = 0; i < crew->size; i++)
		s3client_close(crew->members[i].worker.client);
	pthread_rwlock_destroy(&crew->gate);
	free(crew);
}
