#include "backing/s3_headers.h"

#include "backing/stamp.h"
#include "base/pairs.h"
#include "codec/date.h"
#include "codec/encoding.h"

#define EXACT_HEADER STR("x-amz-meta-stoker-headers")
#define METADATA_PREFIX STR("x-amz-meta-")

static bool is_attribute(struct str name)
{
	static const char *const standard[] = {"cache-control",    "content-disposition",
	                                       "content-encoding", "content-language",
	                                       "content-type",     "expires"};
	for (size_t i = 0; i < COUNT_OF(standard); i++)
		if (str_equal(name, str_from(standard[i])))
			return true;
	for (size_t i = 0; i < name.size; i++) {
		unsigned char byte = (unsigned char)name.data[i];
		if (byte <= ' ' || byte >= 0x7f || (byte >= 'A' && byte <= 'Z') ||
		    strchr("\"(),/:;<=>?@[\\]{}", byte))
			return false;
	}
	return str_starts_with(name, METADATA_PREFIX);
}

/* Stores disagree on whether a signature folds these, as it does runs of plain spaces. */
static bool has_wide_space(struct str value)
{
	static const char *const spaces[] = {"\xc2\x85", "\u00a0", "\u1680", "\u2000", "\u2001",
	                                     "\u2002",   "\u2003", "\u2004", "\u2005", "\u2006",
	                                     "\u2007",   "\u2008", "\u2009", "\u200a", "\u2028",
	                                     "\u2029",   "\u202f", "\u205f", "\u3000"};
	for (size_t i = 0; i < COUNT_OF(spaces); i++)
		if (str_find(value, str_from(spaces[i])) >= 0)
			return true;
	return false;
}

/* Garage takes UTF-8 only in user metadata, and no tab or run of spaces anywhere. */
static struct str nearest_text(struct str name, struct str value, struct arena *arena)
{
	bool keeps_utf8 = str_starts_with(name, METADATA_PREFIX) && str_is_utf8(value) &&
	                  !has_wide_space(value);
	struct text form = {0};
	value = str_trim(value);
	for (size_t i = 0; i < value.size; i++) {
		unsigned char byte = (unsigned char)value.data[i];
		if (byte == ' ' || byte == '\t') {
			if (!str_ends_with(text_str(&form), STR(" ")))
				text_append_char(&form, ' ');
		} else if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !keeps_utf8)) {
			text_printf(&form, "%%%02X", byte);
		} else {
			text_append_char(&form, (char)byte);
		}
	}
	struct str kept = arena_copy(arena, text_str(&form));
	text_free(&form);
	return kept;
}

/* Stores parse Expires, and drop or refuse what is no date. To a cache, that means "long ago". */
static struct str nearest_form(struct str name, struct str value, struct arena *arena)
{
	uint64_t time_ms;
	if (!str_equal(name, STR("expires")))
		return nearest_text(name, value, arena);
	if (!date_parse_http(value, &time_ms))
		time_ms = 0;
	return arena_copy(arena, str_from(date_format_http(time_ms).text));
}

static void add(struct remote_headers *out, struct str name, struct str value)
{
	out->fields[out->count++] = (struct sigv4_field){name, value};
}

static void add_stamp(struct remote_headers *out, const struct backing_object *object,
                      struct arena *arena)
{
	struct text stamp = {0};
	uint8_t random[8];
	random_bytes(random, sizeof(random));
	stamp_encode(&stamp, object);
	text_append_char(&stamp, ';');
	hex_append(&stamp, random, sizeof(random));
	out->stamp = arena_copy(arena, text_str(&stamp));
	add(out, REMOTE_STAMP_HEADER, out->stamp);
	text_free(&stamp);
}

