/*
 * As one tree, jansson would hold a header in some twenty times its size, and recurse as deep as it
 * is nested. So the outer object is cut into members here, and jansson reads one at a time.
 */
#include "codec/safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "codec/tensor_format.h"

enum {
	member_size_max = 8 * 1024, /* of a tensor's name, and of its description */
	depth_max = 8,
	shown_size_max = 200,
};

static const struct safetensors_dtype dtypes[] = {
	{"BF16", 16, TENSOR_BF16},
	{"F16", 16, TENSOR_FP16},
	{"F32", 32, TENSOR_FP32},
	{"C64", 64, TENSOR_FP32},
	{"F64", 64},
	{"BOOL", 8},
	{"U8", 8},
	{"I8", 8},
	{"U16", 16},
	{"I16", 16},
	{"U32", 32},
	{"I32", 32},
	{"U64", 64},
	{"I64", 64},
	{"F4", 4},
	{"F6_E2M3", 6},
	{"F6_E3M2", 6},
	{"F8_E4M3", 8},
	{"F8_E5M2", 8},
	{"F8_E8M0", 8},
	{"F8_E4M3FNUZ", 8},
	{"F8_E5M2FNUZ", 8},
};

struct parser {
	struct str rest;
	uint64_t header_size, file_size;
	struct safetensors *file;
	size_t capacity;
	struct problem *problem;
};

static const struct safetensors_dtype *safetensors_dtype_named(struct str name)
{
	for (size_t i = 0; i < COUNT_OF(dtypes); i++)
		if (str_equal(name, str_from(dtypes[i].name)))
			return &dtypes[i];
	return NULL;
}

/* Text from the file, short and without control characters, for a message. */
static const char *shown(struct parser *parser, struct str text)
{
	size_t size = min_u64(text.size, shown_size_max);
	while (size && size < text.size && (text.data[size] & 0xc0) == 0x80)
		size--;
	char *copy = (char *)arena_copy(&parser->file->arena, str_head(text, size)).data;
	for (size_t i = 0; i < size; i++) {
		uint8_t byte = copy[i], next = copy[i + 1];
		if (byte == 0xc2 && next < 0xa0)
			copy[i] = copy[i + 1] = '?';
		else if (byte < ' ' || byte == 0x7f)
			copy[i] = '?';
	}
	return copy;
}

static bool refuse(struct parser *parser, struct str name, const char *cause)
{
	return problem_set(parser->problem, "the safetensors header is damaged: tensor \"%s\" %s",
	                   shown(parser, name), cause);
}

static bool refuse_syntax(struct parser *parser, const char *expected)
{
	return problem_set(parser->problem,
	                   "the safetensors header is damaged: expected %s at byte %" PRIu64,
	                   expected, parser->header_size - parser->rest.size);
}

static bool next_is(struct parser *parser, char byte)
{
	struct str *rest = &parser->rest;
	while (rest->size && *rest->data && strchr(" \t\r\n", *rest->data))
		*rest = str_skip(*rest, 1);
	return rest->size && *rest->data == byte;
}

static bool take(struct parser *parser, char byte)
{
	bool found = next_is(parser, byte);
	parser->rest = str_skip(parser->rest, found);
	return found;
}

/* The string or object that comes next and starts with `opening`, by its quotes and brackets. */
static struct str next_value(struct parser *parser, char opening)
{
	if (!next_is(parser, opening))
		return STR_NONE;
	struct str rest = parser->rest;
	bool quoted = false;
	for (size_t i = 0, depth = 0; i < rest.size && depth <= depth_max; i++) {
		char byte = rest.data[i];
		if (byte == '"')
			quoted = !quoted;
		else if (quoted)
			i += byte == '\\';
		else if (byte == '{' || byte == '[')
			depth++;
		else if (byte == '}' || byte == ']')
			depth--;
		if (!quoted && !depth)
			return str_head(rest, i + 1);
	}
	return STR_NONE;
}

static json_t *take_json(struct parser *parser, char opening)
{
	struct str text = next_value(parser, opening);
	if (!text.size || text.size > member_size_max)
		return NULL;
	json_t *value =
		json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
	if (value)
		parser->rest = str_skip(parser->rest, text.size);
	return value;
}

static bool read_numbers(const json_t *array, uint64_t *numbers)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *number = json_array_get(array, i);
		if (!json_is_integer(number) || json_integer_value(number) < 0)
			return false;
		numbers[i] = json_integer_value(number);
	}
	return json_is_array(array);
}

