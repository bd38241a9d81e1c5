/* The ways to take CRC-64/NVME, which ISA-L 2.30 lacks. Private to this folder and its tests. */
#pragma once

#include "base/base.h"

/* A CPU that can run one of these can run all before it. */
enum crc64_method {
	CRC64_TABLE,
	CRC64_FOLD_128, /* PCLMULQDQ, or Arm's PMULL */
	CRC64_FOLD_256, /* VPCLMULQDQ with AVX2 */
};

enum crc64_method crc64_fastest_method(void);
uint64_t crc64_update(enum crc64_method method, uint64_t crc, const void *data, size_t size);
