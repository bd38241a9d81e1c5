#include "codec/encoding.h"

static int hex_digit_value(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	if (digit >= 'a' && digit <= 'f')
		return digit - 'a' + 10;
	return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

static int hex_pair_value(const char *digits)
{
	int high = hex_digit_value(digits[0]), low = hex_digit_value(digits[1]);
	return high < 0 || low < 0 ? -1 : high << 4 | low;
}

void hex_encode(char *out, const void *bytes, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	for (size_t i = 0; i < size; i++) {
		uint8_t byte = ((const uint8_t *)bytes)[i];
		out[2 * i] = digits[byte >> 4];
		out[2 * i + 1] = digits[byte & 15];
	}
}

void hex_append(struct text *out, const void *bytes, size_t size)
{
	hex_encode(text_extend(out, 2 * size), bytes, size);
}

bool hex_decode(struct str text, void *out, size_t size)
{
	if (text.size != 2 * size)
		return false;
	for (size_t i = 0; i < size; i++) {
		int value = hex_pair_value(text.data + 2 * i);
		if (value < 0)
			return false;
		((uint8_t *)out)[i] = (uint8_t)value;
	}
	return true;
}

static const char base64_digits[] =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_append(struct text *out, const void *bytes, size_t size)
{
	char *digits = text_extend(out, (size + 2) / 3 * 4);
	for (size_t done = 0; done < size; done += 3, digits += 4) {
		size_t count = min_u64(size - done, 3);
		uint32_t group = 0;
		for (size_t i = 0; i < count; i++)
			group |= (uint32_t)((const uint8_t *)bytes)[done + i] << (16 - 8 * i);
		memset(digits, '=', 4);
		for (size_t i = 0; i <= count; i++)
			digits[i] = base64_digits[group >> (18 - 6 * i) & 63];
	}
}

bool base64_decode(struct str text, void *out, size_t capacity, size_t *size)
{
	if (text.size % 4)
		return false;
	for (int padding = 0; padding < 2 && str_ends_with(text, STR("=")); padding++)
		text.size--;

	uint32_t bits = 0, bit_count = 0;
	*size = 0;
	for (size_t i = 0; i < text.size; i++) {
		const char *digit = memchr(base64_digits, text.data[i], sizeof(base64_digits) - 1);
		if (!digit)
			return false;
		bits = bits << 6 | (uint32_t)(digit - base64_digits);
		bit_count += 6;
		if (bit_count < 8)
			continue;
		if (*size == capacity)
			return false;
		bit_count -= 8;
		((uint8_t *)out)[(*size)++] = (uint8_t)(bits >> bit_count);
		bits &= (1U << bit_count) - 1;
	}
	return bits == 0;
}

void percent_append(struct text *out, struct str raw, bool keep_slash)
{
	static const char digits[] = "0123456789ABCDEF";
	size_t plain_start = 0;
	for (size_t i = 0; i < raw.size; i++) {
		if (percent_is_unreserved(raw.data[i]) || (keep_slash && raw.data[i] == '/'))
			continue;
		uint8_t byte = (uint8_t)raw.data[i];
		char escape[] = {'%', digits[byte >> 4], digits[byte & 15]};
		text_append(out, str_skip(str_head(raw, i), plain_start));
		text_append(out, (struct str){escape, sizeof(escape)});
		plain_start = i + 1;
	}
	text_append(out, str_skip(raw, plain_start));
}

bool percent_decode(struct str text, bool plus_is_space, char *out, size_t *size)
{
	size_t count = 0;
	for (size_t i = 0; i < text.size; i++) {
		int byte = (uint8_t)text.data[i];
		if (byte == '%') {
			byte = text.size - i > 2 ? hex_pair_value(text.data + i + 1) : -1;
			if (byte < 0)
				return false;
			i += 2;
		} else if (byte == '+' && plus_is_space) {
			byte = ' ';
		}
		out[count++] = (char)byte;
	}
	*size = count;
	return true;
}

static const char *xml_entity(uint8_t byte)
{
	switch (byte) {
	case '&':
		return "&amp;";
	case '<':
		return "&lt;";
	case '>':
		return "&gt;";
	case '"':
		return "&quot;";
	case '\'':
		return "&apos;";
	default:
		return NULL;
	}
}

bool xml_can_hold(struct str raw)
{
	for (size_t i = 0; i < raw.size; i++)
		if ((uint8_t)raw.data[i] < ' ' && raw.data[i] != '\t' && raw.data[i] != '\n' &&
		    raw.data[i] != '\r')
			return false;
	return str_is_utf8(raw) && str_find(raw, STR("\xef\xbf\xbe")) < 0 &&
	       str_find(raw, STR("\xef\xbf\xbf")) < 0;
}

/* Appends the first character of `rest`, and returns its size. */
static size_t xml_append_character(struct text *out, struct str rest, bool readable)
{
	uint8_t first = (uint8_t)rest.data[0];
	struct str character =
		str_head(rest, 1U + (first >= 0xc0) + (first >= 0xe0) + (first >= 0xf0));
	bool valid = str_is_utf8(character);
	if (!valid || (readable && !xml_can_hold(character)))
		text_append(out, STR("\xef\xbf\xbd"));
	else if (first < ' ')
		text_printf(out, "&#x%X;", first);
	else
		text_append(out, xml_entity(first) ? str_from(xml_entity(first)) : character);
	return valid ? character.size : 1;
}

static void xml_append(struct text *out, struct str raw, bool readable)
{
	do {
		size_t plain = 0;
		for (; plain < raw.size; plain++) {
			uint8_t byte = (uint8_t)raw.data[plain];
			if (byte < ' ' || byte >= 0x80 || xml_entity(byte))
				break;
		}
		text_append(out, str_head(raw, plain));
		raw = str_skip(raw, plain);
		if (raw.size)
			raw = str_skip(raw, xml_append_character(out, raw, readable));
	} while (raw.size);
}

void xml_append_escaped(struct text *out, struct str raw)
{
	xml_append(out, raw, false);
}

void xml_append_readable(struct text *out, struct str raw)
{
	xml_append(out, raw, true);
}
