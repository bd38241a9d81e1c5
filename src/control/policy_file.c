#include "control/policy_file.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "codec/crc.h"
#include "codec/safetensors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are copied as they lie");

struct parser {
	struct str bytes;
	struct safetensors header;
	json_t *metadata;
	char prefix[32]; /* of the tensors' names */
	size_t tensors_taken;
	struct problem *problem;
};

static struct str field(const struct parser *parser, const char *name)
{
	return str_from(json_string_value(json_object_get(parser->metadata, name)));
}

static bool take_number(struct parser *parser, const char *name, uint64_t least, uint64_t most,
                        uint64_t *value)
{
	if (str_to_u64(field(parser, name), value) && *value >= least && *value <= most)
		return true;
	return problem_set(parser->problem, "its %s is not a number from %" PRIu64 " to %" PRIu64,
	                   name, least, most);
}

static bool check_format(struct parser *parser)
{
	uint64_t format;
	if (!str_to_u64(field(parser, "stoker_policy"), &format))
		return problem_set(parser->problem, "it holds tensors, but is not a Stoker policy");
	if (format != policy_format)
		return problem_set(parser->problem,
		                   "it has format %" PRIu64 ", and this server reads format %d",
		                   format, policy_format);
	return true;
}

/* Frees `expected`, whose words each follow a space. */
static bool check_words(struct parser *parser, const char *name, struct text *expected)
{
	struct str words = str_skip(text_str(expected), 1);
	bool same = str_equal(field(parser, name), words);
	if (!same)
		problem_set(parser->problem, "it was trained for other %s than this server's: %.*s",
		            name, STR_ARG(words));
	text_free(expected);
	return same;
}

static bool check_features(struct parser *parser)
{
	struct text names = {0};
#define X(constant, name) " " name
	text_append(&names, STR(MEASURES(X)));
	for (enum lever i = 0; i < lever_count; i++)
		text_printf(&names, " %s", knob_name(lever_knob(i)));
	text_append(&names, STR(RHYTHMS(X)));
#undef X
	return check_words(parser, "features", &names);
}

static bool check_levers(struct parser *parser)
{
	struct text ranges = {0};
	for (enum lever i = 0; i < lever_count; i++)
		text_printf(&ranges, " %s=%" PRIu64 "..%" PRIu64, knob_name(lever_knob(i)),
		            lever_value(i, -1), lever_value(i, 1));
	return check_words(parser, "levers", &ranges);
}

static bool take_settings(struct parser *parser, struct policy_file *file)
{
	uint64_t tokens, layers;
	if (!take_number(parser, "tick_ms", control_tick_ms, policy_tick_ms_max, &file->tick_ms) ||
	    !take_number(parser, "tokens", 1, window_tokens_max, &tokens) ||
	    !take_number(parser, "layers", 1, encoder_layers_max, &layers))
		return false;
	if (file->tick_ms % control_tick_ms)
		return problem_set(parser->problem, "its tick_ms is not a multiple of %d",
		                   control_tick_ms);
	if (tokens != 1 && tokens != window_tokens_max)
		return problem_set(parser->problem, "its tokens are neither 1 nor %d",
		                   window_tokens_max);
	file->encoder.token_count = tokens;
	file->encoder.layer_count = layers;
	return true;
}

/* Of tick_ms, the one setting that no shape confirms, and the tensors in order of name. */
static bool check_checksum(struct parser *parser)
{
	struct str tick = field(parser, "tick_ms");
	uint64_t crc = crc_update(CRC_32, 0, tick.data, tick.size), stated;
	for (size_t i = 0; i < parser->header.count; i++) {
		const struct safetensors_tensor *tensor = parser->header.by_name[i];
		crc = crc_update(CRC_32, crc, parser->bytes.data + tensor->offset, tensor->size);
	}
	if (!str_to_u64(field(parser, "crc32"), &stated) || stated != crc)
		return problem_set(parser->problem, "it is damaged: its checksum does not match");
	return true;
}

