#include "cli/report.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"

enum {
	columns_max = 16,
	column_gap = 2,
};

static void append_plain(struct text *out, struct str name, const json_t *value)
{
	json_int_t number = json_integer_value(value);
	if (json_is_string(value))
		command_append_printable(out, str_from(json_string_value(value)));
	else if (json_is_integer(value) && (str_ends_with(name, STR("bytes")) ||
	                                    str_ends_with(name, STR("bytes_per_second"))))
		text_printf(out, "%s", units_format_size((uint64_t)number).text);
	else if (json_is_integer(value))
		text_printf(out, "%" JSON_INTEGER_FORMAT, number);
	else if (json_is_real(value))
		text_printf(out, "%g", json_real_value(value));
	else if (json_is_boolean(value))
		text_append(out, json_is_true(value) ? STR("yes") : STR("no"));
	else
		text_append(out, STR("-"));
}

static void append_value(struct text *out, const char *name, const json_t *value)
{
	if (!json_array_size(value))
		append_plain(out, str_from(name), value);
	for (size_t i = 0; i < json_array_size(value); i++) {
		text_append(out, i ? STR(" ") : STR(""));
		append_plain(out, str_from(name), json_array_get(value, i));
	}
}

static void append_label(struct text *out, const char *name, bool capitals)
{
	size_t start = out->size;
	command_append_printable(out, str_from(name));
	for (char *at = out->data + start; *at; at++)
		*at = (char)(*at == '_' ? ' ' : capitals ? toupper((unsigned char)*at) : *at);
}

static void pad(struct text *line, size_t size)
{
	while (line->size < size)
		text_append_char(line, ' ');
}

static void flush_line(struct text *line)
{
	puts(text_str(line).data);
	text_free(line);
}

static bool is_block(const json_t *value)
{
	return json_is_object(value) || json_is_object(json_array_get(value, 0));
}

static void print_members(json_t *object)
{
	const char *name;
	json_t *value;
	size_t width = 0;
	json_object_foreach(object, name, value)
	{
		width = is_block(value) ? width : max_u64(width, strlen(name));
	}
	json_object_foreach(object, name, value)
	{
		if (is_block(value))
			continue;
		struct text line = {0};
		append_label(&line, name, false);
		pad(&line, width + column_gap);
		append_value(&line, name, value);
		flush_line(&line);
	}
}

void report_object(json_t *object)
{
	print_members(object);
	const char *name;
	json_t *value;
	json_object_foreach(object, name, value)
	{
		if (!is_block(value))
			continue;
		struct text line = {0};
		text_append_char(&line, '\n');
		append_label(&line, name, false);
		text_append_char(&line, ':');
		flush_line(&line);
		if (json_is_object(value))
			print_members(value);
		else
			report_table(value);
	}
}

struct table {
	const char *names[columns_max];
	size_t widths[columns_max];
	size_t count;
};

static void measure_cell(struct table *table, const char *name, const json_t *value)
{
	size_t column = 0;
	while (column < table->count && strcmp(table->names[column], name) != 0)
		column++;
	if (column == columns_max)
		return;
	table->count += column == table->count;
	table->names[column] = name;
	struct text cell = {0};
	append_value(&cell, name, value);
	table->widths[column] = max_u64(table->widths[column], max_u64(cell.size, strlen(name)));
	text_free(&cell);
}

/* The heading, if `row` is NULL. */
static void print_row(const struct table *table, const json_t *row)
{
	struct text line = {0};
	size_t start = 0;
	for (size_t i = 0; i < table->count; start += table->widths[i++] + column_gap) {
		pad(&line, start);
		if (row)
			append_value(&line, table->names[i], json_object_get(row, table->names[i]));
		else
			append_label(&line, table->names[i], true);
	}
	flush_line(&line);
}

void report_table(json_t *rows)
{
	struct table table = {0};
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const char *name;
		json_t *row = json_array_get(rows, i), *value;
		json_object_foreach(row, name, value)
		{
			measure_cell(&table, name, value);
		}
	}
	print_row(&table, NULL);
	for (size_t i = 0; i < json_array_size(rows); i++)
		print_row(&table, json_array_get(rows, i));
}
