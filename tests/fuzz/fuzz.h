/*
 * What the fuzz targets share. Each NAME_fuzz.c defines fuzz_one and states its properties as
 * assertions. NAME.seeds has its first inputs, one a line with backslash escapes, and NAME.dict,
 * if there is one, the words that mutations insert.
 */
#pragma once

#include "base/arena.h"
#include "base/text.h"

/* `input` is an allocation of its own, so ASan sees a read past its end. */
void fuzz_one(struct str input, struct arena *arena);

/* Empty, and freed after the input. */
struct text *fuzz_text(void);

/* A copy with nothing readable around it, freed after the input. */
struct str fuzz_isolate(struct str string);

bool fuzz_lies_within(struct str part, struct str whole);

/* With CRLF for each LF, after a byte order mark: as an editor on Windows saves it. */
struct str fuzz_as_from_windows(struct str text);