/* With 0 `columns`, a vector. */
static bool take_tensor(struct parser *parser, const char *ending, void *out, size_t rows,
                        size_t columns)
{
	char name[96];
	snprintf(name, sizeof name, "%s%s", parser->prefix, ending);
	const struct safetensors_tensor *tensor = safetensors_find(&parser->header, str_from(name));
	if (!tensor)
		return problem_set(parser->problem, "it lacks the tensor %s", name);
	if (strcmp(tensor->dtype->name, "F32") != 0)
		return problem_set(parser->problem, "its tensor %s is %s, not F32", name,
		                   tensor->dtype->name);
	if (tensor->rank != (columns ? 2 : 1) || tensor->shape[0] != rows ||
	    (columns && tensor->shape[1] != columns))
		return problem_set(parser->problem,
		                   columns ? "its tensor %s does not have the shape [%zu, %zu]"
		                           : "its tensor %s does not have the shape [%zu]",
		                   name, rows, columns);
	const char *data = parser->bytes.data + tensor->offset;
	for (size_t at = 0; at < tensor->size; at += sizeof(float)) {
		float weight;
		memcpy(&weight, data + at, sizeof weight);
		if (isnan(weight) || fabsf(weight) > ENCODER_WEIGHT_MAX)
			return problem_set(parser->problem,
			                   "its tensor %s holds %g, which is not from %g to %g",
			                   name, weight, -ENCODER_WEIGHT_MAX, ENCODER_WEIGHT_MAX);
	}
	memcpy(out, data, tensor->size);
	parser->tensors_taken++;
	return true;
}

#define TAKE_VECTOR(name, vector) take_tensor(parser, name, vector, COUNT_OF(vector), 0)
#define TAKE_NORM(name, norm)                                                                      \
	(TAKE_VECTOR(name "weight", (norm).weight) && TAKE_VECTOR(name "bias", (norm).bias))
#define TAKE_LINEAR(name, linear)                                                                  \
	(take_tensor(parser, name "weight", (linear).weight, COUNT_OF((linear).weight),            \
	             COUNT_OF((linear).weight[0])) &&                                              \
	 TAKE_VECTOR(name "bias", (linear).bias))

static bool take_layer(struct parser *parser, size_t number, struct encoder_layer *layer)
{
	snprintf(parser->prefix, sizeof parser->prefix, "layers.%zu.", number);
	return TAKE_NORM("norm1.", layer->norm1) && TAKE_NORM("norm2.", layer->norm2) &&
	       TAKE_LINEAR("self_attn.in_proj_", layer->in_projection) &&
	       TAKE_LINEAR("self_attn.out_proj.", layer->out_projection) &&
	       TAKE_LINEAR("linear1.", layer->linear1) && TAKE_LINEAR("linear2.", layer->linear2);
}

static bool take_tensors(struct parser *parser, struct policy_file *file)
{
	struct encoder *encoder = &file->encoder;
	if (!TAKE_VECTOR("familiar_most", file->familiar_most) ||
	    !TAKE_VECTOR("center", encoder->center) || !TAKE_VECTOR("scale", encoder->scale) ||
	    !TAKE_LINEAR("embedding.", encoder->embedding) ||
	    !take_tensor(parser, "positions", encoder->positions, encoder->token_count,
	                 encoder_width) ||
	    !TAKE_NORM("norm.", encoder->norm) || !TAKE_LINEAR("hidden.", encoder->hidden) ||
	    !TAKE_LINEAR("output.", encoder->output))
		return false;
	for (size_t i = 0; i < encoder->layer_count; i++)
		if (!take_layer(parser, i, &encoder->layers[i]))
			return false;
	if (parser->tensors_taken != parser->header.count)
		return problem_set(parser->problem, "it has %zu tensors, and its network only %zu",
		                   parser->header.count, parser->tensors_taken);
	return true;
}

bool policy_file_parse(struct str bytes, struct policy_file *file, struct problem *problem)
{
	struct parser parser = {.bytes = bytes, .problem = problem};
	if (bytes.size > policy_file_size_max)
		return problem_set(problem, "it is larger than 1 MiB, which no policy is");
	if (!safetensors_parse(bytes.data, bytes.size, bytes.size, &parser.header, problem))
		return false;
	struct str metadata = parser.header.metadata;
	parser.metadata = json_loadb(metadata.data, metadata.size, JSON_REJECT_DUPLICATES, NULL);
	bool valid = check_format(&parser) && check_features(&parser) && check_levers(&parser) &&
	             take_settings(&parser, file) && check_checksum(&parser) &&
	             take_tensors(&parser, file);
	json_decref(parser.metadata);
	safetensors_free(&parser.header);
	return valid;
}
