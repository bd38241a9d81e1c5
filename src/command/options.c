#include "command/options.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/spelling.h"
#include "base/units.h"
#include "command/command.h"

enum {
	shown_size_max = 200, /* of a value that an error repeats */
	help_column = 26,
};

const struct option_spec *options_find(const struct syntax *syntax, struct str name,
                                       const char **nearest)
{
	struct spelling_guess guess = {name};
	for (size_t i = 0; i < syntax->option_count; i++) {
		*nearest = syntax->options[i].name;
		if (spelling_equal(name, str_from(*nearest)))
			return &syntax->options[i];
		spelling_consider(&guess, *nearest);
	}
	*nearest = guess.nearest;
	return NULL;
}

bool option_apply(const struct option_spec *option, void *target, const struct option_value *value,
                  const char *where, struct problem *problem)
{
	if (!value->text.size)
		return problem_set(problem, "%s needs a value", where);
	struct problem cause;
	struct option_value with_terms = *value;
	with_terms.terms = option->terms;
	if (option->parse((char *)target + option->offset, &with_terms, &cause))
		return true;
	return problem_set(problem, "%s cannot be \"%.*s\": %s", where,
	                   STR_ARG(str_head(value->text, shown_size_max)), cause.text);
}

/*
 * "--idle-timeout 5 min" and "--json false" leave a word over. As an operand it would be taken for
 * a folder, and become a drive of the store.
 */
static bool check_leftover(const struct option_spec *option, struct option_value value,
                           const char *word, struct problem *problem)
{
	if (!word || !word[0])
		return true;
	struct str joined = arena_printf(value.arena, "%.*s %s", STR_ARG(value.text), word);
	uint64_t number;
	struct str kind = str_from(option->value_name);
	bool on, takes_unit =
			 str_starts_with(kind, STR("SIZE")) || str_starts_with(kind, STR("TIME"));
	if (str_equal(kind, STR("NAME=VALUE"))) {
		str_cut(&joined, '=');
		takes_unit = true;
	}
	if (takes_unit &&
	    (units_parse_size(joined, &number) || units_parse_duration(joined, &number)))
		return problem_set(problem, "write the unit without a space: --%s %.*s%s",
		                   option->name, STR_ARG(value.text), word);
	if (!option->value_name &&
	    option_switch(&on, &(struct option_value){str_from(word)}, problem))
		return problem_set(problem, "--%s stands alone, or write --%s=%s", option->name,
		                   option->name, word);
	return true;
}

/* Takes the option at argv[*next], and its value. */
static bool take_option(const struct syntax *syntax, char **argv, int *next, void *target,
                        struct arena *arena, uint64_t *given, struct problem *problem)
{
	struct option_value value = {str_from(argv[(*next)++]), arena};
	struct str name = str_cut(&value.text, '=');
	const char *nearest;
	const struct option_spec *option = options_find(syntax, name, &nearest);
	if (!option)
		return problem_set(problem, "unknown option %.*s; the nearest known one is --%s",
		                   STR_ARG(str_head(name, shown_size_max)), nearest);

	if (!value.text.data && !option->value_name)
		value.text = STR("on");
	else if (!value.text.data && argv[*next] && strncmp(argv[*next], "--", 2) != 0)
		value.text = str_from(argv[(*next)++]);
	if (!check_leftover(option, value, argv[*next], problem))
		return false;
	*given |= UINT64_C(1) << (option - syntax->options);
	return option_apply(option, target, &value, arena_printf(arena, "--%s", option->name).data,
	                    problem);
}

bool options_parse(const struct syntax *syntax, int argc, char **argv, void *target,
                   struct arena *arena, struct arguments *arguments, struct problem *problem)
{
	assert(syntax->option_count && syntax->option_count <= options_max && !argv[argc]);
	*arguments = (struct arguments){arena_allocate(arena, (size_t)argc * sizeof(char *))};
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		arguments->help |= !strcmp(argv[i], "--help") || !strcmp(argv[i], "-h");

	bool ended = false;
	for (int next = 1; next < argc && !arguments->help;) {
		const char *word = argv[next];
		/* An editor turns "--" into a dash, which must not become the name of a folder. */
		if (!ended && (!strncmp(word, "\u2013", 3) || !strncmp(word, "\u2014", 3)))
			return problem_set(problem, "%s starts with a typographic dash: type --",
			                   word);
		if (ended || word[0] != '-') {
			arguments->operands[arguments->operand_count++] = argv[next++];
		} else if (!strcmp(word, "--")) {
			ended = true;
			next++;
		} else if (!take_option(syntax, argv, &next, target, arena, &arguments->given,
		                        problem)) {
			return false;
		}
	}
	return true;
}

void options_print_help(const struct syntax *syntax)
{
	printf("Usage: %s\n\n%s\n\nOptions:\n", syntax->usage, syntax->about);
	for (size_t i = 0; i < syntax->option_count; i++) {
		const struct option_spec *option = &syntax->options[i];
		int width = printf("  --%s %s", option->name,
		                   option->value_name ? option->value_name : "");
		printf("%*s%s\n", width < help_column ? help_column - width : 1, "", option->help);
	}
	if (syntax->notes)
		printf("\n%s\n", syntax->notes);
	command_print_example(stdout, syntax->example);
}

bool option_switch(void *field, const struct option_value *value, struct problem *problem)
{
	static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (str_equal_nocase(value->text, str_from(words[i]))) {
			*(bool *)field = i % 2;
			return true;
		}
	}
	return problem_set(problem, "expected on or off");
}

bool option_text(void *field, const struct option_value *value, struct problem *problem)
{
	(void)problem;
	*(const char **)field = arena_copy(value->arena, value->text).data;
	return true;
}

bool option_path(void *field, const struct option_value *value, struct problem *problem)
{
	struct str folder = value->folder, path = value->text;
	if (str_starts_with(path, STR("~"))) {
		folder = str_from(getenv("HOME"));
		if (!folder.size || !str_starts_with(path, STR("~/")))
			return problem_set(problem, "write the folder in place of the ~");
		path = str_skip(path, 2);
	}
	if (folder.size && !str_starts_with(path, STR("/")))
		path = arena_printf(value->arena, "%.*s/%.*s", STR_ARG(folder), STR_ARG(path));
	*(const char **)field = arena_copy(value->arena, path).data;
	return true;
}

void text_list_append(struct text_list *list, struct arena *arena, const char *item)
{
	/* The room is the next power of two, so it is full when the count is one. */
	if (!(list->count & (list->count - 1))) {
		const char **items =
			arena_allocate(arena, max_u64(2 * list->count, 1) * sizeof(*items));
		for (size_t i = 0; i < list->count; i++)
			items[i] = list->items[i];
		list->items = items;
	}
	list->items[list->count++] = item;
}

bool option_texts(void *field, const struct option_value *value, struct problem *problem)
{
	(void)problem;
	text_list_append(field, value->arena, arena_copy(value->arena, value->text).data);
	return true;
}
