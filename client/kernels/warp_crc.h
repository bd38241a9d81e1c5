/*
 * CRC32 and CRC32C by a warp. A row is one 32-bit word for each lane, so loads coalesce. A CRC is
 * linear: each lane takes that of its own words with zeros between them, and the lanes' are added.
 */
#pragma once

#include "codec/crc.h"
#include "kernels/warp.h"

enum {
	crc_row_size = 4 * lane_count,
};

/* The register after so many zero bits. */
PORTABLE uint32_t crc_advance(enum crc_kind kind, uint32_t value, uint32_t bits)
{
	uint32_t polynomial = kind == CRC_32 ? 0xedb88320 : 0x82f63b78;
	while (bits--)
		value = value >> 1 ^ (polynomial & (0 - (value & 1)));
	return value;
}

/* Tabulates, for each byte of a register, what a row of zeros makes of it. */
PORTABLE void warp_crc_prepare(struct warp_memory *memory, enum crc_kind kind)
{
	each_lane (lane)
		memory->passed[lane] = crc_advance(kind, 1u << lane, 8 * crc_row_size);
	each_lane (lane) {
		for (uint32_t entry = lane; entry < 4 * 256; entry += lane_count) {
			uint32_t place = entry / 256, byte = entry % 256, sum = 0;
			for (uint32_t bit = 0; bit < 8; bit++)
				sum ^= byte >> bit & 1 ? memory->passed[8 * place + bit] : 0;
			memory->crc_steps[place][byte] = sum;
		}
	}
}

/* One lane's share of the register after one or more rows. */
PORTABLE uint32_t lane_crc(const struct warp_memory *memory, enum crc_kind kind,
                           const uint8_t *data, size_t rows, size_t lane)
{
	const uint32_t(*steps)[256] = memory->crc_steps;
	uint32_t value = word_load(data + 4 * lane) ^ (lane ? 0 : UINT32_MAX);
	for (size_t row = 1; row < rows; row++)
		value = steps[0][value & 255] ^ steps[1][value >> 8 & 255] ^
		        steps[2][value >> 16 & 255] ^ steps[3][value >> 24] ^
		        word_load(data + row * crc_row_size + 4 * lane);
	return crc_advance(kind, value, 32 * (uint32_t)(lane_count - lane));
}

/* The memory was prepared for this kind. */
PORTABLE uint32_t warp_crc(const struct warp_memory *memory, enum crc_kind kind,
                           const uint8_t *data, uint32_t size)
{
	uint32_t rows = size / crc_row_size, value = UINT32_MAX;
	if (rows) {
		lane_values shares;
		each_lane (lane)
			OWN(shares, lane) = lane_crc(memory, kind, data, rows, lane);
		value = warp_xor(shares);
	}
	for (uint32_t i = rows * crc_row_size; i < size; i++)
		value = crc_advance(kind, value ^ data[i], 8);
	return ~value;
}
