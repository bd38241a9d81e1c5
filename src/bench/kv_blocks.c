/* KV-cache offload as inference engines do it over S3: a HEAD for each block before its PUT or GET.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "bench/workload.h"

enum {
	token_bytes = 131072, /* of an 8B model */
	full_tokens = 65536,
	misses_per_block = 4,
	blocks_max = 1 << 24, /* their checksums are held at once */
};

struct blocks {
	const struct bench *bench;
	uint64_t count, size;
	struct checksum *checksums;
	atomic_uint_fast64_t next, missing;
};

/* Engines name a block by the hash of its tokens. */
static struct s3client_name block_name(const struct blocks *blocks, uint64_t number,
                                       struct key *key)
{
	return bench_name(blocks->bench, key, "%016" PRIx64,
	                  mix_u64(blocks->bench->place->seed + number));
}

static struct pattern block_pattern(const struct blocks *blocks, uint64_t number)
{
	return (struct pattern){blocks->bench->place->seed, number};
}

static bool take(struct blocks *blocks, const struct worker *worker, uint64_t end, uint64_t *number)
{
	return (*number = blocks->next++) < end && worker_may_go_on(worker);
}

static bool exists(struct worker *worker, struct s3client_name name)
{
	struct s3client_object object;
	return s3client_head(worker->client, name, &object) ||
	       (s3client_status(worker->client) != 404 && worker_fail_request(worker));
}

static void hash_blocks(struct worker *worker, void *context)
{
	struct blocks *blocks = context;
	for (uint64_t number; take(blocks, worker, blocks->count, &number);) {
		blocks->checksums[number] =
			pattern_checksum(block_pattern(blocks, number), blocks->size,
		                         blocks->bench->options->payload);
		worker_count(worker, blocks->size, worker->started_ns);
	}
}

static void put_blocks(struct worker *worker, void *context)
{
	struct blocks *blocks = context;
	struct key key;
	for (uint64_t number; take(blocks, worker, blocks->count, &number);) {
		struct s3client_name name = block_name(blocks, number, &key);
		if (!exists(worker, name) && worker_may_go_on(worker))
			worker_write(worker, name, block_pattern(blocks, number), blocks->size,
			             blocks->checksums[number]);
	}
}

static void look_up_unknown(struct worker *worker, void *context)
{
	struct blocks *blocks = context;
	struct key key;
	for (uint64_t turn; take(blocks, worker, misses_per_block * blocks->count, &turn);) {
		uint64_t since_ns = clock_steady_ns();
		if (exists(worker, block_name(blocks, blocks->count + turn, &key)))
			worker_fail(worker, "wrong answer: %s exists, and was never written",
			            key.text);
		worker_count(worker, 0, since_ns);
	}
}

static void get_blocks(struct worker *worker, void *context)
{
	struct blocks *blocks = context;
	struct key key;
	for (uint64_t number; take(blocks, worker, blocks->count, &number);) {
		struct s3client_name name = block_name(blocks, number, &key);
		if (exists(worker, name))
			worker_read(worker, name, block_pattern(blocks, number), blocks->size,
			            false);
		else
			blocks->missing++;
	}
}

static bool run_phase(struct blocks *blocks, const char *name,
                      void (*work)(struct worker *, void *), struct measure *measure)
{
	blocks->next = 0;
	struct task task = {name, 0, blocks->count * blocks->size, 0, work, blocks};
	return bench_measure(blocks->bench, name, RESULTS_RATE, &task, measure);
}

static bool run_puts(struct blocks *blocks)
{
	struct measure measure;
	struct task hashing = {"hashing", 0, blocks->count * blocks->size, 0, hash_blocks, blocks};
	blocks->checksums = must_calloc(blocks->count, sizeof(*blocks->checksums));
	bool done = crew_run(blocks->bench->crew, &hashing, NULL, blocks->bench->problem) &&
	            run_phase(blocks, "put", put_blocks, &measure);
	free(blocks->checksums);
	return done;
}

static bool run_gets(struct blocks *blocks)
{
	struct measure measure;
	if (!run_phase(blocks, "miss", look_up_unknown, &measure) ||
	    !run_phase(blocks, "get", get_blocks, &measure))
		return false;
	struct results *results = blocks->bench->results;
	double hits = 1 - (double)blocks->missing / (double)blocks->count;
	double tokens =
		(double)measure.bytes / token_bytes * 1e9 / (double)max_u64(measure.elapsed_ns, 1);
	results_real(results, "hit_rate", hits);
	results_real(results, "tokens_per_second", tokens);
	results_say(results, "%.0f tokens/s loaded; %.1f%% of the blocks were still there", tokens,
	            100 * hits);
	return true;
}

static uint64_t block_count(const struct bench_options *options)
{
	uint64_t bytes = options_scaled(options, (uint64_t)full_tokens * token_bytes);
	return max_u64(bytes / options->shape[SHAPE_BLOCK_SIZE], 1);
}

bool kv_blocks_check(const struct bench_options *options, struct problem *problem)
{
	return block_count(options) <= blocks_max ||
	       problem_set(problem, "that is over %d blocks: raise --block-size", blocks_max);
}

bool kv_blocks_run(const struct bench *bench)
{
	const struct bench_options *options = bench->options;
	struct blocks blocks = {bench, block_count(options), options->shape[SHAPE_BLOCK_SIZE]};
	results_say(bench->results, "%" PRIu64 " blocks of %s, %" PRIu64 " at a time", blocks.count,
	            units_format_size(blocks.size).text, options->concurrency);
	results_number(bench->results, "blocks", blocks.count);
	results_number(bench->results, "block_size", blocks.size);
	return (!(options->phases & PHASE_WRITE) || run_puts(&blocks)) &&
	       (!(options->phases & PHASE_READ) || run_gets(&blocks));
}
