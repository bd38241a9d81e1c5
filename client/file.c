/*
 * One direct read covers whole blocks. Pages that lie within a target, and line up with its memory,
 * go straight there; the rest go to the same places of the worker's buffer, and are copied.
 */
#include "file.h"

#include <errno.h>
#include <sys/uio.h>

#include "base/wire.h"

enum {
	page_size = STOKER_ALIGNMENT,
	cover_size_max = local_read_size_max + 2 * (1 << local_block_shift_max),
	/* Less is not worth a piece of its own. */
	direct_size_min = 32 * 1024,
	pieces_max = 2 * (cover_size_max / direct_size_min) + 1,
	/* More would each read the blocks that they share. */
	device_targets_max = 4,
};

struct file_read {
	const struct local_answer *answer;
	int file;
	struct span span;
	uint64_t start, data_end, end; /* in the file: the last with the padding */
	char *buffer;
	struct iovec pieces[pieces_max];
	size_t count;
	uint64_t laid_out; /* how far the pieces reach */
};

static uint64_t in_file(const struct file_read *read, uint64_t offset)
{
	return offset - read->span.start + read->answer->file_offset;
}

static void finish_turn(struct worker *worker)
{
	door_tell(worker, worker->door_serial, &(struct local_request){LOCAL_DONE});
}

/* Even pieces are in the buffer, and may be empty. Odd ones are in the caller's memory. */
static void add_buffered(struct file_read *read, uint64_t end)
{
	read->pieces[read->count++] =
		(struct iovec){read->buffer + (read->laid_out - read->start), end - read->laid_out};
	read->laid_out = end;
}

static void lay_out(struct file_read *read)
{
	read->laid_out = read->start;
	for (size_t i = 0; i < read->span.count; i++) {
		const struct target *target = &read->span.targets[i];
		uint64_t from = max_u64(target->start, read->span.start);
		uint64_t start = align_up(in_file(read, from), page_size);
		uint64_t end =
			align_down(in_file(read, min_u64(target->end, read->span.end)), page_size);
		if (target->run.device || end < start + direct_size_min)
			continue;
		char *memory =
			target->memory + (from - target->start) + (start - in_file(read, from));
		if ((uintptr_t)memory % page_size)
			continue;
		add_buffered(read, start);
		read->pieces[read->count++] = (struct iovec){memory, end - start};
		read->laid_out = end;
	}
	add_buffered(read, read->end);
}

/* 0 or an errno. */
static int read_pieces(const struct file_read *read)
{
	ssize_t size;
	do
		size = preadv(read->file, read->pieces, (int)read->count, (off_t)read->start);
	while (size < 0 && errno == EINTR);
	return size < 0 ? errno : (uint64_t)size == read->end - read->start ? 0 : ENODATA;
}

/* Some memory, such as a driver's mapping, cannot be read into directly. */
static int read_by_any_means(struct file_read *read)
{
	lay_out(read);
	int error = read_pieces(read);
	if ((error != EFAULT && error != EINVAL) || read->count == 1)
		return error;
	read->count = 0;
	read->laid_out = read->start;
	add_buffered(read, read->end);
	return read_pieces(read);
}

static bool verify(const struct file_read *read)
{
	const struct local_answer *answer = read->answer;
	const char *expected = answer->checksums.data;
	uint64_t at = read->start, block_size = UINT64_C(1) << answer->block_shift, crc = 0;
	for (size_t i = 0; i < read->count; i++) {
		struct str rest = {read->pieces[i].iov_base, read->pieces[i].iov_len};
		while (rest.size && at < read->data_end) {
			uint64_t block_end = min_u64(align_up(at + 1, block_size), read->data_end);
			struct str bytes = str_head(rest, block_end - at);
			crc = crc_update(answer->crc_kind, crc, bytes.data, bytes.size);
			rest = str_skip(rest, bytes.size);
			if ((at += bytes.size) < block_end)
				break;
			if (crc != wire_load(expected, local_checksum_size))
				return false;
			expected += local_checksum_size;
			crc = 0;
		}
	}
	return true;
}

static uint64_t bytes_wanted(struct span span)
{
	uint64_t bytes = 0;
	for (const struct target *at = span.targets; at < span.targets + span.count; at++)
		bytes += min_u64(at->end, span.end) - max_u64(at->start, span.start);
	return bytes;
}

