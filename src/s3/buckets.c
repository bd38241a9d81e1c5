/* The calls on buckets themselves, and the fixed answers of an unversioned, private store. */
#include "codec/encoding.h"
#include "s3/documents.h"
#include "s3/handlers.h"
#include "s3/lifecycle_xml.h"
#include "s3/payload.h"
#include "s3/xml_writer.h"
#include "tier/objects.h"

enum {
	configuration_size_max = 16 * 1024,
	lifecycle_size_max = 1024 * 1024,
	/* Of every bucket's record and XML, and of the largest rules with theirs. */
	bucket_list_cost = store_buckets_max * 512,
	lifecycle_cost = 16 * store_setting_size_max,
};

static void write_bucket(struct s3_request *request, const struct bucket *bucket)
{
	struct text *out = &request->answer;
	xml_open(out, STR("Bucket"));
	xml_text(out, STR("Name"), bucket->name);
	xml_time(out, STR("CreationDate"), bucket->created_ms);
	xml_text(out, STR("BucketRegion"), s3_region(request));
	xml_close(out, STR("Bucket"));
}

static void write_buckets(struct s3_request *request, const struct bucket *buckets, size_t count,
                          uint64_t limit)
{
	struct str prefix = s3_parameter(request, PARAMETER_PREFIX);
	struct str after = s3_parameter(request, PARAMETER_CONTINUATION_TOKEN);
	struct text *out = &request->answer;
	bool truncated = false;
	xml_open(out, STR("Buckets"));
	for (size_t i = 0; i < count && !truncated; i++) {
		struct str name = buckets[i].name;
		if (str_compare(name, after) <= 0 || !str_starts_with(name, prefix) ||
		    !auth_knows_bucket(&request->identity, name))
			continue;
		truncated = !limit--;
		if (!truncated) {
			write_bucket(request, &buckets[i]);
			after = name;
		}
	}
	xml_close(out, STR("Buckets"));
	if (truncated)
		xml_text(out, STR("ContinuationToken"), after);
	if (prefix.size)
		xml_text(out, STR("Prefix"), prefix);
}

yields enum s3_error s3_list_buckets(struct s3_request *request)
{
	uint64_t limit = store_buckets_max;
	if (s3_parameter_number(request, PARAMETER_MAX_BUCKETS, &limit) || !limit)
		return s3_bad_parameter(request, PARAMETER_MAX_BUCKETS);
	struct str prefix = s3_parameter(request, PARAMETER_PREFIX);
	if (prefix.size > store_key_size_max || !str_is_utf8(prefix))
		return s3_bad_parameter(request, PARAMETER_PREFIX);
	enum s3_error error = s3_reserve(request, BUDGET_ANSWERS, bucket_list_cost);
	if (error)
		return error;

	/* An arena of its own, so that the records are gone before the client sets the pace. */
	struct arena arena = {0};
	struct bucket *buckets;
	size_t count;
	error = s3_error_from(store_bucket_list(request->store, &arena, &buckets, &count));
	if (!error) {
		xml_begin(&request->answer, STR("ListAllMyBucketsResult"));
		text_append(&request->answer, STR(XML_OWNER));
		write_buckets(request, buckets, count, limit);
	}
	arena_clear(&arena);
	return error ? error : s3_reply_xml(request, STR("ListAllMyBucketsResult"));
}

yields enum s3_error s3_create_bucket(struct s3_request *request)
{
	struct str name = request->address.bucket, document;
	if (!s3_bucket_name_is_valid(name))
		return S3_BAD_BUCKET_NAME;
	/* rclone creates the bucket before it uploads, and goes on only if told that it exists. */
	if (!auth_allows(&request->identity, name, STR(""), PERMISSION_WRITE))
		return s3_find_bucket(request, name, &request->bucket) ? S3_ACCESS_DENIED
		                                                       : S3_BUCKET_EXISTS;
	bool names_region;
	enum s3_error error =
		s3_receive_document(request, configuration_size_max, CHECKSUM_OF_BODY, &document);
	if (!error)
		error = s3_bucket_configuration_parse(document, &names_region);
	if (error)
		return error;

	/* S3 lets an owner create a bucket again in its first region, and nowhere else. */
	enum status status = store_bucket_create(request->store, name);
	if (status == STATUS_EXISTS && !names_region &&
	    str_equal(s3_region(request), S3_DEFAULT_REGION))
		status = STATUS_OK;
	if (status)
		return status == STATUS_TOO_MANY ? S3_TOO_MANY_BUCKETS : s3_error_from(status);
	s3_reply(request, 200);
	http_reply_header(request->http, STR("Location"),
	                  arena_printf(request->arena, "/%.*s", STR_ARG(name)));
	return s3_reply_end(request);
}

