/*
 * Holds client/device/nvidia.h to NVIDIA's own headers. It has only to compile, which
 * tests/e2e/test_gpu.py sees to.
 */
#include <cuda.h>
#include <cufile.h>

#include "cuda/stand_in.h"

#define SAME_TYPE(a, b) __builtin_types_compatible_p(a, b)
#define QUOTED(word) #word

#define CHECK_CONSTANT(name, value) static_assert((name) == (value), #name);
CUDA_CONSTANTS(CHECK_CONSTANT)
CUFILE_CONSTANTS(CHECK_CONSTANT)
CUFILE_ERRORS(CHECK_CONSTANT)
static_assert(CUDA_SUCCESS == 0 && CU_FILE_SUCCESS == 0, "success is 0");

/* Passed on to QUOTED, a name becomes the symbol that NVIDIA's macros make of it. */
#define CHECK_CUDA(name, suffix, ...)                                                              \
	static_assert(!__builtin_strcmp(QUOTED(name), #name suffix), "the symbol of " #name);      \
	static_assert(SAME_TYPE(__typeof__(name), unsigned(__VA_ARGS__)), "the type of " #name);
CUDA_FUNCTIONS(CHECK_CUDA)
CUDA_TEST_FUNCTIONS(CHECK_CUDA)

#define CHECK_STRUCT(ours, theirs)                                                                 \
	static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #ours)
#define CHECK_FIELD(ours, theirs, field)                                                           \
	static_assert(offsetof(ours, field) == offsetof(theirs, field) &&                          \
	                      sizeof(((ours *)0)->field) == sizeof(((theirs *)0)->field),          \
	              #field)

CHECK_STRUCT(struct cufile_error, CUfileError_t);
CHECK_FIELD(struct cufile_error, CUfileError_t, err);
CHECK_FIELD(struct cufile_error, CUfileError_t, cu_err);
CHECK_STRUCT(struct cufile_description, CUfileDescr_t);
CHECK_FIELD(struct cufile_description, CUfileDescr_t, type);
CHECK_FIELD(struct cufile_description, CUfileDescr_t, handle.fd);
CHECK_FIELD(struct cufile_description, CUfileDescr_t, fs_ops);
CHECK_STRUCT(struct cufile_properties, CUfileDrvProps_t);
CHECK_FIELD(struct cufile_properties, CUfileDrvProps_t, nvfs.major_version);
CHECK_FIELD(struct cufile_properties, CUfileDrvProps_t, nvfs.minor_version);
CHECK_FIELD(struct cufile_properties, CUfileDrvProps_t, nvfs.dstatusflags);

/* Their layouts agree, so from here on our structs may stand for NVIDIA's. */
#define cufile_error CUfileError
#define cufile_description CUfileDescr_t
#define cufile_properties CUfileDrvProps
#define CHECK_CUFILE(name, result, ...)                                                            \
	static_assert(!__builtin_strcmp(QUOTED(name), #name), "the symbol of " #name);             \
	static_assert(SAME_TYPE(__typeof__(name), result(__VA_ARGS__)), "the type of " #name);
CUFILE_FUNCTIONS(CHECK_CUFILE)
