/*
 * A lane is what one transfer needs of a GPU: a stream, pinned buffers, and room on the device.
 * Each context keeps its idle lanes for the next calls, because making one takes milliseconds.
 *
 * A lane's first failure sticks: later calls on it do nothing and return false, and lane_return
 * reports it.
 */
#pragma once

#include "device/context.h"

enum {
	lane_slot_size = 2 << 20,
	lane_window_size = 8 << 20,
	lane_alignment = 4096, /* of O_DIRECT, and of cuFile's direct path */
};

struct lane_slot {
	char *bytes; /* pinned and aligned */
	struct CUevent_st *copied;
	bool busy;
};

/* Pinned room for the small things that go to and from a kernel. */
struct lane_note {
	uint32_t first_bad;
	uint32_t checksums[lane_window_size / lane_alignment];
	char head[tensor_container_head_size];
};

struct lane {
	struct device *device;
	struct lane *next;
	struct driver_settings settings;
	enum status status;
	struct problem problem;

	struct CUstream_st *stream;
	struct lane_slot slots[2];
	struct lane_note *note;
	bool pinned;
	cuda_address scratch;
	uint64_t scratch_size;
	cuda_address window_allocation;
	void *window; /* device memory that is registered with cuFile */
};

enum status lane_take(struct lane **lane, struct device *device, struct problem *problem);
/* Waits for its stream. */
enum status lane_return(struct lane *lane, struct problem *problem);

/* Returns false. */
bool lane_fail(struct lane *lane, enum status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Make the lane's context current, and then the caller's again. */
bool lane_enter(struct lane *lane);
bool lane_leave(struct lane *lane, const char *call, unsigned result);

#define LANE_CALL(lane, function, ...)                                                             \
	(lane_enter(lane) && lane_leave(lane, #function, cuda.function(__VA_ARGS__)))

bool lane_finish(struct lane *lane);

/* These start a copy. The slot is the bus's until lane_await. */
bool lane_send(struct lane *lane, struct lane_slot *slot, size_t from, size_t size,
               cuda_address to);
bool lane_fetch(struct lane *lane, struct lane_slot *slot, cuda_address from, size_t size);
bool lane_await(struct lane *lane, struct lane_slot *slot);

bool lane_launch(struct lane *lane, enum kernel_id id, void *args, uint64_t units);
/* Waits for the stream, and brings a kernel's `first_bad` from the start of scratch to the note. */
bool lane_read_verdict(struct lane *lane);

/* What follows may also return false without failing the lane, when there is another way. */

/* Makes `scratch` this large. No queued work may be using it. */
bool lane_reserve(struct lane *lane, uint64_t size);
bool lane_open_window(struct lane *lane, struct device_route *route); /* once entered */
bool lane_has_kernels(struct lane *lane, struct device_route *route);

/* Leaves a container of the data in scratch. */
bool lane_encode(struct lane *lane, cuda_address data, uint64_t size, enum tensor_kind kind,
                 cuda_address *container, uint64_t *stored_size);
