/* The kernels compiled as C. */
#include "kernels/warp_kernels.h"

static_assert((int)kernel_threads == lane_count, "a block is one warp");

/* Warps run from the last to the first, and find rubbish in their shared memory, as on a GPU. */
#define ON_HOST(name)                                                                              \
	static void name(const void *args, uint32_t grid_size)                                     \
	{                                                                                          \
		struct warp_memory memory;                                                         \
		for (uint32_t first = grid_size; first--;) {                                       \
			memset(&memory, 0xa5, sizeof(memory));                                     \
			warp_##name((struct warp){&memory, first, grid_size}, args);               \
		}                                                                                  \
	}

ON_HOST(verify)
ON_HOST(decode)
ON_HOST(encode)
ON_HOST(place)
ON_HOST(gather)

const struct kernel kernels[KERNEL_COUNT] = {
	[KERNEL_VERIFY] = {"stoker_verify", sizeof(struct kernel_verify_args), 3, verify},
	[KERNEL_DECODE] = {"stoker_decode", sizeof(struct kernel_decode_args), 3, decode},
	[KERNEL_ENCODE] = {"stoker_encode", sizeof(struct kernel_encode_args), 3, encode},
	[KERNEL_PLACE] = {"stoker_place", sizeof(struct kernel_encode_args), 3, place},
	[KERNEL_GATHER] = {"stoker_gather", sizeof(struct kernel_encode_args), 3, gather},
};
