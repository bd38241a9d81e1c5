#include "store/listing.h"

#include "base/log.h"
#include "store/internal.h"
#include "store/keys.h"
#include "store/tier_rows.h"

enum listed {
	LISTED_OBJECTS,
	LISTED_UPLOADS,
	LISTED_CHANGES,
};

struct listing {
	const struct list_request *request;
	enum listed listed;
	list_visitor *visit;
	void *context;
	bool truncated;
	struct names_cursor cursor;
};

struct str list_common_prefix(const struct list_request *request, struct str key)
{
	if (!request->delimiter.size || !str_starts_with(key, request->prefix))
		return STR_NONE;
	ptrdiff_t found = str_find(str_skip(key, request->prefix.size), request->delimiter);
	return found < 0 ? STR_NONE
	                 : str_head(key,
	                            request->prefix.size + (size_t)found + request->delimiter.size);
}

static enum status seek_past_prefix(struct names_cursor *cursor, struct str prefix)
{
	char bytes[name_size_max];
	size_t size = min_u64(prefix.size, sizeof(bytes));
	memcpy(bytes, prefix.data, size);
	while (size && (uint8_t)bytes[size - 1] == UINT8_MAX)
		size--;
	if (!size)
		return STATUS_NOT_FOUND;
	bytes[size - 1] = (char)((uint8_t)bytes[size - 1] + 1);
	return names_seek(cursor, (struct str){bytes, size});
}

static enum status seek_first(struct listing *listing)
{
	const struct list_request *request = listing->request;
	if (!request->after.size || str_compare(request->after, request->prefix) < 0)
		return names_seek(&listing->cursor, request->prefix);
	struct str rolled_up = list_common_prefix(request, request->after);
	if (rolled_up.data)
		return seek_past_prefix(&listing->cursor, rolled_up);

	/* No key has a zero byte, so the name of a last possible upload also follows an object's.
	 */
	struct upload_name name;
	uint64_t id = listing->listed == LISTED_UPLOADS && request->after_upload_id
	                      ? request->after_upload_id
	                      : UINT64_MAX;
	return names_seek(&listing->cursor,
	                  upload_name_of(&name, request->after, id + (id < UINT64_MAX)));
}

static bool is_at_tombstone(const struct listing *listing)
{
	struct pending pending;
	return listing->listed == LISTED_CHANGES &&
	       !pending_decode(listing->cursor.record, &pending) && pending.tombstone;
}

static enum status visit_record(struct listing *listing, struct str key)
{
	struct object_record object = {0};
	struct upload_info upload;
	struct list_entry entry = {key};
	enum status status;
	if (listing->listed == LISTED_UPLOADS) {
		status = upload_decode(listing->cursor.record, &upload);
		entry.upload = &upload;
	} else if (listing->listed == LISTED_CHANGES) {
		entry.deleted = is_at_tombstone(listing);
		struct object_name name = {listing->request->bucket, key};
		status = entry.deleted
		                 ? STATUS_OK
		                 : must_exist(keys_get_object(listing->cursor.txn, name, &object));
		entry.object = &object.info;
	} else {
		status = object_decode(listing->cursor.record, &object);
		entry.object = &object.info;
	}
	if (status)
		log_error("cannot list s3://%.*s: the record of '%.*s' is damaged",
		          STR_ARG(listing->request->bucket->name), STR_ARG(key));
	else
		listing->visit(&entry, listing->context);
	return status;
}

static enum status list_page(struct index_txn *txn, void *argument)
{
	struct listing *listing = argument;
	const struct list_request *request = listing->request;
	struct names_cursor *cursor = &listing->cursor;
	struct bucket_usage usage;
	enum status status = tables_get_usage(txn, request->bucket->id, &usage);
	if (status)
		return status;
	cursor->txn = txn;
	cursor->space = listing->listed == LISTED_UPLOADS   ? uploads_space(request->bucket)
	                : listing->listed == LISTED_CHANGES ? pending_space(request->bucket)
	                                                    : objects_space(request->bucket);

	status = seek_first(listing);
	for (size_t count = 0; !status || status == STATUS_DAMAGED; count++) {
		size_t suffix = listing->listed == LISTED_UPLOADS
		                        ? min_u64(upload_suffix_size, cursor->name.size)
		                        : 0;
		struct str key = str_head(cursor->name, cursor->name.size - suffix);
		if (!str_starts_with(key, request->prefix))
			return STATUS_OK;
		if (count == request->limit) {
			listing->truncated = true;
			return STATUS_OK;
		}
		struct str rolled_up = list_common_prefix(request, key);
		if (rolled_up.data) {
			listing->visit(&(struct list_entry){rolled_up,
			                                    .deleted = is_at_tombstone(listing)},
			               listing->context);
			status = seek_past_prefix(cursor, rolled_up);
			continue;
		}
		/* Leaving out a damaged record would tell a sync tool that the object is gone. */
		if ((status = visit_record(listing, key)))
			return status;
		status = names_next(cursor);
	}
	return end_of_rows(status);
}

static enum status list(struct store *store, struct listing *listing, bool *truncated)
{
	enum status status = store_read(store, list_page, listing);
	*truncated = listing->truncated;
	return status;
}

enum status store_list_objects(struct store *store, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated)
{
	return list(store, &(struct listing){request, LISTED_OBJECTS, visit, context}, truncated);
}

enum status store_list_uploads(struct store *store, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated)
{
	return list(store, &(struct listing){request, LISTED_UPLOADS, visit, context}, truncated);
}

enum status store_list_changes(struct store *store, const struct list_request *request,
                               list_visitor *visit, void *context, bool *truncated)
{
	return list(store, &(struct listing){request, LISTED_CHANGES, visit, context}, truncated);
}
