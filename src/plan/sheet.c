#include "plan/sheet.h"

#include <stdarg.h>

#define EXACT_MAX 9007199254740992.0 /* 2^53 */

double sheet_add(struct sheet *sheet, struct figure figure, const char *arithmetic, ...)
{
	if (!isfinite(figure.value))
		return NAN;
	bool whole = figure.value < EXACT_MAX && figure.value == floor(figure.value);
	json_object_set_new(sheet->figures, figure.name,
	                    whole ? json_integer((json_int_t)figure.value)
	                          : json_real(figure.value));
	va_list arguments;
	va_start(arguments, arithmetic);
	json_array_append_new(sheet->lines,
	                      json_pack("{ss ss ss ss so}", "name", figure.name, "section",
	                                sheet->section, "label", figure.label, "shown",
	                                amount_format(figure.kind, figure.value).text, "arithmetic",
	                                json_vsprintf(arithmetic, arguments)));
	va_end(arguments);
	return figure.value;
}
