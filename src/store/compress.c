#include "store/compress.h"

#include <stdlib.h>

#include "store/internal.h"
#include "store/tables.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct compressor {
	struct store *store;
};

struct compressor *compressor_create(struct store *store,
                                     bool (*proceed)(void *context, uint64_t read_bytes),
                                     void *context)
{
	struct compressor *compressor = must_calloc(1, sizeof(*compressor));
	compressor->store = store;
	return compressor;
}

void compressor_destroy(struct compressor *compressor)
{
	free(compressor);
}

yields enum status compressor_run(struct compressor *compressor, struct object_name name,
                                  uint64_t *saved_bytes)
{
	return STATUS_OK; /* no codec is linked yet, so no blob can gain */
}

static enum status get_saved_bytes(struct index_txn *txn, void *bytes)
{
	return tables_get_number(txn, META_COMPRESSION_SAVED, bytes);
}

uint64_t store_compression_saved_bytes(struct store *store)
{
	uint64_t bytes;
	return store_read(store, get_saved_bytes, &bytes) ? 0 : bytes;
}
