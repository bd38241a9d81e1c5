#include "base/spelling.h"

#include <ctype.h>

enum {
	letters_max = 48 /* more than any known name has */
};

struct letters {
	int at[letters_max];
	size_t count;
};

static struct letters letters_of(struct str name)
{
	struct letters letters = {0};
	for (size_t i = 0; i < name.size && letters.count < letters_max; i++)
		if (!name.data[i] || !strchr("-_. \t", name.data[i]))
			letters.at[letters.count++] = tolower((unsigned char)name.data[i]);
	return letters;
}

/* Insertions, deletions, substitutions and swaps of neighbours. */
static size_t count_edits(const struct letters *a, const struct letters *b)
{
	uint8_t edits[letters_max + 1][letters_max + 1] = {{0}};
	for (size_t i = 0; i <= letters_max; i++)
		edits[i][0] = edits[0][i] = (uint8_t)i;
	for (size_t i = 1; i <= a->count; i++) {
		for (size_t k = 1; k <= b->count; k++) {
			uint64_t least = min_u64(edits[i - 1][k], edits[i][k - 1]) + 1;
			least = min_u64(least,
			                edits[i - 1][k - 1] + (a->at[i - 1] != b->at[k - 1]));
			if (i > 1 && k > 1 && a->at[i - 1] == b->at[k - 2] &&
			    a->at[i - 2] == b->at[k - 1])
				least = min_u64(least, edits[i - 2][k - 2] + 1U);
			edits[i][k] = (uint8_t)least;
		}
	}
	return edits[a->count][b->count];
}

bool spelling_equal(struct str a, struct str b)
{
	struct letters first = letters_of(a), second = letters_of(b);
	return first.count == second.count && !memcmp(first.at, second.at, sizeof(first.at));
}

void spelling_consider(struct spelling_guess *guess, const char *known)
{
	struct letters typed = letters_of(guess->typed), candidate = letters_of(str_from(known));
	size_t edits = count_edits(&typed, &candidate);
	/* "mem" and "max-memory" mean "memory", though "io" or "domain" may be fewer edits away. */
	const struct letters *shorter = typed.count < candidate.count ? &typed : &candidate;
	const struct letters *longer = shorter == &typed ? &candidate : &typed;
	if (shorter->count >= 3 && memmem(longer->at, longer->count * sizeof(int), shorter->at,
	                                  shorter->count * sizeof(int)))
		edits = min_u64(edits, 2);
	if (!guess->nearest || edits < guess->edits) {
		guess->nearest = known;
		guess->edits = edits;
	}
}

bool spelling_is_slip(const struct spelling_guess *guess)
{
	return guess->nearest && guess->edits <= 2 && guess->edits < strlen(guess->nearest) / 2 + 1;
}
