#include "control/encoder.h"

#include <math.h>

#define NORM_EPSILON 1e-5

enum {
	head_width = encoder_width / encoder_heads
};

static float dot(const float *a, const float *b, size_t size)
{
	float sum = 0;
	for (size_t i = 0; i < size; i++)
		sum += a[i] * b[i];
	return sum;
}

#define APPLY(linear, in, out)                                                                     \
	do {                                                                                       \
		for (size_t row = 0; row < COUNT_OF((linear).bias); row++)                         \
			(out)[row] = (linear).bias[row] +                                          \
			             dot((linear).weight[row], in, COUNT_OF((linear).weight[0]));  \
	} while (0)

static void add(float *to, const float *vector)
{
	for (size_t i = 0; i < encoder_width; i++)
		to[i] += vector[i];
}

static void rectify(float *hidden)
{
	for (size_t i = 0; i < encoder_hidden; i++)
		hidden[i] = fmaxf(hidden[i], 0);
}

static void normalize(const struct encoder_norm *norm, const float *in, float *out)
{
	double mean = 0, variance = 0;
	for (size_t i = 0; i < encoder_width; i++)
		mean += (double)in[i] / encoder_width;
	for (size_t i = 0; i < encoder_width; i++)
		variance += (in[i] - mean) * (in[i] - mean) / encoder_width;
	double scale = 1 / sqrt(variance + NORM_EPSILON);
	for (size_t i = 0; i < encoder_width; i++)
		out[i] = (float)((in[i] - mean) * scale) * norm->weight[i] + norm->bias[i];
}

union projection {
	float all[3 * encoder_width];
	struct {
		float query[encoder_width], key[encoder_width], value[encoder_width];
	};
};

static void attend(const float *query, const union projection *tokens, size_t count, float *out)
{
	for (size_t head = 0; head < encoder_width; head += head_width) {
		float weights[window_tokens_max], largest = -INFINITY, total = 0;
		for (size_t i = 0; i < count; i++) {
			weights[i] = dot(query + head, tokens[i].key + head, head_width) /
			             sqrtf(head_width);
			largest = fmaxf(largest, weights[i]);
		}
		for (size_t i = 0; i < count; i++) {
			weights[i] = expf(weights[i] - largest);
			total += weights[i];
		}
		for (size_t j = head; j < head + head_width; j++) {
			out[j] = 0;
			for (size_t i = 0; i < count; i++)
				out[j] += weights[i] / total * tokens[i].value[j];
		}
	}
}

/* Only the first `needed` of the states are brought up to date. */
static void encode(const struct encoder_layer *layer, float states[][encoder_width], size_t count,
                   size_t needed)
{
	union projection projections[window_tokens_max];
	float in[encoder_width], hidden[encoder_hidden], out[encoder_width];
	for (size_t i = 0; i < count; i++) {
		normalize(&layer->norm1, states[i], in);
		APPLY(layer->in_projection, in, projections[i].all);
	}
	for (size_t i = 0; i < needed; i++) {
		attend(projections[i].query, projections, count, in);
		APPLY(layer->out_projection, in, out);
		add(states[i], out);
		normalize(&layer->norm2, states[i], in);
		APPLY(layer->linear1, in, hidden);
		rectify(hidden);
		APPLY(layer->linear2, hidden, out);
		add(states[i], out);
	}
}

struct choice encoder_choose(const struct encoder *encoder, const struct window *window)
{
	size_t count = encoder->token_count;
	assert(count && count <= window_tokens_max);
	float tokens[window_tokens_max][feature_count];
	float states[window_tokens_max][encoder_width] = {{0}};
	window_tokens(window, count, tokens);
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < feature_count; j++)
			tokens[i][j] = (tokens[i][j] - encoder->center[j]) * encoder->scale[j];
		APPLY(encoder->embedding, tokens[i], states[i]);
		add(states[i], encoder->positions[i]);
	}
	for (size_t i = 0; i < encoder->layer_count; i++)
		encode(&encoder->layers[i], states, count,
		       i + 1 < encoder->layer_count ? count : 1);

	float newest[encoder_width], hidden[encoder_hidden];
	struct choice choice;
	normalize(&encoder->norm, states[0], newest);
	APPLY(encoder->hidden, newest, hidden);
	rectify(hidden);
	APPLY(encoder->output, hidden, choice.levels);
	for (enum lever i = 0; i < lever_count; i++)
		choice.levels[i] = tanhf(choice.levels[i]);
	return choice;
}
