#include "bench/tenants.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "command/command.h"

static const struct role {
	const char *name, *class;
	int weight;
} roles[][2] = {
	[MODE_BURST] = {{"serving", "serving", 1}, {"training", "training", 1}},
	[MODE_WEIGHTS] = {{"heavy", "training", heavy_weight}, {"light", "training", 1}},
};

static char *copy_text(const char *text)
{
	return text ? str_duplicate(str_from(text)) : NULL;
}

static void use_key(struct s3client_config *out, const struct s3client_config *config,
                    const char *access_key, const char *secret_key, const char *session_token)
{
	*out = *config;
	out->endpoint = copy_text(config->endpoint);
	out->region = copy_text(config->region);
	out->ca_bundle = copy_text(config->ca_bundle);
	out->access_key = copy_text(access_key);
	out->secret_key = copy_text(secret_key);
	out->session_token = copy_text(session_token);
}

static bool use_profile(struct s3client_config *out, const struct s3client_config *config,
                        const char *profile, struct problem *problem)
{
	struct s3client_flags flags = {config->endpoint, config->region, profile};
	struct s3client_config found;
	if (!s3client_config_find(&flags, &found, problem))
		return false;
	use_key(out, config, found.access_key, found.secret_key, found.session_token);
	s3client_config_free(&found);
	return true;
}

static bool manages_keys(struct s3client *client)
{
	struct s3client_request request = {"GET", STR("/_stoker/keys")};
	return s3client_send(client, &request) &&
	       str_starts_with(s3client_answer(client), STR("{"));
}

static bool make_key(struct tenants *tenants, size_t which, const struct bench *bench,
                     const struct s3client_config *config)
{
	const struct role *role = &roles[bench->options->mode][which];
	const struct place *place = bench->place;
	char name[64], grant[2 * key_size_max];
	snprintf(name, sizeof(name), "bench-%012" PRIx64 "-%s", place->seed, role->name);
	snprintf(grant, sizeof(grant), "%.*s/%s/:rw", STR_ARG(place->bucket), place->prefix.data);
	json_t *order = json_pack("{ss ss si s[s]}", "name", name, "class", role->class, "weight",
	                          role->weight, "allow", grant);
	char *body = json_dumps(order, 0);
	json_decref(order);
	if (!body)
		return problem_set(bench->problem, "out of memory");
	struct s3client_request request = {"POST", STR("/_stoker/keys"),
	                                   .body = {strlen(body), body}};
	bool made = s3client_send(place->client, &request);
	free(body);
	if (!made) {
		*bench->problem = s3client_error(place->client)->problem;
		return false;
	}
	text_printf(&tenants->made[which], "/_stoker/keys/%s", name);
	struct str answer = s3client_answer(place->client);
	json_t *key = json_loadb(answer.data, answer.size, 0, NULL);
	const char *access_key, *secret_key;
	made = !json_unpack(key, "{ss ss}", "access_key", &access_key, "secret_key", &secret_key);
	if (made)
		use_key(&tenants->configs[which], config, access_key, secret_key, NULL);
	json_decref(key);
	return made || problem_set(bench->problem, "the server's answer holds no key");
}

bool tenants_open(struct tenants *tenants, const struct bench *bench,
                  const struct s3client_config *config)
{
	const char *const *profiles = bench->options->profiles;
	bool temporary = !profiles[0] && manages_keys(bench->place->client);
	*tenants = (struct tenants){.source = profiles[0] ? "profiles"
	                                      : temporary ? "temporary"
	                                                  : "same"};
	bool done = true;
	for (size_t i = 0; done && i < COUNT_OF(tenants->configs); i++) {
		if (profiles[0])
			done = use_profile(&tenants->configs[i], config, profiles[i],
			                   bench->problem);
		else if (temporary)
			done = make_key(tenants, i, bench, config);
		else
			use_key(&tenants->configs[i], config, config->access_key,
			        config->secret_key, config->session_token);
	}
	if (!profiles[0] && !temporary)
		results_say(bench->results, "both tenants use the same key: name two with "
		                            "--favoured-profile and --other-profile");
	return done;
}

void tenants_close(struct tenants *tenants, const struct bench *bench)
{
	struct s3client *client = bench->place->client;
	for (size_t i = 0; i < COUNT_OF(tenants->configs); i++) {
		struct s3client_request request = {"DELETE", text_str(&tenants->made[i])};
		if (request.path.size && !s3client_send(client, &request))
			command_fail(EXIT_FAILED, "a temporary key is left: %s",
			             s3client_error(client)->problem.text);
		text_free(&tenants->made[i]);
		s3client_config_free(&tenants->configs[i]);
	}
}
