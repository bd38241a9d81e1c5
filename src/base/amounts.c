#include "base/amounts.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	word_size_max = 48
};

struct scale {
	const char *names; /* the first is the one that is shown */
	double factor;
};

static const struct scale counts[] = {
	{"", 1},
	{"k|thousand", 1e3},
	{"million|m", 1e6},
	{"billion|b|bn|g", 1e9},
	{"trillion|t", 1e12},
};

static bool is_digit_at(struct str text, size_t at)
{
	return at < text.size && isdigit((unsigned char)text.data[at]);
}

static bool is_one_at(struct str text, size_t at, const char *bytes)
{
	return at < text.size && text.data[at] && strchr(bytes, text.data[at]);
}

static bool groups_thousands(struct str text, size_t at)
{
	return at && text.data[0] != '0' && is_one_at(text, at, ",_") &&
	       is_digit_at(text, at + 1) && is_digit_at(text, at + 2) &&
	       is_digit_at(text, at + 3) && !is_digit_at(text, at + 4);
}

/* Takes the number off the front. strtod alone would also take "inf", "-1" and "0x1b". */
static bool take_number(struct str *text, double *value)
{
	size_t end = 0;
	while (is_digit_at(*text, end) || groups_thousands(*text, end))
		end++;
	for (end += is_one_at(*text, end, "."); is_digit_at(*text, end);)
		end++;
	size_t exponent = end + 1 + is_one_at(*text, end + 1, "+-");
	if (is_one_at(*text, end, "eE") && is_digit_at(*text, exponent))
		for (end = exponent; is_digit_at(*text, end);)
			end++;
	if (!end || end >= word_size_max)
		return false;
	char digits[word_size_max] = "", *rest;
	for (size_t i = 0, size = 0; i < end; i++)
		if (!is_one_at(*text, i, ",_"))
			digits[size++] = text->data[i];
	*value = strtod(digits, &rest);
	*text = str_trim(str_skip(*text, end));
	return !*rest;
}

/* The first of the alternatives that fits, whatever its case. */
static bool take_suffix(struct str *text, const char *suffixes)
{
	for (struct str rest = str_from(suffixes); rest.data;) {
		struct str suffix = str_cut(&rest, '|');
		if (text->size >= suffix.size &&
		    str_equal_nocase(str_skip(*text, text->size - suffix.size), suffix)) {
			*text = str_trim(str_head(*text, text->size - suffix.size));
			return true;
		}
	}
	return false;
}

/* What `parse` makes of one of this unit, or NAN. */
static double one_of(bool (*parse)(struct str, uint64_t *), struct str unit, const char *tail)
{
	char one[word_size_max];
	uint64_t value;
	size_t size = (size_t)snprintf(one, sizeof(one), "1 %.*s%s", STR_ARG(unit), tail);
	return size < sizeof(one) && !memchr(unit.data, 0, unit.size) &&
	                       parse((struct str){one, size}, &value)
	               ? (double)value
	               : NAN;
}

static double count_factor(struct str unit)
{
	take_suffix(&unit, "/s");
	for (size_t i = 0; i < COUNT_OF(counts); i++)
		if (units_is_one_of(unit, counts[i].names))
			return counts[i].factor;
	return NAN;
}

/*
 * A small b means bits in "Gb/s" and "gbps". In "gb/s" it is only a lazy "GB/s". A bare
 * "100G" is bits to those who buy networks and bytes to those who buy drives, so it is refused.
 */
static double bandwidth_factor(struct str unit)
{
	bool abbreviated = take_suffix(&unit, "ps");
	if (!abbreviated)
		take_suffix(&unit, "/second|/sec|/s");
	bool small_b = str_ends_with(unit, STR("b")) &&
	               (abbreviated || isupper((unsigned char)unit.data[0]));
	if (take_suffix(&unit, small_b ? "b" : "bits|bit|be"))
		return one_of(units_parse_size, unit, "B") / 8;
	return units_is_one_of(unit, "k|m|g|t|p|e") ? NAN : one_of(units_parse_size, unit, "");
}

