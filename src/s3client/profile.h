/* Looks settings up in the AWS config and credentials files. Private to s3client. */
#pragma once

#include "base/status.h"
#include "base/text.h"

enum {
	profile_file_size_max = 4 << 20
};

struct profile_file {
	char *path;
	struct text content; /* UTF-8 */
};

/* The settings of one section. They point into the file's content. */
struct profile {
	bool found;
	struct str access_key, secret_key, session_token;
	struct str region, endpoint, ca_bundle, services;
	struct str s3_endpoint; /* endpoint_url, nested under s3 */
};

/* A copy on the heap, with the home folder in place of a leading "~/". */
char *profile_expand_path(struct str path);

/* A file that does not exist is empty. Always call profile_file_free. */
bool profile_file_read(struct profile_file *file, struct str path, struct problem *problem);
void profile_file_free(struct profile_file *file);

/* Adds the settings of [KIND NAME] to `profile`, over those that it has. [NAME] is a profile. */
bool profile_find(const struct profile_file *file, struct str kind, struct str name,
                  struct profile *profile, struct problem *problem);

/* Without the spaces and quotes that come with a pasted value. Empty becomes STR_NONE. */
struct str profile_clean_value(struct str value);
