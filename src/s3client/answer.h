/* Reads the XML of an answer. Private to s3client. */
#pragma once

#include "base/str.h"

enum {
	answer_path_size_max = 512
};

/*
 * Calls `visit` at the end of each element below the root, with its path from the root, such as
 * "Contents/Key", and its text. Both last only for that call. False if the document is malformed,
 * has a DOCTYPE, or its root is not named `root`.
 */
bool answer_walk(struct str document, const char *root,
                 void (*visit)(void *context, struct str path, struct str text), void *context);