static bool read_dtype(struct parser *parser, const json_t *dtype,
                       struct safetensors_tensor *tensor)
{
	struct str name = str_from(json_string_value(dtype));
	tensor->dtype = safetensors_dtype_named(name);
	if (!name.data)
		refuse(parser, tensor->name, "has no dtype");
	else if (!tensor->dtype)
		problem_set(parser->problem, "tensor \"%s\" has the unknown dtype \"%s\"",
		            shown(parser, tensor->name), shown(parser, name));
	return tensor->dtype != NULL;
}

/* Also sets the size that the shape and dtype come to. */
static bool read_shape(struct parser *parser, const json_t *array,
                       struct safetensors_tensor *tensor)
{
	if (json_array_size(array) > safetensors_rank_max)
		return refuse(parser, tensor->name, "has more than 64 dimensions");
	tensor->rank = json_array_size(array);
	uint64_t *shape = arena_allocate(&parser->file->arena, tensor->rank * sizeof(*shape));
	tensor->shape = shape;
	if (!read_numbers(array, shape))
		return refuse(parser, tensor->name, "has no shape of whole numbers");
	/* Empty dimensions are left out, so that no stride of an empty tensor overflows either. */
	uint64_t bits = tensor->dtype->bits;
	bool empty = false;
	for (size_t i = 0; i < tensor->rank; i++) {
		empty |= !shape[i];
		if (shape[i] && __builtin_mul_overflow(bits, shape[i], &bits))
			return refuse(parser, tensor->name, "has a shape whose size overflows");
	}
	tensor->size = empty ? 0 : bits / 8;
	return empty || bits % 8 == 0 || refuse(parser, tensor->name, "ends within a byte");
}

static bool read_offsets(struct parser *parser, const json_t *array,
                         struct safetensors_tensor *tensor)
{
	uint64_t range[2] = {0};
	if (json_array_size(array) != 2 || !read_numbers(array, range) || range[0] > range[1])
		return refuse(parser, tensor->name, "has no start and end in its data_offsets");
	if (range[1] - range[0] != tensor->size)
		return refuse(parser, tensor->name, "has data_offsets that do not fit its shape");
	if (range[1] > parser->file_size - parser->header_size)
		return refuse(parser, tensor->name, "lies beyond the end of the file");
	tensor->offset = parser->header_size + range[0];
	return true;
}

static bool read_tensor(struct parser *parser, struct str name)
{
	struct safetensors *file = parser->file;
	json_t *object = take_json(parser, '{');
	if (!object)
		return refuse(parser, name, "is not described by a JSON object of up to 8 KiB");
	struct safetensors_tensor tensor = {.name = arena_copy(&file->arena, name)};
	bool valid = read_dtype(parser, json_object_get(object, "dtype"), &tensor) &&
	             read_shape(parser, json_object_get(object, "shape"), &tensor) &&
	             read_offsets(parser, json_object_get(object, "data_offsets"), &tensor);
	json_decref(object);
	if (!valid)
		return false;
	if (file->count == parser->capacity) {
		parser->capacity += parser->capacity / 2 + 64;
		file->tensors = must_realloc(file->tensors, parser->capacity * sizeof(tensor));
	}
	file->tensors[file->count++] = tensor;
	return true;
}

static bool read_metadata(struct parser *parser)
{
	struct str text = next_value(parser, '{');
	if (!text.size && str_starts_with(parser->rest, STR("null"))) {
		parser->rest = str_skip(parser->rest, strlen("null"));
		return true;
	}
	if (!text.size || parser->file->metadata.data)
		return refuse_syntax(parser, "one object of metadata");
	parser->file->metadata = arena_copy(&parser->file->arena, text);
	parser->rest = str_skip(parser->rest, text.size);
	return true;
}

static bool read_member(struct parser *parser)
{
	json_t *key = take_json(parser, '"');
	if (!key)
		return refuse_syntax(parser, "a name of up to 8 KiB of UTF-8");
	struct str name = str_from(json_string_value(key));
	bool valid = take(parser, ':') || refuse_syntax(parser, "a colon");
	if (valid)
		valid = str_equal(name, STR("__metadata__")) ? read_metadata(parser)
		                                             : read_tensor(parser, name);
	json_decref(key);
	return valid;
}

static bool read_members(struct parser *parser)
{
	take(parser, '{');
	if (!take(parser, '}')) {
		do {
			if (!read_member(parser))
				return false;
		} while (take(parser, ','));
		if (!take(parser, '}'))
			return refuse_syntax(parser, "a comma or a closing brace");
	}
	next_is(parser, ' ');
	return !parser->rest.size || refuse_syntax(parser, "only spaces");
}

