#include "bench/pattern.h"

#include <endian.h>
#include <pthread.h>

enum {
	block_size = 4096,
	hash_step_size = 16384
};

/* The compiler lowers this to whatever vectors the target has. */
typedef uint64_t lanes __attribute__((vector_size(16)));

static uint8_t table[block_size];
static pthread_once_t table_once = PTHREAD_ONCE_INIT;

static void make_table(void)
{
	for (size_t i = 0; i < block_size; i += sizeof(uint64_t)) {
		uint64_t word = htole64(mix_u64((i + 1) * UINT64_C(0x9e3779b97f4a7c15)));
		memcpy(table + i, &word, sizeof(word));
	}
}

/* A run of bytes inside one block: byte i is source[i] ^ byte (i % 8) of the mask. */
struct run {
	const uint8_t *source;
	uint64_t mask;
	size_t size;
};

static struct run run_at(struct pattern pattern, size_t done, size_t size)
{
	uint64_t offset = pattern.offset + done;
	uint64_t mask =
		mix_u64(mix_u64(mix_u64(pattern.seed) + pattern.object) + offset / block_size);
	size_t start = offset % block_size;
	unsigned shift = start % 8 * 8;
	return (struct run){table + start, mask >> shift | mask << (-shift & 63),
	                    min_u64(size - done, block_size - start)};
}

static uint8_t run_byte(const struct run *run, size_t i)
{
	return run->source[i] ^ (uint8_t)(run->mask >> i % 8 * 8);
}

static lanes load(const uint8_t *bytes)
{
	lanes value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}

void pattern_fill(struct pattern pattern, void *out, size_t size)
{
	pthread_once(&table_once, make_table);
	for (size_t done = 0; done < size;) {
		struct run run = run_at(pattern, done, size);
		uint8_t *target = (uint8_t *)out + done;
		size_t whole = align_down(run.size, sizeof(lanes));
#pragma GCC unroll 4
		for (size_t i = 0; i < whole; i += sizeof(lanes)) {
			lanes value = load(run.source + i) ^ htole64(run.mask);
			memcpy(target + i, &value, sizeof(value));
		}
		for (size_t i = whole; i < run.size; i++)
			target[i] = run_byte(&run, i);
		done += run.size;
	}
}

size_t pattern_match(struct pattern pattern, const void *data, size_t size)
{
	pthread_once(&table_once, make_table);
	for (size_t done = 0; done < size;) {
		struct run run = run_at(pattern, done, size);
		const uint8_t *seen = (const uint8_t *)data + done;
		size_t whole = align_down(run.size, sizeof(lanes));
		lanes wrong = {0};
#pragma GCC unroll 4
		for (size_t i = 0; i < whole; i += sizeof(lanes))
			wrong |= load(run.source + i) ^ htole64(run.mask) ^ load(seen + i);
		for (size_t i = wrong[0] | wrong[1] ? 0 : whole; i < run.size; i++)
			if (seen[i] != run_byte(&run, i))
				return done + i;
		done += run.size;
	}
	return size;
}

struct checksum pattern_checksum(struct pattern pattern, uint64_t size, enum checksum_kind kind)
{
	uint8_t buffer[hash_step_size];
	struct checksum_state state;
	checksum_begin(&state, kind);
	while (size) {
		size_t step = min_u64(size, sizeof(buffer));
		pattern_fill(pattern, buffer, step);
		checksum_update(&state, buffer, step);
		pattern.offset += step;
		size -= step;
	}
	return checksum_end(&state);
}

static bool read_body(void *context, uint64_t offset, void *out, size_t size)
{
	struct pattern pattern = *(struct pattern *)context;
	pattern.offset += offset;
	pattern_fill(pattern, out, size);
	return true;
}

struct s3client_body pattern_body(struct pattern *pattern, uint64_t size, struct checksum checksum)
{
	return (struct s3client_body){size, NULL, read_body, pattern, checksum};
}

static bool check_answer(void *context, uint64_t offset, const void *data, size_t size)
{
	struct pattern_check *check = context;
	struct pattern pattern = check->pattern;
	pattern.offset += offset;
	size_t matched = pattern_match(pattern, data, min_u64(size, check->size - offset));
	check->matched = offset + matched;
	check->differs = matched != size;
	return !check->differs;
}

struct s3client_sink pattern_sink(struct pattern_check *check)
{
	return (struct s3client_sink){check_answer, check};
}
