/*
 * The forms of date in HTTP and S3. Times are in UTC, from 1970 to the end of 9999; a date beyond
 * either end reads as that end.
 */
#pragma once

#include "base/str.h"

struct date_text {
	char text[32];
};

struct date_text date_format_http(uint64_t time_ms);    /* Sun, 06 Nov 1994 08:49:37 GMT */
struct date_text date_format_iso(uint64_t time_ms);     /* 1994-11-06T08:49:37.000Z */
struct date_text date_format_compact(uint64_t time_ms); /* 19941106T084937Z */

bool date_parse_http(struct str text, uint64_t *time_ms); /* the three forms of RFC 9110 */
bool date_parse_iso(struct str text, uint64_t *time_ms);
bool date_parse_compact(struct str text, uint64_t *time_ms);
