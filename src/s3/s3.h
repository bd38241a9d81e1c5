/* The S3 door: turns HTTP requests into calls on the store. */
#pragma once

#include "auth/auth.h"
#include "http/http.h"
#include "tier/tier.h"

/* A request under /_stoker/ whose signature and payload hash have been verified. */
struct s3_signed_request {
	struct http_request *http;
	const struct identity *identity;
	struct str path; /* decoded, after "/_stoker/" */
	struct str body; /* at most s3_extension_body_size_max bytes */
};

enum {
	s3_extension_body_size_max = 256 * 1024
};

struct s3_service {
	struct store *store;
	struct tier *tier;
	struct auth *auth;
	struct leases *leases; /* or NULL */
	struct str domain;     /* BUCKET.domain addresses a bucket; may be empty */
	/* Is offered, unverified, each request for the root or under /_stoker/. May be NULL. */
	yields bool (*serve_page)(struct http_request *request);
	/* Answers the rest under /_stoker/, but for the unsigned health check. */
	yields void (*extension)(void *context, const struct s3_signed_request *request);
	void *extension_context;
};

/* The handler for http_server_start; its context is a `struct s3_service`. */
yields void s3_handle(void *service, struct http_request *request);
