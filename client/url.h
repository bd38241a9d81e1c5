/* Addresses of objects and prefixes. */
#pragma once

#include "failure.h"
#include "s3client/objects.h"

enum {
	url_bucket_size_max = 255,
	url_key_size_max = 1024,
};

/* `name` points into `url`. A prefix may be empty. */
bool url_parse_object(const char *url, struct s3client_name *name, struct failure *failure);
bool url_parse_prefix(const char *url, struct s3client_name *name, struct failure *failure);