static bool copy_buffered(const struct file_read *read, struct tally *tally,
                          struct failure *failure)
{
	struct scatter scatter = {read->span, tally, failure};
	uint64_t first = read->answer->file_offset, at = read->start;
	uint64_t copied = bytes_wanted(read->span);
	for (size_t i = 0; i < read->count; at += read->pieces[i++].iov_len) {
		uint64_t from = max_u64(at, first), to = at + read->pieces[i].iov_len;
		if (i % 2)
			copied -= to - at;
		else if (from < to &&
		         !scatter_write(&scatter, from - first, read->buffer + (from - read->start),
		                        to - from))
			break;
	}
	tally->bytes_copied += copied;
	return scatter_finish(&scatter);
}

static enum file_result read_through_host(struct worker *worker, struct file_read *read,
                                          bool verifies, struct tally *tally,
                                          struct failure *failure)
{
	read->buffer = worker_buffer(worker, cover_size_max);
	int error = read->buffer ? read_by_any_means(read) : ENOMEM;
	finish_turn(worker);
	if (!read->buffer) {
		failure_no_memory(failure);
		return FILE_FAILED;
	}
	if (error || (verifies && !verify(read))) {
		failure_set(failure, STOKER_DAMAGED, "%s%s",
		            error ? "a file cannot be read: " : "a block fails its checksum",
		            error ? strerror(error) : "");
		return FILE_DAMAGED;
	}
	return copy_buffered(read, tally, failure) ? FILE_READ : FILE_FAILED;
}

static enum status read_to_device(const struct file_read *read, bool verifies, struct tally *tally,
                                  struct problem *problem)
{
	const struct local_answer *answer = read->answer;
	uint32_t checksums[local_blocks_max];
	for (size_t i = 0; i < answer->checksums.size / local_checksum_size; i++)
		checksums[i] = (uint32_t)wire_load(answer->checksums.data + i * local_checksum_size,
		                                   local_checksum_size);
	struct device_file file = {read->file,
	                           answer->file_size,
	                           answer->crc_kind,
	                           answer->block_shift,
	                           verifies ? checksums : NULL,
	                           answer->file_offset >> answer->block_shift};
	for (size_t i = 0; i < read->span.count; i++) {
		const struct target *target = &read->span.targets[i];
		uint64_t from = max_u64(target->start, read->span.start);
		uint64_t size = min_u64(target->end, read->span.end) - from;
		struct device_route route = {0};
		enum status status = device_read_file(
			device_memory_part(target->run, target_run_offset(target, from), size),
			&file, in_file(read, from), &route, problem);
		if (status)
			return status;
		bool pinned = route.path == DEVICE_PATH_PINNED;
		tally->paths |= pinned ? STOKER_PATH_PINNED : STOKER_PATH_CUFILE;
		tally->bytes_copied += pinned ? size : 0;
		tally_explain(tally, str_from(route.reason));
	}
	return STATUS_OK;
}

static bool suits_device(struct span span)
{
	for (size_t i = 0; i < span.count; i++)
		if (i == device_targets_max || !span.targets[i].run.device)
			return false;
	return true;
}

enum file_result file_read(struct worker *worker, const struct door_reply *reply, struct span span,
                           bool verifies, struct tally *tally, struct failure *failure)
{
	const struct local_answer *answer = &reply->answer;
	uint64_t unit = verifies ? UINT64_C(1) << answer->block_shift : page_size;
	struct file_read read = {answer, reply->file, span, align_down(answer->file_offset, unit)};
	read.data_end = min_u64(align_up(in_file(&read, span.end), unit), answer->file_size);
	read.end = align_up(read.data_end, page_size);
	tally->paths |= STOKER_PATH_LOCAL;
	tally->bytes_local += read.data_end - read.start;
	if (!suits_device(span))
		return read_through_host(worker, &read, verifies, tally, failure);

	enum status status = read_to_device(&read, verifies, tally, &failure->problem);
	finish_turn(worker);
	if (failure_check_device(failure, status))
		return FILE_READ;
	return status == STATUS_DAMAGED || status == STATUS_IO_ERROR ? FILE_DAMAGED : FILE_FAILED;
}
