/* PutObject and UploadPart: the calls whose body is data. */
#include "kv/kv.h"
#include "s3/conditions.h"
#include "s3/handlers.h"
#include "s3/metadata.h"
#include "s3/payload.h"
#include "tier/objects.h"
#include "tier/writer.h"

static_assert(HTTP_LENGTH_UNKNOWN == STORE_SIZE_UNKNOWN, "an unknown size is passed on as it is");

enum {
	cheap_md5_size_max = 1024 * 1024,
	/* With no sync to wait for, the MD5 would be most of the cost of a PUT. */
	cached_md5_size_max = 64 * 1024 - 1,
};

enum md5_policy {
	MD5_IF_SENT,
	MD5_IF_SMALL,
	MD5_ALWAYS,
};

struct put {
	struct s3_payload payload;
	struct write_request write;
	struct write_commit commit;
	enum checksum_kind checksum_kind; /* to keep with the data */
	enum md5_policy md5_policy;
	uint64_t small_size_max;
	struct object_info info;
};

static enum s3_error begin_put(struct s3_request *request, struct put *put)
{
	enum s3_error error = s3_payload_begin(&put->payload, request, CHECKSUM_OF_BODY);
	if (error)
		return error;
	if (s3_header(request, HEADER_CONTENT_RANGE).data)
		return s3_blame(request, S3_UNSUPPORTED_FEATURE,
		                s3_header_name(HEADER_CONTENT_RANGE));
	if (!request->http->content_length && !s3_header(request, HEADER_CONTENT_LENGTH).data)
		return S3_NO_LENGTH;
	uint64_t size = put->payload.size;
	if (size != STORE_SIZE_UNKNOWN && size > STORE_WRITE_SIZE_MAX)
		return S3_TOO_LARGE;

	put->write = (struct write_request){request->name, request->identity.ticket, size};
	put->commit = (struct write_commit){0};
	put->checksum_kind = put->payload.checksum_kind;
	bool md5 = put->payload.claimed_md5.kind || s3_bucket_wants_md5(&request->bucket);
	put->md5_policy = md5 ? MD5_ALWAYS : MD5_IF_SENT;
	put->small_size_max = kv_serves(tier_kv(request->tier), &request->bucket)
	                              ? cached_md5_size_max
	                              : cheap_md5_size_max;
	return S3_OK;
}

/* Decides who takes each digest. The store's block checksums give a 32-bit CRC for nothing. */
static void plan_digests(struct put *put)
{
	struct s3_payload *payload = &put->payload;
	if (put->checksum_kind == CHECKSUM_CRC32 || put->checksum_kind == CHECKSUM_CRC32C) {
		put->write.crc_kind = (enum crc_kind)put->checksum_kind;
		s3_payload_leave(payload, put->checksum_kind);
	} else {
		s3_payload_take(payload, put->checksum_kind);
	}
	if (put->checksum_kind == CHECKSUM_MD5)
		put->md5_policy = MD5_ALWAYS;
	bool may_be_small =
		payload->size <= put->small_size_max || payload->size == STORE_SIZE_UNKNOWN;
	if (put->md5_policy == MD5_ALWAYS || (put->md5_policy == MD5_IF_SMALL && may_be_small))
		s3_payload_take(payload, CHECKSUM_MD5);
}

static yields enum s3_error receive_body(struct put *put, struct tier_writer *writer)
{
	struct s3_payload *payload = &put->payload;
	for (;;) {
		bool pending;
		enum s3_error error = s3_payload_pending(payload, &pending);
		if (error || !pending)
			return error;
		void *space;
		size_t size, got;
		error = s3_error_from(tier_writer_space(writer, &space, &size));
		if (!error)
			error = s3_payload_read(payload, space, size, &got);
		if (error)
			return error;
		tier_writer_advance(writer, got);
		if (put->md5_policy == MD5_IF_SMALL && payload->received > put->small_size_max)
			s3_payload_leave(payload, CHECKSUM_MD5);
	}
}

