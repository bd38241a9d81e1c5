/* cmocka's assertions jump, so fibers record what they saw and the test's own thread checks it. */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/event.h"
#include "runtime/io.h"
#include "runtime/net.h"
#include "runtime/runtime.h"

static enum runtime_backend backend;

static void start(void)
{
	struct problem problem;
	assert_true(runtime_start(&(struct runtime_options){2, backend}, &problem));
}

enum {
	rallies = 2000
};

struct rally {
	struct event serves[rallies], returns[rallies];
	int count;
	bool stayed;
};

static void return_each_serve(void *argument)
{
	struct rally *rally = argument;
	for (int i = 0; i < rallies; i++) {
		event_wait(&rally->serves[i]);
		rally->count++;
		event_set(&rally->returns[i]);
	}
	rally->stayed = runtime_thread_number() == 1;
}

static void serve(void *argument)
{
	struct rally *rally = argument;
	for (int i = 0; i < rallies; i++) {
		rally->count++;
		event_set(&rally->serves[i]);
		event_wait(&rally->returns[i]);
	}
}

static void events_cross_between_fibers_and_threads(void **state)
{
	(void)state;
	struct rally *games = must_calloc(2, sizeof(*games));
	start();
	assert_true(fiber_spawn(1, return_each_serve, &games[0]));
	assert_true(fiber_spawn(0, serve, &games[0]));
	assert_true(fiber_spawn(1, return_each_serve, &games[1]));
	serve(&games[1]);
	runtime_stop();
	for (int i = 0; i < 2; i++) {
		assert_int_equal(games[i].count, 2 * rallies);
		assert_true(games[i].stayed);
	}
	free(games);
}

static char wake_order[4];

static void sleep_then_sign(void *argument)
{
	char letter = *(const char *)argument;
	fiber_sleep_ms(100 * (uint64_t)(letter - 'a'));
	wake_order[strlen(wake_order)] = letter;
}

static void sleepers_wake_in_order_of_their_deadlines(void **state)
{
	(void)state;
	static char letters[] = "cab";
	memset(wake_order, 0, sizeof(wake_order));
	start();
	for (int i = 0; i < 3; i++)
		assert_true(fiber_spawn(0, sleep_then_sign, &letters[i]));
	runtime_stop();
	assert_string_equal(wake_order, "abc");
}

enum {
	stream_size = 4 << 20
};

struct stream {
	int sockets[2];
	char *sent, *received;
	int send_result;
	ssize_t silence, last;
};

static void send_stream(void *argument)
{
	struct stream *stream = argument;
	char byte;
	stream->silence = net_await(stream->sockets[0], &byte, 1, 50);
	for (size_t done = 0; done < stream_size && !(stream->send_result = net_poll(
							      stream->sockets[0], POLLOUT, 10000));)
		done += (size_t)send(stream->sockets[0], stream->sent + done, stream_size - done,
		                     0);
	shutdown(stream->sockets[0], SHUT_WR);
}

static void receive_stream(void *argument)
{
	struct stream *stream = argument;
	size_t done = 0;
	while ((stream->last = net_receive(stream->sockets[1], stream->received + done,
	                                   stream_size + 1 - done, 0, 0)) > 0)
		done += (size_t)stream->last;
}

static void a_socket_times_out_and_then_carries_a_stream(void **state)
{
	(void)state;
	struct stream stream = {.sent = must_calloc(stream_size, 1),
	                        .received = must_calloc(stream_size + 1, 1)};
	random_bytes(stream.sent, stream_size);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, stream.sockets), 0);
	start();
	assert_true(fiber_spawn(0, send_stream, &stream));
	assert_true(fiber_spawn(1, receive_stream, &stream));
	runtime_stop();
	assert_int_equal(stream.silence, -ETIMEDOUT);
	assert_int_equal(stream.send_result, 0);
	assert_int_equal(stream.last, 0);
	assert_memory_equal(stream.sent, stream.received, stream_size);
	close(stream.sockets[0]);
	close(stream.sockets[1]);
	free(stream.sent);
	free(stream.received);
}

struct flood {
	int sockets[2];
	size_t sent;
	ssize_t when_full, when_closed;
	bool ended;
};

