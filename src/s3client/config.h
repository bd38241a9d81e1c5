/* Where a client connects and who it is. Any thread may read a config once it is filled. */
#pragma once

#include "base/status.h"

#define S3CLIENT_LOCAL_ENDPOINT "http://127.0.0.1:9000"

struct s3client_config {
	char *endpoint; /* http[s]://HOST[:PORT], with no path */
	char *region;
	char *access_key, *secret_key;
	char *session_token; /* or NULL */
	char *ca_bundle;     /* a PEM file, or NULL for the system's authorities */

	const char
		*key_source; /* static words for messages, such as "AWS_ACCESS_KEY_ID"; or NULL */

	const char *ca_source;  /* static words for where `ca_bundle` is set; or NULL */
	const char *user_agent; /* or NULL; not freed */
	bool direct;            /* heeds no proxy that the environment names */

	/* Zero means the default. */
	unsigned attempts_max;     /* 4; with 1, nothing is retried */
	uint64_t stall_timeout_ms; /* 2 minutes without a byte in either direction */
};

/* The values of --endpoint, --region, --profile and --ca-bundle, or NULL where not given. */
struct s3client_flags {
	const char *endpoint, *region, *profile, *ca_bundle;
	const char *access_key, *secret_key, *session_token; /* only libstoker gives these */
};

/*
 * Finds the server and keys as the AWS tools do: flags, then AWS_* variables, then the profile in
 * the config and credentials files. Without an endpoint it is the local server, never AWS, and
 * STOKER_ACCESS_KEY and STOKER_SECRET_KEY outrank a profile that nobody asked for. Opens no
 * connection. On failure there is nothing to free.
 */
bool s3client_config_find(const struct s3client_flags *flags, struct s3client_config *config,
                          struct problem *problem);

/* Frees the strings, and wipes the secrets first. */
void s3client_config_free(struct s3client_config *config);

/* A server that the same user runs on this host. What is not known stays NULL. */
struct s3client_local {
	const char *endpoint, *access_key, *secret_key, *ca_bundle;
};

/* `endpoint` is the one that was named, in normal form, or NULL. False ends the search. */
typedef bool s3client_local_finder(const char *endpoint, struct s3client_local *local,
                                   struct problem *problem);

/*
 * For main(), before any search. What the finder gives outranks only the defaults and the keys of a
 * profile that nobody asked for. It keeps its strings valid until its next call.
 */
void s3client_set_local_finder(s3client_local_finder *find);
