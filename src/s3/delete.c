/* DeleteObject and DeleteObjects. */
#include "s3/documents.h"
#include "s3/handlers.h"
#include "s3/payload.h"
#include "s3/xml_writer.h"
#include "tier/objects.h"

enum {
	result_markup_size_max = 256 /* of one key's result, without the key and its version */
};

yields enum s3_error s3_delete_object(struct s3_request *request)
{
	struct s3_conditions conditions = s3_conditions_for_write(&request->headers);
	enum s3_error error = s3_header_number(request, HEADER_IF_MATCH_SIZE, &conditions.size);
	if (error)
		return error;
	struct str modified = s3_header(request, HEADER_IF_MATCH_MODIFIED);
	if (modified.data && !s3_time_parse(modified, &conditions.modified_at_s))
		return s3_bad_header(request, HEADER_IF_MATCH_MODIFIED);

	struct deletion deletion = {request->name.key, s3_delete_condition(&conditions)};
	enum status status = tier_delete(request->tier, &request->bucket, &deletion, 1);
	return s3_reply_outcome(request, status ? status : deletion.status, 204);
}

static enum s3_error vet_entry(const struct s3_request *request,
                               const struct s3_delete_entry *entry)
{
	enum s3_error error = s3_key_check(entry->key);
	if (error)
		return error;
	if (!auth_allows(&request->identity, request->address.bucket, entry->key, PERMISSION_WRITE))
		return S3_ACCESS_DENIED;
	return s3_version_check(entry->version);
}

/* Deletes the entries that may be, in one commit, and gives each entry its result. */
static yields enum s3_error delete_entries(struct s3_request *request,
                                           const struct s3_delete_list *list,
                                           enum s3_error *results)
{
	struct deletion *deletions =
		arena_allocate(request->arena, list->count * sizeof(*deletions));
	size_t count = 0;
	for (size_t i = 0; i < list->count; i++) {
		const struct s3_delete_entry *entry = &list->entries[i];
		results[i] = vet_entry(request, entry);
		if (!results[i])
			deletions[count++] = (struct deletion){
				entry->key, s3_delete_condition(&entry->conditions)};
	}
	enum status status =
		count ? tier_delete(request->tier, &request->bucket, deletions, count) : STATUS_OK;
	for (size_t i = 0, next = 0; !status && i < list->count; i++)
		if (!results[i])
			results[i] = s3_error_from(deletions[next++].status);
	return s3_error_from(status);
}

static void write_result(struct text *out, const struct s3_delete_entry *entry,
                         enum s3_error result)
{
	struct str element = result ? STR("Error") : STR("Deleted");
	xml_open(out, element);
	xml_text(out, STR("Key"), entry->key);
	if (entry->version.size)
		xml_text(out, STR("VersionId"), entry->version);
	if (result) {
		xml_literal(out, STR("Code"), str_from(s3_error_info(result)->code));
		xml_literal(out, STR("Message"), str_from(s3_error_info(result)->text));
	}
	xml_close(out, element);
}

static size_t answer_size_max(const struct s3_delete_list *list)
{
	size_t size = 0;
	for (size_t i = 0; i < list->count; i++)
		size += result_markup_size_max +
		        (list->entries[i].key.size + list->entries[i].version.size) *
		                s3_xml_escape_growth_max;
	return size;
}

yields enum s3_error s3_delete_objects(struct s3_request *request)
{
	struct str document;
	struct s3_delete_list list;
	enum s3_error error = s3_receive_document(request, s3_list_document_size_max,
	                                          CHECKSUM_OF_BODY, &document);
	if (!error)
		error = s3_delete_list_parse(document, request->arena, &list);
	if (error)
		return error;
	/* First, so that nothing is deleted that the answer then cannot report. */
	size_t answer_size = answer_size_max(&list);
	error = answer_size > s3_budget_bytes / 2
	                ? S3_DOCUMENT_TOO_LARGE
	                : s3_reserve(request, s3_answer_budget(request), answer_size);
	enum s3_error *results = arena_allocate(request->arena, list.count * sizeof(*results));
	if (!error)
		error = delete_entries(request, &list, results);
	if (error)
		return error;

	xml_begin(&request->answer, STR("DeleteResult"));
	for (size_t i = 0; i < list.count; i++)
		if (results[i] || !list.quiet)
			write_result(&request->answer, &list.entries[i], results[i]);
	return s3_reply_xml(request, STR("DeleteResult"));
}
