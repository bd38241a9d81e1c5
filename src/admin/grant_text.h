/* A grant as people write it: BUCKET[/PREFIX]:r or :rw, with * for every bucket. */
#pragma once

#include "auth/auth.h"

/* The grant's strings point into `text`. */
bool grant_parse(struct str text, struct grant *grant, struct problem *problem);
struct str grant_format(const struct grant *grant, struct arena *arena);

bool grant_parse_class(struct str text, enum sched_class *class, struct problem *problem);
