/* AWS profile files: they read the same from any editor, and no value runs over its line. */
#include "fuzz.h"
#include "s3client/profile.h"

static struct str outcome_of(struct str content, struct str kind, struct str name)
{
	struct profile_file file = {"config", {(char *)content.data, content.size}};
	struct profile profile = {0};
	struct problem problem;
	struct text *out = fuzz_text();
	if (!profile_find(&file, kind, name, &profile, &problem))
		text_append(out, str_from(problem.text));
	struct str values[] = {profile.access_key, profile.secret_key, profile.session_token,
	                       profile.region,     profile.endpoint,   profile.ca_bundle,
	                       profile.services,   profile.s3_endpoint};
	for (size_t i = 0; i < COUNT_OF(values); i++) {
		assert(fuzz_lies_within(values[i], content) && (profile.found || !values[i].data));
		assert(str_find(values[i], STR("\n")) < 0 && str_find(values[i], STR("\r")) < 0);
		text_printf(out, "\n%.*s", STR_ARG(values[i]));
	}
	return text_str(out);
}

void fuzz_one(struct str input, struct arena *arena)
{
	static const struct str sections[][2] = {{STR_INIT("profile"), STR_INIT("default")},
	                                         {STR_INIT("profile"), STR_INIT("lab")},
	                                         {STR_INIT("services"), STR_INIT("lab")}};
	(void)arena;
	if (str_find(input, STR("\0")) >= 0)
		return; /* profile_file_read refuses it */
	struct str from_windows = fuzz_as_from_windows(input);
	for (size_t i = 0; i < COUNT_OF(sections); i++)
		assert(str_equal(outcome_of(input, sections[i][0], sections[i][1]),
		                 outcome_of(from_windows, sections[i][0], sections[i][1])));
}
