#include "store/chunker.h"

#include <pthread.h>
#include <stdlib.h>

#include "codec/safetensors.h"

/* The top 18 bits depend on the last 47 to 64 bytes, and are all 0 once in 256 KiB. */
#define CUT_BELOW (UINT64_C(1) << (64 - 18))

static uint64_t gear[256];

static void fill_gear(void)
{
	for (size_t i = 0; i < COUNT_OF(gear); i++)
		gear[i] = mix_u64(i + 1);
}

void chunker_open(struct chunker *chunker, struct str start, uint64_t object_size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, fill_gear);
	*chunker = (struct chunker){0};
	struct problem ignored;
	struct safetensors file;
	uint64_t header_size;
	if (!safetensors_header_size(start.data, start.size, object_size, &header_size, &ignored) ||
	    header_size > start.size ||
	    !safetensors_parse(start.data, start.size, object_size, &file, &ignored))
		return;
	uint64_t *cut = chunker->cuts = must_calloc(2 * file.count + 2, sizeof(*cut));
	*cut++ = header_size;
	for (size_t i = 0; i < file.count; i++) {
		if (file.tensors[i].size < chunk_tensor_size_min)
			continue;
		*cut++ = file.tensors[i].offset;
		*cut++ = file.tensors[i].offset + file.tensors[i].size;
	}
	*cut = object_size;
	safetensors_free(&file);
}

void chunker_close(struct chunker *chunker)
{
	free(chunker->cuts);
}

static size_t find_cut(struct str bytes)
{
	uint64_t hash = 0;
	for (size_t i = chunk_size_min - 64; i < bytes.size; i++) {
		hash = (hash << 1) + gear[(uint8_t)bytes.data[i]];
		if (hash < CUT_BELOW && i >= chunk_size_min)
			return i;
	}
	return bytes.size;
}

size_t chunker_next(struct chunker *chunker, struct str rest)
{
	rest = str_head(rest, chunk_size_max);
	if (!chunker->cuts)
		return find_cut(rest);
	while (chunker->cuts[chunker->next_cut] <= chunker->offset)
		chunker->next_cut++;
	size_t size = min_u64(rest.size, chunker->cuts[chunker->next_cut] - chunker->offset);
	chunker->offset += size;
	return size;
}
