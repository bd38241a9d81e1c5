/*
 * Looks at the four byte positions of sampled 32-bit groups. How often two samples are equal tells
 * what a plane would cost, without the bias that counting entropy has on so few.
 */
#include <stdlib.h>

#include "codec/tensor_format.h"

enum {
	positions = 4,
	groups_min = 8,
	bit = 256, /* the unit of costs */
};

struct tally {
	uint16_t seen[symbol_count];
	uint32_t equal_pairs;
};

/* Each position as it is, and as the lower and the upper plane of a rotated pair that starts there.
 */
struct survey {
	uint32_t samples;
	struct tally plain[positions], lower[positions], upper[positions];
};

static void tally_add(struct tally *tally, uint8_t symbol)
{
	tally->equal_pairs += tally->seen[symbol]++;
}

/* Straight between powers of two, which is within a tenth of a bit. */
static int log2_of(uint32_t value)
{
	int whole = 31 - __builtin_clz(value);
	return (whole - 1) * bit + (int)((uint64_t)value * bit >> whole);
}

static int cost_of(uint32_t samples, uint32_t equal_pairs)
{
	if (!sample_is_skewed(samples, equal_pairs))
		return 8 * bit;
	return log2_of(samples * (samples - 1) / 2) - log2_of(equal_pairs);
}

static int cost(const struct survey *survey, const struct tally *tallies, uint32_t position)
{
	return cost_of(survey->samples, tallies[position % positions].equal_pairs);
}

/* The cost of a plane that takes every second byte. */
static int joint_cost(const struct survey *survey, const struct tally *tallies, uint32_t position)
{
	const struct tally *first = &tallies[position], *second = &tallies[position + 2];
	uint32_t equal_pairs = first->equal_pairs + second->equal_pairs;
	for (size_t symbol = 0; symbol < symbol_count; symbol++)
		equal_pairs += (uint32_t)first->seen[symbol] * second->seen[symbol];
	return cost_of(2 * survey->samples, equal_pairs);
}

/* Layouts often cost nearly the same. In the true one, a cheap plane lies above a dear one. */
static int pair_score(int lower, int upper)
{
	return lower + upper + (upper - lower) / 4;
}

static struct tensor_layout guess_wide(const struct survey *survey)
{
	struct tensor_layout best = {TENSOR_FP32, 0};
	int best_score = INT32_MAX;
	for (uint32_t phase = 0; phase < positions; phase++) {
		int score = cost(survey, survey->plain, phase) +
		            cost(survey, survey->plain, phase + 1) +
		            pair_score(cost(survey, survey->lower, phase + 2),
		                       cost(survey, survey->upper, phase + 2));
		if (score < best_score) {
			best.phase = phase;
			best_score = score;
		}
	}
	return best;
}

static struct tensor_layout guess_narrow(const struct survey *survey, int even, int odd)
{
	int lower[2], upper[2];
	for (uint32_t phase = 0; phase < 2; phase++) {
		lower[phase] = joint_cost(survey, survey->lower, phase);
		upper[phase] = joint_cost(survey, survey->upper, phase);
	}
	uint32_t phase = pair_score(lower[1], upper[1]) < pair_score(lower[0], upper[0]);
	/* Exponents of trained numbers take under four bits. More means that mantissa is among
	 * them. */
	int margin = upper[phase] > 4 * bit ? -bit / 2 : bit / 2;
	if (lower[phase] + upper[phase] <= even + odd + margin)
		return (struct tensor_layout){TENSOR_BF16, phase};
	return (struct tensor_layout){TENSOR_FP16, phase};
}

struct tensor_layout tensor_guess(const void *block, size_t size)
{
	uint32_t groups = size ? (min_u64(size, tensor_block_size) - 1) / positions : 0;
	if (groups < groups_min)
		return (struct tensor_layout){TENSOR_RAW, 0};
	struct survey survey = {.samples = sample_count(groups)};
	for (uint32_t i = 0; i < survey.samples; i++) {
		const uint8_t *group = (const uint8_t *)block + sample_index(groups, i) * positions;
		for (size_t at = 0; at < positions; at++) {
			tally_add(&survey.plain[at], group[at]);
			tally_add(&survey.lower[at], element_symbol(TENSOR_BF16, group + at, 0));
			tally_add(&survey.upper[at], element_symbol(TENSOR_BF16, group + at, 1));
		}
	}
	int costs[positions], apart = 0;
	for (uint32_t at = 0; at < positions; at++) {
		costs[at] = cost(&survey, survey.plain, at);
		apart += costs[at];
	}
	if (apart == positions * 8 * bit)
		return (struct tensor_layout){TENSOR_RAW, 0};
	int even = joint_cost(&survey, survey.plain, 0), odd = joint_cost(&survey, survey.plain, 1);
	/* In 16-bit numbers, bytes that lie two apart cost the same, alone and together. */
	int unlike = abs(costs[0] - costs[2]) + abs(costs[1] - costs[3]);
	if (unlike > 2 * bit || 2 * (even + odd) > apart + bit)
		return guess_wide(&survey);
	return guess_narrow(&survey, even, odd);
}
