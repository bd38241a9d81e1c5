/* Names as people type them: case, dashes, underscores, dots and spaces make no difference. */
#pragma once

#include "base/str.h"

bool spelling_equal(struct str a, struct str b);

/* Finds the known name that is fewest edits from what was typed. Start with only `typed` set. */
struct spelling_guess {
	struct str typed;
	const char *nearest;
	size_t edits;
};

void spelling_consider(struct spelling_guess *guess, const char *known);

/* Whether the nearest name is so near that a slip is the likely cause. */
bool spelling_is_slip(const struct spelling_guess *guess);
