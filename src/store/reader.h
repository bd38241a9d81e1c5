/*
 * Reads one version of an object, which stays whole until the reader is closed, whatever happens to
 * its key. Every byte is verified before it is handed out. One fiber owns a reader.
 */
#pragma once

#include <sys/uio.h>

#include "runtime/ticket.h"
#include "store/object.h"

enum {
	store_chunk_pieces_max = 17
};

struct store_reader;

struct store_chunk {
	struct iovec pieces[store_chunk_pieces_max];
	size_t count;
	size_t size; /* 0 at the end of the range */
};

/* Takes no buffer and reads no data. `name` must outlive the reader. */
enum status store_reader_open(struct store *store, struct object_name name, struct ticket ticket,
                              struct store_reader **reader);

/* Another reader of the same version. Any thread may copy a reader that stays open meanwhile. */
struct store_reader *store_reader_copy(const struct store_reader *reader, struct object_name name,
                                       struct ticket ticket);

/* Lasts until the reader is closed. */
const struct object_info *store_reader_info(const struct store_reader *reader);

/* Parts are numbered from 1 to part_count, whatever their numbers were in the upload. */
enum status store_reader_part(struct store_reader *reader, uint32_t number, struct part_info *part);

/* Chooses the range, which lies within the object. Call it once, before store_reader_next. */
void store_reader_select(struct store_reader *reader, uint64_t offset, uint64_t size);

/* The next bytes of the range, valid until the next call. STATUS_DAMAGED, STATUS_IO_ERROR. */
yields enum status store_reader_next(struct store_reader *reader, struct store_chunk *chunk);

/* Reads a range from the drives and drops it. Damage is logged and listed, as for any read. */
yields enum status store_reader_verify(const struct store_reader *reader, uint64_t offset,
                                       uint64_t size);

yields void store_reader_close(struct store_reader *reader);
