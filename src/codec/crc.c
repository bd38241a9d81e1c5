#include "codec/crc.h"

#include <isa-l/crc.h>
#include <pthread.h>

#include "codec/crc_fold.h"
#include "codec/crc_math.h"

enum {
	digit_bits = 4,
	digit_values = 1 << digit_bits,
	size_digits = 64 / digit_bits,
};

static const struct {
	uint64_t polynomial, one;
} fields[] = {
	[CRC_32] = {0xedb88320, UINT64_C(1) << 31},
	[CRC_32C] = {0x82f63b78, UINT64_C(1) << 31},
	[CRC_64NVME] = {UINT64_C(0x9a6c9329ac4bc9b5), UINT64_C(1) << 63},
};

/* [place][digit] moves a CRC over digit * 16^place bytes, so a block costs one multiplication. */
static uint64_t shifts[COUNT_OF(fields)][size_digits][digit_values];

uint64_t crc_polynomial(enum crc_kind kind)
{
	return fields[kind].polynomial;
}

static uint64_t multiply(enum crc_kind kind, uint64_t a, uint64_t b)
{
	uint64_t product = 0;
	for (uint64_t term = fields[kind].one; term; term >>= 1) {
		product ^= b & -(uint64_t)((a & term) != 0);
		b = b >> 1 ^ (fields[kind].polynomial & -(b & 1));
	}
	return product;
}

uint64_t crc_power_of_x(enum crc_kind kind, uint64_t exponent)
{
	uint64_t power = fields[kind].one, square = fields[kind].one >> 1;
	for (; exponent; exponent >>= 1) {
		if (exponent & 1)
			power = multiply(kind, power, square);
		square = multiply(kind, square, square);
	}
	return power;
}

static void prepare_shifts(void)
{
	for (enum crc_kind kind = CRC_32; kind <= CRC_64NVME; kind++) {
		uint64_t step = crc_power_of_x(kind, 8);
		for (size_t place = 0; place < size_digits; place++) {
			uint64_t shift = fields[kind].one;
			for (size_t digit = 0; digit < digit_values; digit++) {
				shifts[kind][place][digit] = shift;
				shift = multiply(kind, shift, step);
			}
			step = shift;
		}
	}
}

uint64_t crc_combine(enum crc_kind kind, uint64_t first, uint64_t second, uint64_t second_size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, prepare_shifts);
	assert(kind >= CRC_32 && kind <= CRC_64NVME);
	for (size_t place = 0; first && second_size; place++, second_size >>= digit_bits) {
		size_t digit = second_size % digit_values;
		if (digit)
			first = multiply(kind, first, shifts[kind][place][digit]);
	}
	return first ^ second;
}

/* ISA-L's routine takes an int for the size, and leaves the inversions to its caller. */
static uint32_t crc32c_update(uint32_t crc, const unsigned char *bytes, size_t size)
{
	crc = ~crc;
	while (size) {
		size_t step = min_u64(size, GIB);
		crc = crc32_iscsi((unsigned char *)bytes, (int)step, crc);
		bytes += step;
		size -= step;
	}
	return ~crc;
}

uint64_t crc_update(enum crc_kind kind, uint64_t crc, const void *data, size_t size)
{
	if (!size)
		return crc;
	if (kind == CRC_32C)
		return crc32c_update((uint32_t)crc, data, size);
	enum crc_method method = crc_fastest_method();
	if (kind == CRC_32 && method < CRC_FOLD_256)
		method = CRC_UNFOLDED; /* ISA-L folds as wide as that itself */
	return crc_update_by(method, kind, crc, data, size);
}
