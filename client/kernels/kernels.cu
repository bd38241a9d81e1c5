#include "kernels/warp_kernels.h"

#define KERNEL(name, args_type)                                                                    \
	extern "C" __global__ void __launch_bounds__(kernel_threads) stoker_##name(args_type args) \
	{                                                                                          \
		__shared__ struct warp_memory memory;                                              \
		warp_##name({&memory, blockIdx.x, gridDim.x}, &args);                              \
	}

KERNEL(verify, kernel_verify_args)
KERNEL(decode, kernel_decode_args)
KERNEL(encode, kernel_encode_args)
KERNEL(place, kernel_encode_args)
KERNEL(gather, kernel_encode_args)
