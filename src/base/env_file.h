/* Files of NAME=VALUE lines that a shell can source. */
#pragma once

#include "base/str.h"

/* The value that a shell would give `name`, in a file that a person may have edited. */
struct str env_file_find(struct str content, struct str name);