static void keep_thread_busy(void *argument)
{
	const struct flood *flood = argument;
	while (!flood->ended)
		fiber_yield();
}

static void flood_socket(void *argument)
{
	static char bytes[1000];
	struct flood *flood = argument;
	struct iovec pieces[] = {{bytes, 1}, {bytes, sizeof(bytes)}};
	if (!fiber_spawn(0, keep_thread_busy, flood))
		return;
	while ((flood->when_full = net_send(flood->sockets[0], pieces, 2)) > 0)
		flood->sent += (size_t)flood->when_full;
	shutdown(flood->sockets[1], SHUT_RD);
	flood->when_closed = net_send(flood->sockets[0], pieces, 2);
	flood->ended = true;
}

static void a_send_on_a_busy_thread_never_waits_for_room(void **state)
{
	(void)state;
	struct flood flood = {0};
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, flood.sockets), 0);
	start();
	assert_true(fiber_spawn(0, flood_socket, &flood));
	runtime_stop();
	assert_int_equal(flood.when_full, 0);
	assert_int_equal(flood.when_closed, -EPIPE);
	int arrived;
	assert_int_equal(ioctl(flood.sockets[1], FIONREAD, &arrived), 0);
	assert_true(arrived > 0);
	assert_int_equal(arrived, flood.sent);
	close(flood.sockets[0]);
	close(flood.sockets[1]);
}

struct file_life {
	int folder;
	int64_t results[8];
	char read[8];
};

static int64_t run(struct io io)
{
	io_start(&io);
	return io_wait(&io);
}

static void live_a_file(void *argument)
{
	struct file_life *life = argument;
	static char word[] = "stoker";
	struct iovec out = {word, 6}, in = {life->read, 8};
	int file = (int)run((struct io){IO_OPEN, life->folder, O_RDWR | O_CREAT, "f"});
	int64_t *result = life->results;
	*result++ = run((struct io){IO_ALLOCATE, file, .size = 4096});
	*result++ = run((struct io){IO_WRITE, file, .pieces = &out, .count = 1, .offset = 2});
	*result++ = run((struct io){IO_TRUNCATE, file, .size = 8});
	*result++ = run((struct io){IO_SYNC_DATA, file});
	*result++ = run((struct io){IO_SIZE, file});
	*result++ = run((struct io){IO_READ, file, .pieces = &in, .count = 1, .offset = 3});
	*result++ = run((struct io){IO_UNLINK, life->folder, .path = "f"});
	*result = run((struct io){IO_UNLINK, life->folder, .path = "f"});
	close(file);
}

static void file_calls_give_the_same_results_on_fibers_and_threads(void **state)
{
	(void)state;
	char path[] = "/tmp/stoker-io-XXXXXX";
	assert_non_null(mkdtemp(path));
	int folder = open(path, O_RDONLY | O_DIRECTORY);
	struct file_life lives[2] = {{folder}, {folder}};
	live_a_file(&lives[0]);
	start();
	assert_true(fiber_spawn(0, live_a_file, &lives[1]));
	runtime_stop();
	const int64_t expected[] = {0, 6, 0, 0, 8, 5, 0, -ENOENT};
	for (int i = 0; i < 2; i++) {
		assert_memory_equal(lives[i].results, expected, sizeof(expected));
		assert_string_equal(lives[i].read, "toker");
	}
	close(folder);
	assert_int_equal(rmdir(path), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_cross_between_fibers_and_threads),
		cmocka_unit_test(sleepers_wake_in_order_of_their_deadlines),
		cmocka_unit_test(a_socket_times_out_and_then_carries_a_stream),
		cmocka_unit_test(a_send_on_a_busy_thread_never_waits_for_room),
		cmocka_unit_test(file_calls_give_the_same_results_on_fibers_and_threads),
	};
	backend = RUNTIME_BACKEND_AUTO;
	int failed = cmocka_run_group_tests_name("default back end", tests, NULL, NULL);
	backend = RUNTIME_BACKEND_EPOLL;
	return failed + cmocka_run_group_tests_name("epoll", tests, NULL, NULL);
}
