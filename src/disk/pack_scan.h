/* Walks the records of a pack, stepping over padding, torn batches and damage. */
#pragma once

#include "disk/descriptor.h"
#include "disk/transfer.h"

struct pack_scan {
	struct drive *drive;
	struct file_name name;
	int file;
	struct ticket ticket;

	uint64_t file_bytes, position;
	char *buffer;
	uint64_t buffer_start, buffer_end;
	bool skipped_unreadable;
};

struct scanned_record {
	uint64_t offset;
	struct str bytes; /* until the next call */
	struct descriptor descriptor;
};

/* The first four fields are set. */
yields enum status pack_scan_begin(struct pack_scan *scan);

/* The next record whose head and descriptor are whole. Its data is not verified. False at the end.
 */
yields bool pack_scan_next(struct pack_scan *scan, struct scanned_record *record);

void pack_scan_end(struct pack_scan *scan);
