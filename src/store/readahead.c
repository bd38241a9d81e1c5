#include "store/readahead.h"

#include <stdalign.h>
#include <stdlib.h>

#include "runtime/runtime.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	trail_count = 1024,
	fibers_max = 16,
	/* A larger range keeps the drive busy by itself, and the cache would only add a copy. */
	range_size_max = 1024 * 1024,
	distance_max = 16 * 1024 * 1024, /* the knob goes further, for whole objects */
};

struct trail {
	alignas(64) pthread_mutex_t lock;
	uint64_t manifest_id;
	uint64_t expected; /* where the last range ended */
	uint64_t fetched;  /* how far the cache has been filled */
};

struct readahead {
	atomic_uint fibers;
	struct trail trails[trail_count];
};

struct readahead *readahead_create(void)
{
	struct readahead *readahead =
		must_allocate_aligned(alignof(struct readahead), sizeof(*readahead));
	readahead->fibers = 0;
	for (size_t i = 0; i < trail_count; i++)
		readahead->trails[i] = (struct trail){PTHREAD_MUTEX_INITIALIZER};
	return readahead;
}

void readahead_destroy(struct readahead *readahead)
{
	free(readahead);
}

/* A failure is left for the read that wants those bytes. */
static yields void fill_cache(void *argument)
{
	struct stream *stream = argument;
	struct readahead *readahead = stream->store->readahead;
	const struct window *window;
	while (!stream_next(stream, &window) && window)
		telemetry_add(COUNTER_READAHEAD_BYTES, window->size);
	stream_close(stream);
	free(stream);
	readahead->fibers--;
}

static void start_fiber(struct readahead *readahead, const struct stream *reader, uint64_t from,
                        uint64_t to)
{
	struct stream *stream = must_calloc(1, sizeof(*stream));
	stream_open(stream, reader->store, reader->layout.manifest_id, reader->layout.part_count,
	            reader->ticket);
	stream_select(stream, from, to - from, STREAM_READAHEAD);
	readahead->fibers++;
	if (fiber_spawn((unsigned)runtime_thread_number(), fill_cache, stream))
		return;
	readahead->fibers--;
	stream_close(stream); /* it has started nothing, so this does not yield */
	free(stream);
}

void readahead_observe(struct readahead *readahead, const struct stream *stream,
                       uint64_t object_size)
{
	uint64_t id = stream->layout.manifest_id;
	uint64_t distance = min_u64(knob(KNOB_READAHEAD_BYTES), distance_max);
	if (stream->end - stream->next > range_size_max || stream->end == object_size ||
	    runtime_thread_number() < 0)
		return;

	struct trail *trail = &readahead->trails[mix_u64(id) % trail_count];
	pthread_mutex_lock(&trail->lock);
	bool sequential = trail->manifest_id == id && trail->expected == stream->next;
	uint64_t from = sequential ? max_u64(trail->fetched, stream->end) : stream->end;
	uint64_t to = min_u64(stream->end + distance, object_size);
	bool due = sequential && from < to && from - stream->end <= distance / 2 &&
	           readahead->fibers < fibers_max;
	trail->manifest_id = id;
	trail->expected = stream->end;
	trail->fetched = due ? to : from;
	pthread_mutex_unlock(&trail->lock);
	telemetry_add(COUNTER_RANGE_READS, 1);
	telemetry_add(COUNTER_SEQUENTIAL_READS, sequential);
	if (due)
		start_fiber(readahead, stream, from, to);
}
