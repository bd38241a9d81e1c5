/* GetObject, HeadObject and GetObjectAttributes. */
#include "runtime/runtime.h"
#include "s3/checksums.h"
#include "s3/conditions.h"
#include "s3/handlers.h"
#include "s3/metadata.h"
#include "s3/range.h"
#include "s3/xml_writer.h"
#include "tier/lease.h"
#include "tier/objects.h"

static_assert((int)store_chunk_pieces_max <= (int)http_pieces_max, "a chunk is sent in one call");

enum {
	read_attempts_max = 4,
	attribute_parts_max = 1000,
	attribute_part_size_max = 256,
};

/* What of an object the answer carries. */
struct selection {
	bool not_modified, partial;
	struct s3_range range;
	struct checksum checksum; /* of exactly those bytes, or CHECKSUM_NONE */
};

static enum s3_error select_part(struct s3_request *request, struct tier_reader *reader,
                                 struct selection *selection)
{
	const struct object_info *info = tier_reader_info(reader);
	if (s3_header(request, HEADER_RANGE).size)
		return S3_RANGE_WITH_PART;
	uint32_t number;
	enum s3_error error = s3_part_number(request, &number);
	if (error)
		return error;
	if (number > max_u64(info->part_count, 1))
		return S3_NO_PART;

	struct part_info part = {.size = info->size, .checksum = info->checksum};
	if (info->part_count)
		error = s3_error_from(tier_reader_part(reader, number, &part));
	selection->range = (struct s3_range){part.offset, part.size};
	selection->partial = part.size > 0;
	selection->checksum = part.checksum;
	return error;
}

static enum s3_error select_range(struct s3_request *request, const struct object_info *info,
                                  struct selection *selection)
{
	struct str header = s3_header(request, HEADER_RANGE);
	if (!s3_if_range_holds(s3_header(request, HEADER_IF_RANGE), info))
		header = STR_NONE;
	enum s3_range_result result = s3_range_parse(header, info->size, &selection->range);
	if (result == RANGE_UNSATISFIABLE) {
		request->object_size = info->size;
		return S3_BAD_RANGE;
	}
	selection->partial = result == RANGE_SELECTED;
	/* Clients verify any checksum that they are given against the bytes that they receive. */
	if (selection->range.size == info->size)
		selection->checksum = info->checksum;
	return S3_OK;
}

static enum s3_error judge(const struct s3_request *request, const struct object_info *info,
                           bool *not_modified)
{
	struct s3_conditions conditions = s3_conditions_from(&request->headers, HEADER_IF_MATCH);
	enum s3_verdict verdict = s3_conditions_judge(&conditions, info);
	*not_modified = verdict == VERDICT_NOT_MODIFIED;
	return verdict == VERDICT_FAILS ? S3_PRECONDITION_FAILED : S3_OK;
}

static bool asks_for_part(const struct s3_request *request)
{
	return s3_parameter(request, PARAMETER_PART_NUMBER).data != NULL;
}

/* `reader` is needed only if the request asks for a part. */
static enum s3_error select_bytes(struct s3_request *request, const struct object_info *info,
                                  struct tier_reader *reader, struct selection *selection)
{
	*selection = (struct selection){0};
	enum s3_error error = judge(request, info, &selection->not_modified);
	if (error || selection->not_modified)
		return error;
	return asks_for_part(request) ? select_part(request, reader, selection)
	                              : select_range(request, info, selection);
}

static void reply_content_range(struct s3_request *request, struct s3_range range, uint64_t size)
{
	struct phrase text = {0};
	phrase_append(&text, STR("bytes "));
	phrase_append_u64(&text, range.offset);
	phrase_append(&text, STR("-"));
	phrase_append_u64(&text, range.offset + range.size - 1);
	phrase_append(&text, STR("/"));
	phrase_append_u64(&text, size);
	http_reply_header(request->http, STR("Content-Range"), phrase_str(&text));
}

static enum s3_error reply_not_modified(struct s3_request *request, const struct object_info *info)
{
	s3_reply(request, 304);
	s3_reply_etag(request, &info->etag);
	s3_reply_modified(request, info->modified_ms);
	s3_reply_cache_attributes(request, &info->attributes);
	return s3_reply_end(request);
}

/*
 * Objects share the dashboard's origin, so a browser must give them one of their own and run none
 * of their scripts. It can open only presigned addresses, so no other request pays for this.
 */
static void confine_in_browsers(struct s3_request *request)
{
	if (s3_header(request, HEADER_AUTHORIZATION).size)
		return;
	http_reply_header(request->http, STR("Content-Security-Policy"), STR("sandbox"));
	http_reply_header(request->http, STR("X-Content-Type-Options"), STR("nosniff"));
}