yields enum s3_error s3_head_bucket(struct s3_request *request)
{
	s3_reply(request, 200);
	s3_reply_region(request);
	return s3_reply_end(request);
}

yields enum s3_error s3_delete_bucket(struct s3_request *request)
{
	enum status status = tier_delete_bucket(request->tier, &request->bucket);
	return s3_reply_outcome(request, status == STATUS_NOT_FOUND ? STATUS_NO_BUCKET : status,
	                        204);
}

yields enum s3_error s3_get_location(struct s3_request *request)
{
	xml_begin(&request->answer, STR("LocationConstraint"));
	if (!str_equal(s3_region(request), S3_DEFAULT_REGION))
		xml_append_readable(&request->answer, s3_region(request));
	return s3_reply_xml(request, STR("LocationConstraint"));
}

yields enum s3_error s3_get_versioning(struct s3_request *request)
{
	xml_begin(&request->answer, STR("VersioningConfiguration"));
	return s3_reply_xml(request, STR("VersioningConfiguration"));
}

/* The ACL calls name a bucket or an object. */
static yields enum status find_acl_subject(struct s3_request *request)
{
	struct object_info info;
	return request->name.key.size
	               ? tier_stat(request->tier, request->name, request->arena, &info)
	               : STATUS_OK;
}

yields enum s3_error s3_get_acl(struct s3_request *request)
{
	enum status status = find_acl_subject(request);
	if (status)
		return s3_error_from(status);
	xml_begin(&request->answer, STR("AccessControlPolicy"));
	text_append(&request->answer,
	            STR(XML_OWNER
	                "<AccessControlList><Grant><Grantee "
	                "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" "
	                "xsi:type=\"CanonicalUser\">" XML_ACCOUNT "</Grantee>"
	                "<Permission>FULL_CONTROL</Permission></Grant></AccessControlList>"));
	return s3_reply_xml(request, STR("AccessControlPolicy"));
}

/* Only a canned ACL that keeps things private gets this far, and that changes nothing. */
yields enum s3_error s3_put_acl(struct s3_request *request)
{
	if (request->http->content_length)
		return s3_blame(request, S3_UNSUPPORTED_FEATURE,
		                STR("an ACL with a list of grants"));
	return s3_reply_outcome(request, find_acl_subject(request), 200);
}

yields enum s3_error s3_put_lifecycle(struct s3_request *request)
{
	struct str document;
	struct lifecycle_rule *rules;
	size_t count;
	enum s3_error error =
		s3_receive_document(request, lifecycle_size_max, CHECKSUM_OF_BODY, &document);
	if (!error)
		error = s3_lifecycle_parse(document, request->arena, &rules, &count);
	if (error)
		return error;
	enum status status = store_lifecycle_put(request->store, &request->bucket, rules, count);
	return status == STATUS_TOO_LARGE ? S3_DOCUMENT_TOO_LARGE
	                                  : s3_reply_outcome(request, status, 200);
}

yields enum s3_error s3_get_lifecycle(struct s3_request *request)
{
	enum s3_error error = s3_reserve(request, BUDGET_ANSWERS, lifecycle_cost);
	if (error)
		return error;
	struct arena arena = {0};
	struct lifecycle_rule *rules;
	size_t count;
	enum status status =
		store_lifecycle_get(request->store, &request->bucket, &arena, &rules, &count);
	xml_begin(&request->answer, STR("LifecycleConfiguration"));
	for (size_t i = 0; !status && i < count; i++)
		s3_lifecycle_write_rule(&request->answer, &rules[i]);
	arena_clear(&arena);
	if (status)
		return status == STATUS_NOT_FOUND ? S3_NO_LIFECYCLE : s3_error_from(status);
	return s3_reply_xml(request, STR("LifecycleConfiguration"));
}

yields enum s3_error s3_delete_lifecycle(struct s3_request *request)
{
	return s3_reply_outcome(
		request, store_lifecycle_put(request->store, &request->bucket, NULL, 0), 204);
}
