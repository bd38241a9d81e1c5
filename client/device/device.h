/*
 * All that libstoker knows of GPUs. NVIDIA's libraries are loaded by the first call that needs
 * them, so a process that names no device memory never touches them.
 *
 * Any thread may call. Each call works in the context that owns the memory, on a stream of its own,
 * leaves the thread's current context as it was, and has finished its work when it returns; only a
 * stage has work in flight between calls. After a failure the destination's bytes are undefined.
 *
 *	STATUS_INVALID      not device memory, or not that much of it
 *	STATUS_UNAVAILABLE  no driver, no GPU, or the child of a process that had used one
 *	STATUS_BUSY         out of pinned or device memory
 *	STATUS_DAMAGED      bytes fail their checksum, or a file ends early
 *	STATUS_IO_ERROR     a file cannot be read, or CUDA has failed
 */
#pragma once

#include "base/status.h"
#include "codec/crc.h"
#include "codec/tensor.h"

/* A checked range of one GPU's memory. It holds nothing, and may be copied. */
struct device_memory {
	struct device *device;
	uint64_t address, size;
	int ordinal; /* of the GPU */
};

/* `size` is above 0. */
enum status device_memory_find(struct device_memory *memory, const void *pointer, uint64_t size,
                               struct problem *problem);

static inline struct device_memory device_memory_part(struct device_memory memory, uint64_t offset,
                                                      uint64_t size)
{
	assert(offset <= memory.size && size <= memory.size - offset);
	memory.address += offset;
	memory.size = size;
	return memory;
}

/*
 * Waits for all that the program has queued on any stream of this memory's context. Call it once
 * for each `device` of a batch, before the memory is read or written.
 */
enum status device_wait(struct device_memory memory, struct problem *problem);

/* Zeroes the memory if CUDA still can, so that a failed read leaves no plausible bytes. */
void device_clear(struct device_memory memory);

/* Gives back the pinned and device buffers that no call is using. They return on demand. */
void device_trim(void);

/* Files */

/* A blob's own file, whose data starts at offset 0 and is padded to 4 KiB. */
struct device_file {
	int descriptor; /* readable; opened with O_DIRECT if cuFile is to read it */
	uint64_t size;  /* of the data */
	enum crc_kind crc_kind;
	unsigned block_shift;
	/* Of the blocks from `first_block` on, in host order. NULL turns verification off. */
	const uint32_t *checksums;
	uint64_t first_block;
};

enum device_path {
	DEVICE_PATH_PINNED, /* through pinned host memory, verified there */
	DEVICE_PATH_CUFILE, /* by cuFile, verified on the device */
};

struct device_route {
	enum device_path path;
	char reason[200]; /* why not cuFile; or, with cuFile, what is known about DMA */
};

/* Fills `memory` with the file's bytes from `offset` on. Nothing need be aligned. */
enum status device_read_file(struct device_memory memory, const struct device_file *file,
                             uint64_t offset, struct device_route *route, struct problem *problem);

/* Host memory */

/*
 * A pair of pinned buffers between host bytes and one range of device memory: while the bus moves
 * one, the caller works on the other. It serves one thread at a time, in one direction. Offsets
 * count from the range's start and may come in any order; ascending is fastest. A failure sticks,
 * and device_stage_close says what it was.
 */
struct device_stage;

enum status device_stage_open(struct device_stage **stage, struct device_memory memory,
                              struct problem *problem);

/* To the device, and from it. They fit s3client_sink and s3client_body, the stage as context. */
bool device_stage_write(void *stage, uint64_t offset, const void *data, size_t size);
bool device_stage_read(void *stage, uint64_t offset, void *out, size_t size);

/*
 * Before the first read: the range holds numbers of this kind, and should cross the bus
 * encoded. Reads still give plain bytes. Without kernels it changes nothing.
 */
void device_stage_compress(struct device_stage *stage, enum tensor_kind kind);

/* Must be called. With STATUS_OK, every write is on the device. */
enum status device_stage_close(struct device_stage *stage, struct problem *problem);

/* Containers of codec/tensor_container.h. Without kernels the host does the coding. */

/* Makes a container of `memory` on the heap, for the caller to free. */
enum status device_encode(struct device_memory memory, enum tensor_kind kind, void **container,
                          size_t *size, struct problem *problem);

/* `memory` has exactly the container's decoded size. */
enum status device_decode(struct device_memory memory, const void *container, size_t size,
                          struct problem *problem);
