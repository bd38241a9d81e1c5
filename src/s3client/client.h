/* What the files of s3client share. Private. */
#pragma once

#include <curl/curl.h>

#include "base/arena.h"
#include "s3client/objects.h"

struct s3client {
	const struct s3client_config *config;
	struct s3client_patience patience;
	CURL *curl;
	CURLM *multi; /* holds the connection */
	uint64_t retries;

	/* Of the last call. These keep their memory from one call to the next. */
	struct arena arena;
	struct text url;
	struct text title;   /* "GET /bucket/key", which begins its errors */
	struct text headers; /* of the answer, as pairs */
	struct text answer;
	unsigned status;
	struct s3client_error error;
	char curl_message[CURL_ERROR_SIZE];
};

/* Runs the prepared request until it ends, stalls or is cancelled. */
CURLcode client_perform(struct s3client *client);
/* With the defaults filled in. */
struct s3client_patience client_patience(const struct s3client *client);
/* Waits before the next attempt. False if it was cancelled meanwhile. */
bool client_back_off(const struct s3client *client, unsigned failures);

/* Sets the error of the last call, and returns false. */
bool client_fail(struct s3client *client, struct str code, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Sets the error from the answer's status and body. */
void client_fail_with_answer(struct s3client *client);
void client_fail_with_transport(struct s3client *client, CURLcode result);
bool client_answer_is_error(const struct s3client *client);

/*
 * Signs the request for this moment and returns its header lines, which live in the client's
 * arena. `checksum` is the body's.
 */
struct curl_slist *client_sign(struct s3client *client, const struct s3client_request *request,
                               struct str encoded_path, const struct checksum *checksum);

/* "CRC32", "SHA256", ... */
const char *client_checksum_name(enum checksum_kind kind);

/* The text of one element of the answer, in the client's arena. Its absence is an error. */
bool client_find_element(struct s3client *client, const char *root, struct str path,
                         struct str *text);
bool client_fail_malformed(struct s3client *client, const char *root);
bool client_take_etag(struct s3client *client, struct str text, struct s3client_etag *etag);
