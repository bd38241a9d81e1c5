#include "s3/documents.h"

#include "s3/checksums.h"
#include "s3/xml_reader.h"

/* A short document needs room for few entries. */
static size_t capacity_for(struct str document, struct str shortest_entry, size_t entries_max)
{
	return min_u64(document.size / shortest_entry.size, entries_max);
}

struct delete_reader {
	struct arena *arena;
	struct s3_delete_list *list;
	size_t capacity;
	struct s3_delete_entry next;
};

static enum s3_error visit_delete_field(struct delete_reader *reader, struct str name,
                                        struct str text)
{
	struct s3_delete_entry *entry = &reader->next;
	if (str_equal(name, STR("Size")))
		return s3_xml_to_u64(text, &entry->conditions.size) ? S3_OK : S3_BAD_XML;
	if (str_equal(name, STR("LastModifiedTime")))
		return s3_time_parse(str_trim(text), &entry->conditions.modified_at_s) ? S3_OK
		                                                                       : S3_BAD_XML;
	struct str *slot = str_equal(name, STR("Key"))         ? &entry->key
	                   : str_equal(name, STR("VersionId")) ? &entry->version
	                   : str_equal(name, STR("ETag"))      ? &entry->conditions.match
	                                                       : NULL;
	if (!slot || slot->data)
		return S3_BAD_XML;
	/* Spaces are part of a key, and of nothing else. */
	*slot = arena_copy(reader->arena, slot == &entry->key ? text : str_trim(text));
	return S3_OK;
}

static enum s3_error visit_delete(void *context, struct str path, struct str text)
{
	struct delete_reader *reader = context;
	struct s3_delete_list *list = reader->list;
	if (s3_xml_enter(&path, STR("Object/")))
		return visit_delete_field(reader, path, text);
	if (str_equal(path, STR("Quiet")))
		return s3_xml_to_bool(text, &list->quiet) ? S3_OK : S3_BAD_XML;
	if (!str_equal(path, STR("Object")) || !reader->next.key.data)
		return S3_BAD_XML;
	if (list->count == reader->capacity)
		return S3_XML_ENTRIES;
	list->entries[list->count++] = reader->next;
	reader->next = (struct s3_delete_entry){.conditions = S3_NO_CONDITIONS};
	return S3_OK;
}

yields enum s3_error s3_delete_list_parse(struct str document, struct arena *arena,
                                          struct s3_delete_list *list)
{
	struct delete_reader reader = {
		.arena = arena,
		.list = list,
		.capacity =
			capacity_for(document, STR("<Object><Key/></Object>"), s3_delete_keys_max),
		.next.conditions = S3_NO_CONDITIONS,
	};
	*list = (struct s3_delete_list){
		arena_allocate(arena, reader.capacity * sizeof(*list->entries))};
	enum s3_error error = s3_xml_read(document, STR("Delete"), visit_delete, &reader);
	return !error && !list->count ? S3_XML_ENTRIES : error;
}

struct batch_reader {
	struct arena *arena;
	struct s3_batch *batch;
	size_t capacity;
	struct s3_batch_entry next;
};

static enum s3_error visit_batch(void *context, struct str path, struct str text)
{
	struct batch_reader *reader = context;
	struct s3_batch_entry *entry = &reader->next;
	if (s3_xml_enter(&path, STR("Object/"))) {
		struct str *slot = str_equal(path, STR("Key"))     ? &entry->key
		                   : str_equal(path, STR("Range")) ? &entry->range
		                                                   : NULL;
		if (!slot || slot->data)
			return S3_BAD_XML;
		*slot = arena_copy(reader->arena, text);
		return S3_OK;
	}
	if (!str_equal(path, STR("Object")) || !entry->key.data)
		return S3_BAD_XML;
	if (reader->batch->count == reader->capacity)
		return S3_XML_ENTRIES;
	reader->batch->entries[reader->batch->count++] = *entry;
	*entry = (struct s3_batch_entry){0};
	return S3_OK;
}

