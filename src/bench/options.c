#include "bench/options.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/units.h"
#include "bench/option_table.h"

enum {
	prefix_size_max = 512
};

static void *field_of(struct bench_options *options, const struct option *option)
{
	return (char *)options + option->offset;
}

static bool parse_choice(const struct choice *choices, struct str text, uint64_t *value)
{
	for (; choices->name; choices++)
		if (str_equal_nocase(str_trim(text), str_from(choices->name))) {
			*value |= choices->value;
			return true;
		}
	return false;
}

static bool parse_fraction(const char *text, uint64_t *value)
{
	char *end;
	double number = strtod(text, &end);
	end += strspn(end, " ");
	if (*end == '/') {
		number /= strtod(end + 1, &end);
	} else if (*end == '%') {
		number /= 100;
		end++;
	}
	if (str_trim(str_from(end)).size || !(number >= 0 && number < 1e9))
		return false;
	*value = (uint64_t)llround(number * scale_one);
	return true;
}

static bool parse_number(const struct option *option, const char *text, uint64_t *value)
{
	struct str rest = str_from(text);
	*value = 0;
	switch (option->kind) {
	case KIND_COUNT:
		return units_parse_count(rest, value);
	case KIND_SIZE:
		return units_parse_size(rest, value);
	case KIND_DURATION:
		return units_parse_duration(rest, value);
	case KIND_FRACTION:
		return parse_fraction(text, value);
	case KIND_CHOICE:
		return parse_choice(option->choices, rest, value);
	default:
		while (rest.data)
			if (!parse_choice(option->choices, str_cut(&rest, ','), value))
				return false;
		return true;
	}
}

static bool in_range(const struct option *option, uint64_t value)
{
	return !option->most || (value >= option->least && value <= option->most);
}

static bool refuse_value(const struct option *option, const char *text, struct problem *problem)
{
	struct text wanted = {0};
	if (option->kind == KIND_COUNT)
		text_printf(&wanted, "a number from %" PRIu64 " to %" PRIu64, option->least,
		            option->most);
	else if (option->kind == KIND_SIZE)
		text_printf(&wanted, "a size from %s to %s", units_format_size(option->least).text,
		            units_format_size(option->most).text);
	else if (option->kind == KIND_DURATION)
		text_printf(&wanted, "a time such as 500ms or 30s, of at most a week");
	else if (option->kind == KIND_FRACTION)
		text_printf(&wanted,
		            "a fraction such as 0.02, 2%% or 1/50, above 0 and at most 100");
	for (const struct choice *choice = option->choices; choice && choice->name; choice++)
		text_printf(&wanted, "%s%s",
		            !wanted.size     ? ""
		            : choice[1].name ? ", "
		                             : " or ",
		            choice->name);
	problem_set(problem, "--%s takes %s, not '%s'", option->name, wanted.data, text);
	text_free(&wanted);
	return false;
}

static bool apply(struct bench_options *options, const struct option *option, const char *text,
                  struct problem *problem)
{
	void *field = field_of(options, option);
	if (option->kind == KIND_SWITCH) {
		*(bool *)field = true;
		return !text || problem_set(problem, "--%s takes no value", option->name);
	}
	if (!text || !*text)
		return problem_set(problem, "--%s needs a value", option->name);
	if (option->kind == KIND_TEXT) {
		*(const char **)field = text;
		return true;
	}
	return (parse_number(option, text, field) && in_range(option, *(uint64_t *)field)) ||
	       refuse_value(option, text, problem);
}

static const struct option *find_option(uint64_t workload, struct str name)
{
	for (const struct option *option = option_table; option->name; option++)
		if ((option->workloads == every_workload || option->workloads == workload) &&
		    str_equal(name, str_from(option->name)))
			return option;
	return NULL;
}

static uint64_t find_workload(const char *word)
{
	for (unsigned i = 0; workload_texts[i].name; i++)
		if (str_equal_nocase(str_trim(str_from(word)), str_from(workload_texts[i].name)))
			return UINT64_C(1) << i;
	return 0;
}

static bool is_shape(const struct option *option)
{
	return option->offset - AT(shape) < sizeof(uint64_t[shape_field_count]);
}

static bool is_plain_name(const char *name)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.=/";
	return strlen(name) <= prefix_size_max && !name[strspn(name, plain)] && name[0] != '/' &&
	       name[0] != '.' && !strstr(name, "//") && !strstr(name, "/.");
}

