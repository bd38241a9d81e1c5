/*
 * From a blob's file to the device. Both paths read whole, aligned blocks into a buffer of the
 * lane, verify them there, and copy out only the bytes that were asked for.
 *
 * For cuFile that buffer is a registered window on the GPU. A tensor is seldom aligned like its
 * place in the file, and for such memory cuFile would use a smaller window of its own. Whatever
 * goes wrong with cuFile, the pinned path carries on from there, and so has the last word on
 * damage.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "device/lane.h"

enum {
	cufile_size_min = 256 << 10, /* less does not repay registering the file */
	block_shift_min = 12,
	block_shift_max = 20,
};

struct transfer {
	struct lane *lane;
	const struct device_file *file;
	uint64_t offset, end; /* what is left, in the file */
	cuda_address to;      /* of the byte at `offset` */
	struct device_route *route;
};

/* One bufferful. */
struct span {
	uint64_t start, size; /* in the file: whole blocks, up to the data's end */
	uint64_t skip, wanted;
};

static struct span next_span(const struct transfer *transfer, uint64_t room)
{
	const struct device_file *file = transfer->file;
	uint64_t unit = file->checksums ? UINT64_C(1) << file->block_shift : lane_alignment;
	uint64_t start = align_down(transfer->offset, unit);
	uint64_t end = min_u64(min_u64(align_up(transfer->end, unit), file->size), start + room);
	return (struct span){start, end - start, transfer->offset - start,
	                     min_u64(end, transfer->end) - transfer->offset};
}

static void advance(struct transfer *transfer, struct span span)
{
	transfer->offset += span.wanted;
	transfer->to += span.wanted;
}

static const uint32_t *checksums_at(const struct device_file *file, uint64_t offset)
{
	return file->checksums + ((offset >> file->block_shift) - file->first_block);
}

/* Reads at an offset within the span. Returns bytes, -1 with errno, or a negated cuFile code. */
typedef ssize_t span_reader(struct transfer *transfer, void *context, struct span span,
                            uint64_t done, size_t size);

/* Returns the span's size, or what stopped it: 0 for the end of the file. */
static ssize_t read_span(struct transfer *transfer, struct span span, span_reader *reader,
                         void *context)
{
	for (uint64_t done = 0;;) {
		size_t size = align_up(span.size, lane_alignment) - done;
		ssize_t count = reader(transfer, context, span, done, size);
		if (count == -1 && errno == EINTR)
			continue;
		if (count < 0)
			return count;
		if (done + count >= span.size)
			return (ssize_t)span.size;
		if (count < lane_alignment)
			return 0;
		done += align_down(count, lane_alignment);
	}
}

/* Through pinned memory */

static ssize_t read_to_host(struct transfer *transfer, void *bytes, struct span span, uint64_t done,
                            size_t size)
{
	return pread(transfer->file->descriptor, (char *)bytes + done, size,
	             (off_t)(span.start + done));
}

static bool fill_slot(struct transfer *transfer, struct span span, char *bytes)
{
	const struct device_file *file = transfer->file;
	ssize_t count = read_span(transfer, span, read_to_host, bytes);
	if (count < 0)
		return lane_fail(transfer->lane, STATUS_IO_ERROR, "reading the server's file: %s",
		                 strerror(errno));
	if (!count)
		return lane_fail(transfer->lane, STATUS_DAMAGED, "the server's file ends early");
	if (!file->checksums)
		return true;
	uint64_t block_size = UINT64_C(1) << file->block_shift;
	for (uint64_t at = 0; at < span.size; at += block_size) {
		size_t size = min_u64(block_size, span.size - at);
		if (crc_update(file->crc_kind, 0, bytes + at, size) !=
		    *checksums_at(file, span.start + at))
			return lane_fail(transfer->lane, STATUS_DAMAGED,
			                 "the block at byte %" PRIu64
			                 " of the server's file fails its checksum",
			                 span.start + at);
	}
	return true;
}

static void read_pinned(struct transfer *transfer)
{
	struct lane *lane = transfer->lane;
	for (unsigned turn = 0; transfer->offset < transfer->end; turn ^= 1) {
		struct lane_slot *slot = &lane->slots[turn];
		struct span span = next_span(transfer, lane_slot_size);
		if (!lane_await(lane, slot) || !fill_slot(transfer, span, slot->bytes) ||
		    !lane_send(lane, slot, span.skip, span.wanted, transfer->to))
			return;
		advance(transfer, span);
	}
}

/* By cuFile */

static ssize_t read_to_window(struct transfer *transfer, void *handle, struct span span,
                              uint64_t done, size_t size)
{
	return cufile.cuFileRead(handle, transfer->lane->window, size, (off_t)(span.start + done),
	                         (off_t)done);
}

static bool fill_window(struct transfer *transfer, struct span span, void *handle)
{
	ssize_t count = read_span(transfer, span, read_to_window, handle);
	if (count == -1)
		return route_refuse(transfer->route, "cuFileRead failed: %s", strerror(errno));
	if (count < 0)
		return route_refuse_cufile(transfer->route, "cuFileRead", -count);
	return count || route_refuse(transfer->route, "cuFileRead ended early");
}

