/* The files of cache buckets. Their values may go at any time, so nothing here is a fault. */
#pragma once

#include "repair/site.h"

/* Notes how many values the last stop kept, with `fate` after it, or that none will be served. */
void cache_files_report(struct site *site, const char *fate);
