/* Every rank saves its objects by multipart upload and loads them by ranges, on a few streams. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "bench/workload.h"

/* One rank's share of the Llama 3 8B checkpoint in MLPerf Storage. */
static const struct {
	const char *name;
	uint64_t size;
} llama_objects[] = {{"model", 2007565312}, {"optimizer", 12045637632}};

enum {
	objects_per_rank_max = COUNT_OF(llama_objects),
	/* The first range is this much shorter, so that no other starts on a block or a word. */
	range_skew = 4099,
};

struct object {
	struct text key;
	uint64_t number, size;

	pthread_mutex_t begin_lock;
	struct s3client_upload upload; /* its id is NULL before the begin and after the complete */
	struct s3client_part *parts;
	size_t part_count;
	atomic_size_t parts_done;
};

struct rank {
	struct object objects[objects_per_rank_max];
	atomic_uint_fast64_t next_piece;
};

struct step {
	const struct bench *bench;
	struct rank *ranks;
	uint64_t rank_count;
	uint64_t piece_size, skew; /* how the running task cuts the objects */
};

/* A part or a range. */
struct piece {
	struct object *object;
	uint64_t index, size;
	struct pattern pattern;
};

/* 0 for an object that this shape does not have. */
static uint64_t object_size(const struct bench_options *options, size_t kind)
{
	if (options->shape[SHAPE_OBJECT_SIZE])
		return kind ? 0 : options->shape[SHAPE_OBJECT_SIZE];
	return options_scaled(options, llama_objects[kind].size);
}

static uint64_t step_size(const struct bench_options *options)
{
	return options->shape[SHAPE_RANKS] * (object_size(options, 0) + object_size(options, 1));
}

static uint64_t piece_count(uint64_t size, uint64_t piece_size, uint64_t skew)
{
	return size ? (size + skew + piece_size - 1) / piece_size : 0;
}

bool checkpoint_check(const struct bench_options *options, struct problem *problem)
{
	uint64_t largest = max_u64(object_size(options, 0), object_size(options, 1));
	return piece_count(largest, options->part_size, 0) <= s3client_parts_max ||
	       problem_set(problem, "an object of %s needs over %d parts: raise --part-size",
	                   units_format_size(largest).text, s3client_parts_max);
}

static void object_open(struct object *object, const struct bench *bench, uint64_t step,
                        uint64_t rank, size_t kind)
{
	const struct bench_options *options = bench->options;
	text_printf(&object->key, "%sstep%04" PRIu64 "/rank%03" PRIu64 ".%s",
	            bench->place->data_prefix.data, step, rank, llama_objects[kind].name);
	object->number = (step * options->shape[SHAPE_RANKS] + rank) * objects_per_rank_max + kind;
	object->size = object_size(options, kind);
	object->upload = (struct s3client_upload){
		{bench->place->bucket, text_str(&object->key)},
		checksum_is_crc(options->payload) ? options->payload : CHECKSUM_NONE};
	object->part_count = piece_count(object->size, options->part_size, 0);
	object->parts = must_calloc(object->part_count, sizeof(object->parts[0]));
	pthread_mutex_init(&object->begin_lock, NULL);
}

static void object_close(struct object *object, struct s3client *client)
{
	if (object->upload.id)
		bench_abort_upload(client, &object->upload);
	pthread_mutex_destroy(&object->begin_lock);
	free(object->upload.id);
	free(object->parts);
	text_free(&object->key);
}

static struct step step_open(const struct bench *bench, uint64_t number)
{
	struct step step = {bench, .rank_count = bench->options->shape[SHAPE_RANKS]};
	step.ranks = must_calloc(step.rank_count, sizeof(step.ranks[0]));
	for (uint64_t rank = 0; rank < step.rank_count; rank++)
		for (size_t kind = 0; kind < objects_per_rank_max; kind++)
			object_open(&step.ranks[rank].objects[kind], bench, number, rank, kind);
	return step;
}

static void step_close(struct step *step)
{
	for (uint64_t rank = 0; rank < step->rank_count; rank++)
		for (size_t kind = 0; kind < objects_per_rank_max; kind++)
			object_close(&step->ranks[rank].objects[kind], step->bench->place->client);
	free(step->ranks);
}

/* A worker serves one rank, so a slow rank is not helped by the others. */
static bool take_piece(struct step *step, const struct worker *worker, struct piece *piece)
{
	struct rank *rank = &step->ranks[worker->number % step->rank_count];
	uint64_t index = rank->next_piece++;
	for (size_t kind = 0; kind < objects_per_rank_max && worker_may_go_on(worker); kind++) {
		struct object *object = &rank->objects[kind];
		uint64_t count = piece_count(object->size, step->piece_size, step->skew);
		if (index < count) {
			uint64_t start = index ? index * step->piece_size - step->skew : 0;
			uint64_t end = (index + 1) * step->piece_size - step->skew;
			*piece = (struct piece){object,
			                        index,
			                        min_u64(end, object->size) - start,
			                        {step->bench->place->seed, object->number, start}};
			return true;
		}
		index -= count;
	}
	return false;
}

