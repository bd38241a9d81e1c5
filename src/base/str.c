#include "base/str.h"

bool str_ends_with(struct str string, struct str suffix)
{
	return string.size >= suffix.size &&
	       str_equal(str_skip(string, string.size - suffix.size), suffix);
}

static int lower(unsigned char byte)
{
	return byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte;
}

bool str_equal_nocase(struct str a, struct str b)
{
	if (a.size != b.size)
		return false;
	for (size_t i = 0; i < a.size; i++)
		if (lower(a.data[i]) != lower(b.data[i]))
			return false;
	return true;
}

int str_compare(struct str a, struct str b)
{
	int order = a.size && b.size ? memcmp(a.data, b.data, min_u64(a.size, b.size)) : 0;
	return order ? order : (a.size > b.size) - (a.size < b.size);
}

static bool is_space(char byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

struct str str_trim(struct str string)
{
	while (string.size && is_space(string.data[0]))
		string = str_skip(string, 1);
	while (string.size && is_space(string.data[string.size - 1]))
		string.size--;
	return string;
}

ptrdiff_t str_find(struct str string, struct str needle)
{
	if (!needle.size)
		return 0;
	if (string.size < needle.size)
		return -1;
	const char *found = memmem(string.data, string.size, needle.data, needle.size);
	return found ? found - string.data : -1;
}

struct str str_cut(struct str *rest, char separator)
{
	struct str whole = *rest;
	const char *found = whole.size ? memchr(whole.data, separator, whole.size) : NULL;
	if (!found) {
		*rest = STR_NONE;
		return whole;
	}
	*rest = str_skip(whole, (size_t)(found - whole.data) + 1);
	return str_head(whole, (size_t)(found - whole.data));
}

bool str_to_u64(struct str string, uint64_t *value)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < string.size; i++) {
		unsigned digit = (unsigned char)string.data[i] - (unsigned)'0';
		if (digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, digit, &sum))
			return false;
	}
	*value = sum;
	return string.size > 0;
}

bool str_is_utf8(struct str string)
{
	static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *)string.data;
	for (size_t i = 0; i < string.size;) {
		uint32_t point = bytes[i++];
		if (point < 0x80)
			continue;
		if (point < 0xc0 || point >= 0xf8)
			return false;
		size_t more = point >= 0xf0 ? 3 : point >= 0xe0 ? 2 : 1;
		if (string.size - i < more)
			return false;
		point &= 0x3fU >> more;
		for (size_t k = 0; k < more; k++, i++) {
			if ((bytes[i] & 0xc0) != 0x80)
				return false;
			point = point << 6 | (bytes[i] & 0x3f);
		}
		if (point < smallest[more] || point > 0x10ffff || (point & ~0x7ffU) == 0xd800)
			return false;
	}
	return true;
}

char *str_duplicate(struct str string)
{
	char *copy = must_calloc(string.size + 1, 1);
	if (string.size)
		memcpy(copy, string.data, string.size);
	return copy;
}
