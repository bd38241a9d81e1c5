/* Beginning, completing, aborting and inspecting a multipart upload. put.c receives its parts. */
#include <stdlib.h>

#include "codec/encoding.h"
#include "s3/documents.h"
#include "s3/handlers.h"
#include "s3/metadata.h"
#include "s3/payload.h"
#include "s3/xml_writer.h"
#include "tier/objects.h"

enum {
	listed_parts_max = 1000,
	listed_part_size_max = 512, /* its struct and its XML */
};

/* Reads x-amz-checksum-type, and leaves `composite` alone if there is none. */
static enum s3_error read_checksum_type(struct s3_request *request, bool *composite)
{
	struct str type = s3_header(request, HEADER_CHECKSUM_TYPE);
	if (!type.size)
		return S3_OK;
	*composite = str_equal_nocase(type, s3_checksum_type(true));
	if (!*composite && !str_equal_nocase(type, s3_checksum_type(false)))
		return s3_bad_header(request, HEADER_CHECKSUM_TYPE);
	return S3_OK;
}

static enum s3_error declare_checksum(struct s3_request *request, struct upload_info *upload)
{
	enum s3_error error = s3_checksum_wanted(request, &upload->checksum_kind);
	if (error)
		return error;
	enum checksum_kind kind = upload->checksum_kind;
	if (!kind)
		return s3_header(request, HEADER_CHECKSUM_TYPE).size ? S3_BAD_CHECKSUM_TYPE : S3_OK;
	upload->checksum_composite = kind != CHECKSUM_CRC64NVME;
	error = read_checksum_type(request, &upload->checksum_composite);
	if (error)
		return error;
	bool possible =
		upload->checksum_composite ? kind != CHECKSUM_CRC64NVME : checksum_is_crc(kind);
	return possible ? S3_OK : S3_BAD_CHECKSUM_TYPE;
}

static void write_name(struct s3_request *request)
{
	xml_text(&request->answer, STR("Bucket"), request->address.bucket);
	/* The client knows its key, and must be able to parse the answer whatever that holds. */
	xml_open(&request->answer, STR("Key"));
	xml_append_readable(&request->answer, request->address.key);
	xml_close(&request->answer, STR("Key"));
}

yields enum s3_error s3_create_upload(struct s3_request *request)
{
	struct upload_info upload = {0};
	enum s3_error error = declare_checksum(request, &upload);
	if (!error)
		error = s3_attributes_from_request(request, &upload.attributes);
	if (!error)
		error = s3_check_target(request);
	if (!error)
		error = s3_error_from(store_upload_create(request->store, request->name, &upload));
	if (error)
		return error;

	xml_begin(&request->answer, STR("InitiateMultipartUploadResult"));
	write_name(request);
	xml_upload_id(&request->answer, STR("UploadId"), upload.id);
	s3_reply(request, 200);
	if (upload.checksum_kind) {
		http_reply_header(request->http, s3_header_name(HEADER_CHECKSUM_ALGORITHM),
		                  s3_checksum_algorithm(upload.checksum_kind));
		http_reply_header(request->http, s3_header_name(HEADER_CHECKSUM_TYPE),
		                  s3_checksum_type(upload.checksum_composite));
	}
	return s3_reply_end_xml(request, STR("InitiateMultipartUploadResult"));
}

/* What the client says that the finished object will be. */
struct expectation {
	uint64_t size, part_count; /* or S3_UNSET */
	struct checksum checksum;
	bool names_type;
	enum s3_error *refusal; /* why the store was told no */
};

static enum s3_error read_expectation(struct s3_request *request, struct expectation *expected)
{
	const struct s3_headers *headers = &request->headers;
	expected->size = expected->part_count = S3_UNSET;
	if (headers->checksum_count > 1)
		return S3_TWO_CHECKSUMS;
	if (headers->checksum_count) {
		struct str suffix = headers->checksum, value = str_cut(&suffix, '-');
		if (!s3_checksum_parse(headers->checksum_kind, value, &expected->checksum) ||
		    (suffix.data && !str_to_u64(suffix, &expected->part_count)))
			return S3_BAD_CHECKSUM;
		expected->checksum.composite = suffix.data != NULL;
	}
	expected->names_type = s3_header(request, HEADER_CHECKSUM_TYPE).size > 0;
	enum s3_error error = read_checksum_type(request, &expected->checksum.composite);
	return error ? error : s3_header_number(request, HEADER_MP_OBJECT_SIZE, &expected->size);
}

static enum s3_error compare_result(const struct expectation *expected,
                                    const struct object_info *result)
{
	if (expected->size != S3_UNSET && expected->size != result->size)
		return S3_WRONG_OBJECT_SIZE;
	if (expected->names_type && result->checksum.kind &&
	    expected->checksum.composite != result->checksum.composite)
		return S3_OTHER_CHECKSUM_TYPE;
	if (!expected->checksum.kind)
		return S3_OK;
	if (expected->checksum.kind != result->checksum.kind)
		return S3_OTHER_CHECKSUM;
	bool same =
		checksum_equal(&expected->checksum, &result->checksum) &&
		(expected->part_count == S3_UNSET || expected->part_count == result->part_count);
	return same ? S3_OK : S3_WRONG_CHECKSUM;
}

static enum status check_result(const struct object_info *result, const void *argument)
{
	const struct expectation *expected = argument;
	*expected->refusal = compare_result(expected, result);
	return *expected->refusal ? STATUS_CONDITION_FAILED : STATUS_OK;
}