static void hash_parts(struct worker *worker, void *context)
{
	struct step *step = context;
	for (struct piece piece; take_piece(step, worker, &piece);) {
		piece.object->parts[piece.index].checksum =
			pattern_checksum(piece.pattern, piece.size, step->bench->options->payload);
		worker_count(worker, piece.size, worker->started_ns);
	}
}

static bool save_part(struct worker *worker, struct piece *piece)
{
	struct object *object = piece->object;
	pthread_mutex_lock(&object->begin_lock);
	bool begun = object->upload.id || s3client_upload_begin(worker->client, &object->upload);
	pthread_mutex_unlock(&object->begin_lock);

	struct s3client_part *part = &object->parts[piece->index];
	struct s3client_body body = pattern_body(&piece->pattern, piece->size, part->checksum);
	uint64_t since_ns = clock_steady_ns();
	if (!begun ||
	    !s3client_upload_part(worker->client, &object->upload, piece->index + 1, &body, part))
		return false;
	worker_count(worker, piece->size, since_ns);
	if (++object->parts_done < object->part_count)
		return true;
	if (!s3client_upload_complete(worker->client, &object->upload, object->parts,
	                              object->part_count, NULL))
		return false;
	free(object->upload.id);
	object->upload.id = NULL;
	return true;
}

static void save_parts(struct worker *worker, void *context)
{
	for (struct piece piece; take_piece(context, worker, &piece);)
		if (!save_part(worker, &piece))
			worker_fail_request(worker);
}

static void load_ranges(struct worker *worker, void *context)
{
	for (struct piece piece; take_piece(context, worker, &piece);)
		worker_read(worker, piece.object->upload.name, piece.pattern, piece.size, true);
}

static bool run_task(struct step *step, const char *verb, uint64_t number,
                     void (*work)(struct worker *, void *), struct measure *measure)
{
	const struct bench *bench = step->bench;
	char label[64];
	snprintf(label, sizeof(label), "%s step %" PRIu64 " of %" PRIu64, verb, number + 1,
	         bench->options->shape[SHAPE_STEPS]);
	for (uint64_t rank = 0; rank < step->rank_count; rank++)
		step->ranks[rank].next_piece = 0;
	struct task task = {label, .bytes_expected = step_size(bench->options), .work = work,
	                    .context = step};
	return crew_run(bench->crew, &task, measure, bench->problem);
}

static bool save_step(struct step *step, uint64_t number, struct measure *measure)
{
	step->piece_size = step->bench->options->part_size;
	return run_task(step, "hashing", number, hash_parts, NULL) &&
	       run_task(step, "saving", number, save_parts, measure);
}

static bool load_step(struct step *step, uint64_t number, struct measure *measure)
{
	step->piece_size = step->bench->options->range_size;
	step->skew = step->bench->options->aligned ? 0 : range_skew;
	return run_task(step, "loading", number, load_ranges, measure);
}

static bool run_phase(const struct bench *bench, const char *name,
                      bool (*run_step)(struct step *, uint64_t, struct measure *))
{
	struct measure measure = {0};
	for (uint64_t number = 0; number < bench->options->shape[SHAPE_STEPS]; number++) {
		struct step step = step_open(bench, number);
		bool done = run_step(&step, number, &measure);
		step_close(&step);
		if (!done)
			return false;
	}
	results_phase(bench->results, name, RESULTS_BANDWIDTH, &measure);
	return true;
}

bool checkpoint_run(const struct bench *bench)
{
	const struct bench_options *options = bench->options;
	results_say(bench->results,
	            "%" PRIu64 " x %s from %" PRIu64 " ranks, %" PRIu64 " streams each",
	            options->shape[SHAPE_STEPS], units_format_size(step_size(options)).text,
	            options->shape[SHAPE_RANKS], options->streams);
	results_number(bench->results, "steps", options->shape[SHAPE_STEPS]);
	results_number(bench->results, "step_bytes", step_size(options));
	results_number(bench->results, "ranks", options->shape[SHAPE_RANKS]);
	results_number(bench->results, "streams", options->streams);
	results_number(bench->results, "part_size", options->part_size);
	results_number(bench->results, "range_size", options->range_size);
	return (!(options->phases & PHASE_WRITE) || run_phase(bench, "save", save_step)) &&
	       (!(options->phases & PHASE_READ) || run_phase(bench, "load", load_step));
}
