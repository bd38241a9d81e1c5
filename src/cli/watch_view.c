#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "cli/watch.h"

enum {
	name_width = 16,
	bar_width = 20,
	cause_width = 40,
	cells_in_row = 5,
};

struct cell {
	char text[48];
};

static const char *text_in(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));
	return text ? text : "";
}

static double real_in(const json_t *object, const char *name)
{
	return json_number_value(json_object_get(object, name));
}

static struct cell size_in(const json_t *object, const char *name)
{
	struct cell cell;
	snprintf(cell.text, sizeof(cell.text), "%s%s",
	         units_format_size(remote_number(object, name)).text,
	         str_ends_with(str_from(name), STR("_per_second")) ? "/s" : "");
	return cell;
}

static struct cell share_in(const json_t *object, const char *name)
{
	struct cell cell = {"-"};
	if (json_is_number(json_object_get(object, name)))
		snprintf(cell.text, sizeof(cell.text), "%.0f%%", 100 * real_in(object, name));
	return cell;
}

static struct cell requests_of(const json_t *load)
{
	struct cell cell;
	double rate = real_in(load, "requests_per_second");
	snprintf(cell.text, sizeof(cell.text), rate < 10 ? "%.2g" : "%.0f", rate);
	return cell;
}

static struct cell p99_of(const json_t *load)
{
	struct cell cell = {"-"};
	uint64_t p99_us = remote_number(load, "p99_us");
	if (p99_us)
		snprintf(cell.text, sizeof(cell.text), "%s",
		         units_format_duration(1000 * p99_us).text);
	return cell;
}

static struct cell main_cause_of(const json_t *load)
{
	struct cell cell = {"-"};
	json_t *causes = json_object_get(load, "causes"), *share;
	const char *cause;
	double most = 0;
	json_object_foreach(causes, cause, share)
	{
		if (json_number_value(share) <= most)
			continue;
		most = json_number_value(share);
		snprintf(cell.text, sizeof(cell.text), "%s %.0f%%", cause, 100 * most);
	}
	return cell;
}

static struct cell bar_of(double share)
{
	struct cell cell = {0};
	for (int i = 0; i < bar_width; i++)
		cell.text[i] = i + 0.5 < share * bar_width ? '#' : '.';
	return cell;
}

/* A column that does not fit is left out, as half a figure would mislead. */
static void draw_row(struct screen *screen, bool bold, const char *name, const struct cell *cells)
{
	static const int widths[cells_in_row] = {13, 13, 9, 9, 16};
	struct text row = {0};
	bool is_cut = strlen(name) > name_width;
	text_printf(&row, "%-*.*s%s", name_width - is_cut, name_width - is_cut, name,
	            is_cut ? "~" : "");
	for (size_t i = 0; i < cells_in_row && row.size + (size_t)widths[i] <= screen->width; i++)
		text_printf(&row, "%*s", widths[i], cells[i].text);
	screen_line(screen, bold, "%s", row.data);
	text_free(&row);
}

static void draw_gap(struct screen *screen)
{
	screen_line(screen, false, "%s", "");
}

static void draw_heading(struct screen *screen, const char *name)
{
	draw_gap(screen);
	draw_row(screen, true, name,
	         (struct cell[]){{"READ"}, {"WRITTEN"}, {"REQ/S"}, {"P99"}, {"MAIN CAUSE"}});
}

static void draw_load(struct screen *screen, const char *name, const json_t *load)
{
	draw_row(screen, false, name,
	         (struct cell[]){size_in(load, "read_bytes_per_second"),
	                         size_in(load, "written_bytes_per_second"), requests_of(load),
	                         p99_of(load), main_cause_of(load)});
}

static void draw_stall(struct screen *screen, const json_t *all)
{
	json_t *causes = json_object_get(all, "causes"), *share;
	const char *cause;
	struct text line = {0};
	draw_gap(screen);
	screen_line(screen, true, "STALL of %.2f requests under way", real_in(all, "under_way"));
	size_t count = 0, in_line = screen->width >= 2 * cause_width ? 2 : 1;
	json_object_foreach(causes, cause, share)
	{
		text_printf(&line, "%-9s %4s %s     ", cause, share_in(causes, cause).text,
		            bar_of(json_number_value(share)).text);
		if (++count % in_line == 0 || count == json_object_size(causes)) {
			screen_line(screen, false, "%s", line.data);
			line.size = 0;
		}
	}
	text_free(&line);
}

