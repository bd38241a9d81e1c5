/*
 * Copies an object's bytes into a file, part by part. The calling thread always works, and takes on
 * helpers while fewer threads than KNOB_UPLOAD_CONCURRENCY write to this folder.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "backing/folder.h"
#include "telemetry/knobs.h"
#include "telemetry/telemetry.h"

enum {
	helpers_max = 31,
	turn_poll_us = 2000,
	/* A thread has at most two of these in the page cache: one it fills, one on its way out. */
	window_size = 8 * MIB,
};

struct helper {
	struct fill *fill;
	pthread_t thread;
	bool started;
	atomic_bool ended;
};

struct fill {
	const struct visit *visit;
	const struct backing_source *source;
	int file;
	uint64_t size, part_size;
	_Atomic uint64_t next_offset;
	atomic_bool failed;
	enum status status; /* of the first failure; that thread also sets the call's problem */
	struct helper helpers[helpers_max];
};

struct extent {
	uint64_t offset, size;
};

int folder_write_at(int file, struct str bytes, uint64_t offset)
{
	while (bytes.size) {
		ssize_t count = pwrite(file, bytes.data, bytes.size, (off_t)offset);
		if (count < 0 && errno == EINTR)
			continue;
		if (count <= 0)
			return count ? -errno : -EIO;
		bytes = str_skip(bytes, (size_t)count);
		offset += (uint64_t)count;
	}
	return 0;
}

static bool is_first_failure(struct fill *fill)
{
	return !atomic_exchange(&fill->failed, true);
}

static void fail(struct fill *fill, enum status status, const char *words)
{
	if (is_first_failure(fill))
		fill->status = visit_say(fill->visit, status, words);
}

static void check(struct fill *fill, int error)
{
	if (error && is_first_failure(fill))
		fill->status = visit_fail(fill->visit, error, "write the file");
}

/* An error that this reports is not reported again by the sync at the end. */
static void write_out(struct fill *fill, struct extent extent, unsigned flags)
{
	if (sync_file_range(fill->file, (off_t)extent.offset, (off_t)extent.size, flags) &&
	    errno != ENOSYS && errno != EINVAL && errno != ENOTSUP)
		check(fill, -errno);
}

/* Sends a window on its way, then waits for the one before and lets go of its pages. */
static void write_behind(struct fill *fill, struct extent *leaving, struct extent window)
{
	write_out(fill, window, SYNC_FILE_RANGE_WRITE);
	if (leaving->size) {
		write_out(fill, *leaving,
		          SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
		                  SYNC_FILE_RANGE_WAIT_AFTER);
		posix_fadvise(fill->file, (off_t)leaving->offset, (off_t)leaving->size,
		              POSIX_FADV_DONTNEED);
	}
	*leaving = window;
}

static void copy_part(struct fill *fill, struct extent part, struct extent *leaving)
{
	const struct backing_source *source = fill->source;
	void *cursor = source->open(source->context, part.offset, part.size);
	struct extent window = {part.offset, 0};
	while (!fill->failed) {
		struct str bytes = STR_NONE;
		enum status status = source->next(cursor, &bytes);
		if (status)
			fail(fill, status, status_text(status));
		else if (bytes.size > part.size || (!bytes.size && part.size))
			fail(fill, STATUS_INVALID, "the object's bytes do not match its size");
		else if (visit_is_cancelled(fill->visit))
			fail(fill, STATUS_UNAVAILABLE, "cancelled");
		if (fill->failed || !bytes.size)
			break;
		check(fill, folder_write_at(fill->file, bytes, window.offset + window.size));
		telemetry_add(COUNTER_DRAINED_BYTES, fill->failed ? 0 : bytes.size);
		window.size += bytes.size;
		part.size -= bytes.size;
		if (window.size >= window_size || (!part.size && fill->size > window_size)) {
			write_behind(fill, leaving, window);
			window = (struct extent){window.offset + window.size, 0};
		}
	}
	source->close(cursor);
}

static bool take_seat(_Atomic uint64_t *taken)
{
	for (uint64_t count = *taken; count < knob(KNOB_UPLOAD_CONCURRENCY);)
		if (atomic_compare_exchange_weak(taken, &count, count + 1))
			return true;
	return false;
}

/* A new put's thread finds the helpers of others at work, who leave only when their parts end. */
static void copy_in_turn(struct fill *fill, struct extent part, struct extent *leaving)
{
	_Atomic uint64_t *draining = &fill->visit->folder->draining;
	bool takes_turns = fill->visit->call->patient;
	while (takes_turns && !take_seat(draining)) {
		if (visit_is_cancelled(fill->visit))
			fail(fill, STATUS_UNAVAILABLE, "cancelled");
		if (fill->failed)
			return;
		usleep(turn_poll_us);
	}
	copy_part(fill, part, leaving);
	*draining -= takes_turns;
}

static bool take_part(struct fill *fill, struct extent *part)
{
	part->offset = atomic_fetch_add(&fill->next_offset, fill->part_size);
	part->size = min_u64(fill->part_size, fill->size - part->offset);
	return part->offset < fill->size && !fill->failed;
}

static void *help(void *context)
{
	struct helper *helper = context;
	struct fill *fill = helper->fill;
	_Atomic uint64_t *writers = &fill->visit->folder->writers;
	struct extent part, leaving = {0};
	while (*writers <= knob(KNOB_UPLOAD_CONCURRENCY) && take_part(fill, &part))
		copy_in_turn(fill, part, &leaving);
	--*writers;
	helper->ended = true;
	return NULL;
}

static void dismiss(struct helper *helper)
{
	if (helper->started)
		pthread_join(helper->thread, NULL);
	helper->started = false;
	helper->ended = false;
}

static void take_on_helpers(struct fill *fill)
{
	_Atomic uint64_t *writers = &fill->visit->folder->writers;
	uint64_t offset = fill->next_offset;
	for (size_t i = 0; i < helpers_max && offset < fill->size; i++) {
		struct helper *helper = &fill->helpers[i];
		if (helper->started && !helper->ended)
			continue;
		dismiss(helper);
		if (!take_seat(writers))
			return;
		helper->fill = fill;
		helper->started = !pthread_create(&helper->thread, NULL, help, helper);
		if (!helper->started)
			--*writers;
		offset += fill->part_size;
	}
}

enum status folder_fill(const struct visit *visit, int file, uint64_t size,
                        const struct backing_source *source)
{
	struct fill fill = {visit, source, file, size, align_up(knob(KNOB_UPLOAD_PART_BYTES), MIB)};
	visit->folder->writers++;
	for (struct extent part, leaving = {0}; take_part(&fill, &part);) {
		take_on_helpers(&fill);
		copy_in_turn(&fill, part, &leaving);
	}
	visit->folder->writers--;
	for (size_t i = 0; i < helpers_max; i++)
		dismiss(&fill.helpers[i]);
	return fill.status;
}