static enum s3_error reply_head(struct s3_request *request, const struct object_info *info,
                                const struct selection *selection)
{
	if (selection->not_modified)
		return reply_not_modified(request, info);
	s3_reply(request, selection->partial ? 206 : 200);
	s3_reply_etag(request, &info->etag);
	s3_reply_modified(request, info->modified_ms);
	http_reply_header(request->http, STR("Accept-Ranges"), STR("bytes"));
	if (selection->partial)
		reply_content_range(request, selection->range, info->size);
	if (info->part_count && asks_for_part(request))
		s3_reply_number(request, STR("x-amz-mp-parts-count"), info->part_count);
	if (selection->checksum.kind &&
	    str_equal_nocase(s3_header(request, HEADER_CHECKSUM_MODE), STR("ENABLED"))) {
		s3_reply_checksum(request, &selection->checksum, info->part_count);
		s3_reply_checksum_type(request, &info->checksum);
	}
	s3_reply_attributes(request, &info->attributes);
	s3_reply_expiration(request, info);
	confine_in_browsers(request);
	http_reply_length(request->http, selection->range.size);
	return S3_OK;
}

/* The head leaves with the first chunk, so a read that fails at once still gets a true status. */
static yields enum s3_error send_range(struct s3_request *request, struct tier_reader *reader,
                                       struct s3_range range)
{
	tier_reader_select(reader, range.offset, range.size);
	for (;;) {
		struct store_chunk chunk;
		enum status status = tier_reader_next(reader, &chunk);
		if (status)
			return s3_error_from(status);
		assert(chunk.size && chunk.size <= range.size);
		range.size -= chunk.size;
		if (http_send(request->http, chunk.pieces, chunk.count) || !range.size)
			return S3_OK;
		fiber_be_fair();
	}
}

static enum tier_intent intent_of(const struct s3_request *request, bool with_body)
{
	struct str range = s3_header(request, HEADER_RANGE);
	return with_body && (!range.size || str_starts_with(range, STR("bytes=0-")))
	               ? INTENT_FROM_START
	               : INTENT_ANY_RANGE;
}

/* A lease that has ended is ignored: the client's If-Match then decides. */
static yields enum status open_version(struct s3_request *request, bool with_body,
                                       struct tier_reader **reader)
{
	struct leases *leases = request->service->leases;
	struct ticket ticket = request->identity.ticket;
	uint64_t lease;
	if (leases && str_to_u64(s3_header(request, HEADER_LEASE), &lease) &&
	    !lease_open(leases, lease, request->name, ticket, reader))
		return STATUS_OK;
	return tier_reader_open(request->tier, request->name, ticket, intent_of(request, with_body),
	                        reader);
}

static yields enum s3_error read_object(struct s3_request *request, bool with_body)
{
	struct tier_reader *reader;
	enum s3_error error = s3_error_from(open_version(request, with_body, &reader));
	if (error)
		return error;
	const struct object_info *info = tier_reader_info(reader);
	struct selection selection;
	error = select_bytes(request, info, reader, &selection);
	if (!error && with_body && !selection.range.offset)
		tier_reader_note_start(reader, selection.range.size,
		                       auth_granted_size(&request->identity, request->bucket.name,
		                                         request->name.key));
	if (!error)
		error = reply_head(request, info, &selection);
	if (!error && with_body && selection.range.size)
		error = send_range(request, reader, selection.range);
	tier_reader_close(reader);
	return error;
}

/* Another node may have replaced an object of which this one holds a part. */
yields enum s3_error s3_get_object(struct s3_request *request)
{
	for (unsigned attempt = 1;; attempt++) {
		enum s3_error error = read_object(request, true);
		if (error != S3_BACKING_CHANGED || attempt == read_attempts_max ||
		    http_reply_was_sent(request->http))
			return error;
	}
}

yields enum s3_error s3_head_object(struct s3_request *request)
{
	if (asks_for_part(request))
		return read_object(request, false);
	struct object_info info;
	struct selection selection;
	enum s3_error error =
		s3_error_from(tier_stat(request->tier, request->name, request->arena, &info));
	if (!error)
		error = select_bytes(request, &info, NULL, &selection);
	return error ? error : reply_head(request, &info, &selection);
}

enum attribute {
	ATTRIBUTE_ETAG,
	ATTRIBUTE_CHECKSUM,
	ATTRIBUTE_PARTS,
	ATTRIBUTE_STORAGE_CLASS,
	ATTRIBUTE_SIZE,
	attribute_count
};

struct attribute_request {
	bool wanted[attribute_count];
	uint64_t parts_after, parts_max;
};