static void draw_tiers(struct screen *screen, const json_t *tiers, const json_t *hits)
{
	double fill = real_in(tiers, "used_bytes") / fmax(real_in(tiers, "capacity_bytes"), 1);
	draw_gap(screen);
	screen_line(screen, true, "TIERS");
	screen_line(screen, false, "drives    %3.0f%% %s %s of %s", 100 * fill, bar_of(fill).text,
	            size_in(tiers, "used_bytes").text, size_in(tiers, "capacity_bytes").text);
	screen_line(screen, false, "backlog   %s, draining %s, fetching %s",
	            size_in(tiers, "dirty_bytes").text,
	            size_in(tiers, "drained_bytes_per_second").text,
	            size_in(tiers, "fetched_bytes_per_second").text);
	screen_line(screen, false, "hits      RAM %s, backed buckets %s, cache buckets %s",
	            share_in(hits, "ram").text, share_in(hits, "backed_buckets").text,
	            share_in(hits, "cache_buckets").text);
}

static void draw_tenants(struct screen *screen, const json_t *tenants)
{
	size_t count = json_array_size(tenants);
	if (count)
		draw_heading(screen, "TENANT");
	for (size_t i = 0; i < count; i++) {
		const json_t *tenant = json_array_get(tenants, i);
		if (screen->lines + 1 == screen->height && i + 1 < count)
			screen_line(screen, false, "and %zu more", count - i);
		draw_load(screen, text_in(tenant, "name"), tenant);
	}
}

static void draw_wrapped(struct screen *screen, struct str text)
{
	while (text.size) {
		const char *space =
			text.size > screen->width ? memrchr(text.data, ' ', screen->width) : NULL;
		struct str line = space ? str_head(text, (size_t)(space + 1 - text.data)) : text;
		screen_line(screen, false, "%.*s", STR_ARG(line));
		text = str_skip(text, line.size);
	}
}

static void draw_figures(struct screen *screen, json_t *reading)
{
	const char *name;
	json_t *load;
	draw_wrapped(screen, str_from(text_in(reading, "summary")));
	draw_heading(screen, "CLASS");
	json_object_foreach(json_object_get(reading, "classes"), name, load)
		draw_load(screen, name, load);
	draw_stall(screen, json_object_get(reading, "all"));
	draw_tiers(screen, json_object_get(reading, "tiers"),
	           json_object_get(reading, "hit_rates"));
	draw_tenants(screen, json_object_get(reading, "tenants"));
}

void watch_draw(struct screen *screen, const char *endpoint, json_t *reading)
{
	struct str time = str_head(str_skip(str_from(text_in(reading, "time")), 11), 8);
	screen_begin(screen);
	screen_line(screen, true, "%.*s UTC  %s  (q quits)", STR_ARG(time), endpoint);
	if (json_object_get(reading, "error")) {
		screen_line(screen, true, "Not live; trying again.");
		draw_wrapped(screen, str_from(text_in(reading, "error")));
	} else {
		draw_figures(screen, reading);
	}
	screen_end(screen);
}

static void append_figures(struct text *line, json_t *reading)
{
	const char *name;
	json_t *load, *all = json_object_get(reading, "all");
	text_printf(line, "%s; read %s, written %s, %s requests/s; p99",
	            text_in(reading, "verdict"), size_in(all, "read_bytes_per_second").text,
	            size_in(all, "written_bytes_per_second").text, requests_of(all).text);
	json_object_foreach(json_object_get(reading, "classes"), name, load)
		text_printf(line, " %s %s", name, p99_of(load).text);
	text_printf(line, "; main cause %s; backlog %s", main_cause_of(all).text,
	            size_in(json_object_get(reading, "tiers"), "dirty_bytes").text);
}

void watch_print_line(json_t *reading)
{
	struct text line = {0}, printable = {0};
	text_printf(&line, "%s ", text_in(reading, "time"));
	if (json_object_get(reading, "error"))
		text_printf(&line, "not live: %s", text_in(reading, "error"));
	else
		append_figures(&line, reading);
	command_append_printable(&printable, text_str(&line));
	puts(printable.data);
	text_free(&line);
	text_free(&printable);
}
