/* The four listings of a bucket: objects in two versions of the call, versions, and uploads. */
#include "codec/encoding.h"
#include "s3/checksums.h"
#include "s3/handlers.h"
#include "s3/xml_writer.h"
#include "tier/objects.h"

enum {
	page_entries_max = 1000,
	/* Holds 1,000 of the longest keys, unless they need much escaping: then the page is cut. */
	page_size_max = 2 * 1024 * 1024,
	entry_size_max = 512 + store_key_size_max * s3_xml_escape_growth_max,
	argument_size_max = 2 * store_key_size_max,
	/* The arguments that are echoed, and the next marker. */
	page_head_size_max = 5 * argument_size_max * s3_xml_escape_growth_max,
};

enum listing_kind {
	LISTING_OBJECTS,
	LISTING_VERSIONS,
	LISTING_UPLOADS,
};

struct page {
	enum listing_kind kind;
	struct list_request list;
	bool url_encoded, with_owner;

	/* S3 puts the common prefixes after the entries, and some clients depend on it. */
	struct text *entries, prefixes;
	size_t count;
	bool full, truncated;
	uint64_t last_upload_id;
	size_t last_key_size;
	char last_key[store_key_size_max];
};

static struct str last_key(const struct page *page)
{
	return (struct str){page->last_key, page->last_key_size};
}

static void write_object(struct page *page, struct str key, const struct object_info *object)
{
	struct text *out = page->entries;
	struct str element = page->kind == LISTING_VERSIONS ? STR("Version") : STR("Contents");
	xml_open(out, element);
	xml_key(out, STR("Key"), key, page->url_encoded);
	if (page->kind == LISTING_VERSIONS)
		text_append(out, STR("<VersionId>null</VersionId><IsLatest>true</IsLatest>"));
	xml_time(out, STR("LastModified"), object->modified_ms);
	xml_etag(out, &object->etag);
	xml_algorithm_and_type(out, object->checksum.kind, object->checksum.composite);
	xml_number(out, STR("Size"), object->size);
	text_append(out,
	            page->with_owner ? STR(XML_OWNER XML_STORAGE_CLASS) : STR(XML_STORAGE_CLASS));
	xml_close(out, element);
}

static void write_upload(struct page *page, struct str key, const struct upload_info *upload)
{
	struct text *out = page->entries;
	xml_open(out, STR("Upload"));
	xml_key(out, STR("Key"), key, page->url_encoded);
	xml_upload_id(out, STR("UploadId"), upload->id);
	text_append(out, STR(XML_INITIATOR XML_OWNER XML_STORAGE_CLASS));
	xml_time(out, STR("Initiated"), upload->created_ms);
	xml_algorithm_and_type(out, upload->checksum_kind, upload->checksum_composite);
	xml_close(out, STR("Upload"));
}

static void visit_entry(const struct list_entry *entry, void *context)
{
	struct page *page = context;
	if (page->entries->size + page->prefixes.size + entry_size_max > page_size_max) {
		page->full = true;
		return;
	}
	if (entry->object) {
		write_object(page, entry->key, entry->object);
	} else if (entry->upload) {
		write_upload(page, entry->key, entry->upload);
	} else {
		xml_open(&page->prefixes, STR("CommonPrefixes"));
		xml_key(&page->prefixes, STR("Prefix"), entry->key, page->url_encoded);
		xml_close(&page->prefixes, STR("CommonPrefixes"));
	}
	page->count++;
	page->last_upload_id = entry->upload ? entry->upload->id : 0;
	assert(entry->key.size <= sizeof(page->last_key));
	memcpy(page->last_key, entry->key.data, entry->key.size);
	page->last_key_size = entry->key.size;
}

/* Text that the answer echoes. */
static enum s3_error read_argument(struct s3_request *request, enum s3_parameter parameter,
                                   struct str *value)
{
	*value = s3_parameter(request, parameter);
	if (!value->data)
		*value = STR("");
	bool valid = value->size <= argument_size_max && str_is_utf8(*value);
	return valid ? S3_OK : s3_bad_parameter(request, parameter);
}

