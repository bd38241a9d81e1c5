/*
 * What lies on a drive beside the data: labels, descriptors and the frames of packs. Each is
 * checksummed, so the input is given its checksum here, or no mutation would get past it.
 */
#include "base/wire.h"
#include "disk/descriptor.h"
#include "fuzz.h"

static uint32_t crc_of(struct str bytes)
{
	return (uint32_t)crc_update(CRC_32C, 0, bytes.data, bytes.size);
}

/* The choice follows from the bytes before their checksum, so that a failure repeats. */
static struct str with_a_bit_flipped(struct str bytes)
{
	assert(bytes.size > 5);
	struct str copy = fuzz_isolate(bytes);
	uint32_t choice = crc_of(str_head(bytes, bytes.size - 5));
	((uint8_t *)copy.data)[choice / 8 % bytes.size] ^= 1 << choice % 8;
	return copy;
}

static void check_label(struct str text)
{
	struct label label, again;
	if (label_decode(text, &label) != LABEL_VALID)
		return;
	struct text *out = fuzz_text();
	label_encode(&label, out);
	assert(label_decode(text_str(out), &again) == LABEL_VALID && again.drive == label.drive);
	assert(!memcmp(again.store.bytes, label.store.bytes, store_id_size));
	assert(label_decode(with_a_bit_flipped(text), &again) != LABEL_VALID);
}

static void check_pack_record(const struct descriptor *descriptor, struct str trailer,
                              struct arena *arena)
{
	size_t room = pack_head_size + descriptor->size + packed_descriptor_size_max;
	char *frame = memset(arena_allocate(arena, room), 0, room);
	struct str record = fuzz_isolate((struct str){frame, pack_record_frame(frame, descriptor)});
	struct store_id foreign = descriptor->store;
	foreign.bytes[0] ^= 1;
	assert(pack_record_size(record, &descriptor->store) == record.size);
	assert(!pack_record_size(record, &foreign));
	struct descriptor again;
	char *written = arena_allocate(arena, trailer.size);
	assert(pack_record_describe(record, &again));
	trailer_frame(written, &again);
	assert(str_equal((struct str){written, trailer.size}, trailer));
}

static void check_descriptor(struct str bytes, struct arena *arena)
{
	enum {
		flags_offset = 5
	};
	struct descriptor descriptor;
	if (!descriptor_decode(bytes, &descriptor))
		return;
	assert(fuzz_lies_within(descriptor.key, bytes));
	struct str checksums = descriptor.block_checksums;
	assert(checksums.size ==
	       block_count_of(descriptor.size, descriptor.block_shift) * block_checksum_size);
	assert(descriptor_stored_size(&descriptor) <= descriptor.size);
	if (checksums.size)
		bytes = str_head(bytes, (size_t)(checksums.data - bytes.data) + checksums.size +
		                                descriptor.frame_ends.size + 4);
	if (!checksums.size || bytes.size > packed_descriptor_size_max - pack_record_alignment)
		return;

	char *frame = arena_allocate(arena, trailer_size_of(&descriptor));
	trailer_frame(frame, &descriptor);
	struct str trailer = {frame, trailer_size_of(&descriptor)};
	bool has_unknown_flags = (uint8_t)bytes.data[flags_offset] > 1;
	assert(has_unknown_flags || str_starts_with(trailer, bytes));
	if (descriptor.size <= 2 * block_size)
		check_pack_record(&descriptor, trailer, arena);
	assert(!descriptor_decode(str_head(bytes, bytes.size - 1), &descriptor));
	assert(!descriptor_decode(with_a_bit_flipped(bytes), &descriptor));
}

void fuzz_one(struct str input, struct arena *arena)
{
	struct text *label = fuzz_text(), *sealed = fuzz_text();
	text_append(label, input);
	text_printf(label, "crc32c %08x\n", crc_of(input));
	check_label(input);
	check_label(fuzz_isolate(text_str(label)));

	text_append(sealed, input);
	wire_put(sealed, crc_of(input), 4);
	struct str bytes = fuzz_isolate(text_str(sealed));
	check_descriptor(bytes, arena);
	struct descriptor descriptor;
	if (pack_record_describe(bytes, &descriptor))
		assert(descriptor_stored_size(&descriptor) < bytes.size - pack_head_size);
}
