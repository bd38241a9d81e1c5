#include "bench/training.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/wait.h"
#include "bench/shards.h"

#define PART_SIZE_MIN (5 * MIB) /* S3's */

enum {
	batches_ahead_min = 2,
	batches_ahead_max = 256,
	/* A save never has the bytes of the one before. */
	save_contents = 2,
	/* How often the conductor and the others look for a reason to stop. */
	look_up_ms = 50,
	idle_look_up_ms = 2000,
};

/* Work that the conductor hands out, and waits for: one accelerator's samples, or the shards. */
struct queue {
	pthread_mutex_t lock;
	pthread_cond_t allowed, finished;
	uint64_t group_size; /* of a batch or a save */
	uint64_t taken, limit;
	uint64_t done[batches_ahead_max]; /* in each group, as a ring */
	bool closed;
};

struct run {
	struct training *training;
	const struct job *job;
	uint64_t batches_ahead;
	struct queue *loads, saves;
	struct shards checkpoints[save_contents];
	/* Of the save under way. */
	char folder[32];
	struct key key;
	struct s3client_upload upload; /* with --one-file */
};

static void queue_init(struct queue *queue, uint64_t group_size, uint64_t groups)
{
	*queue = (struct queue){PTHREAD_MUTEX_INITIALIZER,
	                        PTHREAD_COND_INITIALIZER,
	                        PTHREAD_COND_INITIALIZER,
	                        group_size,
	                        0,
	                        group_size * groups};
}

static void queue_allow(struct queue *queue, uint64_t groups, bool closed)
{
	pthread_mutex_lock(&queue->lock);
	queue->limit = groups * queue->group_size;
	queue->closed = closed;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_broadcast(&queue->allowed);
}

static bool queue_take(struct queue *queue, const struct worker *worker, uint64_t *item)
{
	pthread_mutex_lock(&queue->lock);
	while (!queue->closed && queue->taken >= queue->limit && worker_may_go_on(worker))
		wait_until_ms(&queue->allowed, &queue->lock, clock_steady_ms() + idle_look_up_ms);
	bool open = !queue->closed && worker_may_go_on(worker);
	*item = queue->taken;
	queue->taken += open;
	pthread_mutex_unlock(&queue->lock);
	return open;
}

static void queue_finish(struct queue *queue, uint64_t item)
{
	pthread_mutex_lock(&queue->lock);
	if (++queue->done[item / queue->group_size % batches_ahead_max] == queue->group_size)
		pthread_cond_signal(&queue->finished);
	pthread_mutex_unlock(&queue->lock);
}

static bool queue_await(struct queue *queue, uint64_t group, const struct worker *worker)
{
	uint64_t *done = &queue->done[group % batches_ahead_max];
	pthread_mutex_lock(&queue->lock);
	while (*done < queue->group_size && worker_may_go_on(worker))
		wait_until_ms(&queue->finished, &queue->lock, clock_steady_ms() + look_up_ms);
	*done = 0;
	pthread_mutex_unlock(&queue->lock);
	return worker_may_go_on(worker);
}

static void load(struct run *run, struct worker *worker, uint64_t accelerator)
{
	const struct job *job = run->job;
	struct queue *queue = &run->loads[accelerator];
	for (uint64_t item; queue_take(queue, worker, &item);) {
		uint64_t batch = item / job->batch * run->training->accelerators + accelerator;
		if (job_read_sample(
			    job, run->training->first_turn + batch * job->batch + item % job->batch,
			    worker))
			queue_finish(queue, item);
	}
}

static void save(struct run *run, struct worker *worker)
{
	for (uint64_t item; queue_take(&run->saves, worker, &item);) {
		struct shards *shards =
			&run->checkpoints[item / run->saves.group_size % save_contents];
		uint64_t piece = item % run->saves.group_size;
		if (run->job->bench->options->one_file
		            ? shards_put_part(shards, 0, piece, &run->upload, worker)
		            : shards_put(shards, piece, worker))
			queue_finish(&run->saves, item);
	}
}

static bool await_batches(struct run *run, uint64_t step, const struct worker *worker)
{
	for (uint64_t i = 0; i < run->training->accelerators; i++)
		if (!queue_await(&run->loads[i], step, worker))
			return false;
	return true;
}

static void compute(struct run *run, uint64_t step, uint64_t until_ns, const struct worker *worker)
{
	for (uint64_t i = 0; i < run->training->accelerators; i++)
		queue_allow(&run->loads[i], min_u64(step + 1 + run->batches_ahead, run->job->steps),
		            false);
	worker_sleep_until(worker, until_ns);
}

static void send_save(struct run *run, uint64_t number, struct worker *worker)
{
	const struct bench_options *options = run->job->bench->options;
	struct shards *shards = &run->checkpoints[number % save_contents];
	snprintf(run->folder, sizeof(run->folder), "checkpoint-%" PRIu64,
	         number % options->save_folders);
	if (options->one_file && !shards_begin(shards, 0, &run->key, &run->upload, worker))
		return;
	queue_allow(&run->saves, number + 1, false);
	if (queue_await(&run->saves, number, worker) && options->one_file) {
		shards_end(shards, 0, &run->upload, worker);
		run->upload.id = NULL;
	}
}

