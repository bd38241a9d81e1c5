/* Reading the data files of a stopped store. Nothing here writes. */
#pragma once

#include <dirent.h>
#include <limits.h>

#include "repair/site.h"

/* Over everything in a drive's folders of blobs and packs. */
struct file_walk {
	char path[NAME_MAX + 32]; /* below the drive's folder */
	struct file_name name;    /* with id 0 unless it is a data file in its proper place */
	int error;                /* with which a folder could not be listed */

	const struct folder *folder;
	unsigned step;
	struct file_path listed;
	DIR *listing;
};

/* A walk runs to its end. */
void file_walk_begin(struct file_walk *walk, const struct folder *folder);
bool file_walk_next(struct file_walk *walk);

/* A descriptor for reading, or -1 with errno. */
int data_open(const struct folder *folder, struct file_name name);

/* The descriptor of a blob's file, or of a pack's first record. Its strings are in `bytes`. */
bool data_describe_file(const struct folder *folder, struct file_name name, struct text *bytes,
                        struct descriptor *descriptor);

/* Keeps the last file open. Set `site` and zero the rest. */
struct data_reader {
	struct site *site;
	uint64_t bytes_read;
	struct problem fault; /* of the last read that failed */

	struct file_name name;
	int file;
	char *buffer, *frames;
	struct text descriptor;
};

typedef enum status data_sink(struct str bytes, void *context);

/*
 * Verifies the blocks of an extent, and hands its bytes to `sink` unless that is NULL.
 * STATUS_NOT_FOUND if the file is not on its drive, STATUS_BUSY if this process may not or cannot
 * open it now, and STATUS_DAMAGED for any other fault.
 */
enum status data_read(struct data_reader *reader, const struct blob_record *blob,
                      struct extent extent, data_sink *sink, void *context);
enum status data_verify(struct data_reader *reader, const struct blob_record *blob);

/* Its strings last until the next call. */
bool data_describe(struct data_reader *reader, const struct blob_record *blob,
                   struct descriptor *descriptor);

void data_reader_close(struct data_reader *reader);
