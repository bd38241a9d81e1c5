/* Notices a client that reads an object in small ranges, one after another, and gets ahead of it.
 */
#pragma once

#include "store/stream.h"

struct readahead *readahead_create(void);
void readahead_destroy(struct readahead *readahead);

/* Tells of the range that `stream` has just selected, and may start a fiber that fills the cache.
 */
void readahead_observe(struct readahead *readahead, const struct stream *stream,
                       uint64_t object_size);
