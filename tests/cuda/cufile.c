/* The stand-in cuFile. What the real one would quietly bounce through host memory breaks a rule. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/inside.h"

#define CUFILE_EXPORT(name, result, ...) result name(__VA_ARGS__);
CUFILE_FUNCTIONS(CUFILE_EXPORT)

enum {
	page_size = 4096,
	nvme_supported = 1 << 4,
};

struct entry {
	struct list link;
	uintptr_t key; /* a descriptor, or a buffer's address */
	size_t size;
};

static bool opened;
static struct list handles = {&handles, &handles}, buffers = {&buffers, &buffers};

static struct entry *find(const struct list *head, uintptr_t key)
{
	list_for_each (link, head)
		if (((struct entry *)link)->key == key)
			return (struct entry *)link;
	return NULL;
}

static struct entry *add(struct list *head, uintptr_t key, size_t size)
{
	RULE(!find(head, key), "nothing is registered twice");
	struct entry *entry = must_calloc(1, sizeof *entry);
	*entry = (struct entry){{0}, key, size};
	list_append(head, &entry->link);
	stand_in.held++;
	return entry;
}

static void drop(struct entry *entry)
{
	RULE(entry, "only what is registered is deregistered");
	list_remove(&entry->link);
	free(entry);
	stand_in.held--;
}

static struct cufile_error outcome(enum stand_in_fault fault, unsigned code)
{
	return stand_in.dead
	               ? (struct cufile_error){NV_CU_FILE_CUDA_DRIVER_ERROR, work_result(fault)}
	               : (struct cufile_error){fault ? code : 0};
}

struct cufile_error cuFileDriverOpen(void)
{
	CALL();
	struct cufile_error error = outcome(fault, NV_CU_FILE_DRIVER_NOT_INITIALIZED);
	opened |= !error.err;
	return error;
}

struct cufile_error cuFileDriverGetProperties(struct cufile_properties *properties)
{
	CALL();
	RULE(opened, "the driver is opened first");
	*properties = (struct cufile_properties){0};
	if (!stand_in.no_direct_path) {
		properties->nvfs.major_version = 2;
		properties->nvfs.minor_version = 17;
		properties->nvfs.dstatusflags = nvme_supported;
	}
	return outcome(fault, NV_CU_FILE_INTERNAL_ERROR);
}

struct cufile_error cuFileHandleRegister(void **handle, struct cufile_description *description)
{
	CALL();
	int descriptor = description->handle.fd;
	struct stat status;
	RULE(opened, "the driver is opened first");
	RULE(description->type == NV_CU_FILE_HANDLE_TYPE_OPAQUE_FD && !description->fs_ops &&
	             !fstat(descriptor, &status) && S_ISREG(status.st_mode),
	     "a handle is of a regular file");
	RULE(fcntl(descriptor, F_GETFL) & O_DIRECT, "a file is open with O_DIRECT");
	struct cufile_error error = outcome(fault, NV_CU_FILE_IO_NOT_SUPPORTED);
	if (!error.err)
		*handle = add(&handles, descriptor, 0);
	return error;
}

static struct entry *check_handle(void *handle)
{
	list_for_each (link, &handles)
		if (link == handle && fcntl((int)((struct entry *)link)->key, F_GETFD) >= 0)
			return handle;
	rule_broken("a handle is registered, and its file open");
}

void cuFileHandleDeregister(void *handle)
{
	CALL();
	drop(check_handle(handle));
}

struct cufile_error cuFileBufRegister(const void *buffer, size_t size, int flags)
{
	CALL();
	RULE(opened && !flags, "the driver is opened first");
	device_bytes((uintptr_t)buffer, size);
	struct cufile_error error = outcome(fault, NV_CU_FILE_GPU_MEMORY_PINNING_FAILED);
	if (!error.err) {
		add(&buffers, (uintptr_t)buffer, size);
		count_registration((uintptr_t)buffer, 1);
	}
	return error;
}

struct cufile_error cuFileBufDeregister(const void *buffer)
{
	CALL();
	drop(find(&buffers, (uintptr_t)buffer));
	count_registration((uintptr_t)buffer, -1);
	return outcome(fault, NV_CU_FILE_INTERNAL_ERROR);
}

ssize_t cuFileRead(void *handle, void *buffer, size_t size, off_t file_offset, off_t buffer_offset)
{
	CALL();
	int descriptor = (int)check_handle(handle)->key;
	struct entry *registered = find(&buffers, (uintptr_t)buffer);
	RULE(registered && buffer_offset >= 0 && buffer_offset + size <= registered->size,
	     "a read lies in a buffer, named by the address that was registered");
	RULE(size && ((uintptr_t)buffer | size | file_offset | buffer_offset) % page_size == 0,
	     "buffer, size and offsets are aligned");
	char *to = device_bytes((uintptr_t)buffer + buffer_offset, size);
	RULE(!streams_touch(to, size), "no stream is using what cuFile overwrites");
	if (stand_in.dead || fault == FAULT_ERROR)
		return -(ssize_t)outcome(fault, NV_CU_FILE_NVFS_DRIVER_ERROR).err;
	if (fault == FAULT_NO_MEMORY) {
		errno = ENOMEM;
		return -1;
	}

	char *aligned = must_allocate_aligned(page_size, size);
	ssize_t count = pread(descriptor, aligned, size, file_offset);
	if (count > 0) {
		count = fault == FAULT_SHORT ? (count / 2) | 1 : count;
		aligned[count / 2] ^= fault == FAULT_FLIP;
		memcpy(to, aligned, count);
		stand_in.bytes_by_cufile += count;
	}
	free(aligned);
	return count;
}
