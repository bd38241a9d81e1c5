#include "s3/checksums.h"

#include <openssl/evp.h>

#include "base/wire.h"
#include "codec/encoding.h"

enum spelling {
	SPELLING_ALGORITHM,
	SPELLING_HEADER,
	SPELLING_ELEMENT,
	spelling_count
};

#define SPELLINGS(upper, lower)                                                                    \
	[CHECKSUM_##upper] = {STR_INIT(#upper), STR_INIT("x-amz-checksum-" lower),                 \
	                      STR_INIT("Checksum" #upper)}

static const struct str spellings[s3_checksum_kinds][spelling_count] = {
	SPELLINGS(CRC32, "crc32"), SPELLINGS(CRC32C, "crc32c"), SPELLINGS(CRC64NVME, "crc64nvme"),
	SPELLINGS(SHA1, "sha1"),   SPELLINGS(SHA256, "sha256"), SPELLINGS(MD5, "md5"),
};

static enum checksum_kind find_kind(enum spelling spelling, struct str name)
{
	for (unsigned kind = CHECKSUM_NONE + 1; kind < s3_checksum_kinds; kind++)
		if (str_equal_nocase(name, spellings[kind][spelling]))
			return kind;
	return CHECKSUM_NONE;
}

struct str s3_checksum_algorithm(enum checksum_kind kind)
{
	return spellings[kind][SPELLING_ALGORITHM];
}

struct str s3_checksum_header(enum checksum_kind kind)
{
	return spellings[kind][SPELLING_HEADER];
}

struct str s3_checksum_element(enum checksum_kind kind)
{
	return spellings[kind][SPELLING_ELEMENT];
}

struct str s3_checksum_type(bool composite)
{
	return composite ? STR("COMPOSITE") : STR("FULL_OBJECT");
}

enum checksum_kind s3_checksum_from_algorithm(struct str name)
{
	return find_kind(SPELLING_ALGORITHM, name);
}

enum checksum_kind s3_checksum_from_header(struct str name)
{
	return find_kind(SPELLING_HEADER, name);
}

enum checksum_kind s3_checksum_from_element(struct str name)
{
	return find_kind(SPELLING_ELEMENT, name);
}

struct phrase s3_checksum_format(const struct checksum *checksum, uint32_t part_count)
{
	struct phrase text = {0};
	text.size = (size_t)EVP_EncodeBlock((unsigned char *)text.data, checksum->bytes,
	                                    (int)checksum_size(checksum->kind));
	if (checksum->composite && part_count) {
		phrase_append(&text, STR("-"));
		phrase_append_u64(&text, part_count);
	}
	return text;
}

bool s3_checksum_parse(enum checksum_kind kind, struct str text, struct checksum *checksum)
{
	*checksum = (struct checksum){.kind = kind};
	size_t size;
	return base64_decode(str_trim(text), checksum->bytes, sizeof(checksum->bytes), &size) &&
	       size == checksum_size(kind);
}

struct phrase s3_etag_format(const struct etag *etag)
{
	struct phrase text = {0};
	phrase_append(&text, STR("\""));
	hex_encode(phrase_extend(&text, 2 * sizeof(etag->bytes)), etag->bytes, sizeof(etag->bytes));
	if (etag->parts) {
		phrase_append(&text, STR("-"));
		phrase_append_u64(&text, etag->parts);
	}
	phrase_append(&text, STR("\""));
	return text;
}

struct phrase s3_upload_id_format(uint64_t id)
{
	uint8_t bytes[sizeof(id)];
	wire_store(bytes, id, sizeof(bytes));
	struct phrase text = {0};
	hex_encode(phrase_extend(&text, 2 * sizeof(bytes)), bytes, sizeof(bytes));
	return text;
}

bool s3_upload_id_parse(struct str text, uint64_t *id)
{
	uint8_t bytes[sizeof(*id)];
	if (!hex_decode(text, bytes, sizeof(bytes)))
		return false;
	*id = wire_load(bytes, sizeof(bytes));
	return *id != 0;
}
