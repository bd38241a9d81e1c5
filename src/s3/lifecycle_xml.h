/*
 * Lifecycle rules as XML and back. An element that is not understood is an error: a filter that
 * was skipped would delete more than was asked.
 */
#pragma once

#include "base/text.h"
#include "s3/error.h"
#include "store/lifecycle.h"

enum {
	s3_rule_id_size_max = 255
};

/* The rules live in the arena. One without an ID is given a random one. */
yields enum s3_error s3_lifecycle_parse(struct str document, struct arena *arena,
                                        struct lifecycle_rule **rules, size_t *count);

void s3_lifecycle_write_rule(struct text *out, const struct lifecycle_rule *rule);
