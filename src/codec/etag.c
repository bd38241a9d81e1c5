#include "codec/etag.h"

#include "codec/checksum.h"
#include "codec/encoding.h"

bool etag_parse(struct str text, struct etag *etag)
{
	text = str_trim(text);
	if (text.size >= 2 && text.data[0] == '"' && text.data[text.size - 1] == '"')
		text = str_head(str_skip(text, 1), text.size - 2);
	struct str digits = str_cut(&text, '-');
	uint64_t parts = 0;
	if (text.data && (!str_to_u64(text, &parts) || !parts || parts > UINT16_MAX))
		return false;
	etag->parts = (uint16_t)parts;
	return hex_decode(digits, etag->bytes, sizeof(etag->bytes));
}

struct etag etag_of_version(struct str version)
{
	struct etag etag;
	if (etag_parse(version, &etag))
		return etag;
	struct checksum hash = checksum_of(CHECKSUM_SHA256, version.data, version.size);
	memcpy(etag.bytes, hash.bytes, etag_size);
	etag.parts = 1;
	return etag;
}
