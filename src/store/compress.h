/*
 * Compresses the blobs of an object where they lie. A blob keeps its id, its size and its block
 * checksums, so manifests, clones, the RAM cache and readers under way do not notice. One plain
 * thread owns a compressor, whose I/O is in the background class.
 */
#pragma once

#include "store/object.h"

struct compressor;

/*
 * `proceed` is called before each step of about 1 MiB, with the bytes that were read since its last
 * call. It may sleep, to set the pace. If it says no, the blob at hand is left as it was.
 */
struct compressor *compressor_create(struct store *store,
                                     bool (*proceed)(void *context, uint64_t read_bytes),
                                     void *context);
yields void compressor_destroy(struct compressor *compressor);

/*
 * Compresses each blob that was not tried before, and adds what that saved to `*saved_bytes`, also
 * on failure. A blob that gains too little is marked, so a second call reads no data.
 *
 * STATUS_NOT_FOUND if the key holds no whole object. STATUS_BUSY if `proceed` said no.
 * STATUS_NO_SPACE if the drives are too full to hold a blob twice: try again later.
 * STATUS_DAMAGED and STATUS_IO_ERROR are logged, and the object's other blobs were still tried.
 */
yields enum status compressor_run(struct compressor *compressor, struct object_name name,
                                  uint64_t *saved_bytes);

/* By how much the compressed blobs of the whole store are smaller than their data. One lookup. */
uint64_t store_compression_saved_bytes(struct store *store);
