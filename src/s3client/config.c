#include "s3client/config.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "s3client/endpoint.h"
#include "s3client/profile.h"

struct search {
	const struct s3client_flags *flags;
	struct profile_file config_file, credentials_file;
	struct str profile_name; /* STR_NONE unless one was asked for */
	struct profile profile;
	bool endpoint_from_profile;
	struct s3client_local local;
	struct problem *problem;
};

/* One place where a setting may be. */
struct candidate {
	const char *source;
	struct str value;
};

static s3client_local_finder *find_local;

void s3client_set_local_finder(s3client_local_finder *find)
{
	find_local = find;
}

static struct candidate from_flag(const char *name, const char *value)
{
	return (struct candidate){name, profile_clean_value(str_from(value))};
}

static struct candidate from_variable(const char *name)
{
	return from_flag(name, getenv(name));
}

static struct candidate first_of(const struct candidate *candidates, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (candidates[i].value.size)
			return candidates[i];
	return (struct candidate){0};
}

#define FIRST_OF(...)                                                                              \
	first_of((struct candidate[]){__VA_ARGS__}, COUNT_OF(((struct candidate[]){__VA_ARGS__})))

static bool read_file(struct profile_file *file, const char *variable, const char *usual_path,
                      struct problem *problem)
{
	struct str named = from_variable(variable).value;
	return profile_file_read(file, named.size ? named : str_from(usual_path), problem);
}

static bool find_profile(struct search *search)
{
	search->profile_name =
		FIRST_OF(from_flag("--profile", search->flags->profile),
	                 from_variable("AWS_PROFILE"), from_variable("AWS_DEFAULT_PROFILE"))
			.value;
	struct str name = search->profile_name.size ? search->profile_name : STR("default");
	struct profile *profile = &search->profile, services = {0}, credentials = {0};
	struct problem *problem = search->problem;
	if (!read_file(&search->config_file, "AWS_CONFIG_FILE", "~/.aws/config", problem) ||
	    !read_file(&search->credentials_file, "AWS_SHARED_CREDENTIALS_FILE",
	               "~/.aws/credentials", problem) ||
	    !profile_find(&search->config_file, STR("profile"), name, profile, problem) ||
	    !profile_find(&search->credentials_file, STR("profile"), name, &credentials, problem) ||
	    !profile_find(&search->credentials_file, STR("profile"), name, profile, problem))
		return false;
	/* A token is good only with the key beside it. */
	if (credentials.access_key.size)
		profile->session_token = credentials.session_token;
	if (search->profile_name.size && !profile->found)
		return problem_set(problem, "there is no profile '%.*s' in %s or %s", STR_ARG(name),
		                   search->config_file.path, search->credentials_file.path);
	if (!profile->services.size)
		return true;
	if (!profile_find(&search->config_file, STR("services"), profile->services, &services,
	                  problem))
		return false;
	if (services.s3_endpoint.size)
		profile->s3_endpoint = services.s3_endpoint;
	return services.found || problem_set(problem, "there is no [services %.*s] in %s",
	                                     STR_ARG(profile->services), search->config_file.path);
}

static bool find_endpoint(struct search *search, struct s3client_config *config)
{
	static const char in_profile[] = "the profile's endpoint_url";
	struct candidate found = FIRST_OF(
		from_flag("--endpoint", search->flags->endpoint),
		from_variable("AWS_ENDPOINT_URL_S3"), from_variable("AWS_ENDPOINT_URL"),
		{in_profile, search->profile.s3_endpoint}, {in_profile, search->profile.endpoint});
	search->endpoint_from_profile = found.source == in_profile;
	if (found.value.size) {
		config->endpoint = endpoint_normalize(found.value, found.source, search->problem);
		if (!config->endpoint)
			return false;
	}
	if (find_local && !find_local(config->endpoint, &search->local, search->problem))
		return false;
	if (!config->endpoint) {
		const char *local = search->local.endpoint;
		config->endpoint =
			endpoint_normalize(str_from(local ? local : S3CLIENT_LOCAL_ENDPOINT),
		                           "the local server's address", search->problem);
	}
	return config->endpoint;
}

/* Copies a value that will stand in a header. */
static bool take_word(struct search *search, const char *what, struct candidate found, char **out)
{
	for (size_t i = 0; i < found.value.size; i++)
		if ((unsigned char)found.value.data[i] <= ' ' || found.value.data[i] == 0x7f)
			return problem_set(search->problem,
			                   "the %s from %s holds a space or a control character",
			                   what, found.source);
	*out = found.value.size ? str_duplicate(found.value) : NULL;
	return true;
}

