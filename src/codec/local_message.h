/*
 * What libstoker and the local door say to each other: one message to a packet, and at most one
 * request waiting for its answer. docs/library.md has the conversation. Later releases may add
 * fields at the end, so a decoder ignores what follows those that it knows.
 */
#pragma once

#include "base/text.h"
#include "codec/crc.h"

enum {
	local_version = 1,
	local_message_size_max = 8192,
	local_token_size = 32, /* of a server's id, a nonce and a proof */
	/* The most that one answer lets a client read. */
	local_read_size_max = 4 * 1024 * 1024,
	local_blocks_max = 1024,
	local_block_shift_min = 12,
	local_block_shift_max = 16,
	local_checksum_size = 4,
};

enum local_kind {
	LOCAL_HELLO = 1, /* token: a nonce. Answered with the server's nonce, and its id as text */
	LOCAL_PROVE = 2, /* access_key, token: a proof. Answered with the server's proof */
	LOCAL_OPEN = 3,  /* bucket, key; and a lease, for one more on that version if it lasts */
	LOCAL_READ = 4,  /* bucket, key, lease, offset, size. A size of 0 only asks where it lies */
	LOCAL_DAMAGE = 5, /* the same: the client has found these bytes damaged */
	/* These have no answer. */
	LOCAL_DONE = 6,  /* the drive has done the last read */
	LOCAL_CLOSE = 7, /* lease */
};

struct local_request {
	enum local_kind kind;
	uint64_t lease, offset, size;
	struct str bucket, key, access_key, token;
};

enum local_result {
	LOCAL_OK = 0,
	LOCAL_ELSEWHERE = 1, /* the object, or its next `size` bytes, must be read over S3 */
	LOCAL_NOT_FOUND = 2,
	LOCAL_NO_LEASE = 3,
	LOCAL_REFUSED = 4,
};

struct local_answer {
	enum local_result result;
	uint64_t lease, size;
	/* For a read, which comes with a descriptor. */
	uint32_t file_offset, file_size;
	enum crc_kind crc_kind;
	uint8_t block_shift;
	struct str checksums; /* of the blocks that hold those `size` bytes */

	struct str etag, token;
	struct str text; /* with any result but LOCAL_OK, the reason */
};

/* No string but the key and the checksums has over 255 bytes. Decoded ones point into `bytes`. */
void local_request_encode(struct text *out, const struct local_request *request);
void local_answer_encode(struct text *out, const struct local_answer *answer);
bool local_request_decode(struct str bytes, struct local_request *request);
bool local_answer_decode(struct str bytes, struct local_answer *answer);

/* Whether the fields of an answer to a read of up to `size` bytes agree with each other. */
bool local_answer_fits(const struct local_answer *answer, uint64_t size);

struct local_token {
	char bytes[local_token_size];
};

static inline struct str local_token_str(const struct local_token *token)
{
	return (struct str){token->bytes, local_token_size};
}

/* What both sides sign, so that a proof is good for one connection to one run of one server. */
struct local_challenge {
	struct local_token server_id, server_nonce, client_nonce;
};

enum local_side {
	LOCAL_CLIENT = 'C',
	LOCAL_SERVER = 'S',
};

struct local_token local_prove(const struct local_challenge *challenge, enum local_side side,
                               struct str secret_key);

/* In constant time. */
bool local_token_matches(const struct local_token *token, struct str claimed);
