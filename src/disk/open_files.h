/* Read-only descriptors of data files, shared by all threads and kept open for the next reader. */
#pragma once

#include "disk/drive.h"

struct open_files;

struct open_file {
	int file;

	uint64_t id;
	unsigned users;
	bool listed;
	struct open_file *next;
	struct list idle;
};

struct open_files *open_files_create(unsigned idle_max);
void open_files_destroy(struct open_files *files);

/* STATUS_NOT_FOUND, unlogged, if there is no such file: its blobs may have moved. */
yields enum status open_files_get(struct open_files *files, struct drive *drive,
                                  struct file_name name, struct open_file **file);
void open_files_put(struct open_files *files, struct open_file *file);

/* After a file was unlinked: its space comes back only when its last descriptor is closed. */
void open_files_forget(struct open_files *files, uint64_t id);
