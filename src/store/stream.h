/* Reads a range of a manifest in order, with the next windows on their way while one is used. */
#pragma once

#include "store/layout.h"
#include "store/window.h"

enum stream_purpose {
	STREAM_SMALL_READ,
	STREAM_LARGE_READ,
	STREAM_READAHEAD, /* skips what is cached, and gives STATUS_BUSY rather than wait for a
	                     buffer */
	STREAM_DRAIN,     /* leaves the cache out of it, and may use the pool's reserve */
	STREAM_SCRUB,     /* leaves the cache out of it */
};

struct stream {
	struct store *store;
	struct ticket ticket;
	struct pin pin;
	struct layout layout;
	enum stream_purpose purpose;
	bool drive_is_missing; /* the last failure was for that reason */

	uint64_t next, end;   /* what has no window yet */
	struct extent extent; /* from `next` on; its size is 0 if it is still to be found */
	uint64_t blob_id;     /* whose record is loaded */
	struct blob_record blob;
	struct text lists; /* those of its record */

	struct window *windows; /* a ring */
	size_t depth, started, released;
	bool lent; /* the oldest window is with the caller */
};

/* Pins the manifest: call it in the snapshot that named it, or while another stream has it. */
void stream_open(struct stream *stream, struct store *store, uint64_t manifest_id,
                 uint32_t part_count, struct ticket ticket);

/* A small read is worth a place in the cache on its first use. */
static inline enum stream_purpose stream_purpose_of(uint64_t read_bytes)
{
	return read_bytes <= 64 * KIB ? STREAM_SMALL_READ : STREAM_LARGE_READ;
}

void stream_select(struct stream *stream, uint64_t offset, uint64_t size,
                   enum stream_purpose purpose);

/* The next verified window, or NULL at the end. After a failure, only report it and close. */
yields enum status stream_next(struct stream *stream, const struct window **window);

/* Whether the stored bytes are at fault, so that to read them again would be of no use. */
static inline bool stream_met_damage(const struct stream *stream, enum status status)
{
	return !stream->drive_is_missing && (status == STATUS_DAMAGED || status == STATUS_IO_ERROR);
}

/* Logs it under the object's name, and lists the object if the stored bytes are at fault. */
void stream_report_failure(const struct stream *stream, struct object_name name,
                           enum status status);

/* After a failure, gives its buffers back ahead of the close. */
yields void stream_release_windows(struct stream *stream);

yields void stream_close(struct stream *stream);

struct stream *store_reader_stream(struct store_reader *reader);
