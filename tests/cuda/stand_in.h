/*
 * Stand-ins for libcuda.so.1 and libcufile.so.0, with two GPUs. They are as awkward as NVIDIA's
 * rules allow, and end the process when one is broken:
 *
 * - The host cannot touch a device address. New memory holds rubbish and is aligned to 256 only.
 * - Work on a stream happens only when something waits for it, or else at once.
 * - Memory, streams, events and kernels serve only their own context, which must be current.
 * - cuFile takes only what its direct path takes. Nothing may be called after a fork.
 */
#pragma once

#include "base/base.h"
#include "device/nvidia.h"

/* More of the driver, for tests to play the program with. */
/* clang-format off */
#define CUDA_TEST_FUNCTIONS(X)                                                                     \
	X(cuDeviceGetCount, "", int *count)                                                        \
	X(cuDevicePrimaryCtxReset, "_v2", int device)                                              \
	X(cuCtxGetCurrent, "", struct CUctx_st **context)                                          \
	X(cuCtxSetCurrent, "", struct CUctx_st *context)                                           \
	X(cuMemAllocAsync, "", cuda_address *address, size_t size, struct CUstream_st *stream)     \
	X(cuMemcpyHtoD, "_v2", cuda_address to, const void *from, size_t size)                     \
	X(cuMemcpyDtoH, "_v2", void *to, cuda_address from, size_t size)
/* clang-format on */

enum stand_in_fault {
	FAULT_NONE,
	FAULT_ERROR,     /* the call's own kind of error code */
	FAULT_NO_MEMORY, /* from cuFileRead: -1 and errno */
	FAULT_DEAD,      /* all later work fails too, as after a kernel's fault */
	FAULT_SHORT,     /* cuFileRead stops half way, within a page; other calls just fail */
	FAULT_FLIP,      /* cuFileRead delivers a wrong byte; other calls just fail */
};

struct stand_in {
	/* The call after `spared` others suffers it, which clears it. A name counts only that call.
	 */
	enum stand_in_fault fault;
	const char *fault_call;
	unsigned spared;

	bool eager;          /* work happens as it is queued */
	bool full;           /* cuMemAlloc finds no room */
	bool no_direct_path; /* in cuFile's properties */

	bool dead;
	long held; /* allocations, registrations, streams, events and handles */
	uint64_t launches, bytes_to_device, bytes_to_host, bytes_by_cufile;
};

extern struct stand_in stand_in;
