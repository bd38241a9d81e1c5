/*
 * Writes an object or a part. The caller receives straight into the writer's buffers:
 *
 *   open; { space; fill it; advance }...; verify; commit; close
 *
 * Nothing is visible before the commit. One fiber owns a writer.
 */
#pragma once

#include "codec/crc.h"
#include "runtime/ticket.h"
#include "store/object.h"

#define STORE_SIZE_UNKNOWN UINT64_MAX

struct store_writer;

struct write_request {
	struct object_name name; /* must outlive the writer */
	struct ticket ticket;
	uint64_t size;      /* exactly what will be written, or STORE_SIZE_UNKNOWN */
	uint64_t upload_id; /* 0 for a whole object */
	uint32_t part_number;
	/*
	 * CRC_32 or CRC_32C, or 0 for either. Blocks are checksummed in this kind, so that
	 * store_writer_crc gives a client's checksum without a second pass over the data.
	 */
	enum crc_kind crc_kind;
	bool cached; /* a copy of a backing store's bytes: never salvaged, and never waits for room
	              */
	bool gathered; /* ranges of another blob: no object either, and never waits */
	bool unpacked; /* however small, it gets a file of its own, whose space comes back at once
	                */
};

/* Waits for a buffer. STATUS_TOO_LARGE, STATUS_NO_SPACE, STATUS_OVER_QUOTA. */
yields enum status store_writer_open(struct store *store, const struct write_request *request,
                                     struct store_writer **writer);

/*
 * Where the next bytes go: room for at least one, and never for more than are still due. Call it
 * only while bytes are due. STATUS_TOO_LARGE when a write of unknown size passes the limit.
 */
yields enum status store_writer_space(struct store_writer *writer, void **space, size_t *size);

/* Takes `size` bytes from the start of that space. They stay readable until the next call. */
void store_writer_advance(struct store_writer *writer, size_t size);

/* The CRC of all bytes so far, in the kind asked for, or else CRC_32C. */
uint64_t store_writer_crc(const struct store_writer *writer);

/* How many of the write's bytes have been given their space on the drives. */
uint64_t store_writer_allocated(const struct store_writer *writer);

struct write_commit {
	const uint8_t *md5; /* NULL gives an ETag that is unique to this write and ends in "-1" */
	struct checksum checksum;
	struct attributes attributes; /* not for a part */
	struct condition condition;   /* not for a part */
	uint64_t ttl_ms;              /* in a cache bucket; 0 for the bucket's own */
};

/* Makes the data durable, then the index. `info` comes without attributes. STATUS_NO_UPLOAD. */
yields enum status store_writer_commit(struct store_writer *writer,
                                       const struct write_commit *commit, struct object_info *info);

/* Discards the data unless it was committed. */
yields void store_writer_close(struct store_writer *writer);
