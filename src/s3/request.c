#include "s3/request.h"

#include "tier/objects.h"

#include "base/pairs.h"
#include "s3/checksums.h"

enum s3_error s3_header_number(struct s3_request *request, enum s3_header header, uint64_t *number)
{
	struct str text = s3_header(request, header);
	if (text.data && (!str_to_u64(text, number) || *number > INT64_MAX))
		return s3_bad_header(request, header);
	return S3_OK;
}

enum s3_error s3_parameter_number(struct s3_request *request, enum s3_parameter parameter,
                                  uint64_t *number)
{
	struct str text = s3_parameter(request, parameter);
	if (text.size && !str_to_u64(text, number))
		return s3_bad_parameter(request, parameter);
	return S3_OK;
}

enum s3_error s3_part_number(const struct s3_request *request, uint32_t *number)
{
	uint64_t value;
	if (!str_to_u64(s3_parameter(request, PARAMETER_PART_NUMBER), &value) || !value ||
	    value > store_parts_max)
		return S3_BAD_PART_NUMBER;
	*number = (uint32_t)value;
	return S3_OK;
}

enum s3_error s3_upload_id(const struct s3_request *request, uint64_t *id)
{
	return s3_upload_id_parse(s3_parameter(request, PARAMETER_UPLOAD_ID), id) ? S3_OK
	                                                                          : S3_NO_UPLOAD;
}

enum s3_error s3_checksum_wanted(struct s3_request *request, enum checksum_kind *kind)
{
	struct str name = s3_header(request, HEADER_CHECKSUM_ALGORITHM);
	*kind = s3_checksum_from_algorithm(name);
	return name.size && !*kind ? s3_blame(request, S3_UNSUPPORTED_FEATURE, name) : S3_OK;
}

enum s3_error s3_find_bucket(struct s3_request *request, struct str name, struct bucket *bucket)
{
	if (!s3_bucket_name_is_valid(name))
		return S3_NO_BUCKET;
	enum status status = store_bucket_find(request->store, name, request->arena, bucket);
	return status == STATUS_NOT_FOUND ? S3_NO_BUCKET : s3_error_from(status);
}

bool s3_bucket_wants_md5(const struct bucket *bucket)
{
	return bucket->settings.size &&
	       str_equal(pairs_find(bucket->settings, STR("etag")), STR("md5"));
}

struct str s3_region(const struct s3_request *request)
{
	return request->signing.scope.region.size ? request->signing.scope.region
	                                          : S3_DEFAULT_REGION;
}

yields enum s3_error s3_reserve(struct s3_request *request, enum s3_budget budget, size_t bytes)
{
	return s3_budget_take(&request->holdings, budget, bytes, s3_budget_wait_max_ms) ? S3_OK
	                                                                                : S3_BUSY;
}

enum s3_budget s3_answer_budget(const struct s3_request *request)
{
	return pairs_find(request->bucket.settings, STR("backing")).size ? BUDGET_BACKED_ANSWERS
	                                                                 : BUDGET_ANSWERS;
}

yields enum s3_error s3_check_target(struct s3_request *request)
{
	const char *reason;
	enum status status = tier_check_key(request->tier, request->name, &reason);
	return s3_blame(request, s3_error_from(status), str_from(reason));
}
