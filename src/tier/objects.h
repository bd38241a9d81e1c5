/*
 * The calls of store/object.h, store/upload.h and store/listing.h for any bucket. With a backing
 * store they see its objects too, and a change gives STATUS_READ_ONLY under `write=off`.
 */
#pragma once

#include "store/listing.h"
#include "tier/reader.h"

/* Whether a write of this key could succeed. STATUS_BAD_KEY, with static words in `reason`. */
yields enum status tier_check_key(struct tier *tier, struct object_name name, const char **reason);

/* In a cache bucket, a key that is found stays for some seconds. */
yields enum status tier_stat(struct tier *tier, struct object_name name, struct arena *arena,
                             struct object_info *info);

/* What this node has under the key. It asks no backing store, and keeps no key. */
enum status tier_peek(struct tier *tier, struct object_name name, struct arena *arena,
                      struct object_info *info);

yields enum status tier_delete(struct tier *tier, const struct bucket *bucket,
                               struct deletion *deletions, size_t count);

/* A source that is not whole on the drives is fetched first, here and for tags. */
yields enum status tier_copy(struct tier *tier, const struct copy_request *request,
                             struct ticket ticket, struct object_info *info);

yields enum status tier_set_tags(struct tier *tier, struct object_name name, struct str tags,
                                 struct ticket ticket);

yields enum status tier_upload_complete(struct tier *tier, const struct completion *completion,
                                        struct object_info *info);

/* `source` was opened with INTENT_WHOLE_COPY, and stands in for copy->source. */
yields enum status tier_upload_copy_part(struct tier *tier, const struct part_copy *copy,
                                         struct tier_reader *source, struct ticket ticket,
                                         struct part_info *part);

yields enum status tier_upload_abort(struct tier *tier, struct object_name name, uint64_t id);

/* Entries that only the backing store has come with its ETag and time, and without attributes. */
yields enum status tier_list_objects(struct tier *tier, const struct list_request *request,
                                     list_visitor *visit, void *context, bool *truncated);
