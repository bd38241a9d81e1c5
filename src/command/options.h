/* A command's options as a table, which drives its parsing, its help and its errors. */
#pragma once

#include "base/arena.h"
#include "base/status.h"

enum {
	options_max = 64
};

struct option_value {
	struct str text;
	struct arena *arena;
	struct str folder; /* what a relative path starts from; empty for the working folder */
	const void *terms; /* of the option, set by option_apply */
};

/* Stores the value in `field`, or says what was expected: "expected a size such as 4GiB". */
typedef bool option_parser(void *field, const struct option_value *value, struct problem *problem);

struct option_spec {
	const char *name;
	const char *value_name; /* NULL for a switch */
	const char *help;
	option_parser *parse;
	size_t offset;     /* of the field in the command's struct */
	const void *terms; /* for a parser that several options share, such as a range; or NULL */
};

struct syntax {
	const char *usage; /* "stoker key delete NAME" */
	const char *about;
	const struct option_spec *options;
	size_t option_count;
	const char *notes;   /* follows the options in the help, or NULL */
	const char *example; /* ends the help: one or more lines for a shell */
};

struct arguments {
	const char **operands;
	size_t operand_count;
	uint64_t given; /* a bit for each row of the table */
	bool help;      /* if set, the rest was not parsed */
};

/* Options and operands may come in any order, and "--" ends the options. */
bool options_parse(const struct syntax *syntax, int argc, char **argv, void *target,
                   struct arena *arena, struct arguments *arguments, struct problem *problem);

void options_print_help(const struct syntax *syntax);

/* Whatever its case, dashes and underscores. NULL if there is none; `nearest` is always set. */
const struct option_spec *options_find(const struct syntax *syntax, struct str name,
                                       const char **nearest);

/* `where` opens the error: "--memory", "STOKER_MEMORY" or "stoker.ini:3: memory". */
bool option_apply(const struct option_spec *option, void *target, const struct option_value *value,
                  const char *where, struct problem *problem);

struct text_list {
	const char **items;
	size_t count;
};

void text_list_append(struct text_list *list, struct arena *arena, const char *item);

option_parser option_switch; /* bool */
option_parser option_text;   /* const char * */
option_parser option_path;   /* const char *, with "~/" expanded */
option_parser option_texts;  /* struct text_list, one item each time it is given */