static yields enum s3_error reply_completed(struct s3_request *request,
                                            const struct object_info *info)
{
	struct text *out = &request->answer;
	xml_begin(out, STR("CompleteMultipartUploadResult"));
	xml_open(out, STR("Location"));
	text_append(out, request->http->secure ? STR("https://") : STR("http://"));
	xml_append_readable(out, s3_header(request, HEADER_HOST));
	if (!request->address.hosted) {
		text_append_char(out, '/');
		text_append(out, request->address.bucket);
	}
	text_append_char(out, '/');
	percent_append(out, request->address.key, true);
	xml_close(out, STR("Location"));
	write_name(request);
	xml_etag(out, &info->etag);
	xml_checksum_and_type(out, info);
	s3_reply(request, 200);
	s3_reply_expiration_of_key(request);
	return s3_reply_end_xml(request, STR("CompleteMultipartUploadResult"));
}

/* The upload is not looked up first: when a completion is repeated, it is gone. */
yields enum s3_error s3_complete_upload(struct s3_request *request)
{
	enum s3_error refusal = S3_OK;
	struct expectation expected = {.refusal = &refusal};
	uint64_t id;
	struct str document;
	struct s3_part_list list;
	enum s3_error error = s3_upload_id(request, &id);
	if (!error)
		error = read_expectation(request, &expected);
	if (!error)
		error = s3_receive_document(request, s3_list_document_size_max, CHECKSUM_OF_OBJECT,
		                            &document);
	if (!error)
		error = s3_part_list_parse(document, request->arena, &list);
	if (error)
		return error;

	struct s3_conditions conditions = s3_conditions_for_write(&request->headers);
	enum checksum_kind kind = expected.checksum.kind;
	struct completion completion = {
		.name = request->name,
		.ticket = request->identity.ticket,
		.upload_id = id,
		.parts = list.parts,
		.part_count = list.count,
		.condition = s3_condition(&conditions),
		.result_condition = {check_result, &expected},
		.checksum_kind = kind,
		.checksum_composite =
			kind && (expected.checksum.composite || !checksum_is_crc(kind)),
	};
	struct object_info info;
	error = s3_error_from(tier_upload_complete(request->tier, &completion, &info));
	if (error)
		return refusal ? refusal : error;
	return reply_completed(request, &info);
}

static enum s3_error find_upload(struct s3_request *request, struct upload_info *upload)
{
	uint64_t id;
	enum s3_error error = s3_upload_id(request, &id);
	return error ? error
	             : s3_error_from(store_upload_find(request->store, request->name, id,
	                                               request->arena, upload));
}

yields enum s3_error s3_abort_upload(struct s3_request *request)
{
	struct upload_info upload;
	enum s3_error error = find_upload(request, &upload);
	if (error)
		return error;
	struct str initiated = s3_header(request, HEADER_IF_MATCH_INITIATED);
	if (initiated.data) {
		uint64_t initiated_s;
		if (!s3_time_parse(initiated, &initiated_s))
			return s3_bad_header(request, HEADER_IF_MATCH_INITIATED);
		if (initiated_s != upload.created_ms / 1000)
			return S3_PRECONDITION_FAILED;
	}
	return s3_reply_outcome(request, tier_upload_abort(request->tier, request->name, upload.id),
	                        204);
}

static void write_part(struct text *out, const struct part_info *part)
{
	xml_open(out, STR("Part"));
	xml_number(out, STR("PartNumber"), part->number);
	xml_time(out, STR("LastModified"), part->modified_ms);
	xml_etag(out, &part->etag);
	xml_number(out, STR("Size"), part->size);
	xml_checksum(out, &part->checksum, 0);
	xml_close(out, STR("Part"));
}

yields enum s3_error s3_list_parts(struct s3_request *request)
{
	uint64_t after = 0, limit = listed_parts_max;
	struct upload_info upload;
	enum s3_error error = s3_parameter_number(request, PARAMETER_PART_NUMBER_MARKER, &after);
	if (!error)
		error = s3_parameter_number(request, PARAMETER_MAX_PARTS, &limit);
	limit = min_u64(limit, listed_parts_max);
	if (!error)
		error = find_upload(request, &upload);
	if (!error)
		error = s3_reserve(request, BUDGET_ANSWERS, (limit + 1) * listed_part_size_max);
	if (error)
		return error;

	/* One more than is shown tells whether there are more. */
	struct part_info *parts = must_calloc(limit + 1, sizeof(*parts));
	size_t found = 0;
	error = s3_error_from(store_upload_parts(request->store, request->name, upload.id,
	                                         (uint32_t)min_u64(after, store_parts_max), parts,
	                                         limit + 1, &found));
	size_t count = error ? 0 : min_u64(found, limit);
	for (size_t i = 0; i < count; i++)
		write_part(&request->entries, &parts[i]);
	uint64_t last = count ? parts[count - 1].number : after;
	free(parts);
	if (error)
		return error;

	struct text *out = &request->answer;
	xml_begin(out, STR("ListPartsResult"));
	write_name(request);
	xml_upload_id(out, STR("UploadId"), upload.id);
	text_append(out, STR(XML_INITIATOR XML_OWNER XML_STORAGE_CLASS));
	xml_algorithm_and_type(out, upload.checksum_kind, upload.checksum_composite);
	xml_number(out, STR("PartNumberMarker"), after);
	xml_number(out, STR("NextPartNumberMarker"), last);
	xml_number(out, STR("MaxParts"), limit);
	xml_bool(out, STR("IsTruncated"), limit && found > limit);
	return s3_reply_xml(request, STR("ListPartsResult"));
}
