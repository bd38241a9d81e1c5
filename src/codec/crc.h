/* The three CRCs of S3, at the best speed that the CPU allows. */
#pragma once

#include "base/base.h"

/* These numbers are stored. */
enum crc_kind {
	CRC_32 = 1,
	CRC_32C = 2,
	CRC_64NVME = 3,
};

/* The CRC of the bytes whose CRC is `crc`, followed by `data`. The CRC of nothing is 0. */
uint64_t crc_update(enum crc_kind kind, uint64_t crc, const void *data, size_t size);

/* The CRC of two runs of bytes, one after the other. Takes well under a microsecond. */
uint64_t crc_combine(enum crc_kind kind, uint64_t first, uint64_t second, uint64_t second_size);
