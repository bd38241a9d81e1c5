/* Serving replicas that start at the same moment, and each load all of a model by ranges. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/amounts.h"
#include "bench/shards.h"

#define MODEL_BYTES UINT64_C(16060522496) /* Llama 3 8B in BF16 */

enum {
	file_count = 4,
	/* Tensors follow a header, so that no range starts on a block. */
	header_size = 10040,
};

struct model {
	struct shards files;
	atomic_uint_fast64_t *next_range; /* of each replica */
};

static void save_files(struct worker *worker, void *context)
{
	struct shards *files = context;
	for (uint64_t index;
	     (index = files->next++) < files->count && shards_put(files, index, worker);)
		;
}

static void load_ranges(struct worker *worker, void *context)
{
	struct model *model = context;
	const struct shards *files = &model->files;
	const struct bench_options *options = files->bench->options;
	uint64_t step = options->range_size, skew = step - header_size;
	uint64_t per_file = (files->size + skew + step - 1) / step;
	struct key key;
	for (uint64_t turn; (turn = model->next_range[worker->number % options->replicas]++) <
	                            files->count * per_file &&
	                    worker_may_go_on(worker);) {
		uint64_t file = turn / per_file, index = turn % per_file;
		uint64_t start = index ? index * step - skew : 0;
		uint64_t end = min_u64((index + 1) * step - skew, files->size);
		worker_read(worker, shards_name(files, file, &key),
		            shards_pattern(files, file, start), end - start, true);
	}
}

bool weights_run(const struct bench *bench)
{
	const struct bench_options *options = bench->options;
	uint64_t file_size = max_u64(options_scaled(options, MODEL_BYTES / file_count), 1);
	uint64_t bytes = file_count * file_size;
	struct model model = {{bench, "model", 0, file_count, file_size},
	                      must_calloc(options->replicas, sizeof(*model.next_range))};
	results_say(bench->results,
	            "%s in %d files; replicas: %" PRIu64 ", on %" PRIu64 " streams each",
	            units_format_size(bytes).text, file_count, options->replicas, options->streams);
	results_number(bench->results, "model_bytes", bytes);
	results_number(bench->results, "replicas", options->replicas);

	struct task save = {"saving", 0, bytes, 0, save_files, &model.files};
	struct task load = {"loading", 0, bytes * options->replicas, 0, load_ranges, &model};
	struct measure measure;
	bool done = !(options->phases & PHASE_WRITE) ||
	            (shards_prepare(&model.files) &&
	             bench_measure(bench, "save", RESULTS_BANDWIDTH, &save, &measure));
	if (done && options->phases & PHASE_READ &&
	    (done = bench_measure(bench, "load", RESULTS_BANDWIDTH, &load, &measure))) {
		double seconds = (double)measure.elapsed_ns / 1e9;
		results_real(bench->results, "load_seconds", seconds);
		results_say(bench->results, "the last replica is ready after %s",
		            amount_format(AMOUNT_SECONDS, seconds).text);
	}
	shards_free(&model.files);
	free(model.next_range);
	return done;
}