bool remote_headers_write(struct remote_headers *out, const struct backing_object *object,
                          bool stamped, struct arena *arena)
{
	out->count = 0;
	out->stamp = STR_NONE;
	struct text exact = {0};
	bool all_sent = true;
	for (struct str rest = object->headers, name, value; pairs_next(&rest, &name, &value);) {
		if (!is_attribute(name))
			continue;
		struct str form = nearest_form(name, value, arena);
		bool sent = out->count < remote_plain_headers_max &&
		            !str_equal(name, REMOTE_STAMP_HEADER) && !str_equal(name, EXACT_HEADER);
		all_sent &= sent;
		if (sent)
			add(out, name, form);
		/* SeaweedFS may drop an empty value. */
		if (sent && value.size && str_equal(form, value))
			continue;
		text_append(&exact, exact.size ? STR("&") : STR(""));
		percent_append(&exact, name, false);
		text_append_char(&exact, '=');
		percent_append(&exact, value, false);
	}
	if (stamped)
		add_stamp(out, object, arena);
	if (stamped && exact.size)
		add(out, EXACT_HEADER, arena_copy(arena, text_str(&exact)));
	text_free(&exact);
	return stamped || (all_sent && !object->tags.size);
}

/* The first value of a name counts. These go into answers to clients, so none may end a line. */
static void keep(struct text *pairs, struct str name, struct str value)
{
	for (size_t i = 0; i < value.size; i++)
		if (((unsigned char)value.data[i] < ' ' && value.data[i] != '\t') ||
		    value.data[i] == 0x7f)
			return;
	size_t size_before = pairs->size;
	if (!is_attribute(name) || name.size > remote_headers_size_max ||
	    pairs_find(text_str(pairs), name).data)
		return;
	pairs_append(pairs, name, value);
	if (pairs->size > remote_headers_size_max)
		pairs->size = size_before;
}

static bool unescape(struct str *string, char **room)
{
	struct str escaped = *string;
	char *plain = *room;
	*room += escaped.size;
	string->data = plain;
	return percent_decode(escaped, false, plain, &string->size);
}

static void keep_exact(struct text *pairs, struct str list, struct arena *arena)
{
	for (char *room = arena_allocate(arena, list.size + 1); list.size;) {
		struct str value = str_cut(&list, '&');
		struct str name = str_cut(&value, '=');
		if (value.data && unescape(&name, &room) && unescape(&value, &room))
			keep(pairs, name, value);
	}
}

struct str remote_version(struct str etag, struct arena *arena)
{
	if (etag.size >= 2 && etag.data[0] == '"' && etag.data[etag.size - 1] == '"')
		etag = str_head(str_skip(etag, 1), etag.size - 2);
	for (size_t i = 0; i < etag.size; i++)
		if ((unsigned char)etag.data[i] < ' ' || (unsigned char)etag.data[i] >= 0x7f)
			return STR_NONE;
	return etag.size && etag.size <= backing_version_size_max ? arena_copy(arena, etag)
	                                                          : STR_NONE;
}

bool remote_headers_read(struct str answer, struct arena *arena, struct backing_object *object)
{
	object->version = remote_version(pairs_find(answer, STR("etag")), arena);
	if (!object->version.size)
		return false;
	object->etag = etag_of_version(object->version);
	object->tags = STR("");
	if (!date_parse_http(pairs_find(answer, STR("last-modified")), &object->modified_ms))
		object->modified_ms = 0;

	/* Without a stamp that fits, the two names are another writer's, and shown like any other.
	 */
	struct text pairs = {0};
	if (stamp_decode(pairs_find(answer, REMOTE_STAMP_HEADER), arena, object))
		keep_exact(&pairs, pairs_find(answer, EXACT_HEADER), arena);
	for (struct str name, value; pairs_next(&answer, &name, &value);)
		if (!object->stamped ||
		    (!str_equal(name, REMOTE_STAMP_HEADER) && !str_equal(name, EXACT_HEADER)))
			keep(&pairs, name, value);
	object->headers = arena_copy(arena, text_str(&pairs));
	text_free(&pairs);
	return true;
}
