#include "base/units.h"

#include <stdio.h>

enum {
	decimal_digits_max = 19
};

/* digits / divisor, and the unit that follows. */
struct quantity {
	uint64_t digits, divisor;
	struct str unit;
};

static bool quantity_parse(struct str text, struct quantity *quantity)
{
	text = str_trim(text);
	*quantity = (struct quantity){.divisor = 1};
	bool in_fraction = false;
	size_t length = 0, digit_count = 0, decimal_count = 0;
	for (; length < text.size; length++) {
		if (text.data[length] == '.' && !in_fraction) {
			in_fraction = true;
			continue;
		}
		unsigned digit = (unsigned char)text.data[length] - (unsigned)'0';
		if (digit > 9)
			break;
		if (__builtin_mul_overflow(quantity->digits, 10, &quantity->digits) ||
		    __builtin_add_overflow(quantity->digits, digit, &quantity->digits))
			return false;
		if (in_fraction && ++decimal_count > decimal_digits_max)
			return false;
		quantity->divisor *= in_fraction ? 10 : 1;
		digit_count++;
	}
	quantity->unit = str_trim(str_skip(text, length));
	return digit_count > 0;
}

/* Rounds down, but never to zero, which often means "no limit". */
static bool quantity_scale(const struct quantity *quantity, uint64_t scale, uint64_t *value)
{
	unsigned __int128 scaled = (unsigned __int128)quantity->digits * scale / quantity->divisor;
	if (scaled > UINT64_MAX || (quantity->digits && !scaled))
		return false;
	*value = (uint64_t)scaled;
	return true;
}

bool units_is_one_of(struct str word, const char *words)
{
	for (struct str rest = str_from(words); rest.data;)
		if (str_equal_nocase(word, str_cut(&rest, '|')))
			return true;
	return false;
}

bool units_parse_size(struct str text, uint64_t *bytes)
{
	struct quantity quantity;
	if (!quantity_parse(text, &quantity))
		return false;
	if (units_is_one_of(quantity.unit, "|b|byte|bytes"))
		return quantity.digits % quantity.divisor == 0 &&
		       quantity_scale(&quantity, 1, bytes);

	struct str suffix = str_skip(quantity.unit, 1);
	if (!units_is_one_of(suffix, "|i|ib|b"))
		return false;
	uint64_t base = units_is_one_of(suffix, "b") ? 1000 : 1024, scale = 1;
	for (const char *prefix = "kmgtpe"; *prefix; prefix++) {
		scale *= base;
		if (str_equal_nocase(str_head(quantity.unit, 1), (struct str){prefix, 1}))
			return quantity_scale(&quantity, scale, bytes);
	}
	return false;
}

bool units_parse_duration(struct str text, uint64_t *duration_ms)
{
	static const struct {
		const char *names;
		uint64_t duration_ms;
	} units[] = {
		{"ms|msec|millisecond|milliseconds", 1},
		{"|s|sec|secs|second|seconds", 1000},
		{"m|min|mins|minute|minutes", UINT64_C(60) * 1000},
		{"h|hr|hrs|hour|hours", UINT64_C(3600) * 1000},
		{"d|day|days", UINT64_C(24) * 3600 * 1000},
		{"w|week|weeks", UINT64_C(7) * 24 * 3600 * 1000},
	};
	struct quantity quantity;
	if (!quantity_parse(text, &quantity))
		return false;
	for (size_t i = 0; i < COUNT_OF(units); i++)
		if (units_is_one_of(quantity.unit, units[i].names))
			return quantity_scale(&quantity, units[i].duration_ms, duration_ms);
	return false;
}

bool units_parse_count(struct str text, uint64_t *value)
{
	uint64_t unit = 1;
	text = str_trim(text);
	if (text.size && text.data[text.size - 1] && strchr("kKmM", text.data[text.size - 1]))
		unit = strchr("kK", text.data[--text.size]) ? 1000 : 1000000;
	char digits[32];
	size_t size = 0;
	for (size_t i = 0; i < text.size && size < sizeof(digits); i++)
		if (!i || (text.size - i) % 4 || !strchr(",_", text.data[i]))
			digits[size++] = text.data[i];
	return size < sizeof(digits) && str_to_u64((struct str){digits, size}, value) &&
	       !__builtin_mul_overflow(*value, unit, value);
}

struct units_text units_format_size(uint64_t bytes)
{
	static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	double value = (double)bytes;
	size_t unit = 0;
	for (; value >= 1023.95 && unit + 1 < COUNT_OF(names); unit++)
		value /= 1024;

	struct units_text out;
	unsigned tenths = (unsigned)(value * 10 + 0.5);
	if (tenths % 10)
		snprintf(out.text, sizeof(out.text), "%u.%u %s", tenths / 10, tenths % 10,
		         names[unit]);
	else
		snprintf(out.text, sizeof(out.text), "%u %s", tenths / 10, names[unit]);
	return out;
}

struct units_text units_format_duration(uint64_t duration_ns)
{
	static const struct {
		const char *name;
		double most, next; /* where the next unit takes over, and its size in this one */
	} units[] = {{"us", 999.5, 1000},
	             {"ms", 999.5, 1000},
	             {"s", 119.5, 60},
	             {"min", 119.5, 60},
	             {"h"}};
	double value = (double)duration_ns / 1000;
	size_t unit = 0;
	for (; unit + 1 < COUNT_OF(units) && value >= units[unit].most; unit++)
		value /= units[unit].next;
	struct units_text out;
	snprintf(out.text, sizeof(out.text), value < 9.95 ? "%.2g %s" : "%.0f %s", value,
	         units[unit].name);
	return out;
}