static void await_save(struct run *run, struct period *period, struct worker *worker)
{
	struct training *training = run->training;
	period->save_began_wall_ms = clock_wall_ms();
	uint64_t began_ns = clock_steady_ns(), cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	send_save(run, training->saves, worker);
	uint64_t taken_ns = period->saving_ns = clock_steady_ns() - began_ns;
	if (training->periods)
		training->periods[training->saves] = *period;
	*period = (struct period){0};
	training->saves++;
	training->saving_ns += taken_ns;
	training->saving_cpu_ns += clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
	training->longest_save_ns = max_u64(training->longest_save_ns, taken_ns);
}

static bool cannot_pass(const struct training *training)
{
	const struct job *job = training->job;
	double all_compute_ns = (double)((job->steps - 1) * job->step_us * 1000);
	double lost_ns = (double)(training->judged_ns - training->compute_ns);
	return all_compute_ns / (all_compute_ns + lost_ns) < job->pass_mark;
}

static void conduct(struct run *run, struct worker *worker)
{
	struct training *training = run->training;
	const struct job *job = run->job;
	uint64_t step_ns = job->step_us * 1000, judged_from_ns = 0;
	struct period period = {0};
	for (uint64_t step = 0; step < job->steps && !(training->gives_up && cannot_pass(training));
	     step++) {
		uint64_t asked_ns = clock_steady_ns();
		if (!await_batches(run, step, worker))
			break;
		uint64_t ready_ns = clock_steady_ns();
		compute(run, step, ready_ns + step_ns, worker);
		training->steps++;
		if (!step) {
			judged_from_ns = clock_steady_ns();
			continue;
		}
		training->waiting_ns += ready_ns - asked_ns;
		training->compute_ns += step_ns;
		period.waiting_ns += ready_ns - asked_ns;
		period.compute_ns += step_ns;
		if (step * job->saves / (job->steps - 1) > training->saves)
			await_save(run, &period, worker);
		training->judged_ns =
			max_u64(clock_steady_ns() - judged_from_ns, training->compute_ns);
	}
	training->total_ns = clock_steady_ns() - worker->started_ns;
	for (uint64_t i = 0; i < training->accelerators; i++)
		queue_allow(&run->loads[i], 0, true);
	queue_allow(&run->saves, 0, true);
}

static void play(struct worker *worker, void *context)
{
	struct run *run = context;
	if (!worker->number)
		conduct(run, worker);
	else if (worker->number <= training_save_streams)
		save(run, worker);
	else
		load(run, worker, worker->number % run->training->accelerators);
}

static bool prepare_saves(struct run *run, const struct bench *bench)
{
	const struct job *job = run->job;
	bool one_file = bench->options->one_file, done = true;
	uint64_t files = one_file ? 1 : training_save_streams;
	uint64_t streams_share = align_up(job->save_size / training_save_streams, 4 * KIB);
	uint64_t part_size = min_u64(max_u64(streams_share, PART_SIZE_MIN), SHARDS_PART_SIZE);
	for (size_t i = 0; i < min_u64(save_contents, job->saves); i++) {
		run->checkpoints[i] = (struct shards){bench,
		                                      run->folder,
		                                      job->sample_count + i * files,
		                                      files,
		                                      job->save_size / files,
		                                      one_file ? part_size : 0};
		done = done && shards_prepare(&run->checkpoints[i]);
	}
	queue_init(&run->saves, one_file ? run->checkpoints[0].part_count : files, 0);
	return done;
}

static bool run_with_crew(struct run *run, const struct bench *bench)
{
	const struct job *job = run->job;
	bool done = prepare_saves(run, bench);
	struct task task = {"training",
	                    0,
	                    job->steps * job->batch * job->sample_size *
	                                    run->training->accelerators +
	                            job->saves * job->save_size,
	                    0,
	                    play,
	                    run};
	done = done && crew_run(bench->crew, &task, &run->training->measure, bench->problem);
	if (run->upload.id) /* only now is no part of it under way */
		bench_abort_upload(bench->place->client, &run->upload);
	free(run->upload.id);
	for (size_t i = 0; i < save_contents; i++)
		shards_free(&run->checkpoints[i]);
	return done;
}

bool training_run(struct training *training)
{
	const struct job *job = training->job;
	struct bench bench = *job->bench;
	bench.crew = crew_open(bench.config,
	                       1 + training_save_streams + training->accelerators * job->streams,
	                       place_record(bench.place), bench.problem);
	if (!bench.crew)
		return false;
	/* Enough that every stream has a sample to read. */
	struct run run = {training, job, max_u64(batches_ahead_min, job->streams / job->batch + 1),
	                  must_calloc(training->accelerators, sizeof(*run.loads))};
	for (uint64_t i = 0; i < training->accelerators; i++)
		queue_init(&run.loads[i], job->batch, min_u64(run.batches_ahead, job->steps));
	bool done = run_with_crew(&run, &bench);
	for (uint64_t i = 0; i < training->accelerators; i++)
		training->samples += run.loads[i].taken;
	free(run.loads);
	crew_close(bench.crew);
	return done;
}

/* Saves are short, and late wake-ups cost no CPU, so the run's mean use of it shows neither. */
bool training_client_was_limit(const struct training *training, unsigned core_count)
{
	uint64_t storage_ns = training->waiting_ns + training->saving_ns;
	bool woke_late = training->judged_ns - training->compute_ns > 2 * storage_ns;
	struct measure saves = {.elapsed_ns = training->saving_ns,
	                        .client_cpu_ns = training->saving_cpu_ns,
	                        .busiest_thread_cpu_ns =
	                                training->saving_cpu_ns / training_save_streams};
	return woke_late || results_client_was_limit(&training->measure, core_count) ||
	       (training->saving_ns > training->waiting_ns &&
	        results_client_was_limit(&saves, core_count));
}
