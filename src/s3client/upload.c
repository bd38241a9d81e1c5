#include <stdio.h>

#include "codec/encoding.h"
#include "s3client/client.h"

bool s3client_upload_begin(struct s3client *client, struct s3client_upload *upload)
{
	struct sigv4_field query = {STR("uploads"), STR("")};
	struct sigv4_field headers[s3client_headers_max];
	size_t count = 0;
	assert(upload->header_count < s3client_headers_max);
	for (; count < upload->header_count; count++)
		headers[count] = upload->headers[count];
	if (upload->checksum_kind != CHECKSUM_NONE)
		headers[count++] =
			(struct sigv4_field){STR("x-amz-checksum-algorithm"),
		                             str_from(client_checksum_name(upload->checksum_kind))};
	struct s3client_request request = {"POST",
	                                   .query = &query,
	                                   .query_count = 1,
	                                   .headers = headers,
	                                   .header_count = count,
	                                   .repeatable = true};
	struct str id;
	if (!s3client_send_to(client, upload->name, &request) ||
	    !client_find_element(client, "InitiateMultipartUploadResult", STR("UploadId"), &id))
		return false;
	upload->id = str_duplicate(id);
	return true;
}

static struct sigv4_field upload_id_field(const struct s3client_upload *upload)
{
	assert(upload->id); /* without it, these calls would act on the object itself */
	return (struct sigv4_field){STR("uploadId"), str_from(upload->id)};
}

bool s3client_upload_part(struct s3client *client, const struct s3client_upload *upload,
                          unsigned number, const struct s3client_body *body,
                          struct s3client_part *part)
{
	assert(upload->checksum_kind == CHECKSUM_NONE ||
	       (upload->checksum_kind == body->checksum.kind &&
	        checksum_is_crc(upload->checksum_kind)));
	char digits[16];
	snprintf(digits, sizeof(digits), "%u", number);
	struct sigv4_field query[] = {{STR("partNumber"), str_from(digits)},
	                              upload_id_field(upload)};
	struct s3client_request request = {"PUT", .query = query, .query_count = COUNT_OF(query),
	                                   .body = *body};
	part->checksum = body->checksum;
	if (!s3client_send_to(client, upload->name, &request))
		return false;
	struct str etag = s3client_header(client, STR("etag"));
	return etag.size ? client_take_etag(client, etag, &part->etag)
	                 : client_fail(client, STR_NONE, "the answer has no ETag");
}

static void append_part(struct text *body, size_t number, const struct s3client_part *part,
                        enum checksum_kind kind)
{
	text_printf(body, "<Part><PartNumber>%zu</PartNumber><ETag>", number);
	xml_append_escaped(body, str_from(part->etag.text));
	text_append(body, STR("</ETag>"));
	if (kind != CHECKSUM_NONE) {
		text_printf(body, "<Checksum%s>", client_checksum_name(kind));
		base64_append(body, part->checksum.bytes, checksum_size(kind));
		text_printf(body, "</Checksum%s>", client_checksum_name(kind));
	}
	text_append(body, STR("</Part>"));
}

bool s3client_upload_complete(struct s3client *client, const struct s3client_upload *upload,
                              const struct s3client_part *parts, size_t count,
                              struct s3client_etag *etag)
{
	struct text body = {0};
	text_append(&body, STR("<CompleteMultipartUpload>"));
	for (size_t i = 0; i < count; i++)
		append_part(&body, i + 1, &parts[i], upload->checksum_kind);
	text_append(&body, STR("</CompleteMultipartUpload>"));

	struct sigv4_field query = upload_id_field(upload);
	struct s3client_request request = {"POST",
	                                   .query = &query,
	                                   .query_count = 1,
	                                   .headers = upload->conditions,
	                                   .header_count = upload->condition_count,
	                                   .body = {body.size, body.data},
	                                   .repeatable = true,
	                                   .fails_late = true};
	struct str text;
	bool done =
		s3client_send_to(client, upload->name, &request) &&
		client_find_element(client, "CompleteMultipartUploadResult", STR("ETag"), &text) &&
		client_take_etag(client, text, etag);
	text_free(&body);
	return done;
}

bool s3client_upload_abort(struct s3client *client, const struct s3client_upload *upload)
{
	struct sigv4_field query = upload_id_field(upload);
	return s3client_send_to(
		client, upload->name,
		&(struct s3client_request){"DELETE", .query = &query, .query_count = 1});
}
