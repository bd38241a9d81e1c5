/* Merges the flags, the environment and the config file, and checks the whole. */
#include "cli/settings.h"

#include <ctype.h>
#include <stdio.h>

#include "base/log.h"
#include "base/spelling.h"
#include "cli/typed.h"
#include "store/store.h"

#define FILLS(option, field) ((option)->offset == offsetof(struct settings, field))

static uint64_t bit_of(const struct option_spec *option)
{
	return UINT64_C(1) << (option - settings_syntax.options);
}

static struct str without_prefix(struct str name, struct str prefix)
{
	bool present = str_equal_nocase(str_head(name, prefix.size), prefix);
	return present ? str_trim(str_skip(name, prefix.size)) : name;
}

const struct option_spec *settings_find(struct str name, const char **nearest)
{
	name = without_prefix(without_prefix(name, STR("export ")), STR("stoker_"));
	if (spelling_equal(name, STR("drive")))
		name = STR("drives");
	return options_find(&settings_syntax, name, nearest);
}

bool settings_apply_text(const struct option_spec *option, struct settings *settings,
                         struct option_value value, const char *where, struct problem *problem)
{
	value.text = str_trim(value.text);
	if (!FILLS(option, drives) && !typed_unquote(value.text, &value.text))
		return problem_set(problem, "%s has quotes that do not pair up", where);
	/* A value that is overridden is still checked, or it would fail on some later day. */
	struct settings overridden = {0};
	bool given = !FILLS(option, knobs) && settings->given & bit_of(option);
	return option_apply(option, given ? &overridden : settings, &value, where, problem);
}

/* Not an error: Kubernetes, for one, sets STOKER_PORT and more for a service of that name. */
static void warn_of_slip(struct str variable)
{
	struct spelling_guess guess = {str_skip(variable, sizeof("STOKER"))};
	for (size_t i = 0; i < settings_syntax.option_count; i++)
		spelling_consider(&guess, settings_syntax.options[i].name);
	spelling_consider(&guess, "access-key");
	spelling_consider(&guess, "secret-key");
	if (!spelling_is_slip(&guess) || str_equal(guess.typed, STR("ACCESS_KEY")) ||
	    str_equal(guess.typed, STR("SECRET_KEY")))
		return;
	char meant[32] = {0};
	for (size_t i = 0; guess.nearest[i] && i + 1 < sizeof(meant); i++)
		meant[i] = (char)(guess.nearest[i] == '-' ? '_' : toupper(guess.nearest[i]));
	log_warning("%.*s is no setting and has no effect; did you mean STOKER_%s?",
	            STR_ARG(variable), meant);
}

static bool read_environment(char **environment, struct arena *arena, struct settings *settings,
                             struct problem *problem)
{
	for (; *environment; environment++) {
		struct option_value value = {str_from(*environment), arena};
		struct str variable = str_cut(&value.text, '=');
		if (!str_starts_with(variable, STR("STOKER_")) || !str_trim(value.text).size)
			continue;
		const char *nearest;
		const struct option_spec *option = settings_find(variable, &nearest);
		if (!option) {
			warn_of_slip(variable);
			continue;
		}
		if (!settings_apply_text(option, settings, value, arena_copy(arena, variable).data,
		                         problem))
			return false;
		settings->given |= bit_of(option);
	}
	return true;
}

static bool read_file(const char *path, struct arena *arena, struct settings *settings,
                      struct problem *problem)
{
	struct str content;
	int error = typed_read_file(path, settings_file_size_max, arena, &content);
	if (error)
		return problem_set(problem, "cannot read %s: %s", path, strerror(error));
	return settings_parse_file(content, path, arena, settings, problem);
}

static bool check(const struct settings *settings, struct problem *problem)
{
	if (!settings->drives.count)
		return problem_set(problem, "name a folder for the data: stoker serve DIR");
	if (settings->drives.count > store_drives_max)
		return problem_set(problem, "%zu drives are named, and the most is %d",
		                   settings->drives.count, store_drives_max);
	for (size_t i = 0; i < settings->drives.count; i++)
		if (!settings->drives.items[i][0])
			return problem_set(problem, "the name of a drive's folder is empty");
	if (!settings->tls_certificate != !settings->tls_key)
		return problem_set(problem, "TLS needs both --tls-cert and --tls-key");
	if (!settings->resp != !settings->resp_bucket)
		return problem_set(problem, "the Redis door needs both --resp and --resp-bucket");
	if (settings->resp_tls == CHOICE_ON && !settings->tls_certificate)
		return problem_set(problem, "--resp-tls on needs --tls-cert and --tls-key");
	if (settings->controller_shadow && !settings->controller)
		return problem_set(problem, "--controller-shadow needs --controller");
	if (settings->telemetry == CHOICE_OFF && settings->controller &&
	    controller_kind_of(str_from(settings->controller)) != CONTROLLER_STATIC)
		return problem_set(problem,
		                   "with --telemetry off the controller can only be static");
	return !settings->controller ||
	       controller_check(settings->controller, settings->controller_shadow, problem);
}

bool settings_load(int argc, char **argv, char **environment, struct arena *arena,
                   struct settings *settings, struct problem *problem)
{
	*settings = (struct settings){0};
	struct arguments arguments;
	if (!options_parse(&settings_syntax, argc, argv, settings, arena, &arguments, problem))
		return false;
	settings->help = arguments.help;
	if (settings->help)
		return true;

	assert(FILLS(settings_syntax.options, drives));
	settings->given = arguments.given | (arguments.operand_count > 0);
	for (size_t i = 0; i < arguments.operand_count; i++) {
		const char *operand = arguments.operands[i], *nearest;
		struct str value = str_from(operand), name = str_cut(&value, '=');
		if (value.data && isalpha((unsigned char)operand[0]) &&
		    settings_find(name, &nearest))
			return problem_set(problem, "%s would be a folder: did you mean --%s?",
			                   operand, operand);
		text_list_append(&settings->drives, arena, operand);
	}
	settings->knobs.settled = settings->knobs.chosen.given;
	if (!read_environment(environment, arena, settings, problem))
		return false;
	settings->knobs.settled = settings->knobs.chosen.given;
	return (!settings->config || read_file(settings->config, arena, settings, problem)) &&
	       check(settings, problem);
}