yields enum s3_error s3_batch_parse(struct str document, struct arena *arena,
                                    struct s3_batch *batch)
{
	struct batch_reader reader = {
		arena, batch,
		capacity_for(document, STR("<Object><Key/></Object>"), s3_batch_entries_max)};
	*batch =
		(struct s3_batch){arena_allocate(arena, reader.capacity * sizeof(*batch->entries))};
	enum s3_error error = s3_xml_read(document, STR("Batch"), visit_batch, &reader);
	return !error && !batch->count ? S3_XML_ENTRIES : error;
}

struct part_reader {
	struct s3_part_list *list;
	size_t capacity;
	struct part_choice next;
	bool has_etag;
};

static enum s3_error visit_part_field(struct part_reader *reader, struct str name, struct str text)
{
	struct part_choice *part = &reader->next;
	if (str_equal(name, STR("PartNumber"))) {
		uint64_t number;
		if (!s3_xml_to_u64(text, &number))
			return S3_BAD_XML;
		part->number = (uint32_t)number;
		return number && number <= store_parts_max ? S3_OK : S3_BAD_PART_NUMBER;
	}
	if (str_equal(name, STR("ETag"))) {
		struct etag etag;
		if (!etag_parse(text, &etag))
			return S3_INVALID_PART;
		memcpy(part->etag, etag.bytes, sizeof(part->etag));
		reader->has_etag = true;
		return S3_OK;
	}
	/* Some clients send back all that ListParts told them, and empty fields besides. */
	if (str_equal(name, STR("Size")) || str_equal(name, STR("LastModified")) ||
	    !str_trim(text).size)
		return S3_OK;
	enum checksum_kind kind = s3_checksum_from_element(name);
	if (!kind)
		return str_starts_with(name, STR("Checksum")) ? S3_INVALID_PART : S3_BAD_XML;
	if (part->checksum.kind)
		return S3_INVALID_PART;
	return s3_checksum_parse(kind, text, &part->checksum) ? S3_OK : S3_INVALID_PART;
}

static enum s3_error visit_parts(void *context, struct str path, struct str text)
{
	struct part_reader *reader = context;
	struct s3_part_list *list = reader->list;
	if (s3_xml_enter(&path, STR("Part/")))
		return visit_part_field(reader, path, text);
	if (!str_equal(path, STR("Part")) || !reader->next.number || !reader->has_etag)
		return S3_BAD_XML;
	if (list->count && list->parts[list->count - 1].number >= reader->next.number)
		return S3_PART_ORDER;
	if (list->count == reader->capacity)
		return S3_XML_ENTRIES;
	list->parts[list->count++] = reader->next;
	reader->next = (struct part_choice){0};
	reader->has_etag = false;
	return S3_OK;
}

yields enum s3_error s3_part_list_parse(struct str document, struct arena *arena,
                                        struct s3_part_list *list)
{
	struct str shortest = STR("<Part><PartNumber>1</PartNumber><ETag></ETag></Part>");
	struct part_reader reader = {list, capacity_for(document, shortest, store_parts_max)};
	*list = (struct s3_part_list){
		arena_allocate(arena, reader.capacity * sizeof(*list->parts))};
	enum s3_error error =
		s3_xml_read(document, STR("CompleteMultipartUpload"), visit_parts, &reader);
	return !error && !list->count ? S3_XML_ENTRIES : error;
}

static enum s3_error visit_bucket_configuration(void *names_region, struct str path,
                                                struct str text)
{
	if (!str_trim(text).size)
		return S3_OK;
	/* The others ask for tags or for a directory bucket. */
	if (!str_equal(path, STR("LocationConstraint")))
		return S3_UNSUPPORTED_FEATURE;
	*(bool *)names_region = true;
	return S3_OK;
}

yields enum s3_error s3_bucket_configuration_parse(struct str document, bool *names_region)
{
	*names_region = false;
	if (!str_trim(document).size)
		return S3_OK;
	return s3_xml_read(document, STR("CreateBucketConfiguration"), visit_bucket_configuration,
	                   names_region);
}
