/*
 * Frees blobs of which objects use only a part: it copies the used ranges to a new blob, and gives
 * their holders manifests that name the copy. It takes a blob only if every reference to it comes
 * from keys of this bucket, since otherwise the blob would stay and the copy would be a loss.
 */
#pragma once

#include "store/shrink_batch.h"

bool gather_has_work(struct index_txn *txn, uint64_t bucket_id);

/*
 * Over the batch's bucket, which it leaves committed. It looks at the blobs in `list`: those that
 * were THINNED, or all that have a HOLDER. `proceed` is as in shrink.h.
 */
yields enum status gather_run(struct shrink_batch *batch, enum shrink_row_kind list,
                              bool (*proceed)(void *context, uint64_t read_bytes), void *context);