struct keys {
	struct candidate access, secret, token;
};

static bool find_keys(struct search *search, struct s3client_config *config)
{
	const struct profile *profile = &search->profile;
	const struct keys in_profile = {
		{"the profile's aws_access_key_id", profile->access_key},
		{"the profile's aws_secret_access_key", profile->secret_key},
		{"the profile's aws_session_token", profile->session_token}};
	const struct keys aws = {from_variable("AWS_ACCESS_KEY_ID"),
	                         from_variable("AWS_SECRET_ACCESS_KEY"),
	                         from_variable("AWS_SESSION_TOKEN")};
	const struct keys stoker = {from_variable("STOKER_ACCESS_KEY"),
	                            from_variable("STOKER_SECRET_KEY")};
	const struct keys local = {
		{"the local server's root-key.env", str_from(search->local.access_key)},
		{"the local server's secret key", str_from(search->local.secret_key)}};
	const struct keys given = {
		from_flag("the access_key option", search->flags->access_key),
		from_flag("the secret_key option", search->flags->secret_key),
		from_flag("the session_token option", search->flags->session_token)};
	bool profile_chosen = search->profile_name.size || search->endpoint_from_profile;
	const struct keys *order[] = {&given,     search->flags->profile ? &in_profile : NULL,
	                              &aws,       profile_chosen ? &in_profile : NULL,
	                              &stoker,    &local,
	                              &in_profile};

	for (size_t i = 0; i < COUNT_OF(order); i++) {
		const struct keys *keys = order[i];
		if (!keys || (!keys->access.value.size && !keys->secret.value.size))
			continue;
		bool has_access = keys->access.value.size;
		if (!has_access || !keys->secret.value.size)
			return problem_set(search->problem, "%s is set, but %s is not",
			                   (has_access ? keys->access : keys->secret).source,
			                   (has_access ? keys->secret : keys->access).source);
		config->key_source = keys->access.source;
		config->secret_key = str_duplicate(keys->secret.value);
		return take_word(search, "access key", keys->access, &config->access_key) &&
		       take_word(search, "session token", keys->token, &config->session_token);
	}
	bool packaged = !access("/etc/stoker/stoker.ini", F_OK);
	return problem_set(
		search->problem,
		"no keys for %s: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
		"STOKER_ACCESS_KEY and STOKER_SECRET_KEY, or name a profile that has keys%s",
		config->endpoint,
		packaged ? "; to administer this host's service, use `sudo -u stoker stoker`" : "");
}

static bool find_region(struct search *search, struct s3client_config *config)
{
	struct candidate found = FIRST_OF(
		from_flag("--region", search->flags->region), from_variable("AWS_REGION"),
		from_variable("AWS_DEFAULT_REGION"), {"the profile", search->profile.region},
		{"the default", STR("us-east-1")});
	return take_word(search, "region", found, &config->region);
}

static bool find_ca_bundle(struct search *search, struct s3client_config *config)
{
	struct candidate found =
		FIRST_OF(from_flag("--ca-bundle", search->flags->ca_bundle),
	                 from_variable("AWS_CA_BUNDLE"), {"the profile", search->profile.ca_bundle},
	                 {"the local server", str_from(search->local.ca_bundle)});
	if (!found.value.size || strncmp(config->endpoint, "https:", 6))
		return true;
	config->ca_bundle = profile_expand_path(found.value);
	return !access(config->ca_bundle, R_OK) ||
	       problem_set(search->problem, "cannot read the CA bundle %s, named by %s: %s",
	                   config->ca_bundle, found.source, strerror(errno));
}

bool s3client_config_find(const struct s3client_flags *flags, struct s3client_config *config,
                          struct problem *problem)
{
	struct search search = {.flags = flags, .problem = problem};
	*config = (struct s3client_config){0};
	bool found = find_profile(&search) && find_endpoint(&search, config) &&
	             find_keys(&search, config) && find_region(&search, config) &&
	             find_ca_bundle(&search, config);
	profile_file_free(&search.config_file);
	profile_file_free(&search.credentials_file);
	if (!found)
		s3client_config_free(config);
	return found;
}

static void free_secret(char *secret)
{
	if (secret)
		explicit_bzero(secret, strlen(secret));
	free(secret);
}

void s3client_config_free(struct s3client_config *config)
{
	free(config->endpoint);
	free(config->region);
	free(config->access_key);
	free_secret(config->secret_key);
	free_secret(config->session_token);
	free(config->ca_bundle);
	*config = (struct s3client_config){0};
}