static double time_factor(struct str unit)
{
	static const struct scale rare[] = {{"us|\u00b5s|\u03bcs|usec|microseconds", 1e-6},
	                                    {"month|months", 365.25 * 86400 / 12},
	                                    {"y|yr|year|years", 365.25 * 86400}};
	for (size_t i = 0; i < COUNT_OF(rare); i++)
		if (units_is_one_of(unit, rare[i].names))
			return rare[i].factor;
	return one_of(units_parse_duration, unit, "") / 1000;
}

/* The number before `rest` is `first`. */
static double total_seconds(double first, struct str rest)
{
	double seconds = 0;
	for (double number = first;;) {
		size_t length = 0;
		while (length < rest.size && !is_one_at(rest, length, "0123456789. "))
			length++;
		seconds += number * time_factor(str_head(rest, length));
		rest = str_trim(str_skip(rest, length));
		if (!rest.size)
			return seconds;
		if (!length || !take_number(&rest, &number) || !rest.size)
			return NAN;
	}
}

static struct str without_currency(struct str text)
{
	static const char *const signs[] = {"$", "\u20ac", "\u00a3"};
	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (str_starts_with(text, str_from(signs[i])))
			text = str_trim(str_skip(text, strlen(signs[i])));
	take_suffix(&text, "/hour|/hr|/h");
	take_suffix(&text, "usd|eur|gbp|$|\u20ac|\u00a3");
	return text;
}

bool amount_parse(enum amount_kind kind, struct str text, double *value)
{
	text = str_trim(text);
	if (kind == AMOUNT_MONEY)
		text = without_currency(text);
	if (!take_number(&text, value))
		return false;
	if (kind == AMOUNT_COUNT)
		*value *= count_factor(text);
	else if (kind == AMOUNT_BYTES)
		*value *= one_of(units_parse_size, text, "");
	else if (kind == AMOUNT_BANDWIDTH)
		*value *= bandwidth_factor(text);
	else if (kind == AMOUNT_SECONDS)
		*value = total_seconds(*value, text);
	else if (text.size)
		return false;
	return *value <= AMOUNT_MAX;
}

static struct units_text format_in(double value, struct scale scale, const char *tail)
{
	struct units_text out;
	struct str names = str_from(scale.names), unit = str_cut(&names, '|');
	value /= scale.factor;
	snprintf(out.text, sizeof(out.text),
	         value >= 999.5 && value < 1e9 ? "%.0f%s%.*s%s" : "%.3g%s%.*s%s", value,
	         unit.size ? " " : "", STR_ARG(unit), tail);
	return out;
}

/* In the largest unit of which it has at least `least`. */
static struct units_text format_among(double value, const struct scale *scales, size_t count,
                                      double least, const char *tail)
{
	while (count > 1 && value < least * scales[count - 1].factor)
		count--;
	return format_in(value, scales[count - 1], tail);
}

struct units_text amount_format(enum amount_kind kind, double value)
{
	static const struct scale sizes[] = {{"B", 1},     {"kB", 1e3},  {"MB", 1e6}, {"GB", 1e9},
	                                     {"TB", 1e12}, {"PB", 1e15}, {"EB", 1e18}};
	static const struct scale times[] = {
		{"ms", 1e-3}, {"s", 1}, {"min", 60}, {"h", 3600}, {"days", 86400}};
	if (kind == AMOUNT_BYTES || kind == AMOUNT_BANDWIDTH)
		return format_among(value, sizes, COUNT_OF(sizes), 0.9995,
		                    kind == AMOUNT_BANDWIDTH ? "/s" : "");
	if (kind == AMOUNT_SECONDS)
		return format_among(value, times, COUNT_OF(times), value < 60 ? 1 : 2, "");
	if (kind == AMOUNT_SHARE)
		return format_in(100 * value, counts[0], "%");
	return format_among(value, counts, value < 1e6 ? 1 : COUNT_OF(counts), 1, "");
}
