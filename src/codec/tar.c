#include "codec/tar.h"

#include <inttypes.h>
#include <stdio.h>

#define OCTAL_MAX ((UINT64_C(1) << 33) - 1)

enum {
	name_field_size = 100,
	mode_at = 100,
	owner_at = 108,
	group_at = 116,
	size_at = 124,
	time_at = 136,
	sum_at = 148,
	type_at = 156,
	magic_at = 257,
	fields_end = 265,
};

static size_t name_size_of(const struct tar_entry *entry)
{
	return entry->prefix.size + entry->name.size;
}

static bool is_ascii(struct str text)
{
	uint8_t all = 0;
	for (size_t i = 0; i < text.size; i++)
		all |= (uint8_t)text.data[i];
	return all < 0x80;
}

static size_t digits_of(uint64_t number)
{
	size_t digits = 1;
	for (; number >= 10; number /= 10)
		digits++;
	return digits;
}

/* "LENGTH name=value\n", where the length counts its own digits. */
static size_t record_size(size_t value_size)
{
	size_t rest = strlen(" path=\n") + value_size;
	return rest + digits_of(rest + digits_of(rest));
}

static size_t pax_size(const struct tar_entry *entry)
{
	bool plain = name_size_of(entry) <= name_field_size && is_ascii(entry->name);
	return (plain ? 0 : record_size(name_size_of(entry))) +
	       (entry->size <= OCTAL_MAX ? 0 : record_size(digits_of(entry->size)));
}

size_t tar_head_size(const struct tar_entry *entry)
{
	size_t pax = pax_size(entry);
	return tar_block_size + (pax ? tar_block_size + align_up(pax, tar_block_size) : 0);
}

static void put_octal(char *field, size_t digits, uint64_t value)
{
	for (; digits--; value >>= 3)
		field[digits] = (char)('0' + (value & 7));
}

static char *put_str(char *out, struct str text)
{
	return text.size ? mempcpy(out, text.data, text.size) : out;
}

/* The block is zeroed. A name that is cut short is in the pax record. */
static void write_block(char *block, const struct tar_entry *entry, char type)
{
	struct str prefix = str_head(entry->prefix, name_field_size);
	put_str(put_str(block, prefix), str_head(entry->name, name_field_size - prefix.size));
	put_octal(block + mode_at, 7, 0644);
	put_octal(block + owner_at, 7, 0);
	put_octal(block + group_at, 7, 0);
	put_octal(block + size_at, 11, entry->size <= OCTAL_MAX ? entry->size : 0);
	put_octal(block + time_at, 11, min_u64(entry->modified_s, OCTAL_MAX));
	memset(block + sum_at, ' ', type_at - sum_at);
	block[type_at] = type;
	put_str(block + magic_at, STR("ustar\00000"));
	uint32_t sum = 0;
	for (size_t i = 0; i < fields_end; i++)
		sum += (uint8_t)block[i];
	put_octal(block + sum_at, 6, sum);
	block[sum_at + 6] = 0;
}

void tar_write_head(const struct tar_entry *entry, char *out)
{
	assert(name_size_of(entry) <= tar_name_size_max);
	size_t size = tar_head_size(entry), pax = pax_size(entry);
	memset(out, 0, size);
	if (pax) {
		write_block(out, &(struct tar_entry){STR(""), STR("PaxHeader"), pax}, 'x');
		char *record = out + tar_block_size, *end = out + size;
		if (entry->size > OCTAL_MAX)
			record += snprintf(record, (size_t)(end - record), "%zu size=%" PRIu64 "\n",
			                   record_size(digits_of(entry->size)), entry->size);
		if (record < out + tar_block_size + pax) {
			record += snprintf(record, (size_t)(end - record),
			                   "%zu path=", record_size(name_size_of(entry)));
			*put_str(put_str(record, entry->prefix), entry->name) = '\n';
		}
	}
	write_block(out + size - tar_block_size, entry, '0');
}

static uint64_t get_size(const char *block)
{
	uint64_t value = 0;
	for (size_t i = 0; i < 11; i++)
		value = value << 3 | (block[size_at + i] & 7);
	return value;
}

size_t tar_head_size_from(const char block[tar_block_size])
{
	uint64_t size = 2 * (uint64_t)tar_block_size + align_up(get_size(block), tar_block_size);
	return block[type_at] == 'x' && size <= tar_head_size_max ? size : tar_block_size;
}

static bool read_records(struct str records, struct tar_entry *entry)
{
	for (uint64_t size; records.size; records = str_skip(records, size)) {
		struct str rest = records, digits = str_cut(&rest, ' ');
		if (!str_to_u64(digits, &size) || size > records.size || size < digits.size + 2)
			return false;
		struct str value = str_head(rest, size - digits.size - 2),
			   name = str_cut(&value, '=');
		if (str_equal(name, STR("path")))
			entry->name = value;
		else if (str_equal(name, STR("size")) && !str_to_u64(value, &entry->size))
			return false;
	}
	return true;
}

bool tar_read_head(struct str head, struct tar_entry *entry)
{
	if (head.size < tar_block_size || head.size != tar_head_size_from(head.data))
		return false;
	const char *block = head.data + head.size - tar_block_size;
	*entry = (struct tar_entry){
		STR(""), {block, strnlen(block, name_field_size)}, get_size(block)};
	return block[type_at] == '0' && !memcmp(block + magic_at, "ustar", 5) &&
	       (block == head.data ||
	        read_records(str_head(str_skip(head, tar_block_size), get_size(head.data)),
	                     entry)) &&
	       entry->size <= INT64_MAX;
}
