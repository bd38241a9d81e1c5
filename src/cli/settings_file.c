/* The config file. Errors never repeat a line that was not understood: it may hold a secret. */
#include <ini.h>

#include "base/spelling.h"
#include "cli/settings.h"
#include "cli/typed.h"

enum {
	shown_size_max = 64
};

struct file_reading {
	const char *path;
	struct str folder;
	struct arena *arena;
	struct settings *settings;
	struct problem *problem;

	struct str rest;
	int line, failed_line;
	int set_on_line[options_max];
};

/* Hands inih a whole line at a time, so that each setting's line number is known. */
static char *next_line(char *out, int room, void *argument)
{
	struct file_reading *reading = argument;
	if (!reading->rest.size || reading->failed_line)
		return NULL;
	struct str line = str_trim(str_cut(&reading->rest, '\n'));
	if (str_equal(line, STR("---"))) /* opens a YAML file */
		line.size = 0;
	assert(line.size < (size_t)room);
	memcpy(out, line.data, line.size);
	out[line.size] = 0;
	reading->line++;
	return out;
}

static bool is_our_section(struct str section)
{
	return !section.size || spelling_equal(section, STR("stoker")) ||
	       spelling_equal(section, STR("serve")) || spelling_equal(section, STR("server"));
}

static bool refuse_name(struct file_reading *reading, const char *place, struct str name,
                        const char *nearest)
{
	struct spelling_guess guess = {name};
	spelling_consider(&guess, "access-key");
	spelling_consider(&guess, "secret-key");
	if (spelling_is_slip(&guess))
		return problem_set(
			reading->problem,
			"%s: the root key is no setting: put it in STOKER_ACCESS_KEY and "
			"STOKER_SECRET_KEY",
			place);
	/* In "password abc==", what inih takes for the name holds the value. */
	name = str_head(name, typed_find(name, " \t"));
	return problem_set(reading->problem,
	                   "%s: unknown setting \"%.*s\"; the nearest known one is \"%s\"", place,
	                   STR_ARG(str_head(name, shown_size_max)), nearest);
}

static bool take_setting(struct file_reading *reading, struct str section, struct str name,
                         struct str text)
{
	struct problem *problem = reading->problem;
	const char *place =
		arena_printf(reading->arena, "%s, line %d", reading->path, reading->line).data;
	if (!is_our_section(section))
		return problem_set(problem, "%s: unknown section [%.*s]; use [serve] or none",
		                   place, STR_ARG(section));
	const char *nearest;
	struct str bare;
	const struct option_spec *option =
		settings_find(typed_unquote(name, &bare) ? bare : name, &nearest);
	if (!option)
		return refuse_name(reading, place, name, nearest);
	if (option->offset == offsetof(struct settings, config))
		return problem_set(problem, "%s: a config file cannot name another", place);

	int *earlier = &reading->set_on_line[option - settings_syntax.options];
	if (*earlier && option->offset != offsetof(struct settings, drives) &&
	    option->offset != offsetof(struct settings, knobs))
		return problem_set(problem, "%s: %s is already set on line %d", place, option->name,
		                   *earlier);
	*earlier = reading->line;
	struct option_value value = {typed_strip_comment(text), reading->arena, reading->folder};
	return settings_apply_text(option, reading->settings, value,
	                           arena_printf(reading->arena, "%s: %s", place, option->name).data,
	                           problem);
}

static int handle_setting(void *argument, const char *section, const char *name, const char *value)
{
	struct file_reading *reading = argument;
	if (!take_setting(reading, str_from(section), str_from(name), str_from(value)))
		reading->failed_line = reading->line;
	return !reading->failed_line;
}

bool settings_parse_file(struct str content, const char *path, struct arena *arena,
                         struct settings *settings, struct problem *problem)
{
	const char *slash = strrchr(path, '/');
	struct str folder = {path, slash ? max_u64((size_t)(slash - path), 1) : 0};
	struct file_reading reading = {path, folder, arena, settings, problem};
	if (content.size > settings_file_size_max)
		return problem_set(problem, "%s is over 1 MiB, too large for a config file", path);
	if (!typed_normalize(content, arena, &reading.rest))
		return problem_set(problem, "%s is not a text file: save it as UTF-8", path);

	/* By default inih cuts a line at 200 bytes, and a value at " ;" even within quotes. */
	ini_use_stack = false;
	ini_allow_realloc = false;
	ini_max_line = ini_initial_alloc = (int)reading.rest.size + 3;
	ini_allow_inline_comments = false;
	ini_stop_on_first_error = true;
	int line = ini_parse_stream(next_line, &reading, handle_setting, &reading);
	if (line && line != reading.failed_line)
		return problem_set(problem, "%s, line %d: expected NAME = VALUE", path, line);
	return !line;
}
