/* The reference is codec/checksum.h, which is OpenSSL. */
#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "codec/digest_methods.h"

static const enum checksum_kind kinds[] = {CHECKSUM_SHA256, CHECKSUM_MD5};

static uint8_t *random_data(size_t size, uint64_t *seed)
{
	uint8_t *data = must_realloc(NULL, size + !size);
	for (size_t i = 0; i < size; i++)
		data[i] = (uint8_t)random_below(seed, 256);
	return data;
}

static void assert_ends_as(struct digest *digest, const uint8_t *data, size_t size)
{
	struct checksum expected = checksum_of(digest->kind, data, size);
	struct checksum taken = digest_end(digest);
	assert_true(checksum_equal(&taken, &expected));
}

static void a_lone_digest_is_right_at_every_size_however_it_is_cut(void **state)
{
	(void)state;
	uint64_t seed = 1;
	for (size_t k = 0; k < COUNT_OF(kinds); k++)
		for (size_t size = 0; size < 100000; size += size < 300 ? 1 : size / 2) {
			uint8_t *data = random_data(size, &seed);
			struct digest digest;
			digest_begin(&digest, kinds[k]);
			for (size_t done = 0, piece; done < size; done += piece) {
				piece = random_below(&seed, size - done + 1);
				digest_update(&digest, data + done, piece);
			}
			assert_ends_as(&digest, data, size);
			free(data);
		}
}

/* Each stream has a length and an alignment of its own, and finishes alone what the others leave.
 */
static void try_method(enum checksum_kind kind, const struct digest_method *method, size_t count,
                       uint64_t *seed)
{
	struct {
		uint8_t *data;
		size_t size;
		struct digest digest;
		struct digest_lane lane;
	} streams[digest_lanes_max];
	struct digest_lane *lanes[digest_lanes_max];
	size_t shared = 1 + random_below(seed, 9);
	for (size_t i = 0; i < count; i++) {
		size_t head = random_below(seed, 130);
		size_t rest = (shared + 1) * digest_block_size + random_below(seed, 200);
		streams[i].size = head + rest;
		streams[i].data = random_data(head + rest, seed);
		digest_begin(&streams[i].digest, kind);
		digest_update(&streams[i].digest, streams[i].data, head);
		streams[i].lane = digest_defer(&streams[i].digest, streams[i].data + head, rest);
		lanes[i] = &streams[i].lane;
	}
	for (size_t blocks; shared; shared -= blocks) {
		blocks = 1 + random_below(seed, shared);
		digest_run(method, lanes, count, blocks);
	}
	for (size_t i = 0; i < count; i++) {
		digest_run(digest_method_for(kind, 1), &lanes[i], 1, lanes[i]->blocks);
		assert_ends_as(&streams[i].digest, streams[i].data, streams[i].size);
		free(streams[i].data);
	}
}

static void every_method_is_right_with_every_number_of_lanes(void **state)
{
	(void)state;
	uint64_t seed = 2;
	for (size_t k = 0; k < COUNT_OF(kinds); k++) {
		const struct digest_methods *methods = digest_methods(kinds[k]);
		for (const struct digest_method *method = methods->all;
		     method < methods->all + methods->count; method++) {
			print_message("%s: %zu lanes\n", method->name, method->lanes_max);
			for (size_t count = method->lanes_min; count <= method->lanes_max; count++)
				for (int round = 0; round < 20; round++)
					try_method(kinds[k], method, count, &seed);
		}
	}
}

static void more_streams_never_get_fewer_lanes(void **state)
{
	(void)state;
	for (size_t k = 0; k < COUNT_OF(kinds); k++)
		for (size_t streams = 1, before = 1; streams < 100; streams++) {
			const struct digest_method *method = digest_method_for(kinds[k], streams);
			assert_in_range(method->lanes_min, 1, streams);
			assert_in_range(method->lanes_max, before, digest_lanes_max);
			before = method->lanes_max;
		}
}

static void a_length_beyond_32_bits_is_written_whole(void **state)
{
	(void)state;
	for (size_t k = 0; k < COUNT_OF(kinds); k++) {
		bool big_endian = kinds[k] == CHECKSUM_SHA256;
		uint8_t last[digest_block_size] = {0x80};
		last[big_endian ? 59 : 60] = 10; /* 5 GiB are 10 * 2^32 bits */
		struct digest ended, by_hand;
		digest_begin(&ended, kinds[k]);
		by_hand = ended;
		ended.size = 5 * GIB;
		digest_end(&ended);
		digest_update(&by_hand, last, sizeof(last));
		assert_memory_equal(ended.words, by_hand.words, sizeof(ended.words));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lone_digest_is_right_at_every_size_however_it_is_cut),
		cmocka_unit_test(every_method_is_right_with_every_number_of_lanes),
		cmocka_unit_test(more_streams_never_get_fewer_lanes),
		cmocka_unit_test(a_length_beyond_32_bits_is_written_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
