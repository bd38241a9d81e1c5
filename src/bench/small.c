/* Many objects of one size: put in order, got in a shuffled order, and listed. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "bench/batch.h"
#include "bench/shuffle.h"
#include "bench/workload.h"

enum {
	batch_size_max = 1 << 20, /* objects whose checksums are held at once */
	listing_samples = 31,
};

struct small {
	const struct bench *bench;
	uint64_t size, total, folders;
	atomic_uint_fast64_t next;
	uint64_t batch_start, batch_end;
	struct checksum *checksums; /* of the batch */
};

/* PREFIX/data/FOLDER/NAME */
static struct s3client_name object_name(const struct small *small, uint64_t number, struct key *key)
{
	const struct place *place = small->bench->place;
	bool random = small->bench->options->shape[SHAPE_KEYS] == KEYS_RANDOM;
	return bench_name(small->bench, key, "%03" PRIu64 "/%016" PRIx64, number % small->folders,
	                  random ? mix_u64(place->seed + number) : number);
}

static struct pattern object_pattern(const struct small *small, uint64_t number)
{
	return (struct pattern){small->bench->place->seed, number};
}

static bool take_from_batch(struct small *small, const struct worker *worker, uint64_t *number)
{
	*number = small->batch_start + small->next++;
	return *number < small->batch_end && worker_may_go_on(worker);
}

static void hash_objects(struct worker *worker, void *context)
{
	struct small *small = context;
	for (uint64_t number; take_from_batch(small, worker, &number);) {
		small->checksums[number - small->batch_start] = pattern_checksum(
			object_pattern(small, number), small->size, small->bench->options->payload);
		worker_count(worker, small->size, worker->started_ns);
	}
}

static void put_objects(struct worker *worker, void *context)
{
	struct small *small = context;
	struct key key;
	for (uint64_t number; take_from_batch(small, worker, &number);)
		worker_write(worker, object_name(small, number, &key),
		             object_pattern(small, number), small->size,
		             small->checksums[number - small->batch_start]);
}

static bool run_task(struct small *small, struct task task, struct measure *measure)
{
	task.context = small;
	small->next = 0;
	return crew_run(small->bench->crew, &task, measure, small->bench->problem);
}

static bool run_puts(struct small *small)
{
	struct measure measure = {0};
	small->batch_end = small->bench->place->objects_before;
	small->checksums = must_calloc(min_u64(small->total - small->batch_end, batch_size_max),
	                               sizeof(struct checksum));
	bool done = true;
	while (done && small->batch_end < small->total) {
		small->batch_start = small->batch_end;
		small->batch_end = min_u64(small->batch_start + batch_size_max, small->total);
		uint64_t bytes = (small->batch_end - small->batch_start) * small->size;
		done = run_task(small, (struct task){"hashing", 0, bytes, 0, hash_objects}, NULL) &&
		       run_task(small, (struct task){"putting", 0, bytes, 0, put_objects},
		                &measure);
	}
	free(small->checksums);
	if (done)
		results_phase(small->bench->results, "put", RESULTS_RATE, &measure);
	return done;
}

static uint64_t shuffled(const struct small *small, uint64_t turn)
{
	return shuffle(small->total, small->bench->options->epoch, turn);
}

static void get_objects(struct worker *worker, void *context)
{
	struct small *small = context;
	uint64_t duration_ns = small->bench->options->duration_ms * 1000000;
	uint64_t rate = small->bench->options->rate;
	struct key key;
	while (worker_may_go_on(worker)) {
		uint64_t turn = small->next++, number = shuffled(small, turn);
		if (!duration_ns && turn >= small->total)
			return;
		if (rate) {
			uint64_t due_ns = (uint64_t)((double)turn * 1e9 / (double)rate);
			due_ns = duration_ns ? min_u64(due_ns, duration_ns) : due_ns;
			worker_sleep_until(worker, worker->started_ns + due_ns);
		}
		if (!worker_may_go_on(worker) ||
		    (duration_ns && clock_steady_ns() - worker->started_ns >= duration_ns))
			return;
		worker_read(worker, object_name(small, number, &key), object_pattern(small, number),
		            small->size, false);
	}
}