static enum s3_error begin_page(struct s3_request *request, enum listing_kind kind,
                                enum s3_parameter marker, struct page *page)
{
	struct str encoding = s3_parameter(request, PARAMETER_ENCODING_TYPE);
	*page = (struct page){
		.kind = kind,
		.list.bucket = &request->bucket,
		.url_encoded = str_equal_nocase(encoding, STR("url")),
		.with_owner = true,
		.entries = &request->entries,
	};
	if (encoding.size && !page->url_encoded)
		return s3_bad_parameter(request, PARAMETER_ENCODING_TYPE);
	uint64_t limit = page_entries_max;
	enum s3_error error = s3_parameter_number(
		request, kind == LISTING_UPLOADS ? PARAMETER_MAX_UPLOADS : PARAMETER_MAX_KEYS,
		&limit);
	page->list.limit = min_u64(limit, page_entries_max);
	if (!error)
		error = read_argument(request, PARAMETER_PREFIX, &page->list.prefix);
	if (!error)
		error = read_argument(request, PARAMETER_DELIMITER, &page->list.delimiter);
	return error ? error : read_argument(request, marker, &page->list.after);
}

/* The longest start of `text` that a key could have. The same keys sort after both. */
static struct str key_like_head(struct str text)
{
	return str_head(str_cut(&text, 0), store_key_size_max);
}

static yields enum s3_error fill_page(struct s3_request *request, struct page *page)
{
	struct list_request list = page->list;
	size_t size = min_u64(list.limit * entry_size_max, page_size_max) + page_head_size_max;
	enum s3_error error = s3_reserve(request, s3_answer_budget(request), size);
	if (error || !list.limit || key_like_head(list.prefix).size < list.prefix.size)
		return error;
	list.after = key_like_head(list.after);
	if (list.after.size < page->list.after.size)
		list.after_upload_id = 0;
	if (key_like_head(list.delimiter).size < list.delimiter.size)
		list.delimiter = STR("");

	enum status status = page->kind == LISTING_UPLOADS
	                             ? store_list_uploads(request->store, &list, visit_entry, page,
	                                                  &page->truncated)
	                             : tier_list_objects(request->tier, &list, visit_entry, page,
	                                                 &page->truncated);
	page->truncated |= page->full;
	if (page->prefixes.size)
		text_append(page->entries, text_str(&page->prefixes));
	text_free(&page->prefixes);
	return s3_error_from(status);
}

/* Whether `text` could be misread by a client that decodes it, or could not stand in XML. */
static bool needs_encoding(struct str text)
{
	for (size_t i = 0; i < text.size; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte == '%' || byte == '+' || (byte < ' ' && byte != '\n' && byte != '\t'))
			return true;
	}
	return false;
}

static void write_head(struct s3_request *request, const struct page *page, struct str root,
                       bool encode_prefix)
{
	struct text *out = &request->answer;
	bool uploads = page->kind == LISTING_UPLOADS;
	xml_begin(out, root);
	xml_text(out, uploads ? STR("Bucket") : STR("Name"), request->address.bucket);
	xml_key(out, STR("Prefix"), page->list.prefix, page->url_encoded && encode_prefix);
	if (page->list.delimiter.size)
		xml_key(out, STR("Delimiter"), page->list.delimiter, page->url_encoded);
	xml_number(out, uploads ? STR("MaxUploads") : STR("MaxKeys"), page->list.limit);
	if (page->url_encoded)
		xml_literal(out, STR("EncodingType"), STR("url"));
	xml_bool(out, STR("IsTruncated"), page->truncated);
}

static yields enum s3_error reply_page(struct s3_request *request, struct str root)
{
	s3_reply(request, 200);
	s3_reply_region(request);
	return s3_reply_end_xml(request, root);
}

yields enum s3_error s3_list_objects(struct s3_request *request)
{
	struct page page;
	enum s3_error error = begin_page(request, LISTING_OBJECTS, PARAMETER_MARKER, &page);
	if (!error)
		error = fill_page(request, &page);
	if (error)
		return error;
	/* In this call alone botocore does not decode the prefix, while other SDKs do. */
	write_head(request, &page, STR("ListBucketResult"), needs_encoding(page.list.prefix));
	xml_key(&request->answer, STR("Marker"), page.list.after, page.url_encoded);
	if (page.truncated)
		xml_key(&request->answer, STR("NextMarker"), last_key(&page), page.url_encoded);
	return reply_page(request, STR("ListBucketResult"));
}

