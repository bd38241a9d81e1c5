#include "kv/records.h"

#include "codec/crc.h"
#include "store/keys.h"

#define MAGIC STR("STOKERKV")

enum {
	frame_size = 8, /* a length and a checksum */
	record_size_max = 2 * 1024 * 1024,
	read_size = 256 * 1024,
};

static void put_checksum(struct text *out, const struct checksum *checksum)
{
	wire_put(out, checksum->kind, 1);
	wire_put(out, checksum->composite, 1);
	wire_put_bytes(out, checksum->bytes, checksum_size(checksum->kind));
}

static void get_checksum(struct wire *in, struct checksum *checksum)
{
	uint64_t kind = wire_get(in, 1);
	in->failed |= kind > CHECKSUM_MD5;
	*checksum = (struct checksum){in->failed ? CHECKSUM_NONE : (enum checksum_kind)kind};
	checksum->composite = wire_get(in, 1);
	wire_get_bytes(in, checksum->bytes, checksum_size(checksum->kind));
}

void saved_part_append(struct text *parts, const struct part_info *part)
{
	wire_put(parts, part->number, 2);
	wire_put(parts, part->offset, 8);
	wire_put(parts, part->size, 8);
	etag_encode(parts, &part->etag);
	put_checksum(parts, &part->checksum);
}

bool saved_part_next(struct saved_value *value, struct part_info *part)
{
	struct wire in = {value->parts};
	*part = (struct part_info){(uint32_t)wire_get(&in, 2)};
	part->offset = wire_get(&in, 8);
	part->size = wire_get(&in, 8);
	etag_decode(&in, &part->etag);
	get_checksum(&in, &part->checksum);
	value->parts = in.rest;
	return !in.failed && part->offset <= value->info.size &&
	       part->size <= value->info.size - part->offset;
}

static size_t block_count(const struct saved_piece *piece)
{
	return align_up(piece->size, saved_block_size) / saved_block_size;
}

void saved_piece_append(struct text *pieces, const struct saved_piece *piece)
{
	wire_put(pieces, piece->drive, 2);
	wire_put(pieces, piece->offset, 8);
	for (size_t i = 0; i < block_count(piece); i++)
		wire_put(pieces, piece->checksums[i], 4);
}

bool saved_piece_next(struct saved_value *value, uint32_t number, struct saved_piece *piece)
{
	uint64_t start = (uint64_t)number * saved_piece_size;
	if (start >= value->info.size)
		return false;
	struct wire in = {value->pieces};
	*piece = (struct saved_piece){(uint16_t)wire_get(&in, 2)};
	piece->offset = wire_get(&in, 8);
	piece->size = (uint32_t)min_u64(value->info.size - start, saved_piece_size);
	for (size_t i = 0; i < block_count(piece); i++)
		piece->checksums[i] = (uint32_t)wire_get(&in, 4);
	value->pieces = in.rest;
	return !in.failed && piece->drive < store_drives_max && piece->offset < INT64_MAX / 2 &&
	       piece->offset % disk_alignment == 0;
}

static size_t begin_record(struct saved_output *output)
{
	text_extend(&output->out, frame_size);
	return output->out.size;
}

/* Each checksum goes on from the last, so a record cannot be lost or moved unseen. */
static void end_record(struct saved_output *output, size_t start)
{
	char *body = output->out.data + start;
	size_t size = output->out.size - start;
	wire_store(body - frame_size, size, 4);
	output->checksum = (uint32_t)crc_update(CRC_32C, output->checksum, body - frame_size, 4);
	output->checksum = (uint32_t)crc_update(CRC_32C, output->checksum, body, size);
	wire_store(body - 4, output->checksum, 4);
}

void saved_begin(struct saved_output *output, const struct store_id *store)
{
	*output = (struct saved_output){0};
	size_t start = begin_record(output);
	text_append(&output->out, MAGIC);
	wire_put(&output->out, kv_format_version, 2);
	wire_put_bytes(&output->out, store->bytes, sizeof(store->bytes));
	end_record(output, start);
}

void saved_add(struct saved_output *output, const struct saved_value *value)
{
	struct text *out = &output->out;
	const struct object_info *info = &value->info;
	size_t start = begin_record(output);
	const uint64_t numbers[] = {value->bucket_id,  value->bucket_created_ms, value->written_ms,
	                            value->expires_ms, value->used_ms,           value->upload_id,
	                            info->size,        info->modified_ms};
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		wire_put(out, numbers[i], 8);
	wire_put_str(out, value->key, 2);
	etag_encode(out, &info->etag);
	put_checksum(out, &info->checksum);
	wire_put_str(out, info->attributes.headers, 4);
	wire_put_str(out, info->attributes.tags, 4);
	wire_put(out, info->part_count, 2);
	wire_put_str(out, value->parts, 4);
	wire_put_str(out, value->pieces, 4);
	end_record(output, start);
}

