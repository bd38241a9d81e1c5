#include "bench/isolation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "bench/tenants.h"

enum {
	serving_readers = 32,
	object_size_max = 32 * 1024 * 1024,
	light_connections_factor = 10,
};

static struct s3client_name name_of(const struct isolation *isolation, uint64_t object,
                                    struct key *key)
{
	return bench_name(isolation->bench, key, "%08" PRIu64, object);
}

static bool take(struct pile *pile, const struct isolation *isolation, const struct worker *worker,
                 struct pattern *pattern)
{
	uint64_t index = pile->next++;
	*pattern = (struct pattern){isolation->bench->place->seed, pile->first_object + index};
	return index < pile->count && worker_may_go_on(worker);
}

struct hashing {
	struct pile *pile;
	const struct isolation *isolation;
};

static void hash_objects(struct worker *worker, void *context)
{
	const struct hashing *hashing = context;
	struct pile *pile = hashing->pile;
	for (struct pattern pattern; take(pile, hashing->isolation, worker, &pattern);) {
		pile->checksums[pattern.object - pile->first_object] = pattern_checksum(
			pattern, pile->object_size, hashing->isolation->bench->options->payload);
		worker_count(worker, pile->object_size, worker->started_ns);
	}
}

bool pile_open(struct pile *pile, const struct isolation *isolation, uint64_t first_object,
               uint64_t bytes)
{
	const struct bench_options *options = isolation->bench->options;
	uint64_t size = max_u64(min_u64(bytes, object_size_max), options->read_size);
	*pile = (struct pile){first_object, (bytes + size - 1) / size, size};
	pile->checksums = must_calloc(pile->count, sizeof(*pile->checksums));
	struct hashing hashing = {pile, isolation};
	struct task task = {"hashing", crew_core_count(), bytes, 0, hash_objects, &hashing};
	bool done = crew_run(isolation->crew, &task, NULL, isolation->bench->problem);
	pile->next = 0;
	return done;
}

void pile_close(struct pile *pile)
{
	free(pile->checksums);
}

void pile_write(struct pile *pile, const struct isolation *isolation, struct worker *worker)
{
	struct key key;
	for (struct pattern pattern; take(pile, isolation, worker, &pattern);) {
		struct s3client_name name = name_of(isolation, pattern.object, &key);
		struct s3client_body body =
			pattern_body(&pattern, pile->object_size,
		                     pile->checksums[pattern.object - pile->first_object]);
		if (s3client_put(worker->client, name, &body, NULL))
			worker_count(worker, pile->object_size, worker->started_ns);
		else
			worker_fail_request(worker);
	}
}

void pile_read_whole(struct pile *pile, const struct isolation *isolation, struct worker *worker)
{
	struct key key;
	for (struct pattern pattern; take(pile, isolation, worker, &pattern);)
		worker_read(worker, name_of(isolation, pattern.object, &key), pattern,
		            pile->object_size, false);
}

bool pile_read_piece(const struct pile *pile, const struct isolation *isolation,
                     struct worker *worker, uint64_t turn)
{
	uint64_t size = isolation->bench->options->read_size, pieces = pile->object_size / size;
	/* Backwards through each object, which no readahead follows. */
	struct pattern pattern = {isolation->bench->place->seed,
	                          pile->first_object + turn % pile->count,
	                          (pieces - 1 - turn / pile->count % pieces) * size};
	struct key key;
	return worker_read(worker, name_of(isolation, pattern.object, &key), pattern, size, true);
}

uint64_t isolation_allowed_ns(uint64_t idle_p99_ns)
{
	return 2 * idle_p99_ns + 1000000;
}

bool isolation_keeps_speed(double share)
{
	return share >= 0.6;
}

bool isolation_keeps_weights(double ratio)
{
	return ratio >= 0.85 * heavy_weight && ratio <= 1.15 * heavy_weight;
}

/* By the second team: the favoured key need only read. */
static void write_dataset(struct worker *worker, void *context)
{
	struct isolation *isolation = context;
	if (worker->number >= isolation->team_sizes[0])
		pile_write(&isolation->dataset, isolation, worker);
}

static bool run_with(struct isolation *isolation, const struct tenants *tenants)
{
	const struct bench *bench = isolation->bench;
	struct crew_team teams[team_count];
	for (size_t i = 0; i < team_count; i++)
		teams[i] = (struct crew_team){&tenants->configs[i], isolation->team_sizes[i]};
	isolation->crew =
		crew_open_teams(teams, team_count, place_record(bench->place), bench->problem);
	if (!isolation->crew)
		return false;
	uint64_t bytes = bench->options->dataset_size;
	struct task fill = {"writing the dataset", 0, bytes, 0, write_dataset, isolation};
	bool done = pile_open(&isolation->dataset, isolation, 0, bytes) &&
	            crew_run(isolation->crew, &fill, NULL, bench->problem) &&
	            (bench->options->mode == MODE_WEIGHTS ? isolation_run_weights(isolation)
	                                                  : isolation_run_burst(isolation));
	pile_close(&isolation->dataset);
	crew_close(isolation->crew);
	return done;
}

bool isolation_run(const struct bench *bench, const struct s3client_config *config)
{
	const struct bench_options *options = bench->options;
	struct isolation isolation = {bench, NULL, {serving_readers, options->burst_streams}};
	if (options->mode == MODE_WEIGHTS) {
		isolation.team_sizes[0] = options->connections;
		isolation.team_sizes[1] = options->connections * light_connections_factor;
	}
	struct tenants tenants;
	bool done = tenants_open(&tenants, bench, config);
	results_text(bench->results, "mode", options->mode == MODE_WEIGHTS ? "weights" : "burst");
	results_text(bench->results, "keys", tenants.source);
	results_number(bench->results, "read_size", options->read_size);
	results_number(bench->results, "dataset_size", options->dataset_size);
	done = done && run_with(&isolation, &tenants);
	tenants_close(&tenants, bench);
	return done;
}
