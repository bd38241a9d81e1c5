#include "backing/stamp.h"

#include <inttypes.h>

#include "base/pairs.h"
#include "codec/encoding.h"

/* The end of the year 9999, after which a date has no spelling in HTTP. */
static const uint64_t time_max_ms = UINT64_C(253402300799999);

static const char *const checksum_names[] = {
	[CHECKSUM_CRC32] = "crc32",         [CHECKSUM_CRC32C] = "crc32c",
	[CHECKSUM_CRC64NVME] = "crc64nvme", [CHECKSUM_SHA1] = "sha1",
	[CHECKSUM_SHA256] = "sha256",       [CHECKSUM_MD5] = "md5",
};

void stamp_encode(struct text *out, const struct backing_object *object)
{
	text_printf(out, "1;%" PRIu64 ";%" PRIu64 ";", object->size, object->modified_ms);
	hex_append(out, object->etag.bytes, etag_size);
	if (object->etag.parts)
		text_printf(out, "-%u", object->etag.parts);
	text_append_char(out, ';');
	const struct checksum *checksum = &object->checksum;
	if (checksum->kind != CHECKSUM_NONE && !checksum->composite) {
		text_printf(out, "%s:", checksum_names[checksum->kind]);
		hex_append(out, checksum->bytes, checksum_size(checksum->kind));
	}
	text_append_char(out, ';');
	struct str tags = object->tags, key, value;
	for (bool first = true; pairs_next(&tags, &key, &value); first = false) {
		text_append(out, first ? STR("") : STR("&"));
		percent_append(out, key, false);
		text_append_char(out, '=');
		percent_append(out, value, false);
	}
}

static bool decode_checksum(struct str text, struct checksum *checksum)
{
	*checksum = (struct checksum){CHECKSUM_NONE};
	if (!text.size)
		return true;
	struct str name = str_cut(&text, ':');
	for (size_t kind = CHECKSUM_NONE + 1; kind < COUNT_OF(checksum_names); kind++)
		if (str_equal(name, str_from(checksum_names[kind])))
			checksum->kind = (enum checksum_kind)kind;
	return checksum->kind != CHECKSUM_NONE &&
	       hex_decode(text, checksum->bytes, checksum_size(checksum->kind));
}

static bool unescape(struct str *string, struct text *room)
{
	struct str escaped = *string;
	char *plain = text_extend(room, escaped.size);
	string->data = plain;
	return percent_decode(escaped, false, plain, &string->size) &&
	       string->size <= stamp_tags_size_max;
}

static bool decode_tags(struct str text, struct arena *arena, struct str *tags)
{
	struct text pairs = {0}, key_room = {0}, value_room = {0};
	bool valid = true;
	for (struct str rest = text.size ? text : STR_NONE; valid && rest.data;) {
		struct str value = str_cut(&rest, '&');
		struct str key = str_cut(&value, '=');
		valid = key.size && value.data && unescape(&key, &key_room) &&
		        unescape(&value, &value_room);
		if (valid)
			pairs_append(&pairs, key, value);
		valid &= pairs.size <= stamp_tags_size_max;
	}
	if (valid)
		*tags = arena_copy(arena, text_str(&pairs));
	text_free(&pairs);
	text_free(&key_room);
	text_free(&value_room);
	return valid;
}

bool stamp_decode(struct str stamp, struct arena *arena, struct backing_object *object)
{
	enum {
		VERSION,
		SIZE,
		TIME,
		ETAG,
		CHECKSUM,
		TAGS,
		field_count
	};
	struct str fields[field_count];
	for (size_t i = 0; i < field_count; i++) {
		if (!stamp.data)
			return false;
		fields[i] = str_cut(&stamp, ';');
	}
	struct backing_object read = *object;
	read.stamped = str_equal(fields[VERSION], STR("1")) &&
	               str_to_u64(fields[SIZE], &read.size) && read.size == object->size &&
	               str_to_u64(fields[TIME], &read.modified_ms) &&
	               read.modified_ms <= time_max_ms && etag_parse(fields[ETAG], &read.etag) &&
	               decode_checksum(fields[CHECKSUM], &read.checksum) &&
	               decode_tags(fields[TAGS], arena, &read.tags);
	if (read.stamped)
		*object = read;
	return read.stamped;
}
