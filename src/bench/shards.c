#include "bench/shards.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"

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
	shards->part_size = max_u64(shards->part_size ? shards->part_size : SHARDS_PART_SIZE,
	                            align_up(shards->size / s3client_parts_max + 1, MIB));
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

bool shards_begin(const struct shards *shards, uint64_t index, struct key *key,
                  struct s3client_upload *upload, struct worker *worker)
{
	uint64_t payload = shards->bench->options->payload;
	*upload = (struct s3client_upload){shards_name(shards, index, key),
	                                   checksum_is_crc(payload) ? payload : CHECKSUM_NONE};
	return s3client_upload_begin(worker->client, upload) || worker_fail_request(worker);
}

bool shards_put_part(struct shards *shards, uint64_t index, uint64_t part,
                     const struct s3client_upload *upload, struct worker *worker)
{
	struct s3client_part *sent = &shards->parts[index * shards->part_count + part];
	struct pattern pattern = shards_pattern(shards, index, part * shards->part_size);
	struct s3client_body body =
		pattern_body(&pattern, size_of_part(shards, part), sent->checksum);
	uint64_t since_ns = clock_steady_ns();
	if (!s3client_upload_part(worker->client, upload, part + 1, &body, sent))
		return worker_fail_request(worker);
	worker_count(worker, body.size, since_ns);
	return true;
}

bool shards_end(const struct shards *shards, uint64_t index, struct s3client_upload *upload,
                struct worker *worker)
{
	const struct s3client_part *parts = &shards->parts[index * shards->part_count];
	bool done =
		worker_may_go_on(worker) && (s3client_upload_complete(worker->client, upload, parts,
	                                                              shards->part_count, NULL) ||
	                                     worker_fail_request(worker));
	if (!done)
		bench_abort_upload(worker->client, upload);
	free(upload->id);
	return done;
}

bool shards_put(struct shards *shards, uint64_t index, struct worker *worker)
{
	struct key key;
	struct s3client_upload upload;
	if (shards->part_count == 1)
		return worker_write(worker, shards_name(shards, index, &key),
		                    shards_pattern(shards, index, 0), shards->size,
		                    shards->parts[index].checksum);
	if (!shards_begin(shards, index, &key, &upload, worker))
		return false;
	for (uint64_t part = 0; part < shards->part_count && worker_may_go_on(worker); part++)
		shards_put_part(shards, index, part, &upload, worker);
	return shards_end(shards, index, &upload, worker);
}
