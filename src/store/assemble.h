/* Makes one store of the folders that were named: formats new ones, and opens the index. */
#pragma once

#include "store/internal.h"

/* Sets the store's record, index and drives. On failure, what was set is for store_close. */
bool store_assemble(struct store *store, const struct store_options *options,
                    struct problem *problem);

/* Writes the rows that an index starts with. No id below `first_id` will be given out. */
enum status store_write_first_rows(struct index_txn *txn, const struct store_record *record,
                                   uint64_t first_id);
