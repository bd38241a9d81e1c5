#include "bench/shards.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"

#define PART_SIZE (32 * MIB)

struct s3client_name shards_name(const struct shards *shards, uint64_t index, struct key *key)
{
	return bench_name(shards->bench, key, "%s/shard%03" PRIu64, shards->folder, index);
}

static uint64_t size_of_part(const struct shards *shards, uint64_t part)
{
	return min_u64(shards->part_size, shards->size - part * shards->part_size);
}

static void hash_parts(struct worker *worker, void *context)
{
	struct shards *shards = context;
	for (uint64_t turn; (turn = shards->next++) < shards->count * shards->part_count &&
	                    worker_may_go_on(worker);) {
		uint64_t part = turn % shards->part_count, size = size_of_part(shards, part);
		shards->parts[turn].checksum = pattern_checksum(
			shards_pattern(shards, turn / shards->part_count, part * shards->part_size),
			size, shards->bench->options->payload);
		worker_count(worker, size, worker->started_ns);
	}
}

bool shards_prepare(struct shards *shards)
{
	shards->part_size =
		max_u64(PART_SIZE, align_up(shards->size / s3client_parts_max + 1, MIB));
	shards->part_count = (shards->size + shards->part_size - 1) / shards->part_size;
	shards->parts = must_calloc(shards->count * shards->part_count, sizeof(*shards->parts));
	struct task task = {"hashing", 0, shards->count * shards->size, 0, hash_parts, shards};
	shards->next = 0;
	bool done = crew_run(shards->bench->crew, &task, NULL, shards->bench->problem);
	shards->next = 0;
	return done;
}

void shards_free(struct shards *shards)
{
	free(shards->parts);
}

static bool put_parts(struct shards *shards, uint64_t index, const struct s3client_upload *upload,
                      struct worker *worker)
{
	struct s3client_part *parts = &shards->parts[index * shards->part_count];
	for (uint64_t part = 0; part < shards->part_count; part++) {
		struct pattern pattern = shards_pattern(shards, index, part * shards->part_size);
		struct s3client_body body =
			pattern_body(&pattern, size_of_part(shards, part), parts[part].checksum);
		uint64_t since_ns = clock_steady_ns();
		if (!worker_may_go_on(worker))
			return false;
		if (!s3client_upload_part(worker->client, upload, part + 1, &body, &parts[part]))
			return worker_fail_request(worker);
		worker_count(worker, body.size, since_ns);
	}
	return s3client_upload_complete(worker->client, upload, parts, shards->part_count, NULL) ||
	       worker_fail_request(worker);
}

bool shards_put(struct shards *shards, uint64_t index, struct worker *worker)
{
	struct key key;
	uint64_t payload = shards->bench->options->payload;
	struct s3client_upload upload = {shards_name(shards, index, &key),
	                                 payload == CHECKSUM_SHA256 ? CHECKSUM_NONE : payload};
	if (shards->part_count == 1)
		return worker_write(worker, upload.name, shards_pattern(shards, index, 0),
		                    shards->size, shards->parts[index].checksum);
	if (!s3client_upload_begin(worker->client, &upload))
		return worker_fail_request(worker);
	bool done = put_parts(shards, index, &upload, worker);
	if (!done)
		bench_abort_upload(worker->client, &upload);
	free(upload.id);
	return done;
}
