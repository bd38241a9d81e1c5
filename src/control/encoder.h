/*
 * A policy's network: PyTorch's pre-norm Transformer encoder with ReLU, and a head on the newest
 * token. python/stoker/trainer/network.py is the same.
 */
#pragma once

#include "control/window.h"

enum {
	encoder_width = 32,
	encoder_heads = 4,
	encoder_hidden = 64,
	encoder_layers_max = 2,
};

/* With weights no larger, no sum overflows. */
#define ENCODER_WEIGHT_MAX 1e4F

#define LINEAR(outputs, inputs)                                                                    \
	struct {                                                                                   \
		float weight[outputs][inputs], bias[outputs];                                      \
	}

struct encoder_norm {
	float weight[encoder_width], bias[encoder_width];
};

struct encoder_layer {
	struct encoder_norm norm1, norm2;
	LINEAR(3 * encoder_width, encoder_width) in_projection; /* queries, keys, values */
	LINEAR(encoder_width, encoder_width) out_projection;
	LINEAR(encoder_hidden, encoder_width) linear1;
	LINEAR(encoder_width, encoder_hidden) linear2;
};

struct encoder {
	size_t token_count, layer_count;
	float center[feature_count], scale[feature_count];
	LINEAR(encoder_width, feature_count) embedding;
	float positions[window_tokens_max][encoder_width];
	struct encoder_layer layers[encoder_layers_max];
	struct encoder_norm norm;
	LINEAR(encoder_hidden, encoder_width) hidden;
	LINEAR(lever_count, encoder_hidden) output;
};

#undef LINEAR

struct choice encoder_choose(const struct encoder *encoder, const struct window *window);
