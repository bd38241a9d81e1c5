/*
 * Reads and writes stored records. Integers are big-endian, so that index keys sort as numbers.
 * Reading past the end gives zeros and sets `failed`: check it once, after the last field.
 */
#pragma once

#include "base/text.h"

static inline void wire_store(void *out, uint64_t value, size_t width)
{
	for (size_t i = 0; i < width; i++)
		((uint8_t *)out)[i] = (uint8_t)(value >> 8 * (width - 1 - i));
}

static inline uint64_t wire_load(const void *in, size_t width)
{
	uint64_t value = 0;
	for (size_t i = 0; i < width; i++)
		value = value << 8 | ((const uint8_t *)in)[i];
	return value;
}

/* Appends an integer of `width` bytes. */
static inline void wire_put(struct text *out, uint64_t value, size_t width)
{
	assert(width == 8 || value >> 8 * width == 0);
	wire_store(text_extend(out, width), value, width);
}

static inline void wire_put_bytes(struct text *out, const void *bytes, size_t size)
{
	text_append(out, (struct str){bytes, size});
}

/* Appends a string after its length, an integer of `width` bytes. */
static inline void wire_put_str(struct text *out, struct str string, size_t width)
{
	wire_put(out, string.size, width);
	text_append(out, string);
}

struct wire {
	struct str rest;
	bool failed;
};

static inline struct str wire_take(struct wire *in, uint64_t size)
{
	if (size > in->rest.size) {
		in->failed = true;
		in->rest = STR("");
		return STR("");
	}
	struct str taken = str_head(in->rest, size);
	in->rest = str_skip(in->rest, size);
	return taken;
}

static inline uint64_t wire_get(struct wire *in, size_t width)
{
	struct str bytes = wire_take(in, width);
	return wire_load(bytes.data, bytes.size);
}

static inline void wire_get_bytes(struct wire *in, void *out, size_t size)
{
	struct str bytes = wire_take(in, size);
	memset(out, 0, size);
	if (bytes.size)
		memcpy(out, bytes.data, bytes.size);
}

static inline struct str wire_get_str(struct wire *in, size_t width)
{
	return wire_take(in, wire_get(in, width));
}
