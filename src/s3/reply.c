#include "s3/reply.h"

#include <endian.h>

#include "base/log.h"
#include "codec/date.h"
#include "codec/encoding.h"
#include "s3/checksums.h"
#include "s3/xml_writer.h"

enum {
	culprit_size_max = 128
};

static struct phrase format_id(const struct s3_request *request)
{
	struct phrase text = {0};
	uint64_t id = htobe64(request->id); /* so it reads as in the log */
	hex_encode(phrase_extend(&text, 2 * sizeof(id)), &id, sizeof(id));
	return text;
}

void s3_reply(struct s3_request *request, unsigned status)
{
	struct phrase id = format_id(request);
	http_reply(request->http, status);
	http_reply_header(request->http, STR("x-amz-request-id"), phrase_str(&id));
}

void s3_reply_number(struct s3_request *request, struct str name, uint64_t value)
{
	struct phrase text = {0};
	phrase_append_u64(&text, value);
	http_reply_header(request->http, name, phrase_str(&text));
}

void s3_reply_etag(struct s3_request *request, const struct etag *etag)
{
	struct phrase text = s3_etag_format(etag);
	http_reply_header(request->http, STR("ETag"), phrase_str(&text));
}

void s3_reply_modified(struct s3_request *request, uint64_t modified_ms)
{
	struct date_text date = date_format_http(modified_ms);
	http_reply_header(request->http, STR("Last-Modified"), str_from(date.text));
}

void s3_reply_region(struct s3_request *request)
{
	http_reply_header(request->http, STR("x-amz-bucket-region"), s3_region(request));
}

void s3_reply_checksum(struct s3_request *request, const struct checksum *checksum,
                       uint32_t part_count)
{
	if (!checksum->kind)
		return;
	struct phrase text = s3_checksum_format(checksum, part_count);
	http_reply_header(request->http, s3_checksum_header(checksum->kind), phrase_str(&text));
}

void s3_reply_checksum_type(struct s3_request *request, const struct checksum *checksum)
{
	if (checksum->kind)
		http_reply_header(request->http, s3_header_name(HEADER_CHECKSUM_TYPE),
		                  s3_checksum_type(checksum->composite));
}

enum s3_error s3_reply_end(struct s3_request *request)
{
	http_reply_length(request->http, 0);
	return S3_OK;
}

enum s3_error s3_reply_outcome(struct s3_request *request, enum status outcome, unsigned status)
{
	if (outcome)
		return s3_error_from(outcome);
	s3_reply(request, status);
	return s3_reply_end(request);
}

yields enum s3_error s3_reply_end_xml(struct s3_request *request, struct str root)
{
	struct text *answer = &request->answer, *entries = &request->entries;
	xml_close(entries->size ? entries : answer, root);
	/* From here on the client sets the pace, so hold no more than is in use. */
	for (enum s3_budget budget = BUDGET_ANSWERS; budget <= BUDGET_BACKED_ANSWERS; budget++)
		s3_budget_keep(&request->holdings, budget, answer->capacity + entries->capacity);

	const struct iovec pieces[] = {{answer->data, answer->size},
	                               {entries->data, entries->size}};
	http_reply_header(request->http, STR("Content-Type"), STR("application/xml"));
	http_reply_length(request->http, answer->size + entries->size);
	http_send(request->http, pieces, entries->size ? 2 : 1);
	return S3_OK;
}

yields enum s3_error s3_reply_xml(struct s3_request *request, struct str root)
{
	s3_reply(request, 200);
	return s3_reply_end_xml(request, root);
}

static void write_readable(struct text *out, struct str name, struct str raw)
{
	if (!raw.size)
		return;
	xml_open(out, name);
	xml_append_readable(out, raw);
	xml_close(out, name);
}

/* s3fs tells "the file exists" by this. Of several conditions, the store does not say which failed.
 */