static bool check_together(const struct bench_options *options, struct problem *problem)
{
	if (strchr(options->bucket, '/') || !is_plain_name(options->bucket))
		return problem_set(problem, "--bucket takes a bucket's name alone, not '%s'",
		                   options->bucket);
	if (options->prefix && !is_plain_name(options->prefix))
		return problem_set(problem,
		                   "--prefix takes a path of letters, digits and - _ . =, not '%s'",
		                   options->prefix);
	if (options->shape[SHAPE_SCALE] && options->shape[SHAPE_OBJECT_SIZE])
		return problem_set(problem, "give --scale or --object-size, not both");
	if (options->keep && options->phases & PHASE_CLEAN)
		return problem_set(problem, "give --keep or the phase clean, not both");
	if (!options->profiles[0] != !options->profiles[1])
		return problem_set(problem, "give both --favoured-profile and --other-profile");
	if (options->replicas * options->streams > threads_max)
		return problem_set(problem, "--replicas times --streams is at most %d",
		                   threads_max);
	if (options->workload == WORKLOAD_SMALL && options->rate && options->batch)
		return problem_set(problem, "give --rate or --batch, not both");
	if (options->append && !(options->phases & PHASE_WRITE))
		return problem_set(problem, "--append needs the phase put");
	if (!options->prefix && (options->append || !(options->phases & PHASE_WRITE)))
		return problem_set(problem, "this needs the --prefix of a run made with --keep");
	return true;
}

static void settle_isolation(struct bench_options *options)
{
	if (!options->read_size)
		options->read_size = options->mode == MODE_WEIGHTS ? MIB : 64 * KIB;
	if (!options->duration_ms)
		options->duration_ms = 5000;
	if (!options->flags.profile)
		options->flags.profile = options->profiles[1];
}

bool bench_options_parse(int argc, char **argv, struct bench_options *options,
                         struct problem *problem)
{
	*options = (struct bench_options){.bucket = "stoker-bench"};
	for (int i = 1; i < argc && !options->help; i++) {
		const char *word = strcmp(argv[i], "-h") ? argv[i] : "--help";
		if (word[0] != '-') {
			if (options->workload)
				return problem_set(problem, "unexpected argument '%s'", word);
			if (!(options->workload = find_workload(word)))
				return problem_set(problem, "there is no workload '%s'", word);
			continue;
		}
		struct str value = str_from(word), name = str_cut(&value, '=');
		const struct option *option =
			word[1] == '-' ? find_option(options->workload, str_skip(name, 2)) : NULL;
		if (!option)
			return problem_set(problem, "unknown option '%.*s'%s", STR_ARG(name),
			                   options->workload ? "" : ": name the workload first");
		if (!value.data && option->argument && i + 1 < argc &&
		    strncmp(argv[i + 1], "--", 2))
			value.data = argv[++i];
		if (!apply(options, option, value.data, problem))
			return false;
	}
	if (options->help)
		return true;
	if (!options->workload)
		return problem_set(
			problem,
			"name a workload: checkpoint, small, isolation, train, weights or kv");
	for (const struct option *option = option_table; option->name; option++) {
		uint64_t *field = option->usual ? field_of(options, option) : NULL;
		if (field && !*field && !is_shape(option) && option->workloads & options->workload)
			*field = option->usual;
	}
	if (options->workload == WORKLOAD_ISOLATION)
		settle_isolation(options);
	return check_together(options, problem);
}

static const struct option *shape_option(enum shape_field field)
{
	const struct option *option = option_table;
	while (option->offset != AT(shape) + field * sizeof(uint64_t))
		option++;
	return option;
}

const char *shape_field_name(enum shape_field field)
{
	return shape_option(field)->name;
}

bool shape_settle(struct bench_options *options, const uint64_t *kept, struct problem *problem)
{
	for (enum shape_field field = 0; field < shape_field_count; field++) {
		const struct option *option = shape_option(field);
		uint64_t *value = &options->shape[field];
		if (kept && kept[field] != option->usual && !in_range(option, kept[field]))
			return problem_set(problem, "the kept run's %s is out of range",
			                   option->name);
		if (!kept || (options->append && field == SHAPE_COUNT))
			*value = *value ? *value : option->usual;
		else if (*value && *value != kept[field])
			return problem_set(problem,
			                   "--%s differs from the kept run's: leave it out",
			                   option->name);
		else
			*value = kept[field];
	}
	return true;
}

const char *workload_name(uint64_t workload)
{
	return workload_texts[__builtin_ctzll(workload)].name;
}

void bench_options_print_help(FILE *out, uint64_t workload)
{
	fprintf(out, "usage: stoker bench %s [OPTION]...\n\n",
	        workload ? workload_name(workload) : "WORKLOAD");
	for (unsigned i = 0; workload_texts[i].name; i++)
		if (!workload || workload >> i & 1)
			fprintf(out, "%s %s.\n", workload_texts[i].name, workload_texts[i].summary);
	fputs("Any S3 server will do. Every byte read is verified, and the objects are deleted at "
	      "the end.\n",
	      out);
	unsigned group = 0;
	for (const struct option *option = option_table; option->name; option++) {
		if (workload && !(option->workloads & workload))
			continue;
		if (group != option->workloads)
			fprintf(out, "\nFor %s:\n",
			        option->workloads == every_workload
			                ? "every workload"
			                : workload_name(option->workloads));
		group = option->workloads;
		int width = fprintf(out, "  --%s %s", option->name,
		                    option->argument ? option->argument : "");
		fprintf(out, "%*s%s\n", 27 - width, "", option->help);
	}
	const struct workload_text *text =
		&workload_texts[workload ? __builtin_ctzll(workload) : 0];
	fprintf(out, "\nExample:\n  stoker bench %s %s\n", text->name, text->example);
}
