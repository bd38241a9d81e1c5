/*
 * Polynomial arithmetic behind the CRCs, private to this folder. All three are reflected: the
 * coefficient of x^0 is a value's highest bit.
 */
#pragma once

#include "codec/crc.h"

uint64_t crc_polynomial(enum crc_kind kind);

/* x^exponent modulo the CRC's polynomial. */
uint64_t crc_power_of_x(enum crc_kind kind, uint64_t exponent);
