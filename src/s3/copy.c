/* CopyObject, UploadPartCopy and RenameObject. They read data only to take a digest of it. */
#include "runtime/runtime.h"
#include "s3/client_token.h"
#include "s3/conditions.h"
#include "s3/handlers.h"
#include "s3/metadata.h"
#include "s3/range.h"
#include "s3/xml_writer.h"
#include "tier/objects.h"
#include "tier/reader.h"

enum {
	part_attempts_max = 2
};

struct source {
	struct bucket bucket;
	struct object_name name;
	struct s3_conditions conditions;
};

/* The digests to take are those whose kind is set. */
struct digests {
	struct checksum checksum, md5;
};

static enum s3_error find_source(struct s3_request *request, struct source *source)
{
	struct s3_address address;
	enum s3_error error = s3_address_parse_copy_source(s3_header(request, HEADER_COPY_SOURCE),
	                                                   request->arena, &address);
	if (error)
		return s3_blame(request, error, s3_header_name(HEADER_COPY_SOURCE));
	if (!auth_allows(&request->identity, address.bucket, address.key, PERMISSION_READ))
		return S3_ACCESS_DENIED;
	source->bucket = request->bucket;
	source->name = (struct object_name){&source->bucket, address.key};
	source->conditions = s3_conditions_from(&request->headers, HEADER_COPY_IF_MATCH);
	if (str_equal(address.bucket, request->address.bucket))
		return S3_OK;
	return s3_blame(request, s3_find_bucket(request, address.bucket, &source->bucket),
	                address.bucket);
}

/* On success the caller closes the reader. */
static yields enum s3_error open_source(struct s3_request *request, const struct source *source,
                                        struct tier_reader **reader)
{
	enum status status = tier_reader_open(request->tier, source->name, request->identity.ticket,
	                                      INTENT_WHOLE_COPY, reader);
	if (status)
		return s3_blame(request, s3_error_from(status), source->name.key);
	if (s3_conditions_judge(&source->conditions, tier_reader_info(*reader)) == VERDICT_HOLDS)
		return S3_OK;
	tier_reader_close(*reader);
	return S3_PRECONDITION_FAILED;
}

static yields enum s3_error take_digests(struct tier_reader *reader, struct s3_range range,
                                         struct digests *digests)
{
	if (!digests->checksum.kind && !digests->md5.kind)
		return S3_OK;
	struct checksum_state checksum, md5;
	checksum_begin(&checksum, digests->checksum.kind);
	checksum_begin(&md5, digests->md5.kind);
	tier_reader_select(reader, range.offset, range.size);
	struct store_chunk chunk;
	enum status status;
	while (!(status = tier_reader_next(reader, &chunk)) && chunk.size) {
		for (size_t i = 0; i < chunk.count; i++) {
			checksum_update(&checksum, chunk.pieces[i].iov_base,
			                chunk.pieces[i].iov_len);
			checksum_update(&md5, chunk.pieces[i].iov_base, chunk.pieces[i].iov_len);
			fiber_be_fair();
		}
	}
	digests->checksum = checksum_end(&checksum);
	digests->md5 = checksum_end(&md5);
	return s3_error_from(status);
}

static bool has_whole_checksum(const struct object_info *info, enum checksum_kind kind)
{
	return info->checksum.kind == kind && !info->checksum.composite;
}

static enum s3_error read_directive(struct s3_request *request, enum s3_header header,
                                    bool *replace)
{
	struct str value = s3_header(request, header);
	*replace = str_equal_nocase(value, STR("REPLACE"));
	bool valid = *replace || !value.size || str_equal_nocase(value, STR("COPY"));
	return valid ? S3_OK : s3_bad_header(request, header);
}

static enum s3_error read_replacements(struct s3_request *request, struct attributes *attributes,
                                       struct copy_request *copy)
{
	bool headers, tags;
	enum s3_error error = read_directive(request, HEADER_METADATA_DIRECTIVE, &headers);
	if (!error)
		error = read_directive(request, HEADER_TAGGING_DIRECTIVE, &tags);
	if (error || (!headers && !tags))
		return error;
	copy->headers = headers ? &attributes->headers : NULL;
	copy->tags = tags ? &attributes->tags : NULL;
	return s3_attributes_from_request(request, attributes);
}

/* What a copy adds to its source, and the version of the source that this describes. */
struct digested {
	const struct s3_conditions *conditions;
	enum checksum_kind kind;
	bool wants_md5;
	struct etag source_etag;
	bool *source_changed;
	struct digests digests;
	struct etag etag;
};

static struct digests missing_digests(const struct digested *digested,
                                      const struct object_info *info)
{
	struct digests digests = {0};
	if (!has_whole_checksum(info, digested->kind))
		digests.checksum.kind = digested->kind;
	if (digested->wants_md5 && info->etag.parts && !info->part_count)
		digests.md5.kind = CHECKSUM_MD5;
	return digests;
}