static yields enum s3_error commit_write(struct put *put, struct tier_writer *writer)
{
	struct checksum *digests = put->payload.digests;
	if (put->write.crc_kind)
		digests[put->checksum_kind] =
			checksum_from_crc(put->checksum_kind, tier_writer_crc(writer));
	enum s3_error error = s3_payload_verify(&put->payload);
	if (error)
		return error;
	put->commit.checksum = digests[put->checksum_kind];
	put->commit.md5 = digests[CHECKSUM_MD5].kind ? digests[CHECKSUM_MD5].bytes : NULL;
	return s3_error_from(tier_writer_commit(writer, &put->commit, &put->info));
}

static yields enum s3_error store_body(struct s3_request *request, struct put *put)
{
	plan_digests(put);
	struct tier_writer writer;
	enum s3_error error = s3_error_from(tier_writer_open(request->tier, &put->write, &writer));
	if (error)
		return error;
	error = receive_body(put, &writer);
	if (!error)
		error = commit_write(put, &writer);
	tier_writer_close(&writer);
	return error;
}

static enum s3_error reply_stored(struct s3_request *request, const struct put *put)
{
	s3_reply(request, 200);
	s3_reply_etag(request, &put->info.etag);
	s3_reply_checksum(request, &put->commit.checksum, 0);
	if (!put->write.upload_id) {
		struct object_info object = put->info;
		object.attributes = put->commit.attributes;
		s3_reply_checksum_type(request, &put->commit.checksum);
		s3_reply_expiration(request, &object);
	}
	return s3_reply_end(request);
}

/* The commit decides. This only spares the client a body that would be refused. */
static yields enum s3_error try_condition(struct s3_request *request, struct condition condition)
{
	if (!condition.check)
		return S3_OK;
	struct object_info current;
	enum status status = tier_stat(request->tier, request->name, request->arena, &current);
	if (!status || status == STATUS_NOT_FOUND)
		status = condition.check(status ? NULL : &current, condition.argument);
	return s3_error_from(status);
}

/* The Java SDK v2 compares any ETag with its MD5, unless it has sent a checksum. */
static bool client_checks_etag(const struct s3_request *request, const struct put *put)
{
	return !put->checksum_kind &&
	       str_find(s3_header(request, HEADER_USER_AGENT), STR("aws-sdk-java/2")) >= 0;
}

yields enum s3_error s3_put_object(struct s3_request *request)
{
	struct s3_conditions conditions = s3_conditions_for_write(&request->headers);
	struct put put;
	enum s3_error error = begin_put(request, &put);
	if (!error) {
		if (put.md5_policy != MD5_ALWAYS)
			put.md5_policy =
				client_checks_etag(request, &put) ? MD5_ALWAYS : MD5_IF_SMALL;
		put.commit.condition = s3_condition(&conditions);
		error = s3_attributes_from_request(request, &put.commit.attributes);
	}
	if (!error)
		error = s3_check_target(request);
	if (!error)
		error = try_condition(request, put.commit.condition);
	if (!error)
		error = store_body(request, &put);
	s3_payload_end(&put.payload);
	return error ? error : reply_stored(request, &put);
}

static enum s3_error aim_at_part(struct s3_request *request, struct put *put)
{
	struct upload_info upload;
	enum s3_error error = s3_part_number(request, &put->write.part_number);
	if (!error)
		error = s3_upload_id(request, &put->write.upload_id);
	if (!error)
		error = s3_error_from(store_upload_find(request->store, request->name,
		                                        put->write.upload_id, request->arena,
		                                        &upload));
	if (error || !upload.checksum_kind)
		return error;
	if (put->checksum_kind && put->checksum_kind != upload.checksum_kind)
		return S3_OTHER_CHECKSUM;
	put->checksum_kind = upload.checksum_kind;
	return S3_OK;
}

yields enum s3_error s3_upload_part(struct s3_request *request)
{
	struct put put;
	enum s3_error error = begin_put(request, &put);
	if (!error)
		error = aim_at_part(request, &put);
	if (!error)
		error = store_body(request, &put);
	s3_payload_end(&put.payload);
	return error ? error : reply_stored(request, &put);
}
