/*
 * Receives a request's body in any of S3's payload modes, and verifies every digest that came with
 * it. The bytes go from the connection straight to where the caller wants them.
 *
 *   begin; { pending; read }...; verify; end
 *
 * Nothing that was read may be trusted before s3_payload_verify has succeeded.
 */
#pragma once

#include "codec/digest.h"
#include "s3/checksums.h"
#include "s3/framing.h"
#include "s3/request.h"

enum {
	s3_payload_lookahead_size =
		128 /* holds the end of a chunk and the signed head of the next */
};

struct s3_payload {
	uint64_t size; /* without framing, or HTTP_LENGTH_UNKNOWN */
	uint64_t received;
	enum checksum_kind checksum_kind;           /* of the client's x-amz-checksum-*, if any */
	struct checksum digests[s3_checksum_kinds]; /* by kind: those taken, once verified */

	struct s3_request *request;
	bool framed, signed_chunks, has_trailer;
	bool checksum_is_due, trailer_signature_is_due;
	struct checksum claimed_sha256, claimed_md5, claimed_checksum;
	struct digest sha256, md5;                       /* taken beside other requests' */
	struct checksum_state states[s3_checksum_kinds]; /* of the other kinds */

	struct s3_framing framing;
	struct digest signed_state; /* of this chunk, and in the end of the trailer */
	struct sigv4_signature previous_signature, chunk_signature;
	struct str lookahead;
	char lookahead_room[s3_payload_lookahead_size];
};

/* Whose checksum an x-amz-checksum-* header is. */
enum s3_checksum_subject {
	CHECKSUM_OF_BODY,
	CHECKSUM_OF_OBJECT, /* as in CompleteMultipartUpload: left to the caller */
};

/* Checks the headers and reads nothing. Call s3_payload_end whatever it returns. */
enum s3_error s3_payload_begin(struct s3_payload *payload, struct s3_request *request,
                               enum s3_checksum_subject subject);

/* Before the first read: also take this digest, which the client may not have sent. */
void s3_payload_take(struct s3_payload *payload, enum checksum_kind kind);

/* Stops taking a digest. If the client sent it, the caller puts it in `digests` before verifying.
 */
void s3_payload_leave(struct s3_payload *payload, enum checksum_kind kind);

/* Whether any bytes are still to come. */
yields enum s3_error s3_payload_pending(struct s3_payload *payload, bool *pending);

/* Reads from 1 to `size` of the bytes that are pending. */
yields enum s3_error s3_payload_read(struct s3_payload *payload, void *buffer, size_t size,
                                     size_t *got);

/* Once nothing is pending. */
enum s3_error s3_payload_verify(struct s3_payload *payload);

void s3_payload_end(struct s3_payload *payload);

/* The whole body, verified, in the arena. Reserves room for it and for what parsing it takes. */
yields enum s3_error s3_receive_document(struct s3_request *request, size_t size_max,
                                         enum s3_checksum_subject subject, struct str *document);