static enum s3_error read_attribute_request(struct s3_request *request,
                                            struct attribute_request *asked)
{
	static const struct str names[attribute_count] = {
		STR_INIT("ETag"),         STR_INIT("Checksum"),   STR_INIT("ObjectParts"),
		STR_INIT("StorageClass"), STR_INIT("ObjectSize"),
	};
	*asked = (struct attribute_request){.parts_max = attribute_parts_max};
	struct str list = s3_header(request, HEADER_OBJECT_ATTRIBUTES);
	do {
		struct str name = str_trim(str_cut(&list, ','));
		size_t at = 0;
		while (at < attribute_count && !str_equal_nocase(name, names[at]))
			at++;
		if (at == attribute_count)
			return s3_bad_header(request, HEADER_OBJECT_ATTRIBUTES);
		asked->wanted[at] = true;
	} while (list.size);

	enum s3_error error = s3_header_number(request, HEADER_MAX_PARTS, &asked->parts_max);
	asked->parts_max = min_u64(asked->parts_max, attribute_parts_max);
	return error ? error
	             : s3_header_number(request, HEADER_PART_NUMBER_MARKER, &asked->parts_after);
}

static yields enum s3_error write_parts(struct s3_request *request, struct tier_reader *reader,
                                        const struct attribute_request *asked)
{
	uint32_t count = tier_reader_info(reader)->part_count;
	uint32_t after = (uint32_t)min_u64(asked->parts_after, count);
	uint32_t last = (uint32_t)min_u64(after + asked->parts_max, count);
	enum s3_error error = s3_reserve(request, BUDGET_ANSWERS,
	                                 (size_t)(last - after) * attribute_part_size_max);
	if (error)
		return error;

	struct text *out = &request->answer;
	xml_open(out, STR("ObjectParts"));
	xml_number(out, STR("PartsCount"), count);
	xml_number(out, STR("PartNumberMarker"), asked->parts_after);
	xml_number(out, STR("NextPartNumberMarker"), last);
	xml_number(out, STR("MaxParts"), asked->parts_max);
	xml_bool(out, STR("IsTruncated"), last < count);
	for (uint32_t number = after + 1; number <= last; number++) {
		struct part_info part;
		enum status status = tier_reader_part(reader, number, &part);
		if (status)
			return s3_error_from(status);
		xml_open(out, STR("Part"));
		xml_number(out, STR("PartNumber"), number);
		xml_number(out, STR("Size"), part.size);
		xml_checksum(out, &part.checksum, 0);
		xml_close(out, STR("Part"));
	}
	xml_close(out, STR("ObjectParts"));
	return S3_OK;
}

static yields enum s3_error reply_object_attributes(struct s3_request *request,
                                                    struct tier_reader *reader,
                                                    const struct attribute_request *asked)
{
	const struct object_info *info = tier_reader_info(reader);
	bool not_modified;
	enum s3_error error = judge(request, info, &not_modified);
	if (error || not_modified)
		return error ? error : reply_not_modified(request, info);

	struct text *out = &request->answer;
	xml_begin(out, STR("GetObjectAttributesResponse"));
	if (asked->wanted[ATTRIBUTE_ETAG]) {
		/* The one place where S3 leaves out the quotes. */
		struct phrase etag = s3_etag_format(&info->etag);
		xml_literal(out, STR("ETag"), (struct str){etag.data + 1, etag.size - 2});
	}
	if (asked->wanted[ATTRIBUTE_CHECKSUM] && info->checksum.kind) {
		xml_open(out, STR("Checksum"));
		xml_checksum_and_type(out, info);
		xml_close(out, STR("Checksum"));
	}
	if (asked->wanted[ATTRIBUTE_PARTS] && info->part_count)
		error = write_parts(request, reader, asked);
	if (error)
		return error;
	if (asked->wanted[ATTRIBUTE_STORAGE_CLASS])
		text_append(out, STR(XML_STORAGE_CLASS));
	if (asked->wanted[ATTRIBUTE_SIZE])
		xml_number(out, STR("ObjectSize"), info->size);
	s3_reply(request, 200);
	s3_reply_modified(request, info->modified_ms);
	return s3_reply_end_xml(request, STR("GetObjectAttributesResponse"));
}

yields enum s3_error s3_get_attributes(struct s3_request *request)
{
	struct attribute_request asked;
	struct tier_reader *reader;
	enum s3_error error = read_attribute_request(request, &asked);
	if (!error)
		error = s3_error_from(tier_reader_open(request->tier, request->name,
		                                       request->identity.ticket, INTENT_ANY_RANGE,
		                                       &reader));
	if (error)
		return error;
	error = reply_object_attributes(request, reader, &asked);
	tier_reader_close(reader);
	return error;
}
