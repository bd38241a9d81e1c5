/*
 * store/reader.h for a cache bucket. What is in RAM is handed out from where it lies; what comes
 * from a drive is verified first. A value outlives its eviction or overwrite until it is closed.
 */
#pragma once

#include "kv/kv.h"
#include "store/reader.h"

struct kv_reader;

enum status kv_reader_open(struct kv *kv, struct object_name name, struct ticket ticket,
                           struct kv_reader **reader);
const struct object_info *kv_reader_info(const struct kv_reader *reader);
enum status kv_reader_part(const struct kv_reader *reader, uint32_t number, struct part_info *part);

/* Of the upload that made the value, or 0. */
uint64_t kv_reader_upload_id(const struct kv_reader *reader);

/* For a caller that holds buffers of the pool: the reader will never wait for one. */
void kv_reader_avoid_waiting(struct kv_reader *reader);

/* May be called again once the range has been read to its end. */
void kv_reader_select(struct kv_reader *reader, uint64_t offset, uint64_t size);

/* STATUS_CHANGED if a drive has lost the bytes. The key is a miss from then on. */
yields enum status kv_reader_next(struct kv_reader *reader, struct store_chunk *chunk);

yields void kv_reader_close(struct kv_reader *reader);
