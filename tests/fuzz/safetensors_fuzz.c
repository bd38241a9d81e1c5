/* The input is a header's JSON. Tensors that are accepted lie in the file, in order and apart. */
#include "codec/safetensors.h"
#include "codec/tensor_format.h"
#include "fuzz.h"

void fuzz_one(struct str input, struct arena *arena)
{
	(void)arena;
	struct text *text = fuzz_text();
	little_store((uint8_t *)text_extend(text, safetensors_prefix_size), input.size,
	             safetensors_prefix_size);
	text_append(text, input);
	struct str header = fuzz_isolate(text_str(text));
	uint64_t end = header.size, file_size = header.size + 1000;
	struct safetensors file;
	struct problem problem;
	if (!safetensors_parse(header.data, header.size, file_size, &file, &problem)) {
		assert(str_is_utf8(str_from(problem.text)) && !strpbrk(problem.text, "\n\033"));
		return;
	}
	for (size_t i = 0; i < file.count; i++) {
		const struct safetensors_tensor *tensor = &file.tensors[i];
		uint64_t bits = tensor->dtype->bits;
		for (size_t axis = 0; axis < tensor->rank; axis++)
			bits *= tensor->shape[axis];
		assert(tensor->size <= file_size && bits == 8 * tensor->size &&
		       tensor->offset >= end);
		end = tensor->offset + tensor->size;
		assert(end <= file_size && strlen(tensor->name.data) == tensor->name.size);
		assert(safetensors_find(&file, tensor->name) == tensor);
		assert(!tensor->size ||
		       safetensors_layout(&file, tensor->offset, tensor->size).kind ==
		               tensor->dtype->kind);
	}
	safetensors_free(&file);
}
