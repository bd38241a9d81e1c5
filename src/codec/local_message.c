#include "codec/local_message.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/wire.h"

void local_request_encode(struct text *out, const struct local_request *request)
{
	wire_put(out, local_version, 1);
	wire_put(out, request->kind, 1);
	wire_put(out, request->lease, 8);
	wire_put(out, request->offset, 8);
	wire_put(out, request->size, 8);
	wire_put_str(out, request->bucket, 1);
	wire_put_str(out, request->key, 2);
	wire_put_str(out, request->access_key, 1);
	wire_put_str(out, request->token, 1);
}

bool local_request_decode(struct str bytes, struct local_request *request)
{
	struct wire in = {bytes};
	uint64_t version = wire_get(&in, 1);
	request->kind = wire_get(&in, 1);
	request->lease = wire_get(&in, 8);
	request->offset = wire_get(&in, 8);
	request->size = wire_get(&in, 8);
	request->bucket = wire_get_str(&in, 1);
	request->key = wire_get_str(&in, 2);
	request->access_key = wire_get_str(&in, 1);
	request->token = wire_get_str(&in, 1);
	return !in.failed && version == local_version && bytes.size <= local_message_size_max &&
	       request->size <= UINT64_MAX - request->offset;
}

void local_answer_encode(struct text *out, const struct local_answer *answer)
{
	wire_put(out, local_version, 1);
	wire_put(out, answer->result, 1);
	wire_put(out, answer->lease, 8);
	wire_put(out, answer->size, 8);
	wire_put(out, answer->file_offset, 4);
	wire_put(out, answer->file_size, 4);
	wire_put(out, answer->crc_kind, 1);
	wire_put(out, answer->block_shift, 1);
	wire_put_str(out, answer->checksums, 2);
	wire_put_str(out, answer->etag, 1);
	wire_put_str(out, answer->token, 1);
	wire_put_str(out, answer->text, 1);
}

bool local_answer_decode(struct str bytes, struct local_answer *answer)
{
	struct wire in = {bytes};
	uint64_t version = wire_get(&in, 1);
	answer->result = wire_get(&in, 1);
	answer->lease = wire_get(&in, 8);
	answer->size = wire_get(&in, 8);
	answer->file_offset = (uint32_t)wire_get(&in, 4);
	answer->file_size = (uint32_t)wire_get(&in, 4);
	answer->crc_kind = wire_get(&in, 1);
	answer->block_shift = (uint8_t)wire_get(&in, 1);
	answer->checksums = wire_get_str(&in, 2);
	answer->etag = wire_get_str(&in, 1);
	answer->token = wire_get_str(&in, 1);
	answer->text = wire_get_str(&in, 1);
	return !in.failed && version == local_version && bytes.size <= local_message_size_max;
}

bool local_answer_fits(const struct local_answer *answer, uint64_t size)
{
	unsigned shift = answer->block_shift;
	if (!answer->size || answer->size > min_u64(size, local_read_size_max) ||
	    answer->file_offset + answer->size > answer->file_size ||
	    shift < local_block_shift_min || shift > local_block_shift_max ||
	    (answer->crc_kind != CRC_32 && answer->crc_kind != CRC_32C))
		return false;
	uint64_t last = (answer->file_offset + answer->size - 1) >> shift;
	uint64_t count = last - (answer->file_offset >> shift) + 1;
	return count <= local_blocks_max && answer->checksums.size == count * local_checksum_size;
}

struct local_token local_prove(const struct local_challenge *challenge, enum local_side side,
                               struct str secret_key)
{
	struct {
		char purpose[15], side;
		struct local_challenge challenge;
	} message = {"stoker local 1", (char)side, *challenge};
	struct local_token proof;
	if (!HMAC(EVP_sha256(), secret_key.data, (int)secret_key.size,
	          (const unsigned char *)&message, sizeof(message), (unsigned char *)proof.bytes,
	          NULL))
		random_bytes(&proof, sizeof(proof)); /* matches nothing */
	return proof;
}

bool local_token_matches(const struct local_token *token, struct str claimed)
{
	return claimed.size == local_token_size &&
	       !CRYPTO_memcmp(token->bytes, claimed.data, local_token_size);
}
