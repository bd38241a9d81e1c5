#include "disk/descriptor.h"

#include "base/wire.h"

#define DESCRIPTOR_MAGIC "STKB"
#define PACK_HEAD_MAGIC "STKP"

enum {
	descriptor_version = 1,
	flag_last = 1,
	flag_conditional = 2,
	flag_cached = 4,
	flag_recipe = 0x40,
	flag_gathered = 0x80,
	fixed_size = 85, /* all but the strings' own bytes */
};

_Static_assert(fixed_size + 63 + 1024 + 18 + blob_size_max / block_size * block_checksum_size <=
                       trailer_size,
               "the largest descriptor fits in a trailer");

static uint32_t crc_of(uint64_t seed, const char *bytes, size_t size)
{
	return (uint32_t)crc_update(CRC_32C, seed, bytes, size);
}

static size_t encode(char *out, size_t room, const struct descriptor *descriptor)
{
	size_t size = fixed_size + descriptor->bucket.size + descriptor->key.size +
	              descriptor->etag.size + descriptor->block_checksums.size +
	              descriptor->frame_ends.size;
	struct str headers =
		size + descriptor->headers.size <= room ? descriptor->headers : STR("");
	struct text text = {0};
	text_append(&text, STR(DESCRIPTOR_MAGIC));
	wire_put(&text, descriptor_version, 1);
	wire_put(&text,
	         (descriptor->last ? flag_last : 0) |
	                 (descriptor->conditional ? flag_conditional : 0) |
	                 (descriptor->cached ? flag_cached : 0) |
	                 (descriptor->recipe ? flag_recipe : 0) |
	                 (descriptor->gathered ? flag_gathered : 0),
	         1);
	wire_put_bytes(&text, descriptor->store.bytes, store_id_size);
	wire_put(&text, descriptor->blob_id, 8);
	wire_put(&text, descriptor->write_id, 8);
	wire_put(&text, descriptor->offset, 8);
	wire_put(&text, descriptor->upload_id, 8);
	wire_put(&text, descriptor->part_number, 2);
	wire_put(&text, descriptor->written_ms, 8);
	wire_put(&text, codec_of(descriptor->frame_ends), 1);
	wire_put(&text, descriptor->size, 4);
	wire_put(&text, descriptor_stored_size(descriptor), 4);
	wire_put(&text, descriptor->crc_kind, 1);
	wire_put(&text, descriptor->block_shift, 1);
	wire_put_str(&text, descriptor->bucket, 1);
	wire_put_str(&text, descriptor->key, 2);
	wire_put_str(&text, descriptor->etag, 1);
	wire_put_str(&text, headers, 2);
	text_append(&text, descriptor->block_checksums);
	text_append(&text, descriptor->frame_ends);
	wire_put(&text, crc_of(0, text.data, text.size), 4);
	size += headers.size;
	assert(text.size == size && size <= room);
	memcpy(out, text.data, size);
	text_free(&text);
	return size;
}

bool descriptor_decode(struct str bytes, struct descriptor *descriptor)
{
	struct wire in = {bytes};
	if (!str_equal(wire_take(&in, 4), STR(DESCRIPTOR_MAGIC)) ||
	    wire_get(&in, 1) != descriptor_version)
		return false;
	uint64_t flags = wire_get(&in, 1);
	descriptor->last = flags & flag_last;
	descriptor->conditional = flags & flag_conditional;
	descriptor->cached = flags & flag_cached;
	descriptor->recipe = flags & flag_recipe;
	descriptor->gathered = flags & flag_gathered;
	wire_get_bytes(&in, descriptor->store.bytes, store_id_size);
	descriptor->blob_id = wire_get(&in, 8);
	descriptor->write_id = wire_get(&in, 8);
	descriptor->offset = wire_get(&in, 8);
	descriptor->upload_id = wire_get(&in, 8);
	descriptor->part_number = (uint32_t)wire_get(&in, 2);
	descriptor->written_ms = wire_get(&in, 8);
	uint64_t codec = wire_get(&in, 1);
	descriptor->size = (uint32_t)wire_get(&in, 4);
	uint64_t stored_size = wire_get(&in, 4);
	descriptor->crc_kind = (enum crc_kind)wire_get(&in, 1);
	descriptor->block_shift = (uint8_t)wire_get(&in, 1);
	if (descriptor->block_shift > block_shift ||
	    (descriptor->crc_kind != CRC_32 && descriptor->crc_kind != CRC_32C))
		return false;
	descriptor->bucket = wire_get_str(&in, 1);
	descriptor->key = wire_get_str(&in, 2);
	descriptor->etag = wire_get_str(&in, 1);
	descriptor->headers = wire_get_str(&in, 2);
	descriptor->block_checksums =
		wire_take(&in, block_count_of(descriptor->size, descriptor->block_shift) *
	                               block_checksum_size);
	descriptor->frame_ends =
		frame_ends_take(&in, codec, descriptor->size, descriptor->block_shift);
	in.failed |= stored_size != descriptor_stored_size(descriptor);
	uint32_t crc = crc_of(0, bytes.data, bytes.size - in.rest.size);
	return wire_get(&in, 4) == crc && !in.failed;
}

static uint32_t head_crc(const char *head, const struct store_id *store)
{
	return crc_of(crc_of(0, (const char *)store->bytes, store_id_size), head, 12);
}

size_t pack_record_frame(char *record, const struct descriptor *descriptor)
{
	size_t end = pack_head_size + descriptor_stored_size(descriptor);
	end += encode(record + end, packed_descriptor_size_max - pack_record_alignment, descriptor);
	size_t size = align_up(end, pack_record_alignment);
	memset(record + end, 0, size - end);
	wire_store(record, wire_load(PACK_HEAD_MAGIC, 4), 4);
	wire_store(record + 4, size, 4);
	wire_store(record + 8, descriptor_stored_size(descriptor), 4);
	wire_store(record + 12, head_crc(record, &descriptor->store), 4);
	return size;
}

size_t pack_record_size(struct str bytes, const struct store_id *store)
{
	if (bytes.size < pack_head_size || !str_starts_with(bytes, STR(PACK_HEAD_MAGIC)) ||
	    wire_load(bytes.data + 12, 4) != head_crc(bytes.data, store))
		return 0;
	size_t size = wire_load(bytes.data + 4, 4);
	return size > pack_head_size && size % pack_record_alignment == 0 ? size : 0;
}

size_t pack_gap_size(struct str bytes)
{
	const char *next = memchr(bytes.data + 1, PACK_HEAD_MAGIC[0], bytes.size - 1);
	return align_up(next ? (size_t)(next - bytes.data) : bytes.size, pack_record_alignment);
}

bool pack_record_describe(struct str record, struct descriptor *descriptor)
{
	if (record.size < pack_head_size)
		return false;
	uint64_t data_size = wire_load(record.data + 8, 4);
	return descriptor_decode(str_skip(record, pack_head_size + data_size), descriptor) &&
	       descriptor_stored_size(descriptor) == data_size;
}

void trailer_frame(char *trailer, const struct descriptor *descriptor)
{
	size_t end = encode(trailer, trailer_size_of(descriptor), descriptor);
	memset(trailer + end, 0, trailer_size_of(descriptor) - end);
}
