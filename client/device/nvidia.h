/*
 * What libstoker uses of NVIDIA's cuda.h and cufile.h, so that it builds without them.
 * tests/cuda/declarations.h holds every line of this file to the real headers.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* The CUDA driver */

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

typedef unsigned long long cuda_address;

/* The constants are NVIDIA's, with NV_ before their names. */
#define CUDA_CONSTANTS(X)                                                                          \
	X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                             \
	X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                           \
	X(CU_EVENT_BLOCKING_SYNC, 1)                                                               \
	X(CU_EVENT_DISABLE_TIMING, 2)                                                              \
	X(CU_MEMORYTYPE_DEVICE, 2)                                                                 \
	X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                                         \
	X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                     \
	X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                  \
	X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                               \
	X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                                     \
	X(CU_POINTER_ATTRIBUTE_MAPPED, 13)                                                         \
	X(CU_STREAM_NON_BLOCKING, 1)

/* Each returns a CUresult. Its name in the library has the suffix. */
/* clang-format off */
#define CUDA_FUNCTIONS(X)                                                                          \
	X(cuInit, "", unsigned flags)                                                              \
	X(cuGetErrorName, "", unsigned result, const char **name)                                  \
	X(cuGetErrorString, "", unsigned result, const char **text)                                \
	X(cuDeviceGet, "", int *device, int ordinal)                                               \
	X(cuDevicePrimaryCtxRetain, "", struct CUctx_st **context, int device)                     \
	X(cuCtxGetId, "", struct CUctx_st *context, unsigned long long *id)                        \
	X(cuCtxPushCurrent, "_v2", struct CUctx_st *context)                                       \
	X(cuCtxPopCurrent, "_v2", struct CUctx_st **context)                                       \
	X(cuCtxSynchronize, "", void)                                                              \
	X(cuPointerGetAttributes, "", unsigned count, unsigned *names, void **values,              \
	  cuda_address address)                                                                    \
	X(cuMemAlloc, "_v2", cuda_address *address, size_t size)                                   \
	X(cuMemFree, "_v2", cuda_address address)                                                  \
	X(cuMemHostRegister, "_v2", void *memory, size_t size, unsigned flags)                     \
	X(cuMemHostUnregister, "", void *memory)                                                   \
	X(cuMemcpyHtoDAsync, "_v2", cuda_address to, const void *from, size_t size,                \
	  struct CUstream_st *stream)                                                              \
	X(cuMemcpyDtoHAsync, "_v2", void *to, cuda_address from, size_t size,                      \
	  struct CUstream_st *stream)                                                              \
	X(cuMemcpyDtoDAsync, "_v2", cuda_address to, cuda_address from, size_t size,               \
	  struct CUstream_st *stream)                                                              \
	X(cuMemsetD8Async, "", cuda_address to, unsigned char byte, size_t size,                   \
	  struct CUstream_st *stream)                                                              \
	X(cuStreamCreate, "", struct CUstream_st **stream, unsigned flags)                         \
	X(cuStreamSynchronize, "", struct CUstream_st *stream)                                     \
	X(cuStreamDestroy, "_v2", struct CUstream_st *stream)                                      \
	X(cuEventCreate, "", struct CUevent_st **event, unsigned flags)                            \
	X(cuEventRecord, "", struct CUevent_st *event, struct CUstream_st *stream)                 \
	X(cuEventSynchronize, "", struct CUevent_st *event)                                        \
	X(cuEventDestroy, "_v2", struct CUevent_st *event)                                         \
	X(cuModuleLoadData, "", struct CUmod_st **module, const void *image)                       \
	X(cuModuleGetFunction, "", struct CUfunc_st **function, struct CUmod_st *module,           \
	  const char *name)                                                                        \
	X(cuLaunchKernel, "", struct CUfunc_st *function, unsigned grid_x, unsigned grid_y,        \
	  unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,                   \
	  unsigned shared_size, struct CUstream_st *stream, void **parameters, void **extra)
/* clang-format on */

/* cuFile */

#define CUFILE_CONSTANTS(X) X(CU_FILE_HANDLE_TYPE_OPAQUE_FD, 1)

/* The errors that say something of the host. cufile.log explains the others. */
#define CUFILE_ERRORS(X)                                                                           \
	X(CU_FILE_DRIVER_NOT_INITIALIZED, 5001)                                                    \
	X(CU_FILE_DRIVER_VERSION_MISMATCH, 5004)                                                   \
	X(CU_FILE_PLATFORM_NOT_SUPPORTED, 5007)                                                    \
	X(CU_FILE_IO_NOT_SUPPORTED, 5008)                                                          \
	X(CU_FILE_DEVICE_NOT_SUPPORTED, 5009)                                                      \
	X(CU_FILE_NVFS_DRIVER_ERROR, 5010)                                                         \
	X(CU_FILE_CUDA_DRIVER_ERROR, 5011)                                                         \
	X(CU_FILE_INVALID_MAPPING_SIZE, 5016)                                                      \
	X(CU_FILE_INVALID_FILE_OPEN_FLAG, 5019)                                                    \
	X(CU_FILE_PERMISSION_DENIED, 5025)                                                         \
	X(CU_FILE_DRIVER_ALREADY_OPEN, 5026)                                                       \
	X(CU_FILE_INTERNAL_ERROR, 5030)                                                            \
	X(CU_FILE_IO_DISABLED, 5034)                                                               \
	X(CU_FILE_GPU_MEMORY_PINNING_FAILED, 5036)

struct cufile_error {
	unsigned err, cu_err;
};

struct cufile_description {
	unsigned type;
	union {
		int fd;
		void *handle;
	} handle;
	const void *fs_ops;
};

struct cufile_properties {
	struct {
		unsigned major_version, minor_version;
		size_t poll_thresh_size, max_direct_io_size;
		unsigned dstatusflags; /* a bit for each kind of storage that has a direct path */
		unsigned dcontrolflags;
	} nvfs;
	unsigned rest[6];
};

/* clang-format off */
#define CUFILE_FUNCTIONS(X)                                                                        \
	X(cuFileDriverOpen, struct cufile_error, void)                                             \
	X(cuFileDriverGetProperties, struct cufile_error, struct cufile_properties *properties)    \
	X(cuFileHandleRegister, struct cufile_error, void **handle,                                \
	  struct cufile_description *description)                                                  \
	X(cuFileHandleDeregister, void, void *handle)                                              \
	X(cuFileBufRegister, struct cufile_error, const void *buffer, size_t size, int flags)      \
	X(cuFileBufDeregister, struct cufile_error, const void *buffer)                            \
	X(cuFileRead, ssize_t, void *handle, void *buffer, size_t size, off_t file_offset,         \
	  off_t buffer_offset)
/* clang-format on */

#define NVIDIA_CONSTANT(name, value) NV_##name = (value),
enum {
	CUDA_CONSTANTS(NVIDIA_CONSTANT)
	CUFILE_CONSTANTS(NVIDIA_CONSTANT) CUFILE_ERRORS(NVIDIA_CONSTANT)
};
