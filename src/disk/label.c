#include "disk/label.h"

#include "codec/crc.h"
#include "codec/encoding.h"

#define FIRST_LINE "stoker drive\n"

static void append_checksum_line(struct text *out, struct str body)
{
	text_printf(out, "crc32c %08x\n", (unsigned)crc_update(CRC_32C, 0, body.data, body.size));
}

void label_encode(const struct label *label, struct text *out)
{
	text_printf(out, FIRST_LINE "format %d\nrequires none\nstore ", label_format_version);
	hex_append(out, label->store.bytes, store_id_size);
	text_printf(out, "\nnumber %u\n", label->drive);
	append_checksum_line(out, text_str(out));
}

static struct str field(struct str body, struct str name)
{
	while (body.size) {
		struct str line = str_cut(&body, '\n');
		if (str_equal(str_cut(&line, ' '), name))
			return line;
	}
	return STR_NONE;
}

enum label_verdict label_decode(struct str text, struct label *label)
{
	uint64_t version, number;
	if (!str_starts_with(text, STR(FIRST_LINE)) ||
	    !str_to_u64(field(text, STR("format")), &version))
		return LABEL_DAMAGED;
	ptrdiff_t end = str_find(text, STR("\ncrc32c "));
	if (end < 0) /* a later format may check itself in another way */
		return version > label_format_version ? LABEL_TOO_NEW : LABEL_DAMAGED;

	struct str body = str_head(text, (size_t)end + 1);
	struct text expected = {0};
	append_checksum_line(&expected, body);
	bool intact = str_equal(str_skip(text, body.size), text_str(&expected));
	text_free(&expected);
	if (!intact || !version)
		return LABEL_DAMAGED;
	if (version > label_format_version || !str_equal(field(body, STR("requires")), STR("none")))
		return LABEL_TOO_NEW;
	if (!hex_decode(field(body, STR("store")), label->store.bytes, store_id_size) ||
	    !str_to_u64(field(body, STR("number")), &number) || number > UINT16_MAX)
		return LABEL_DAMAGED;
	label->drive = (uint32_t)number;
	return LABEL_VALID;
}
