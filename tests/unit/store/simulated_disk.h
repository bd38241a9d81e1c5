/*
 * A disk behind the seam that works on real files and remembers what was not synced. At a power
 * cut, each unsynced sector is kept, dropped or garbled by chance, whatever the order of the
 * writes; an unsynced new name may vanish and an unsynced unlink may be undone. A sync that fails
 * loses its data at once, as Linux does. Index commits count as steps, and can fail too.
 */
#pragma once

#include "disk/drive.h"

enum fault {
	FAULT_POWER_CUT, /* this step and all later ones never happen */
	FAULT_EIO,       /* this step fails */
	FAULT_ENOSPC,    /* from this step on nothing can be allocated or written */
	FAULT_SHORT,     /* the first long transfer from this step on does only half of its work */
};

enum {
	simulated_files_max = 128,
	simulated_writes_max = 64,
	simulated_descriptors_max = 1024
};

struct simulated_file {
	char path[160];
	bool name_is_durable, unlinked;
	struct {
		uint64_t offset, size;
		bool synced;
	} writes[simulated_writes_max];
	size_t write_count;
};

struct simulated_disk {
	struct disk_seam seam;
	enum fault fault;
	uint64_t fault_step, steps;
	uint64_t struck_step; /* the first that the fault changed; UINT64_MAX until then */
	uint64_t seed;
	bool rewrote_synced_bytes;

	struct simulated_file files[simulated_files_max];
	size_t file_count;
	char paths[simulated_descriptors_max][160];
};

/* A sound disk that allocates nothing ahead, which would be most of a short test's time. */
extern const struct disk_seam sparse_disk;

struct simulated_disk *simulated_disk_create(enum fault fault, uint64_t fault_step, uint64_t seed);

/* For index_set_commit_hook. */
int simulated_disk_commit(void *context);

/* Once the store is closed. */
void simulated_disk_cut_power(struct simulated_disk *disk);
