#include "s3/xml_writer.h"

#include "codec/date.h"
#include "codec/encoding.h"
#include "s3/checksums.h"

static void append_tag(struct text *out, struct str start, struct str name, struct str end)
{
	char *room = text_extend(out, start.size + name.size + end.size);
	room = mempcpy(room, start.data, start.size);
	room = mempcpy(room, name.data, name.size);
	memcpy(room, end.data, end.size);
}

void xml_begin(struct text *out, struct str root)
{
	append_tag(out, STR(XML_DECLARATION "<"), root, STR(" " XML_NAMESPACE ">"));
}

void xml_open(struct text *out, struct str name)
{
	append_tag(out, STR("<"), name, STR(">"));
}

void xml_close(struct text *out, struct str name)
{
	append_tag(out, STR("</"), name, STR(">"));
}

void xml_text(struct text *out, struct str name, struct str value)
{
	xml_key(out, name, value, false);
}

void xml_key(struct text *out, struct str name, struct str key, bool url_encoded)
{
	xml_open(out, name);
	if (url_encoded)
		percent_append(out, key, true);
	else
		xml_append_escaped(out, key);
	xml_close(out, name);
}

void xml_literal(struct text *out, struct str name, struct str value)
{
	xml_open(out, name);
	text_append(out, value);
	xml_close(out, name);
}

void xml_number(struct text *out, struct str name, uint64_t value)
{
	xml_open(out, name);
	text_append_u64(out, value);
	xml_close(out, name);
}

void xml_bool(struct text *out, struct str name, bool value)
{
	xml_literal(out, name, value ? STR("true") : STR("false"));
}

void xml_time(struct text *out, struct str name, uint64_t time_ms)
{
	struct date_text date = date_format_iso(time_ms);
	xml_literal(out, name, str_from(date.text));
}

void xml_etag(struct text *out, const struct etag *etag)
{
	struct phrase text = s3_etag_format(etag);
	append_tag(out, STR("<ETag>&quot;"), (struct str){text.data + 1, text.size - 2},
	           STR("&quot;</ETag>"));
}

void xml_upload_id(struct text *out, struct str name, uint64_t id)
{
	struct phrase text = s3_upload_id_format(id);
	xml_literal(out, name, phrase_str(&text));
}

void xml_checksum(struct text *out, const struct checksum *checksum, uint32_t part_count)
{
	if (!checksum->kind)
		return;
	struct phrase text = s3_checksum_format(checksum, part_count);
	xml_literal(out, s3_checksum_element(checksum->kind), phrase_str(&text));
}

void xml_checksum_and_type(struct text *out, const struct object_info *object)
{
	if (!object->checksum.kind)
		return;
	xml_checksum(out, &object->checksum, object->part_count);
	xml_literal(out, STR("ChecksumType"), s3_checksum_type(object->checksum.composite));
}

void xml_algorithm_and_type(struct text *out, enum checksum_kind kind, bool composite)
{
	if (!kind)
		return;
	xml_literal(out, STR("ChecksumAlgorithm"), s3_checksum_algorithm(kind));
	xml_literal(out, STR("ChecksumType"), s3_checksum_type(composite));
}
