/* The inner loops of the tensor codec for each kind of CPU, private to this folder and its tests.
 */
#pragma once

#include "codec/tensor_format.h"

/* A slot has a symbol in its low byte, then 12 bits of rank, then the frequency. */
enum {
	slot_rank_shift = 8,
	slot_rank_mask = 0xfff,
	slot_frequency_shift = 20,
	slot_fill_step = 8, /* so many are filled at once, which may pass the last one */
};

/*
 * The encoder takes rounds from the last to the first and appends words. The decoder takes them
 * from the first on, and words from the end back.
 */
struct plane_encoder {
	uint32_t states[lane_count];
	uint32_t spans[symbol_count];
	uint8_t *next;
	const uint8_t *limit; /* coded_overrun_max bytes past it may be written */
};

struct plane_decoder {
	uint32_t states[lane_count];
	uint32_t slots[slot_count + slot_fill_step];
	const uint8_t *words; /* coded_states_size bytes before them may be read */
	const uint8_t *end;   /* of the words that are left */
};

/* Only a plane's last call may have a `count` that is no multiple of lane_count. */
struct tensor_path {
	void (*split)(enum tensor_kind kind, uint32_t plane, const uint8_t *elements,
	              uint32_t count, uint8_t *symbols);
	void (*merge)(enum tensor_kind kind, const uint8_t *const *planes, uint32_t count,
	              uint8_t *elements);
	/* False once the words pass their limit, or run out. */
	bool (*encode)(struct plane_encoder *encoder, const uint8_t *symbols, uint32_t count);
	bool (*decode)(struct plane_decoder *decoder, uint8_t *symbols, uint32_t count);
};

extern const struct tensor_path tensor_portable_path;

/* NULL if this CPU has no AVX2. */
const struct tensor_path *tensor_avx2_path(void);

size_t tensor_encode_by(const struct tensor_path *path, struct tensor_layout layout,
                        const void *block, size_t size, void *frame);
bool tensor_decode_by(const struct tensor_path *path, const void *frame, size_t frame_size,
                      void *block, size_t block_size);
