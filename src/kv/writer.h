/*
 * store/writer.h for a whole value of a cache bucket. The caller receives into the value's own
 * memory. When RAM is full it waits for the spill, and when the bucket is full of leased values for
 * a lease to end: STATUS_BUSY after kv_patience_ms in vain.
 */
#pragma once

#include "kv/kv.h"
#include "store/writer.h"

struct kv_writer;

/* STATUS_TOO_LARGE, here or later, for a value that is larger than its bucket. */
enum status kv_writer_open(struct kv *kv, const struct write_request *request,
                           struct kv_writer **writer);
yields enum status kv_writer_space(struct kv_writer *writer, void **space, size_t *size);
void kv_writer_advance(struct kv_writer *writer, size_t size);

/* Only if the request named a kind. */
uint64_t kv_writer_crc(const struct kv_writer *writer);

/* Says that the value is the result of an upload. It takes over `parts`, from the heap. */
void kv_writer_set_upload(struct kv_writer *writer, uint64_t upload_id, struct etag etag,
                          struct part_info *parts, uint32_t part_count);

yields enum status kv_writer_commit(struct kv_writer *writer, const struct write_commit *commit,
                                    struct object_info *info);
void kv_writer_close(struct kv_writer *writer);
