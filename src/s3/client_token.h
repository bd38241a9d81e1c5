/*
 * Remembers the x-amz-client-token of the latest changes, so that a retry does not make its change
 * again. The memory is the process's own and ends with it. Any fiber may call.
 */
#pragma once

#include "base/str.h"
#include "s3/error.h"

enum {
	s3_client_token_size_max = 64,
	s3_client_tokens_max = 8192,
};

struct s3_client_token;

/*
 * `call` is everything that a retry must repeat. Waits while another request has the token, then
 * sets `claim` to NULL if that change was made. Otherwise the caller makes it and settles `claim`.
 */
yields enum s3_error s3_client_token_claim(struct str access_key, struct str token,
                                           const struct str *call, size_t call_count,
                                           struct s3_client_token **claim);

/* The token of a change that failed is forgotten, so that it can be tried again. */
void s3_client_token_settle(struct s3_client_token *claim, bool succeeded);

bool s3_client_token_is_valid(struct str token);
