/* The figures of a plan, each with the arithmetic that gave it. */
#pragma once

#include <math.h>

#include "plan/plan.h"

/* For a format's %s. Each lasts until the end of its statement. */
#define AS_COUNT(value) amount_format(AMOUNT_COUNT, value).text
#define AS_BYTES(value) amount_format(AMOUNT_BYTES, value).text
#define AS_RATE(value) amount_format(AMOUNT_BANDWIDTH, value).text
#define AS_TIME(value) amount_format(AMOUNT_SECONDS, value).text
#define AS_SHARE(value) amount_format(AMOUNT_SHARE, value).text

struct sheet {
	json_t *figures, *lines;
	const char *section;
};

struct figure {
	const char *name, *label;
	enum amount_kind kind;
	double value;
};

/* Leaves out a figure that is NAN. Returns its value. */
double sheet_add(struct sheet *sheet, struct figure figure, const char *arithmetic, ...)
	PRINTF_LIKE(3, 4);

static inline double known_or(double value, double otherwise)
{
	return isnan(value) ? otherwise : value;
}

/* NAN only if both are. */
static inline double sum_known(double a, double b)
{
	return isnan(a) ? b : a + known_or(b, 0);
}

/* What the advice rests on. A load is a share of the storage system's time. */
struct demand {
	double save_seconds, save_allowed, burst_rate, sustained_rate;
	double read_rate; /* of training and serving */
	double write_load, training_load, serving_load, burst_load;
	double peak_bytes, hot_bytes;
	bool serves, lacks_kv_shape;
};

json_t *plan_advise(const struct plan_inputs *inputs, const struct demand *demand);