static void get_batches(struct worker *worker, void *context)
{
	struct small *small = context;
	const struct bench_options *options = small->bench->options;
	struct batch batch = {small->bench->place->bucket, small->size};
	struct key key;
	while (worker_may_go_on(worker)) {
		uint64_t turn = atomic_fetch_add(&small->next, options->batch),
			 end = turn + options->batch;
		if (options->duration_ms ? clock_steady_ns() - worker->started_ns >=
		                                   options->duration_ms * 1000000
		                         : turn >= small->total)
			break;
		for (; turn < end && (options->duration_ms || turn < small->total); turn++) {
			uint64_t number = shuffled(small, turn);
			batch_add(&batch, object_name(small, number, &key).key,
			          object_pattern(small, number));
		}
		batch_read(&batch, worker);
	}
	batch_free(&batch);
}

static bool page_is_right(const struct small *small, const struct s3client_listing *listing,
                          const struct s3client_page *page)
{
	if (listing->delimiter.size)
		return !page->object_count &&
		       page->prefix_count == min_u64(small->folders, small->total);
	struct str last = listing->start_after;
	for (size_t i = 0; i < page->object_count; i++) {
		if (str_compare(last, page->objects[i].key) >= 0 ||
		    page->objects[i].size != small->size)
			return false;
		last = page->objects[i].key;
	}
	return page->object_count > 0;
}

static void time_listing(struct worker *worker, const struct small *small,
                         const struct s3client_listing *listing)
{
	struct s3client_page page;
	uint64_t since_ns = clock_steady_ns();
	if (!s3client_list(worker->client, listing, &page))
		worker_fail_request(worker);
	else if (!page_is_right(small, listing, &page))
		worker_fail(worker, "wrong listing: s3://%.*s/%.*s does not show what was written",
		            STR_ARG(listing->bucket), STR_ARG(listing->prefix));
	else
		worker_count(worker, s3client_answer(worker->client).size, since_ns);
}

static void list_pages(struct worker *worker, void *context)
{
	const struct small *small = context;
	const struct place *place = small->bench->place;
	struct s3client_listing listing = {place->bucket, text_str(&place->data_prefix)};
	struct key key;
	for (uint64_t turn = 0; turn < listing_samples && worker_may_go_on(worker); turn++) {
		/* Just before an object, so that the page cannot be empty. */
		listing.start_after = object_name(small, shuffled(small, turn), &key).key;
		listing.start_after.size--;
		time_listing(worker, small, &listing);
	}
}

static void list_folders(struct worker *worker, void *context)
{
	const struct small *small = context;
	const struct place *place = small->bench->place;
	struct s3client_listing listing = {place->bucket, text_str(&place->data_prefix), STR("/")};
	for (uint64_t turn = 0; turn < listing_samples && worker_may_go_on(worker); turn++)
		time_listing(worker, small, &listing);
}

static bool run_phase(struct small *small, const char *name, enum results_style style,
                      struct task task)
{
	struct measure measure;
	task.context = small;
	small->next = 0;
	return bench_measure(small->bench, name, style, &task, &measure);
}

bool small_run(const struct bench *bench)
{
	const struct bench_options *options = bench->options;
	struct small small = {
		.bench = bench,
		.size = options->shape[SHAPE_SIZE],
		.total = bench->place->objects_before + options->shape[SHAPE_COUNT],
		.folders = options->shape[SHAPE_FOLDERS],
	};
	const char *keys = options->shape[SHAPE_KEYS] == KEYS_RANDOM ? "random" : "sequential";
	results_say(bench->results, "%" PRIu64 " objects of %s with %s keys, %" PRIu64 " at a time",
	            small.total, units_format_size(small.size).text, keys, options->concurrency);
	results_number(bench->results, "objects", small.total);
	results_number(bench->results, "size", small.size);
	results_text(bench->results, "keys", keys);
	results_number(bench->results, "folders", small.folders);
	results_number(bench->results, "concurrency", options->concurrency);

	struct task gets = {"getting", 0, small.total * small.size, options->duration_ms,
	                    options->batch ? get_batches : get_objects};
	struct task pages = {"listing pages", 1, .work = list_pages};
	struct task folders = {"listing folders", 1, .work = list_folders};
	if (options->phases & PHASE_WRITE && !run_puts(&small))
		return false;
	if (options->phases & PHASE_READ && !run_phase(&small, "get", RESULTS_RATE, gets))
		return false;
	return !(options->phases & PHASE_LIST) ||
	       (run_phase(&small, "list_page", RESULTS_LATENCY, pages) &&
	        run_phase(&small, "list_folders", RESULTS_LATENCY, folders));
}
