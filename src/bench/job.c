#include "bench/job.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

#include "bench/shuffle.h"

#define SAVE_OF(parameters) (UINT64_C(14) * (parameters))

enum {
	full_duration_ms = 10 * 60 * 1000,
	steps_min = 4,
	samples_per_folder = 1000,
};

/* Samples, batches, step times and pass marks are MLPerf Storage's, but for Whisper. */
/* clang-format off */
static const struct job jobs[] = {
	[JOB_RESNET50] = {"resnet50", true, false, 114660, 0, 400, 224000, 0.90, 8, 1281167, SAVE_OF(25600000)},
	[JOB_UNET3D] = {"unet3d", true, false, 146600000, 68000000, 7, 323000, 0.90, 4, 168, SAVE_OF(19000000)},
	[JOB_RETINANET] = {"retinanet", true, false, 322957, 0, 24, 47550, 0.85, 64, 1170000, SAVE_OF(38000000)},
	[JOB_WHISPER] = {"whisper", false, true, 200000, 20000, 32, 250000, 0.90, 4, 280000, SAVE_OF(1550000000)},
};
/* clang-format on */

struct job job_of(const struct bench *bench)
{
	const struct bench_options *options = bench->options;
	struct job job = jobs[options->shape[SHAPE_JOB]];
	uint64_t sample_size = options->shape[SHAPE_SAMPLE_SIZE];
	job.bench = bench;
	job.is_mlperf &= !sample_size && !options->step_ms && !options->batch;
	if (sample_size) {
		job.sample_deviation = job.sample_deviation * sample_size / job.sample_size;
		job.sample_size = sample_size;
	}
	job.batch = options->batch ? options->batch : job.batch;
	job.step_us = options->step_ms ? options->step_ms * 1000 : job.step_us;
	job.streams = options->streams ? options->streams : job.streams;
	job.sample_count = max_u64(options_scaled(options, job.sample_count), 1);
	job.save_size = options->save_size ? options->save_size
	                                   : max_u64(options_scaled(options, job.save_size), KIB);
	uint64_t duration_ms = options->duration_ms ? options->duration_ms
	                                            : options_scaled(options, full_duration_ms);
	job.steps = max_u64(duration_ms * 1000 / job.step_us, steps_min);
	job.saves = min_u64(options->saves, job.steps - 1);
	return job;
}

/*
 * Normal, within two deviations, and the same in every run. Neighbours deviate by the same amount
 * in opposite directions, so that even a few samples have the right mean.
 */
static uint64_t sample_size(const struct job *job, uint64_t number)
{
	if (!job->sample_deviation || (number | 1) >= job->sample_count)
		return job->sample_size;
	uint64_t bits = mix_u64(number / 2 + 1);
	double radius = sqrt(-2 * log(((double)(bits >> 32) + 1) / 0x1p32));
	double normal = radius * cos(2 * M_PI * (double)(uint32_t)bits / 0x1p32);
	uint64_t deviation = (uint64_t)(fmin(fabs(normal), 2) * (double)job->sample_deviation);
	return number % 2 ? job->sample_size - deviation : job->sample_size + deviation;
}

uint64_t job_dataset_size(const struct job *job)
{
	return job->sample_count * job->sample_size;
}

static struct s3client_name sample_name(const struct job *job, uint64_t number, struct key *key)
{
	return bench_name(job->bench, key, "samples/%06" PRIu64 "/%09" PRIu64,
	                  number / samples_per_folder, number);
}

struct writing {
	struct job job;
	atomic_uint_fast64_t next;
};

static void write_samples(struct worker *worker, void *context)
{
	struct writing *writing = context;
	const struct job *job = &writing->job;
	struct key key;
	for (uint64_t number;
	     (number = writing->next++) < job->sample_count && worker_may_go_on(worker);) {
		struct pattern pattern = {job->bench->place->seed, number};
		uint64_t size = sample_size(job, number);
		worker_write(worker, sample_name(job, number, &key), pattern, size,
		             pattern_checksum(pattern, size, job->bench->options->payload));
	}
}

bool job_write_dataset(const struct bench *bench)
{
	struct writing writing = {job_of(bench)};
	struct task task = {"writing the dataset", 0,       job_dataset_size(&writing.job), 0,
	                    write_samples,         &writing};
	return crew_run(bench->crew, &task, NULL, bench->problem);
}

bool job_read_sample(const struct job *job, uint64_t turn, struct worker *worker)
{
	uint64_t number = job->is_sequential
	                          ? turn % job->sample_count
	                          : shuffle(job->sample_count, job->bench->options->epoch, turn);
	struct key key;
	return worker_read(worker, sample_name(job, number, &key),
	                   (struct pattern){job->bench->place->seed, number},
	                   sample_size(job, number), false);
}
