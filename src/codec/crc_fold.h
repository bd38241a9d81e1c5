/*
 * CRCs by carry-less multiplication, private to this folder and its tests. ISA-L 2.30 lacks
 * CRC-64/NVME, and on CPUs with VPCLMULQDQ but no AVX-512 it takes CRC-32 at half the speed.
 */
#pragma once

#include "codec/crc.h"

/* A CPU that can run one of these can run all before it. */
enum crc_method {
	CRC_UNFOLDED, /* tables for CRC-64/NVME, and ISA-L for CRC-32 */
	CRC_FOLD_128, /* PCLMULQDQ, or Arm's PMULL */
	CRC_FOLD_256, /* VPCLMULQDQ with AVX2 */
};

enum crc_method crc_fastest_method(void);

/* crc_update, for CRC_32 and CRC_64NVME. */
uint64_t crc_update_by(enum crc_method method, enum crc_kind kind, uint64_t crc, const void *data,
                       size_t size);
