/* Appends the XML of answers to a text. Names are written as they are; values are escaped. */
#pragma once

#include "base/text.h"
#include "store/object.h"

enum {
	s3_xml_escape_growth_max = 6 /* bytes written for one byte of a value */
};

/* The declaration and the opening tag of the root. */
void xml_begin(struct text *out, struct str root);
void xml_open(struct text *out, struct str name);
void xml_close(struct text *out, struct str name);

void xml_text(struct text *out, struct str name, struct str value);
void xml_literal(struct text *out, struct str name, struct str value); /* needs no escaping */
void xml_number(struct text *out, struct str name, uint64_t value);
void xml_bool(struct text *out, struct str name, bool value);
void xml_time(struct text *out, struct str name, uint64_t time_ms);

/* A key or prefix, which encoding-type=url has percent-encoded. */
void xml_key(struct text *out, struct str name, struct str key, bool url_encoded);

void xml_etag(struct text *out, const struct etag *etag);
void xml_upload_id(struct text *out, struct str name, uint64_t id);

/* These write nothing for CHECKSUM_NONE. */
void xml_checksum(struct text *out, const struct checksum *checksum, uint32_t part_count);
void xml_checksum_and_type(struct text *out, const struct object_info *object);
void xml_algorithm_and_type(struct text *out, enum checksum_kind kind, bool composite);

/* Everything has one owner: keys with grants are that account's users. */
#define XML_ACCOUNT "<ID>stoker</ID><DisplayName>stoker</DisplayName>"
#define XML_OWNER "<Owner>" XML_ACCOUNT "</Owner>"
#define XML_INITIATOR "<Initiator>" XML_ACCOUNT "</Initiator>"
#define XML_STORAGE_CLASS "<StorageClass>STANDARD</StorageClass>"
#define XML_DECLARATION "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
#define XML_NAMESPACE "xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\""
