#include "bench/options.h"

#include "bench/option_table.h"
#include "bench/option_values.h"

enum {
	prefix_size_max = 512
};

static bool is_shape(const struct option_spec *option)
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

static void fill_usual(const struct syntax *syntax, struct bench_options *options)
{
	for (size_t i = 0; i < syntax->option_count; i++) {
		const struct option_spec *option = &syntax->options[i];
		const struct number_terms *terms = option->terms;
		if (!terms || is_shape(option))
			continue;
		uint64_t *field = (uint64_t *)((char *)options + option->offset);
		*field = *field ? *field : terms->usual;
	}
}

bool bench_options_parse(int argc, char **argv, struct arena *arena, struct bench_options *options,
                         struct problem *problem)
{
	unsigned index = 0;
	while (!str_equal_nocase(str_trim(str_from(argv[0])),
	                         str_from(workload_texts[index].name))) {
		index++;
		assert(index < workload_count);
	}
	*options = (struct bench_options){UINT64_C(1) << index, .bucket = "stoker-bench"};

	const struct syntax *syntax = &workload_texts[index].syntax;
	struct arguments arguments;
	if (!options_parse(syntax, argc, argv, options, arena, &arguments, problem))
		return false;
	options->help = arguments.help;
	if (options->help)
		return true;
	if (arguments.operand_count)
		return problem_set(problem, "unexpected argument \"%s\"; usage: %s",
		                   arguments.operands[0], syntax->usage);
	fill_usual(syntax, options);
	if (options->workload == WORKLOAD_ISOLATION)
		settle_isolation(options);
	return check_together(options, problem);
}

static const struct option_spec *shape_option(enum shape_field field)
{
	for (const struct workload_text *text = workload_texts;; text++)
		for (size_t i = 0; i < text->syntax.option_count; i++)
			if (text->syntax.options[i].offset == AT(shape) + field * sizeof(uint64_t))
				return &text->syntax.options[i];
}

const char *shape_field_name(enum shape_field field)
{
	return shape_option(field)->name;
}

bool shape_settle(struct bench_options *options, const uint64_t *kept, struct problem *problem)
{
	for (enum shape_field field = 0; field < shape_field_count; field++) {
		const struct option_spec *option = shape_option(field);
		const struct number_terms *terms = option->terms;
		uint64_t *value = &options->shape[field];
		if (kept && kept[field] != terms->usual && !number_is_in_range(terms, kept[field]))
			return problem_set(problem, "the kept run's %s is out of range",
			                   option->name);
		if (!kept || (options->append && field == SHAPE_COUNT))
			*value = *value ? *value : terms->usual;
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

void bench_options_print_help(uint64_t workload)
{
	options_print_help(&workload_texts[__builtin_ctzll(workload)].syntax);
}