static bool verify_window(struct transfer *transfer, struct span span)
{
	const struct device_file *file = transfer->file;
	struct lane *lane = transfer->lane;
	struct lane_note *note = lane->note;
	uint32_t block_size = UINT32_C(1) << file->block_shift;
	uint64_t blocks = (span.size + block_size - 1) / block_size;
	size_t note_size = offsetof(struct lane_note, checksums) + blocks * sizeof(uint32_t);
	note->first_bad = KERNEL_NONE_BAD;
	memcpy(note->checksums, checksums_at(file, span.start), blocks * sizeof(uint32_t));
	struct kernel_verify_args args = {
		.data = (uintptr_t)lane->window,
		.checksums = lane->scratch + offsetof(struct lane_note, checksums),
		.first_bad = lane->scratch,
		.size = span.size,
		.block_size = block_size,
		.crc_kind = file->crc_kind,
	};
	if (!LANE_CALL(lane, cuMemcpyHtoDAsync, lane->scratch, note, note_size, lane->stream) ||
	    !lane_launch(lane, KERNEL_VERIFY, &args, blocks) || !lane_read_verdict(lane))
		return false;
	return note->first_bad == KERNEL_NONE_BAD ||
	       route_refuse(transfer->route, "bytes from cuFileRead failed their checksum");
}

static bool read_registered(struct transfer *transfer, void *handle)
{
	struct lane *lane = transfer->lane;
	while (transfer->offset < transfer->end) {
		struct span span = next_span(transfer, lane_window_size);
		if (!fill_window(transfer, span, handle) ||
		    (transfer->file->checksums && !verify_window(transfer, span)))
			return false;
		/* cuFileRead is on no stream, so the window must be empty before the next one. */
		if (!LANE_CALL(lane, cuMemcpyDtoDAsync, transfer->to,
		               (uintptr_t)lane->window + span.skip, span.wanted, lane->stream) ||
		    !lane_finish(lane))
			return false;
		advance(transfer, span);
	}
	return true;
}

static bool prepare_cufile(struct transfer *transfer)
{
	struct lane *lane = transfer->lane;
	struct device_route *route = transfer->route;
	if (transfer->end - transfer->offset < cufile_size_min)
		return route_refuse(route, "reads under 256 KiB do not use cuFile");
	if (!driver_load_cufile(lane->settings.cufile, route))
		return false;
	if (!(fcntl(transfer->file->descriptor, F_GETFL) & O_DIRECT))
		return route_refuse(route, "the server's file is not open with O_DIRECT");
	if (transfer->file->checksums) {
		if (!lane_has_kernels(lane, route))
			return false;
		if (!lane_reserve(lane, sizeof(struct lane_note)))
			return route_refuse(route, "the GPU has no memory left for checksums");
	}
	return lane_open_window(lane, route);
}

static bool read_cufile(struct transfer *transfer)
{
	/* cuFile takes each descriptor once, and other threads may be reading this one. */
	int descriptor = fcntl(transfer->file->descriptor, F_DUPFD_CLOEXEC, 3);
	if (descriptor < 0)
		return route_refuse(transfer->route, "no descriptor for cuFile: %s",
		                    strerror(errno));
	struct cufile_description description = {NV_CU_FILE_HANDLE_TYPE_OPAQUE_FD, {descriptor}};
	void *handle;
	unsigned code = cufile.cuFileHandleRegister(&handle, &description).err;
	bool done = code ? route_refuse_cufile(transfer->route, "cuFileHandleRegister", code)
	                 : read_registered(transfer, handle);
	if (!code)
		cufile.cuFileHandleDeregister(handle);
	close(descriptor);
	return done;
}

static bool can_verify(const struct device_file *file, uint64_t offset)
{
	return (file->crc_kind == CRC_32 || file->crc_kind == CRC_32C) &&
	       file->block_shift >= block_shift_min && file->block_shift <= block_shift_max &&
	       file->first_block <= offset >> file->block_shift;
}

enum status device_read_file(struct device_memory memory, const struct device_file *file,
                             uint64_t offset, struct device_route *route, struct problem *problem)
{
	*route = (struct device_route){DEVICE_PATH_PINNED};
	if (offset > file->size || memory.size > file->size - offset ||
	    (file->checksums && !can_verify(file, offset))) {
		problem_set(problem, "the range does not fit the file or its checksums");
		return STATUS_INVALID;
	}
	struct transfer transfer = {NULL,           file, offset, offset + memory.size,
	                            memory.address, route};
	enum status status = lane_take(&transfer.lane, memory.device, problem);
	if (status)
		return status;
	/* cuFile works in the current context. */
	if (lane_enter(transfer.lane)) {
		if (prepare_cufile(&transfer) && read_cufile(&transfer))
			route->path = DEVICE_PATH_CUFILE;
		else
			read_pinned(&transfer);
		lane_leave(transfer.lane, NULL, 0);
	}
	return lane_return(transfer.lane, problem);
}