static int compare_places(const void *first, const void *second)
{
	const struct safetensors_tensor *a = first, *b = second;
	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return str_compare(a->name, b->name);
}

static int compare_names(const void *first, const void *second)
{
	const struct safetensors_tensor *const *a = first, *const *b = second;
	return str_compare((*a)->name, (*b)->name);
}

static bool put_in_order(struct parser *parser)
{
	struct safetensors *file = parser->file;
	if (!file->count)
		return true;
	qsort(file->tensors, file->count, sizeof(*file->tensors), compare_places);
	file->by_name = arena_allocate(&file->arena, file->count * sizeof(void *));
	for (size_t i = 0; i < file->count; i++)
		file->by_name[i] = &file->tensors[i];
	qsort(file->by_name, file->count, sizeof(void *), compare_names);
	for (size_t i = 1; i < file->count; i++) {
		const struct safetensors_tensor *before = &file->tensors[i - 1];
		if (str_equal(file->by_name[i - 1]->name, file->by_name[i]->name))
			return refuse(parser, file->by_name[i]->name, "occurs twice");
		if (before->offset + before->size > file->tensors[i].offset)
			return refuse(parser, file->tensors[i].name, "overlaps another");
	}
	return true;
}

bool safetensors_header_size(const void *start, size_t size, uint64_t file_size,
                             uint64_t *header_size, struct problem *problem)
{
	const uint8_t *bytes = start;
	if (min_u64(size, file_size) < safetensors_prefix_size)
		return problem_set(problem, "this is no safetensors file: it is too short");
	uint64_t json_size = little_load(bytes, safetensors_prefix_size);
	if (json_size < 2 ||
	    (size > safetensors_prefix_size && bytes[safetensors_prefix_size] != '{'))
		return problem_set(problem, "this is no safetensors file: it has no JSON header");
	if (json_size > safetensors_json_size_max)
		return problem_set(problem,
		                   "the safetensors header claims %" PRIu64
		                   " bytes, and the limit is %d",
		                   json_size, safetensors_json_size_max);
	if (json_size > file_size - safetensors_prefix_size)
		return problem_set(problem,
		                   "the safetensors header claims %" PRIu64
		                   " bytes, which is beyond the end of the file",
		                   json_size);
	*header_size = safetensors_prefix_size + json_size;
	return true;
}

bool safetensors_parse(const void *start, size_t size, uint64_t file_size, struct safetensors *file,
                       struct problem *problem)
{
	*file = (struct safetensors){0};
	struct parser parser = {.file_size = file_size, .file = file, .problem = problem};
	if (!safetensors_header_size(start, size, file_size, &parser.header_size, problem))
		return false;
	if (size < parser.header_size)
		return problem_set(problem, "only a part of the safetensors header was read");
	parser.rest = str_skip((struct str){start, parser.header_size}, safetensors_prefix_size);
	if (read_members(&parser) && put_in_order(&parser))
		return true;
	safetensors_free(file);
	return false;
}

void safetensors_free(struct safetensors *file)
{
	free(file->tensors);
	arena_clear(&file->arena);
	*file = (struct safetensors){0};
}

const struct safetensors_tensor *safetensors_find(const struct safetensors *file, struct str name)
{
	if (!file->count)
		return NULL;
	const struct safetensors_tensor wanted = {.name = name}, *key = &wanted;
	const struct safetensors_tensor **found =
		bsearch(&key, file->by_name, file->count, sizeof(void *), compare_names);
	return found ? *found : NULL;
}

struct tensor_layout safetensors_layout(const struct safetensors *file, uint64_t offset,
                                        uint64_t size)
{
	size_t first = 0;
	for (size_t end = file->count; first < end;) {
		size_t middle = first + (end - first) / 2;
		if (file->tensors[middle].offset + file->tensors[middle].size <= offset)
			first = middle + 1;
		else
			end = middle;
	}
	struct tensor_layout layout = {TENSOR_RAW, 0};
	uint64_t most = 0;
	for (size_t i = first; i < file->count && file->tensors[i].offset < offset + size; i++) {
		const struct safetensors_tensor *tensor = &file->tensors[i];
		uint64_t shared = min_u64(tensor->offset + tensor->size, offset + size) -
		                  max_u64(tensor->offset, offset);
		if (shared > most) {
			most = shared;
			layout = tensor_layout_at(tensor->dtype->kind, tensor->offset, offset);
		}
	}
	return layout;
}