/* A newer version will do if it lacks just what was taken, and that was taken of the same data. */
static enum status check_digested(const struct object_info *current, const void *argument)
{
	const struct digested *digested = argument;
	*digested->source_changed = false;
	if (!current || s3_conditions_judge(digested->conditions, current) != VERDICT_HOLDS)
		return STATUS_CONDITION_FAILED;
	const struct digests *taken = &digested->digests;
	struct digests missing = missing_digests(digested, current);
	bool same_data = !memcmp(current->etag.bytes, digested->source_etag.bytes, etag_size);
	*digested->source_changed = missing.checksum.kind != taken->checksum.kind ||
	                            missing.md5.kind != taken->md5.kind ||
	                            ((taken->checksum.kind || taken->md5.kind) && !same_data);
	return *digested->source_changed ? STATUS_CONDITION_FAILED : STATUS_OK;
}

static yields enum s3_error digest_source(struct s3_request *request, const struct source *source,
                                          struct digested *digested, struct copy_request *copy)
{
	struct tier_reader *reader;
	enum s3_error error = open_source(request, source, &reader);
	if (error)
		return error;
	const struct object_info *info = tier_reader_info(reader);
	struct digests *digests = &digested->digests;
	*digests = missing_digests(digested, info);
	digested->source_etag = info->etag;
	error = take_digests(reader, (struct s3_range){0, info->size}, digests);
	tier_reader_close(reader);

	memcpy(digested->etag.bytes, digests->md5.bytes, etag_size);
	copy->etag = digests->md5.kind ? &digested->etag : NULL;
	copy->checksum = digests->checksum.kind ? &digests->checksum : NULL;
	copy->source_condition = (struct condition){check_digested, digested};
	return error;
}

static yields enum s3_error reply_copied(struct s3_request *request, const struct object_info *info)
{
	struct text *out = &request->answer;
	xml_begin(out, STR("CopyObjectResult"));
	xml_time(out, STR("LastModified"), info->modified_ms);
	xml_etag(out, &info->etag);
	xml_checksum_and_type(out, info);
	s3_reply(request, 200);
	s3_reply_expiration_of_key(request);
	return s3_reply_end_xml(request, STR("CopyObjectResult"));
}

yields enum s3_error s3_copy_object(struct s3_request *request)
{
	struct s3_conditions conditions = s3_conditions_for_write(&request->headers);
	struct copy_request copy = {.target = request->name,
	                            .target_condition = s3_condition(&conditions)};
	struct source source;
	struct attributes attributes;
	enum checksum_kind kind;
	if (s3_header(request, HEADER_COPY_SOURCE_RANGE).data)
		return s3_bad_header(request, HEADER_COPY_SOURCE_RANGE);
	enum s3_error error = find_source(request, &source);
	if (!error)
		error = read_replacements(request, &attributes, &copy);
	if (!error)
		error = s3_checksum_wanted(request, &kind);
	if (!error)
		error = s3_check_target(request);
	if (error)
		return error;
	if (source.bucket.id == request->bucket.id &&
	    str_equal(source.name.key, request->name.key) && !copy.headers && !copy.tags && !kind)
		return S3_COPY_ONTO_ITSELF;

	copy.source = source.name;
	copy.source_condition = s3_condition(&source.conditions);
	bool source_changed = false;
	struct digested digested = {
		.conditions = &source.conditions,
		.kind = kind,
		.wants_md5 = s3_bucket_wants_md5(&request->bucket),
		.source_changed = &source_changed,
	};
	if (kind || digested.wants_md5)
		error = digest_source(request, &source, &digested, &copy);
	struct object_info info;
	if (!error)
		error = s3_error_from(
			tier_copy(request->tier, &copy, request->identity.ticket, &info));
	if (error)
		return source_changed ? S3_SOURCE_CHANGED : error;
	return reply_copied(request, &info);
}

static yields enum s3_error copy_range(struct s3_request *request, struct tier_reader *source,
                                       struct part_copy copy, enum checksum_kind kind,
                                       struct part_info *part)
{
	const struct object_info *info = tier_reader_info(source);
	struct s3_range range = {0, info->size};
	struct str header = s3_header(request, HEADER_COPY_SOURCE_RANGE);
	enum s3_error error =
		header.data ? s3_range_parse_exact(header, info->size, &range) : S3_OK;
	if (error)
		return s3_blame(request, error, s3_header_name(HEADER_COPY_SOURCE_RANGE));
	if (range.size > STORE_WRITE_SIZE_MAX)
		return S3_TOO_LARGE;

	bool whole = range.size == info->size;
	bool checksum_is_known = whole && has_whole_checksum(info, kind);
	bool md5_is_known = whole && !info->etag.parts;
	struct digests digests = {.checksum.kind = checksum_is_known ? CHECKSUM_NONE : kind};
	if (s3_bucket_wants_md5(&request->bucket) && !md5_is_known)
		digests.md5.kind = CHECKSUM_MD5;
	error = s3_error_from(tier_reader_verify(source, range.offset, range.size));
	if (!error)
		error = take_digests(source, range, &digests);
	if (error)
		return error;

