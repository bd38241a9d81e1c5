/*
 * A bearer token for scrapers that cannot sign. It stands for its key at GET /_stoker/metrics and
 * nowhere else, does not give the secret away, and ends with that secret.
 */
#pragma once

#include "s3/request.h"

struct str s3_metrics_token(const struct identity *identity, struct arena *arena);

bool s3_brings_metrics_token(const struct s3_request *request);

/* In place of s3_authenticate. */
enum s3_error s3_check_metrics_token(struct s3_request *request);
