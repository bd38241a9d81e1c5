/* cmocka's assertions jump, so fibers record what they saw and the test's own thread checks it. */
#include "unit.h"

#include "codec/digest_methods.h"
#include "runtime/account.h"
#include "runtime/lanes.h"
#include "runtime/runtime.h"

enum {
	stream_count = 21, /* more than any method has lanes */
	lone_pieces = 200,
	lone_piece_size = 4096,
};

static enum runtime_backend backend;
static uint8_t noise[1 << 20];

static struct stream {
	enum checksum_kind kind;
	struct ticket ticket;
	uint64_t seed;
	const uint8_t *data;
	size_t size;
	struct checksum taken;
	struct account account;
} streams[stream_count];

static struct lanes_totals totals;

static void hash_in_pieces(struct stream *stream)
{
	struct digest digest;
	digest_begin(&digest, stream->kind);
	for (size_t done = 0, piece; done < stream->size; done += piece) {
		piece = random_below(&stream->seed, random_below(&stream->seed, 4) ? 100000 : 100);
		piece = min_u64(piece, stream->size - done);
		lanes_update(&digest, stream->data + done, piece);
		fiber_yield();
	}
	stream->taken = digest_end(&digest);
}

static void run_stream(void *argument)
{
	struct stream *stream = argument;
	fiber_set_ticket(stream->ticket);
	account_open(&stream->account);
	hash_in_pieces(stream);
	account_close(&stream->account);
	totals = lanes_totals();
}

static void spawn_streams(void *unused)
{
	(void)unused;
	for (size_t i = 0; i < stream_count; i++)
		fiber_spawn(0, run_stream, &streams[i]);
}

/* Stopping comes at once, so it also shows that no job is left behind. */
static void run_on_one_thread(void (*function)(void *argument))
{
	struct problem problem;
	assert_true(runtime_start(&(struct runtime_options){1, backend}, &problem));
	assert_true(fiber_spawn(0, function, NULL));
	runtime_stop();
}

static void plan_streams(enum checksum_kind kind)
{
	uint64_t seed = kind;
	for (size_t i = 0; i < stream_count; i++)
		streams[i] = (struct stream){kind,
		                             {1, CLASS_TRAINING},
		                             i,
		                             noise + i,
		                             300000 + random_below(&seed, 100000)};
}

static void assert_right(const struct stream *stream)
{
	struct checksum expected = checksum_of(stream->kind, stream->data, stream->size);
	assert_true(checksum_equal(&stream->taken, &expected));
}

static void streams_of_one_thread_share_the_lanes_and_the_time(void **state)
{
	(void)state;
	for (enum checksum_kind kind = CHECKSUM_SHA256; kind <= CHECKSUM_MD5; kind++) {
		plan_streams(kind);
		run_on_one_thread(spawn_streams);
		for (const struct stream *stream = streams; stream < streams + stream_count;
		     stream++) {
			assert_right(stream);
			const struct account *account = &stream->account;
			assert_int_equal(usage_total_ns(&account->usage),
			                 account->until_ns - account->began_ns);
		}
		size_t lanes = digest_method_for(kind, stream_count)->lanes_max;
		assert_true(totals.passes > 0);
		assert_true(totals.blocks > totals.passes * lanes / 2);
	}
}

static void kinds_classes_and_tenants_may_mix(void **state)
{
	(void)state;
	plan_streams(CHECKSUM_MD5);
	for (uint32_t i = 0; i < stream_count; i++) {
		streams[i].kind = i % 2 ? CHECKSUM_SHA256 : CHECKSUM_MD5;
		streams[i].ticket = (struct ticket){1 + i % 5, i % class_count};
	}
	run_on_one_thread(spawn_streams);
	for (size_t i = 0; i < stream_count; i++)
		assert_right(&streams[i]);
}

static bool lone_is_done;
static unsigned turns_given;

static void count_turns(void *unused)
{
	(void)unused;
	for (turns_given = 0; !lone_is_done; turns_given++)
		fiber_yield();
}

static void hash_alone(void *unused)
{
	(void)unused;
	lone_is_done = false;
	fiber_spawn(0, count_turns, NULL);
	struct digest digest;
	digest_begin(&digest, CHECKSUM_SHA256);
	for (size_t i = 0; i < lone_pieces; i++)
		lanes_update(&digest, noise + i * lone_piece_size, lone_piece_size);
	totals = lanes_totals();
	lone_is_done = true;
}

static void a_lone_stream_gives_up_the_thread_only_when_its_slice_ends(void **state)
{
	(void)state;
	run_on_one_thread(hash_alone);
	assert_int_equal(totals.blocks, lone_pieces * lone_piece_size / digest_block_size);
	assert_true(turns_given < lone_pieces);
}

static size_t pieces_left[2], pieces_left_at_first_finish;

static void race(void *argument)
{
	size_t *left = argument;
	struct digest digest;
	digest_begin(&digest, CHECKSUM_MD5);
	for (; *left; --*left)
		lanes_update(&digest, noise, lone_piece_size);
	pieces_left_at_first_finish =
		max_u64(pieces_left_at_first_finish, pieces_left[0] + pieces_left[1]);
}

static void spawn_racers(void *unused)
{
	(void)unused;
	pieces_left_at_first_finish = 0;
	for (size_t i = 0; i < COUNT_OF(pieces_left); i++) {
		pieces_left[i] = lone_pieces;
		fiber_spawn(0, race, &pieces_left[i]);
	}
}

/* As for MD5 on Arm, or SHA-256 on an x86 CPU without the SHA instructions. */
static void streams_too_few_for_the_lanes_take_turns(void **state)
{
	(void)state;
	struct digest_methods *methods = (struct digest_methods *)digest_methods(CHECKSUM_MD5);
	struct digest_methods real = *methods;
	for (size_t i = 0; i + 1 < methods->count; i++)
		methods->all[i].lanes_min = max_u64(methods->all[i].lanes_min, 3);
	run_on_one_thread(spawn_racers);
	*methods = real;
	assert_in_range(pieces_left_at_first_finish, 0, lone_pieces / 2);
}

static void a_plain_thread_hashes_by_itself(void **state)
{
	(void)state;
	plan_streams(CHECKSUM_MD5);
	hash_in_pieces(&streams[0]);
	assert_right(&streams[0]);
}

int main(void)
{
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)mix_u64(i + 1);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(streams_of_one_thread_share_the_lanes_and_the_time),
		cmocka_unit_test(kinds_classes_and_tenants_may_mix),
		cmocka_unit_test(a_lone_stream_gives_up_the_thread_only_when_its_slice_ends),
		cmocka_unit_test(streams_too_few_for_the_lanes_take_turns),
		cmocka_unit_test(a_plain_thread_hashes_by_itself),
	};
	backend = RUNTIME_BACKEND_AUTO;
	int failed = cmocka_run_group_tests_name("default back end", tests, NULL, NULL);
	backend = RUNTIME_BACKEND_EPOLL;
	return failed + cmocka_run_group_tests_name("epoll", tests, NULL, NULL);
}