	copy.offset = range.offset;
	copy.size = range.size;
	copy.checksum = checksum_is_known ? info->checksum : digests.checksum;
	copy.md5 = md5_is_known ? info->etag.bytes : digests.md5.kind ? digests.md5.bytes : NULL;
	enum status status =
		tier_upload_copy_part(request->tier, &copy, source, request->identity.ticket, part);
	return status == STATUS_TOO_MANY ? S3_SCATTERED_RANGE : s3_error_from(status);
}

yields enum s3_error s3_copy_part(struct s3_request *request)
{
	struct part_copy copy = {.name = request->name};
	struct upload_info upload;
	struct source source;
	struct tier_reader *reader;
	enum s3_error error = s3_part_number(request, &copy.part_number);
	if (!error)
		error = s3_upload_id(request, &copy.upload_id);
	if (!error)
		error = s3_error_from(store_upload_find(request->store, request->name,
		                                        copy.upload_id, request->arena, &upload));
	if (!error)
		error = find_source(request, &source);
	if (error)
		return error;
	struct part_info part;
	unsigned attempts = 0;
	do {
		if ((error = open_source(request, &source, &reader)))
			return error;
		error = copy_range(request, reader, copy, upload.checksum_kind, &part);
		tier_reader_close(reader);
	} while (error == S3_BACKING_CHANGED && ++attempts < part_attempts_max);
	if (error)
		return error;

	struct text *out = &request->answer;
	xml_begin(out, STR("CopyPartResult"));
	xml_time(out, STR("LastModified"), part.modified_ms);
	xml_etag(out, &part.etag);
	xml_checksum(out, &part.checksum, 0);
	return s3_reply_xml(request, STR("CopyPartResult"));
}

static yields enum status rename_in_place(struct s3_request *request,
                                          const struct copy_request *copy)
{
	struct object_info info;
	enum status status = tier_stat(request->tier, request->name, request->arena, &info);
	const struct condition conditions[] = {copy->source_condition, copy->target_condition};
	for (size_t i = 0; !status && i < COUNT_OF(conditions); i++)
		if (conditions[i].check)
			status = conditions[i].check(&info, conditions[i].argument);
	return status;
}

static yields enum status rename_key(struct s3_request *request, struct str key)
{
	struct s3_conditions source = s3_conditions_from(&request->headers, HEADER_RENAME_IF_MATCH);
	struct s3_conditions target = s3_conditions_from(&request->headers, HEADER_IF_MATCH);
	struct copy_request copy = {
		.source = {&request->bucket, key},
		.target = request->name,
		.source_condition = s3_condition(&source),
		.target_condition = s3_condition(&target),
		.remove_source = true,
	};
	struct object_info info;
	return str_equal(key, request->name.key)
	               ? rename_in_place(request, &copy)
	               : tier_copy(request->tier, &copy, request->identity.ticket, &info);
}

/* A second rename would find no source, or would move a newer object over the first. */
static yields enum s3_error rename_once(struct s3_request *request, struct str key,
                                        struct str token)
{
	const struct str call[] = {
		{(const char *)&request->bucket.id, sizeof(request->bucket.id)},
		key,
		request->name.key,
		s3_header(request, HEADER_IF_MATCH),
		s3_header(request, HEADER_IF_NONE_MATCH),
		s3_header(request, HEADER_IF_MODIFIED_SINCE),
		s3_header(request, HEADER_IF_UNMODIFIED_SINCE),
		s3_header(request, HEADER_RENAME_IF_MATCH),
		s3_header(request, HEADER_RENAME_IF_NONE_MATCH),
		s3_header(request, HEADER_RENAME_IF_MODIFIED_SINCE),
		s3_header(request, HEADER_RENAME_IF_UNMODIFIED_SINCE),
	};
	struct s3_client_token *claim;
	enum s3_error error = s3_client_token_claim(request->identity.access_key, token, call,
	                                            COUNT_OF(call), &claim);
	if (error || !claim)
		return error;
	enum status status = rename_key(request, key);
	s3_client_token_settle(claim, !status);
	return s3_error_from(status);
}

yields enum s3_error s3_rename_object(struct s3_request *request)
{
	struct str key, token = s3_header(request, HEADER_CLIENT_TOKEN);
	enum s3_error error =
		s3_address_parse_rename_source(s3_header(request, HEADER_RENAME_SOURCE),
	                                       request->address.bucket, request->arena, &key);
	if (error)
		return s3_blame(request, error, s3_header_name(HEADER_RENAME_SOURCE));
	if (!auth_allows(&request->identity, request->address.bucket, key, PERMISSION_WRITE))
		return S3_ACCESS_DENIED;
	if (!s3_client_token_is_valid(token))
		return s3_bad_header(request, HEADER_CLIENT_TOKEN);
	if ((error = s3_check_target(request)))
		return error;

	error = token.size ? rename_once(request, key, token)
	                   : s3_error_from(rename_key(request, key));
	return error ? error : s3_reply_outcome(request, STATUS_OK, 200);
}
