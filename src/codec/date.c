/* The C library's conversions take a process-wide lock, and its parser follows the locale. */
#include "codec/date.h"

enum {
	day_ms = 24 * 3600 * 1000,
	epoch_year = 1970,
	epoch_weekday = 4,
};

#define TIME_MAX_MS UINT64_C(253402300799999) /* the end of the year 9999 */

static const char *const weekdays[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                       "Thursday", "Friday", "Saturday"};
static const char *const months[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

struct date {
	int year, month, day; /* month and day count from 1 */
	int hour, minute, second, millisecond;
	int weekday;
	int zone_minutes; /* ahead of UTC */
};

static int month_days(int year, int month)
{
	static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
	bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
	return days[month - 1] + (month == 2 && leap);
}

static int leap_years_before(int year)
{
	return (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
}

static int days_before_year(int year)
{
	return 365 * (year - epoch_year) + leap_years_before(year) - leap_years_before(epoch_year);
}

static struct date date_from_time(uint64_t time_ms)
{
	time_ms = min_u64(time_ms, TIME_MAX_MS);
	int days = (int)(time_ms / day_ms), of_day_ms = (int)(time_ms % day_ms);
	struct date date = {
		.year = epoch_year + days / 365,
		.month = 1,
		.hour = of_day_ms / 3600000,
		.minute = of_day_ms / 60000 % 60,
		.second = of_day_ms / 1000 % 60,
		.millisecond = of_day_ms % 1000,
		.weekday = (days + epoch_weekday) % 7,
	};
	while (days_before_year(date.year) > days)
		date.year--;
	days -= days_before_year(date.year);
	for (; days >= month_days(date.year, date.month); date.month++)
		days -= month_days(date.year, date.month);
	date.day = days + 1;
	return date;
}

static bool date_to_time(const struct date *date, uint64_t *time_ms)
{
	if (date->month < 1 || date->month > 12 || date->day < 1 ||
	    date->day > month_days(date->year, date->month) || date->hour > 23 ||
	    date->minute > 59 || date->second > 60)
		return false;
	int64_t days = days_before_year(date->year) + date->day - 1;
	for (int month = 1; month < date->month; month++)
		days += month_days(date->year, month);
	int64_t minutes = (days * 24 + date->hour) * 60 + date->minute - date->zone_minutes;
	int64_t since_ms = (minutes * 60 + date->second) * 1000 + date->millisecond;
	*time_ms = since_ms < 0 ? 0 : min_u64((uint64_t)since_ms, TIME_MAX_MS);
	return true;
}

static void put_digits(char *out, int value, int width)
{
	for (; width > 0; value /= 10)
		out[--width] = (char)('0' + value % 10);
}

static void put_clock(char *out, const struct date *date, size_t spacing)
{
	put_digits(out, date->hour, 2);
	put_digits(out + spacing, date->minute, 2);
	put_digits(out + 2 * spacing, date->second, 2);
}

struct date_text date_format_http(uint64_t time_ms)
{
	struct date date = date_from_time(time_ms);
	struct date_text out = {"www, DD mmm YYYY hh:mm:ss GMT"};
	memcpy(out.text, weekdays[date.weekday], 3);
	put_digits(out.text + 5, date.day, 2);
	memcpy(out.text + 8, months[date.month - 1], 3);
	put_digits(out.text + 12, date.year, 4);
	put_clock(out.text + 17, &date, 3);
	return out;
}

struct date_text date_format_iso(uint64_t time_ms)
{
	struct date date = date_from_time(time_ms);
	struct date_text out = {"YYYY-MM-DDThh:mm:ss.fffZ"};
	put_digits(out.text, date.year, 4);
	put_digits(out.text + 5, date.month, 2);
	put_digits(out.text + 8, date.day, 2);
	put_clock(out.text + 11, &date, 3);
	put_digits(out.text + 20, date.millisecond, 3);
	return out;
}

struct date_text date_format_compact(uint64_t time_ms)
{
	struct date date = date_from_time(time_ms);
	struct date_text out = {"YYYYMMDDThhmmssZ"};
	put_digits(out.text, date.year, 4);
	put_digits(out.text + 4, date.month, 2);
	put_digits(out.text + 6, date.day, 2);
	put_clock(out.text + 9, &date, 2);
	return out;
}

static bool take(struct str *rest, struct str word)
{
	if (!str_equal_nocase(str_head(*rest, word.size), word))
		return false;
	*rest = str_skip(*rest, word.size);
	return true;
}

static bool take_digits(struct str *rest, size_t width, int *value)
{
	uint64_t number;
	if (rest->size < width || !str_to_u64(str_head(*rest, width), &number))
		return false;
	*rest = str_skip(*rest, width);
	*value = (int)number;
	return true;
}

static bool take_weekday(struct str *rest)
{
	for (size_t i = 0; i < COUNT_OF(weekdays); i++)
		if (take(rest, str_from(weekdays[i])) || take(rest, (struct str){weekdays[i], 3}))
			return true;
	return false;
}

static bool take_day(struct str *rest, struct date *date)
{
	take(rest, STR(" "));
	return take_digits(rest, 2, &date->day) || take_digits(rest, 1, &date->day);
}

static bool take_month(struct str *rest, struct date *date)
{
	for (date->month = 1; date->month <= 12; date->month++)
		if (take(rest, str_from(months[date->month - 1])))
			return true;
	return false;
}

static bool take_year(struct str *rest, struct date *date)
{
	if (take_digits(rest, 4, &date->year))
		return true;
	if (!take_digits(rest, 2, &date->year))
		return false;
	date->year += date->year < epoch_year % 100 ? 2000 : 1900;
	return true;
}

static bool take_clock(struct str *rest, struct str separator, struct date *date)
{
	return take_digits(rest, 2, &date->hour) && take(rest, separator) &&
	       take_digits(rest, 2, &date->minute) && take(rest, separator) &&
	       take_digits(rest, 2, &date->second);
}

static bool take_fraction(struct str *rest, struct date *date)
{
	if (!take(rest, STR(".")))
		return true;
	size_t size_before = rest->size;
	for (int digit, worth_ms = 100; take_digits(rest, 1, &digit); worth_ms /= 10)
		date->millisecond += digit * worth_ms;
	return rest->size < size_before;
}

/* Python's libraries write -0000 or +00:00 where the standards ask for GMT or Z. */
static bool take_zone(struct str *rest, struct date *date)
{
	if (take(rest, STR("GMT")) || take(rest, STR("UTC")) || take(rest, STR("Z")))
		return true;
	bool behind = take(rest, STR("-"));
	int hours, minutes;
	if ((!behind && !take(rest, STR("+"))) || !take_digits(rest, 2, &hours))
		return false;
	take(rest, STR(":"));
	if (!take_digits(rest, 2, &minutes))
		return false;
	date->zone_minutes = (behind ? -1 : 1) * (hours * 60 + minutes);
	return hours < 24 && minutes < 60;
}

/* ", 06 Nov 1994 08:49:37 GMT" or ", 06-Nov-94 08:49:37 GMT", after the comma. */
static bool take_mail_form(struct str *rest, struct date *date)
{
	if (!take_day(rest, date))
		return false;
	struct str separator = str_starts_with(*rest, STR("-")) ? STR("-") : STR(" ");
	return take(rest, separator) && take_month(rest, date) && take(rest, separator) &&
	       take_year(rest, date) && take(rest, STR(" ")) && take_clock(rest, STR(":"), date) &&
	       take(rest, STR(" ")) && take_zone(rest, date);
}

/* " Nov  6 08:49:37 1994" */
static bool take_asctime_form(struct str *rest, struct date *date)
{
	return take(rest, STR(" ")) && take_month(rest, date) && take(rest, STR(" ")) &&
	       take_day(rest, date) && take(rest, STR(" ")) && take_clock(rest, STR(":"), date) &&
	       take(rest, STR(" ")) && take_digits(rest, 4, &date->year);
}

static bool take_numeric_day(struct str *rest, struct str separator, struct date *date)
{
	return take_digits(rest, 4, &date->year) && take(rest, separator) &&
	       take_digits(rest, 2, &date->month) && take(rest, separator) &&
	       take_digits(rest, 2, &date->day) && take(rest, STR("T"));
}

bool date_parse_http(struct str text, uint64_t *time_ms)
{
	struct date date = {0};
	text = str_trim(text);
	return take_weekday(&text) &&
	       (take(&text, STR(",")) ? take_mail_form(&text, &date)
	                              : take_asctime_form(&text, &date)) &&
	       !text.size && date_to_time(&date, time_ms);
}

bool date_parse_iso(struct str text, uint64_t *time_ms)
{
	struct date date = {0};
	text = str_trim(text);
	return take_numeric_day(&text, STR("-"), &date) && take_clock(&text, STR(":"), &date) &&
	       take_fraction(&text, &date) && take_zone(&text, &date) && !text.size &&
	       date_to_time(&date, time_ms);
}

bool date_parse_compact(struct str text, uint64_t *time_ms)
{
	struct date date = {0};
	return take_numeric_day(&text, STR(""), &date) && take_clock(&text, STR(""), &date) &&
	       str_equal(text, STR("Z")) && date_to_time(&date, time_ms);
}