/* A token is the last key in hex, which survives any client's handling of XML and queries. */
static enum s3_error read_token(struct s3_request *request, struct str token, struct str *after)
{
	size_t size = token.size / 2;
	if (size > store_key_size_max)
		return s3_bad_parameter(request, PARAMETER_CONTINUATION_TOKEN);
	char *key = arena_allocate(request->arena, size + 1);
	*after = (struct str){key, size};
	return hex_decode(token, key, size)
	               ? S3_OK
	               : s3_bad_parameter(request, PARAMETER_CONTINUATION_TOKEN);
}

yields enum s3_error s3_list_objects_v2(struct s3_request *request)
{
	if (!str_equal(s3_parameter(request, PARAMETER_LIST_TYPE), STR("2")))
		return s3_bad_parameter(request, PARAMETER_LIST_TYPE);
	struct page page;
	enum s3_error error = begin_page(request, LISTING_OBJECTS, PARAMETER_START_AFTER, &page);
	struct str start_after = page.list.after;
	struct str token = s3_parameter(request, PARAMETER_CONTINUATION_TOKEN);
	page.with_owner =
		str_equal_nocase(s3_parameter(request, PARAMETER_FETCH_OWNER), STR("true"));
	if (!error && token.size)
		error = read_token(request, token, &page.list.after);
	if (!error)
		error = fill_page(request, &page);
	if (error)
		return error;

	struct text *out = &request->answer;
	write_head(request, &page, STR("ListBucketResult"), true);
	xml_number(out, STR("KeyCount"), page.count);
	if (start_after.size)
		xml_key(out, STR("StartAfter"), start_after, page.url_encoded);
	if (token.data)
		xml_literal(out, STR("ContinuationToken"), token);
	if (page.truncated) {
		xml_open(out, STR("NextContinuationToken"));
		hex_append(out, page.last_key, page.last_key_size);
		xml_close(out, STR("NextContinuationToken"));
	}
	return reply_page(request, STR("ListBucketResult"));
}

yields enum s3_error s3_list_versions(struct s3_request *request)
{
	struct page page;
	struct str version = s3_parameter(request, PARAMETER_VERSION_ID_MARKER);
	enum s3_error error = begin_page(request, LISTING_VERSIONS, PARAMETER_KEY_MARKER, &page);
	if (!error)
		error = s3_version_check(version);
	if (!error)
		error = fill_page(request, &page);
	if (error)
		return error;

	struct text *out = &request->answer;
	write_head(request, &page, STR("ListVersionsResult"), true);
	xml_key(out, STR("KeyMarker"), page.list.after, page.url_encoded);
	xml_literal(out, STR("VersionIdMarker"), version);
	if (page.truncated) {
		xml_key(out, STR("NextKeyMarker"), last_key(&page), page.url_encoded);
		xml_literal(out, STR("NextVersionIdMarker"), STR("null"));
	}
	return reply_page(request, STR("ListVersionsResult"));
}

static void write_upload_marker(struct text *out, struct str name, uint64_t id)
{
	if (id)
		xml_upload_id(out, name, id);
	else
		xml_literal(out, name, STR(""));
}

yields enum s3_error s3_list_uploads(struct s3_request *request)
{
	struct page page;
	struct str marker = s3_parameter(request, PARAMETER_UPLOAD_ID_MARKER);
	enum s3_error error = begin_page(request, LISTING_UPLOADS, PARAMETER_KEY_MARKER, &page);
	if (!error && page.list.after.size && marker.size &&
	    !s3_upload_id_parse(marker, &page.list.after_upload_id))
		error = s3_bad_parameter(request, PARAMETER_UPLOAD_ID_MARKER);
	if (!error)
		error = fill_page(request, &page);
	if (error)
		return error;

	struct text *out = &request->answer;
	write_head(request, &page, STR("ListMultipartUploadsResult"), true);
	xml_key(out, STR("KeyMarker"), page.list.after, page.url_encoded);
	write_upload_marker(out, STR("UploadIdMarker"), page.list.after_upload_id);
	xml_key(out, STR("NextKeyMarker"), last_key(&page), page.url_encoded);
	write_upload_marker(out, STR("NextUploadIdMarker"), page.last_upload_id);
	return reply_page(request, STR("ListMultipartUploadsResult"));
}
