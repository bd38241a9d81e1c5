#include "bench/options.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/units.h"

enum kind {
	KIND_SWITCH,
	KIND_TEXT,
	KIND_COUNT,
	KIND_SIZE,
	KIND_DURATION,
	KIND_FRACTION,
	KIND_CHOICE,
	KIND_CHOICES, /* separated by commas */
};

enum {
	every = WORKLOAD_CHECKPOINT | WORKLOAD_SMALL | WORKLOAD_ISOLATION,
	prefix_size_max = 512
};

struct choice {
	const char *name;
	uint64_t value;
};

static const struct choice workloads[] = {{"checkpoint", WORKLOAD_CHECKPOINT},
                                          {"small", WORKLOAD_SMALL},
                                          {"isolation", WORKLOAD_ISOLATION},
                                          {0}};
static const struct choice checkpoint_phases[] = {
	{"save", PHASE_WRITE}, {"load", PHASE_READ}, {"clean", PHASE_CLEAN}, {0}};
static const struct choice small_phases[] = {{"put", PHASE_WRITE},
                                             {"get", PHASE_READ},
                                             {"list", PHASE_LIST},
                                             {"clean", PHASE_CLEAN},
                                             {0}};
static const struct choice isolation_phases[] = {{"clean", PHASE_CLEAN}, {0}};
static const struct choice modes[] = {{"burst", MODE_BURST}, {"weights", MODE_WEIGHTS}, {0}};
static const struct choice bursts[] = {{"save", PHASE_WRITE}, {"load", PHASE_READ}, {0}};
static const struct choice payloads[] = {
	{"signed", CHECKSUM_SHA256}, {"crc32", CHECKSUM_CRC32}, {0}};
static const struct choice key_orders[] = {
	{"sequential", KEYS_SEQUENTIAL}, {"random", KEYS_RANDOM}, {0}};

#define AT(field) offsetof(struct bench_options, field)