static struct str sole_condition(const struct s3_request *request)
{
	static const struct {
		enum s3_header header;
		struct str name;
	} conditions[] = {
		{HEADER_IF_MATCH, STR_INIT("If-Match")},
		{HEADER_IF_NONE_MATCH, STR_INIT("If-None-Match")},
		{HEADER_IF_UNMODIFIED_SINCE, STR_INIT("If-Unmodified-Since")},
		{HEADER_COPY_IF_MATCH, STR_INIT("x-amz-copy-source-If-Match")},
		{HEADER_COPY_IF_NONE_MATCH, STR_INIT("x-amz-copy-source-If-None-Match")},
		{HEADER_COPY_IF_MODIFIED_SINCE, STR_INIT("x-amz-copy-source-If-Modified-Since")},
		{HEADER_COPY_IF_UNMODIFIED_SINCE,
	         STR_INIT("x-amz-copy-source-If-Unmodified-Since")},
		{HEADER_RENAME_IF_MATCH},
		{HEADER_RENAME_IF_NONE_MATCH},
		{HEADER_RENAME_IF_MODIFIED_SINCE},
		{HEADER_RENAME_IF_UNMODIFIED_SINCE},
		{HEADER_IF_MATCH_SIZE},
		{HEADER_IF_MATCH_MODIFIED},
	};
	struct str name = STR_NONE;
	for (size_t i = 0; i < COUNT_OF(conditions); i++) {
		if (!s3_header(request, conditions[i].header).data)
			continue;
		if (name.data)
			return STR_NONE;
		name = conditions[i].name.data ? conditions[i].name
		                               : s3_header_name(conditions[i].header);
	}
	return name;
}

static void write_error(struct s3_request *request, enum s3_error error)
{
	const struct s3_error_info *info = s3_error_info(error);
	struct text *out = &request->answer;
	text_append(out, STR(XML_DECLARATION "<Error>"));
	xml_literal(out, STR("Code"), str_from(info->code));
	xml_open(out, STR("Message"));
	text_append(out, str_from(info->text));
	if (request->culprit.size) {
		text_append(out, STR(": "));
		xml_append_readable(out, str_head(request->culprit, culprit_size_max));
	} else {
		text_append_char(out, '.');
	}
	xml_close(out, STR("Message"));
	write_readable(out, STR("BucketName"), str_head(request->address.bucket, culprit_size_max));
	write_readable(out, STR("Key"), request->address.key);
	if (error == S3_PRECONDITION_FAILED)
		write_readable(out, STR("Condition"), sole_condition(request));
	if (error == S3_BAD_RANGE) {
		write_readable(out, STR("RangeRequested"),
		               str_head(s3_header(request, HEADER_RANGE), culprit_size_max));
		xml_number(out, STR("ActualObjectSize"), request->object_size);
	}
	struct phrase id = format_id(request);
	xml_literal(out, STR("RequestId"), phrase_str(&id));
}

yields void s3_reply_error(struct s3_request *request, enum s3_error error)
{
	const struct s3_error_info *info = s3_error_info(error);
	if (info->status == 500)
		log_error("%.*s s3://%.*s/%.*s: %s", STR_ARG(request->http->method),
		          STR_ARG(request->address.bucket), STR_ARG(request->address.key),
		          info->text);
	if (http_reply_was_sent(request->http))
		return;

	s3_reply(request, info->status);
	/* Clients learn a bucket's region from a HEAD that they do not sign. */
	if (request->address.bucket.size && !request->address.key.size && info->status != 404)
		s3_reply_region(request);
	if (error == S3_BAD_RANGE) {
		struct phrase range = {0};
		phrase_append(&range, STR("bytes */"));
		phrase_append_u64(&range, request->object_size);
		http_reply_header(request->http, STR("Content-Range"), phrase_str(&range));
	}
	/* A cache's lookups are mostly HEADs that miss, and no one would see their XML. */
	if (str_equal(request->http->method, STR("HEAD"))) {
		s3_reply_end(request);
		return;
	}
	text_free(&request->answer);
	text_free(&request->entries);
	write_error(request, error);
	s3_reply_end_xml(request, STR("Error"));
}
