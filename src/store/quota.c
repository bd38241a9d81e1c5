#include "store/quota.h"

#include "base/pairs.h"
#include "store/internal.h"

enum {
	/* Some milliseconds' worth. A bucket with more open parts than this takes no more. */
	parts_counted_max = 100 * 1000
};

static uint64_t quota_of(const struct bucket *bucket)
{
	uint64_t bytes;
	return bucket->settings.size &&
	                       str_to_u64(pairs_find(bucket->settings, STR("quota")), &bytes)
	               ? bytes
	               : UINT64_MAX;
}

enum status quota_check(struct index_txn *txn, const struct key_state *state, uint64_t size)
{
	uint64_t quota = quota_of(state->name.bucket);
	if (quota == UINT64_MAX || size <= state->size)
		return STATUS_OK;
	struct bucket_usage usage;
	enum status status = tables_get_usage(txn, state->name.bucket->id, &usage);
	if (status)
		return status;
	return usage.bytes + (size - state->size) <= quota ? STATUS_OK : STATUS_OVER_QUOTA;
}

/* Without the part that the request would replace. */
static enum status add_open_parts(struct index_txn *txn, const struct write_request *request,
                                  uint64_t *bytes)
{
	struct names_cursor cursor = {txn, uploads_space(request->name.bucket)};
	size_t counted = 0;
	for (enum status found = names_seek(&cursor, STR("")); !found || found == STATUS_DAMAGED;
	     found = names_next(&cursor)) {
		struct upload_info upload;
		struct part_record part;
		if (found || upload_decode(cursor.record, &upload))
			continue;
		for (uint32_t number = 0; !tables_next_part(txn, upload.id, &number, &part);
		     counted++)
			if (upload.id != request->upload_id || number != request->part_number)
				*bytes += part.info.size;
		if (++counted > parts_counted_max)
			return STATUS_OVER_QUOTA;
	}
	return STATUS_OK;
}

static enum status check_write(struct index_txn *txn, void *argument)
{
	const struct write_request *request = argument;
	struct key_state state;
	uint64_t size = request->size == STORE_SIZE_UNKNOWN ? 0 : request->size;
	enum status status = keys_inspect(txn, request->name, NULL, &state);
	if (!status && request->upload_id)
		status = add_open_parts(txn, request, &size);
	return status ? status : quota_check(txn, &state, size);
}

enum status quota_check_early(struct store *store, const struct write_request *request)
{
	struct write_request copy = *request;
	return quota_of(request->name.bucket) == UINT64_MAX ? STATUS_OK
	                                                    : store_read(store, check_write, &copy);
}