void saved_end(struct saved_output *output)
{
	end_record(output, begin_record(output));
}

/* Has at least `size` bytes ready from `taken` on. */
static enum status fill(struct saved_input *input, size_t size)
{
	struct text *buffer = &input->buffer;
	while (buffer->size - input->taken < size) {
		size_t kept = buffer->size - input->taken;
		if (kept)
			memmove(buffer->data, buffer->data + input->taken, kept);
		buffer->size = kept;
		input->taken = 0;
		int64_t got = input->read(input->context, text_extend(buffer, read_size), read_size,
		                          input->offset);
		buffer->size = kept + (got > 0 ? (size_t)got : 0);
		if (got <= 0)
			return got ? STATUS_IO_ERROR : STATUS_DAMAGED;
		input->offset += (uint64_t)got;
	}
	return STATUS_OK;
}

static enum status next_record(struct saved_input *input, struct wire *record)
{
	enum status status = fill(input, frame_size);
	if (status)
		return status;
	size_t size = wire_load(input->buffer.data + input->taken, 4);
	if (size > record_size_max || (status = fill(input, frame_size + size)))
		return status ? status : STATUS_DAMAGED;
	const char *frame = input->buffer.data + input->taken;
	input->taken += frame_size + size;
	*record = (struct wire){{frame + frame_size, size}};
	input->checksum = (uint32_t)crc_update(CRC_32C, input->checksum, frame, 4);
	input->checksum = (uint32_t)crc_update(CRC_32C, input->checksum, frame + frame_size, size);
	return input->checksum == wire_load(frame + 4, 4) ? STATUS_OK : STATUS_DAMAGED;
}

enum status saved_open(struct saved_input *input, const struct store_id *store)
{
	struct wire in;
	enum status status = next_record(input, &in);
	if (status)
		return status;
	bool is_ours = str_equal(wire_take(&in, MAGIC.size), MAGIC) &&
	               wire_get(&in, 2) == kv_format_version &&
	               str_equal(in.rest, (struct str){(char *)store->bytes, sizeof(store->bytes)});
	return is_ours ? STATUS_OK : STATUS_INVALID;
}

static bool is_sound(struct saved_value value)
{
	if (!key_is_valid(value.key) || !attributes_fit(&value.info.attributes) ||
	    value.info.size > STORE_WRITE_SIZE_MAX)
		return false;
	struct part_info part;
	for (uint32_t i = 0; i < value.info.part_count; i++)
		if (!saved_part_next(&value, &part))
			return false;
	struct saved_piece piece;
	for (uint32_t i = 0; (uint64_t)i * saved_piece_size < value.info.size; i++)
		if (!saved_piece_next(&value, i, &piece))
			return false;
	return !value.parts.size && !value.pieces.size;
}

enum status saved_next(struct saved_input *input, struct saved_value *value)
{
	struct wire in;
	enum status status = next_record(input, &in);
	if (status || !in.rest.size)
		return status ? status : STATUS_NOT_FOUND;
	*value = (struct saved_value){0};
	struct object_info *info = &value->info;
	uint64_t *const numbers[] = {&value->bucket_id,  &value->bucket_created_ms,
	                             &value->written_ms, &value->expires_ms,
	                             &value->used_ms,    &value->upload_id,
	                             &info->size,        &info->modified_ms};
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		*numbers[i] = wire_get(&in, 8);
	value->key = wire_get_str(&in, 2);
	etag_decode(&in, &info->etag);
	get_checksum(&in, &info->checksum);
	info->attributes.headers = wire_get_str(&in, 4);
	info->attributes.tags = wire_get_str(&in, 4);
	info->part_count = (uint32_t)wire_get(&in, 2);
	value->parts = wire_get_str(&in, 4);
	value->pieces = wire_get_str(&in, 4);
	return !in.failed && !in.rest.size && is_sound(*value) ? STATUS_OK : STATUS_DAMAGED;
}

void saved_close(struct saved_input *input)
{
	text_free(&input->buffer);
}

const char *saved_fault_text(enum status status)
{
	return status == STATUS_INVALID   ? "is of another store or release"
	       : status == STATUS_DAMAGED ? "is unfinished or damaged"
	                                  : "cannot be read";
}