/* clang-format off */
static const struct option {
	const char *name, *argument, *help;
	unsigned workloads;
	enum kind kind;
	size_t offset;
	uint64_t usual, least, most;
	const struct choice *choices;
} table[] = {
	{"scale", "FRACTION", "of the full 104.7 GiB, such as 0.02, 2% or 1/50 (1)",
	 WORKLOAD_CHECKPOINT, KIND_FRACTION, AT(shape[SHAPE_SCALE]), scale_one, 1, UINT64_C(100) * scale_one},
	{"object-size", "SIZE", "instead, one object of this size for each rank",
	 WORKLOAD_CHECKPOINT, KIND_SIZE, AT(shape[SHAPE_OBJECT_SIZE]), 0, 1, 5 * TIB},
	{"ranks", "N", "ranks that save and load at once (8)",
	 WORKLOAD_CHECKPOINT, KIND_COUNT, AT(shape[SHAPE_RANKS]), 8, 1, 256},
	{"steps", "N", "checkpoints to save, and then to load (1)",
	 WORKLOAD_CHECKPOINT, KIND_COUNT, AT(shape[SHAPE_STEPS]), 1, 1, 1000},
	{"streams", "N", "requests in flight for each rank (2)",
	 WORKLOAD_CHECKPOINT, KIND_COUNT, AT(streams), 2, 1, 16},
	{"part-size", "SIZE", "of a save's parts (32MiB)",
	 WORKLOAD_CHECKPOINT, KIND_SIZE, AT(part_size), 32 * MIB, 5 * MIB, 5 * GIB},
	{"range-size", "SIZE", "of a load's ranges (128MiB)",
	 WORKLOAD_CHECKPOINT, KIND_SIZE, AT(range_size), 128 * MIB, 16 * KIB, 5 * TIB},
	{"aligned", NULL, "start ranges at multiples of their size",
	 WORKLOAD_CHECKPOINT, KIND_SWITCH, AT(aligned)},
	{"phases", "LIST", "of save, load, clean (save,load)",
	 WORKLOAD_CHECKPOINT, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = checkpoint_phases},

	{"size", "SIZE", "of each object (4KiB)",
	 WORKLOAD_SMALL, KIND_SIZE, AT(shape[SHAPE_SIZE]), 4 * KIB, 1, 5 * GIB},
	{"count", "N", "objects (10000)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(shape[SHAPE_COUNT]), 10000, 1, 1000000000},
	{"keys", "ORDER", "sequential or random names (sequential)",
	 WORKLOAD_SMALL, KIND_CHOICE, AT(shape[SHAPE_KEYS]), KEYS_SEQUENTIAL, KEYS_SEQUENTIAL, KEYS_RANDOM, key_orders},
	{"folders", "N", "folders to spread the objects over (1)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(shape[SHAPE_FOLDERS]), 1, 1, 1000},
	{"concurrency", "N", "requests in flight (64)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(concurrency), 64, 1, threads_max},
	{"duration", "TIME", "get for this long, instead of each object once",
	 WORKLOAD_SMALL, KIND_DURATION, AT(duration_ms), 0, 1, 7 * 24 * 3600 * 1000},
	{"epoch", "N", "each has a shuffled order of its own (1)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(epoch), 1, 1, 1000000},
	{"batch", "N", "get N objects a request, with Stoker's batch read",
	 WORKLOAD_SMALL, KIND_COUNT, AT(batch), 0, 1, 10000},
	{"append", NULL, "put --count more objects into a kept run",
	 WORKLOAD_SMALL, KIND_SWITCH, AT(append)},
	{"phases", "LIST", "of put, get, list, clean (put,get)",
	 WORKLOAD_SMALL, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = small_phases},

	{"mode", "MODE", "burst: serving beside a checkpoint; weights: 3:1 (burst)",
	 WORKLOAD_ISOLATION, KIND_CHOICE, AT(mode), MODE_BURST, .choices = modes},
	{"favoured-profile", "NAME", "the AWS profile with the serving key, or that of weight 3",
	 WORKLOAD_ISOLATION, KIND_TEXT, AT(profiles[0])},
	{"other-profile", "NAME", "that with the other key (on Stoker, two temporary keys)",
	 WORKLOAD_ISOLATION, KIND_TEXT, AT(profiles[1])},
	{"dataset-size", "SIZE", "of the objects that are read (1GiB)",
	 WORKLOAD_ISOLATION, KIND_SIZE, AT(dataset_size), GIB, MIB, TIB},
	{"read-size", "SIZE", "of each read (64KiB; with weights 1MiB)",
	 WORKLOAD_ISOLATION, KIND_SIZE, AT(read_size), 0, 1, 32 * MIB},
	{"duration", "TIME", "of serving alone, or of each phase of weights (5s)",
	 WORKLOAD_ISOLATION, KIND_DURATION, AT(duration_ms), 0, 1, 7 * 24 * 3600 * 1000},
	{"rate", "N", "serving reads a second (500)",
	 WORKLOAD_ISOLATION, KIND_COUNT, AT(rate), 500, 10, 1000000},
	{"burst", "KIND", "save or load, in objects of 32MiB (save)",
	 WORKLOAD_ISOLATION, KIND_CHOICE, AT(burst), PHASE_WRITE, .choices = bursts},
	{"burst-size", "SIZE", "of each of the two bursts (4GiB)",
	 WORKLOAD_ISOLATION, KIND_SIZE, AT(burst_size), 4 * GIB, MIB, TIB},
	{"streams", "N", "requests in flight in a burst (16)",
	 WORKLOAD_ISOLATION, KIND_COUNT, AT(burst_streams), 16, 1, 256},
	{"connections", "N", "of the heavy tenant; the light one has ten times as many (4)",
	 WORKLOAD_ISOLATION, KIND_COUNT, AT(connections), 4, 1, 256},
	{"phases", "LIST", "clean, to remove a kept run",
	 WORKLOAD_ISOLATION, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = isolation_phases},

	{"payload", "KIND", "signed (SHA-256), or crc32 on an unsigned payload (signed)",
	 every, KIND_CHOICE, AT(payload), CHECKSUM_SHA256, .choices = payloads},
	{"bucket", "NAME", "made if it is missing (stoker-bench)", every, KIND_TEXT, AT(bucket)},
	{"prefix", "NAME", "an unused prefix, or that of a kept run (a new random one)",
	 every, KIND_TEXT, AT(prefix)},
	{"keep", NULL, "leave the objects for a later run", every, KIND_SWITCH, AT(keep)},
	{"no-retry", NULL, "fail at the first 503 or broken connection", every, KIND_SWITCH, AT(no_retry)},
	{"endpoint", "URL", "the server (AWS_ENDPOINT_URL, or " S3CLIENT_LOCAL_ENDPOINT ")",
	 every, KIND_TEXT, AT(flags.endpoint)},
	{"region", "NAME", "to sign for (AWS_REGION, or us-east-1)", every, KIND_TEXT, AT(flags.region)},
	{"profile", "NAME", "in the AWS config and credentials files", every, KIND_TEXT, AT(flags.profile)},
	{"ca-bundle", "FILE", "authorities to trust for https", every, KIND_TEXT, AT(flags.ca_bundle)},
	{"json", NULL, "print the results as one JSON object", every, KIND_SWITCH, AT(json)},
	{"help", NULL, "print this", every, KIND_SWITCH, AT(help)},
};
/* clang-format on */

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
	for (size_t i = 0; i < COUNT_OF(table); i++)
		if ((table[i].workloads == every || table[i].workloads == workload) &&
		    str_equal(name, str_from(table[i].name)))
			return &table[i];
	return NULL;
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
			if (!parse_choice(workloads, str_from(word), &options->workload))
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
		return problem_set(problem, "name a workload: checkpoint, small or isolation");
	for (const struct option *option = table; option < table + COUNT_OF(table); option++) {
		uint64_t *field = option->usual ? field_of(options, option) : NULL;
		if (field && !*field && !is_shape(option))
			*field = option->usual;
	}
	if (options->workload == WORKLOAD_ISOLATION)
		settle_isolation(options);
	return check_together(options, problem);
}

static const struct option *shape_option(enum shape_field field)
{
	const struct option *option = table;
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
	return workloads[__builtin_ctzll(workload)].name;
}

void bench_options_print_help(FILE *out, uint64_t workload)
{
	fprintf(out, "usage: stoker bench %s [OPTION]...\n\n",
	        workload ? workload_name(workload) : "checkpoint|small|isolation");
	if (!workload || workload == WORKLOAD_CHECKPOINT)
		fputs("checkpoint saves and loads the MLPerf Llama 3 8B checkpoint shape.\n", out);
	if (!workload || workload == WORKLOAD_SMALL)
		fputs("small puts, gets and lists many small objects.\n", out);
	if (!workload || workload == WORKLOAD_ISOLATION)
		fputs("isolation tests whether one tenant suffers from another, and gives a "
		      "verdict.\n",
		      out);
	fputs("Any S3 server will do. Every byte read is verified, and the objects are deleted at "
	      "the end.\n",
	      out);
	unsigned group = 0;
	for (const struct option *option = table; option < table + COUNT_OF(table); option++) {
		if (workload && !(option->workloads & workload))
			continue;
		if (group != option->workloads)
			fprintf(out, "\nFor %s:\n",
			        option->workloads == every ? "every workload"
			                                   : workload_name(option->workloads));
		group = option->workloads;
		int width = fprintf(out, "  --%s %s", option->name,
		                    option->argument ? option->argument : "");
		fprintf(out, "%*s%s\n", 27 - width, "", option->help);
	}
}
