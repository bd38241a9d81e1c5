/* Real amounts, for arithmetic that need not be exact. Sizes and times take the units of units.h.
 */
#pragma once

#include "base/units.h"

#define AMOUNT_MAX 1e21

enum amount_kind {
	AMOUNT_COUNT,     /* "70B", "70e9", "1.5 trillion", "2,000", "2k/s" */
	AMOUNT_BYTES,     /* "500 kB", "1.4e12" */
	AMOUNT_BANDWIDTH, /* "10GB/s"; in bits "80Gbit/s", "80Gb/s" and "80gbps" */
	AMOUNT_SECONDS,   /* "30m", "0.5h", "1h 30min" */
	AMOUNT_MONEY,     /* "2.50", "$2.50/h" */
	AMOUNT_SHARE,     /* shown as "5%" */
};

/* From 0 to AMOUNT_MAX, in bytes and seconds. A comma must be followed by three digits. */
bool amount_parse(enum amount_kind kind, struct str text, double *value);

/* To about three digits, in powers of 1,000: "980 GB", "30 min", "70 billion". */
struct units_text amount_format(enum amount_kind kind, double value);
