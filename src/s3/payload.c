#include "s3/payload.h"

#include "codec/encoding.h"
#include "runtime/lanes.h"
#include "runtime/runtime.h"
#include "s3/xml_reader.h"

enum {
	/* A document this small is within what each connection is allowed anyway. */
	document_size_free = 2048,
	/* What the arrays of parsed entries can take, per byte of XML and in all. */
	entry_bytes_per_byte = 8,
	entry_bytes_max = 1024 * 1024,
};

static const struct {
	struct str name;
	bool framed, signed_chunks, has_trailer;
} modes[] = {
	{STR_INIT("UNSIGNED-PAYLOAD")},
	{STR_INIT("STREAMING-UNSIGNED-PAYLOAD-TRAILER"), true, false, true},
	{STR_INIT("STREAMING-AWS4-HMAC-SHA256-PAYLOAD"), true, true, false},
	{STR_INIT("STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"), true, true, true},
};

static enum s3_error read_mode(struct s3_payload *payload)
{
	struct str value = s3_header(payload->request, HEADER_CONTENT_SHA256);
	if (!value.data)
		return S3_OK;
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		if (str_equal(value, modes[i].name)) {
			payload->framed = modes[i].framed;
			payload->signed_chunks = modes[i].signed_chunks;
			payload->has_trailer = modes[i].has_trailer;
			return S3_OK;
		}
	}
	if (str_starts_with(value, STR("STREAMING-")))
		return s3_blame(payload->request, S3_UNSUPPORTED_FEATURE, value);
	if (!hex_decode(value, payload->claimed_sha256.bytes, sigv4_digest_size))
		return s3_bad_header(payload->request, HEADER_CONTENT_SHA256);
	payload->claimed_sha256.kind = CHECKSUM_SHA256;
	return S3_OK;
}

static enum s3_error read_size(struct s3_payload *payload)
{
	struct s3_request *request = payload->request;
	uint64_t sent = request->http->content_length;
	payload->size = payload->framed ? HTTP_LENGTH_UNKNOWN : sent;
	enum s3_error error =
		s3_header_number(request, HEADER_DECODED_CONTENT_LENGTH, &payload->size);
	/* Framing that the mode does not announce would be stored as data. */
	if (!error && !payload->framed && sent != HTTP_LENGTH_UNKNOWN && payload->size != sent)
		return s3_bad_header(request, HEADER_DECODED_CONTENT_LENGTH);
	return error;
}

static enum s3_error read_checksum(struct s3_payload *payload)
{
	struct s3_request *request = payload->request;
	const struct s3_headers *headers = &request->headers;
	struct str trailer = s3_header(request, HEADER_TRAILER);
	if (headers->checksum_count + (trailer.size > 0) > 1)
		return S3_TWO_CHECKSUMS;
	if (trailer.size) {
		if (!payload->has_trailer)
			return s3_bad_header(request, HEADER_TRAILER);
		payload->checksum_kind = s3_checksum_from_header(trailer);
		if (!payload->checksum_kind)
			return s3_blame(request, S3_UNSUPPORTED_FEATURE, trailer);
		payload->checksum_is_due = true;
	} else if (headers->checksum_count) {
		payload->checksum_kind = headers->checksum_kind;
		if (!s3_checksum_parse(headers->checksum_kind, headers->checksum,
		                       &payload->claimed_checksum))
			return S3_BAD_CHECKSUM;
	}
	bool promised = s3_header(request, HEADER_SDK_CHECKSUM_ALGORITHM).size > 0;
	return promised && !payload->checksum_kind ? S3_NO_CHECKSUM : S3_OK;
}

enum s3_error s3_payload_begin(struct s3_payload *payload, struct s3_request *request,
                               enum s3_checksum_subject subject)
{
	*payload = (struct s3_payload){
		.request = request,
		.previous_signature = request->signing.signature,
	};
	enum s3_error error = read_mode(payload);
	if (!error)
		error = read_size(payload);
	if (!error && subject == CHECKSUM_OF_BODY)
		error = read_checksum(payload);
	if (error)
		return error;
	struct str md5 = s3_header(request, HEADER_CONTENT_MD5);
	if (md5.data && !s3_checksum_parse(CHECKSUM_MD5, md5, &payload->claimed_md5))
		return S3_BAD_MD5;

	s3_payload_take(payload, payload->claimed_sha256.kind);
	s3_payload_take(payload, payload->claimed_md5.kind);
	s3_payload_take(payload, payload->checksum_kind);
	payload->trailer_signature_is_due = payload->signed_chunks && payload->has_trailer;
	return S3_OK;
}

static struct digest *in_lanes(struct s3_payload *payload, enum checksum_kind kind)
{
	return kind == CHECKSUM_SHA256 ? &payload->sha256
	       : kind == CHECKSUM_MD5  ? &payload->md5
	                               : NULL;
}

static bool is_taking(struct s3_payload *payload, enum checksum_kind kind)
{
	const struct digest *digest = in_lanes(payload, kind);
	return digest ? digest->kind : payload->states[kind].kind;
}

static struct checksum end_taking(struct s3_payload *payload, enum checksum_kind kind)
{
	struct digest *digest = in_lanes(payload, kind);
	return digest ? digest_end(digest) : checksum_end(&payload->states[kind]);
}

void s3_payload_take(struct s3_payload *payload, enum checksum_kind kind)
{
	if (!kind || is_taking(payload, kind))
		return;
	struct digest *digest = in_lanes(payload, kind);
	if (digest)
		digest_begin(digest, kind);
	else
		checksum_begin(&payload->states[kind], kind);
}

void s3_payload_leave(struct s3_payload *payload, enum checksum_kind kind)
{
	if (is_taking(payload, kind))
		end_taking(payload, kind);
}

void s3_payload_end(struct s3_payload *payload)
{
	for (unsigned kind = 0; kind < s3_checksum_kinds; kind++)
		s3_payload_leave(payload, kind);
}

static yields enum s3_error receive(struct s3_payload *payload, void *buffer, size_t size,
                                    size_t *got)
{
	switch (http_read(payload->request->http, buffer, size, got)) {
	case HTTP_OK:
		return S3_OK;
	case HTTP_TIMED_OUT:
		return S3_TIMED_OUT;
	case HTTP_MALFORMED:
		return S3_BAD_FRAMING;
	default:
		return S3_INCOMPLETE_BODY;
	}
}

/* Leaves the lookahead empty only at the end of the body. */
static yields enum s3_error look_ahead(struct s3_payload *payload)
{
	if (payload->lookahead.size)
		return S3_OK;
	size_t got = 0;
	enum s3_error error =
		receive(payload, payload->lookahead_room, sizeof(payload->lookahead_room), &got);
	payload->lookahead = (struct str){payload->lookahead_room, error ? 0 : got};
	return error;
}

static enum s3_error end_signed_chunk(struct s3_payload *payload)
{
	const struct s3_signing *signing = &payload->request->signing;
	struct checksum digest = digest_end(&payload->signed_state);
	digest_begin(&payload->signed_state, CHECKSUM_SHA256);
	payload->previous_signature = sigv4_sign_chunk(&signing->key, &signing->scope,
	                                               &payload->previous_signature, digest.bytes);
	struct str claimed = {payload->chunk_signature.hex, sigv4_hex_size};
	return sigv4_matches(&payload->previous_signature, claimed) ? S3_OK
	                                                            : S3_WRONG_CHUNK_SIGNATURE;
}

static enum s3_error begin_chunk(struct s3_payload *payload)
{
	const struct s3_framing *framing = &payload->framing;
	if (framing->data_size > payload->size - payload->received)
		return S3_EXCESS_BODY;
	if (!payload->signed_chunks)
		return S3_OK;
	if (framing->value.size != sigv4_hex_size)
		return S3_WRONG_CHUNK_SIGNATURE;
	memcpy(payload->chunk_signature.hex, framing->value.data, sigv4_hex_size);
	if (!payload->signed_state.kind)
		digest_begin(&payload->signed_state, CHECKSUM_SHA256);
	return framing->data_size ? S3_OK : end_signed_chunk(payload);
}

static enum s3_error take_trailer_signature(struct s3_payload *payload, struct str claimed)
{
	if (!payload->trailer_signature_is_due || payload->checksum_is_due)
		return S3_BAD_TRAILER;
	payload->trailer_signature_is_due = false;
	const struct s3_signing *signing = &payload->request->signing;
	struct checksum digest = digest_end(&payload->signed_state);
	struct sigv4_signature signature = sigv4_sign_trailer(
		&signing->key, &signing->scope, &payload->previous_signature, digest.bytes);
	return sigv4_matches(&signature, claimed) ? S3_OK : S3_WRONG_CHUNK_SIGNATURE;
}

static enum s3_error take_trailer(struct s3_payload *payload, struct str name, struct str value)
{
	if (str_equal_nocase(name, STR("x-amz-trailer-signature")))
		return take_trailer_signature(payload, value);
	if (!payload->checksum_is_due || s3_checksum_from_header(name) != payload->checksum_kind)
		return S3_BAD_TRAILER;
	payload->checksum_is_due = false;

	const struct str canonical[] = {s3_checksum_header(payload->checksum_kind), STR(":"), value,
	                                STR("\n")};
	for (size_t i = 0; i < COUNT_OF(canonical); i++)
		digest_update(&payload->signed_state, canonical[i].data, canonical[i].size);
	return s3_checksum_parse(payload->checksum_kind, value, &payload->claimed_checksum)
	               ? S3_OK
	               : S3_BAD_CHECKSUM;
}

/* Reads framing up to the next data, or to the end of the body. */
static yields enum s3_error pass_framing(struct s3_payload *payload)
{
	struct s3_framing *framing = &payload->framing;
	enum s3_error error = S3_OK;
	while (!error && !framing->data_size) {
		error = look_ahead(payload);
		if (error)
			break;
		if (!payload->lookahead.size)
			return s3_framing_is_complete(framing) ? S3_OK : S3_INCOMPLETE_BODY;
		enum s3_framing_event event = s3_framing_feed(framing, &payload->lookahead);
		if (event == FRAMING_CHUNK)
			error = begin_chunk(payload);
		else if (event == FRAMING_TRAILER)
			error = take_trailer(payload, framing->name, framing->value);
		else if (event == FRAMING_MALFORMED)
			error = S3_BAD_FRAMING;
	}
	return error;
}

yields enum s3_error s3_payload_pending(struct s3_payload *payload, bool *pending)
{
	if (payload->framed) {
		enum s3_error error = pass_framing(payload);
		*pending = payload->framing.data_size > 0;
		return error;
	}
	bool sized = payload->size != HTTP_LENGTH_UNKNOWN;
	*pending = sized && payload->received < payload->size;
	if (*pending)
		return S3_OK;
	enum s3_error error = look_ahead(payload);
	*pending = payload->lookahead.size > 0;
	return !error && *pending && sized ? S3_EXCESS_BODY : error;
}

yields enum s3_error s3_payload_read(struct s3_payload *payload, void *buffer, size_t size,
                                     size_t *got)
{
	size = min_u64(size, payload->framed ? payload->framing.data_size
	                                     : payload->size - payload->received);
	*got = min_u64(size, payload->lookahead.size);
	if (*got) {
		memcpy(buffer, payload->lookahead.data, *got);
		payload->lookahead = str_skip(payload->lookahead, *got);
	}
	if (*got < size) {
		size_t more = 0;
		enum s3_error error = receive(payload, (char *)buffer + *got, size - *got, &more);
		if (error)
			return error;
		*got += more;
	}
	if (!*got)
		return S3_INCOMPLETE_BODY;

	payload->received += *got;
	for (unsigned kind = 0; kind < s3_checksum_kinds; kind++)
		if (payload->states[kind].kind)
			checksum_update(&payload->states[kind], buffer, *got);
	lanes_update(&payload->sha256, buffer, *got);
	lanes_update(&payload->md5, buffer, *got);
	fiber_be_fair();
	if (!payload->framed)
		return S3_OK;
	lanes_update(&payload->signed_state, buffer, *got);
	payload->framing.data_size -= *got;
	return payload->signed_chunks && !payload->framing.data_size ? end_signed_chunk(payload)
	                                                             : S3_OK;
}

static bool is_refuted(const struct s3_payload *payload, const struct checksum *claim)
{
	return claim->kind && !checksum_equal(claim, &payload->digests[claim->kind]);
}

enum s3_error s3_payload_verify(struct s3_payload *payload)
{
	if (payload->size != HTTP_LENGTH_UNKNOWN && payload->received != payload->size)
		return S3_INCOMPLETE_BODY;
	if (payload->checksum_is_due || payload->trailer_signature_is_due)
		return S3_BAD_TRAILER;
	for (unsigned kind = 0; kind < s3_checksum_kinds; kind++)
		if (is_taking(payload, kind))
			payload->digests[kind] = end_taking(payload, kind);

	if (is_refuted(payload, &payload->claimed_sha256))
		return S3_WRONG_PAYLOAD_HASH;
	if (is_refuted(payload, &payload->claimed_md5))
		return S3_WRONG_MD5;
	if (is_refuted(payload, &payload->claimed_checksum))
		return s3_blame(payload->request, S3_WRONG_CHECKSUM,
		                s3_checksum_algorithm(payload->checksum_kind));
	return S3_OK;
}

/* Moves `document` into room for `capacity` bytes. */
static yields enum s3_error make_room(struct s3_request *request, size_t capacity,
                                      struct str document, char **room)
{
	if (capacity > document_size_free) {
		/* The text, the values copied out of it, the entries, and the parser. */
		size_t cost = 2 * capacity +
		              min_u64(capacity * entry_bytes_per_byte, entry_bytes_max) +
		              s3_xml_parser_bytes_max;
		enum s3_error error = s3_reserve(request, BUDGET_REQUESTS, cost);
		if (error)
			return error;
	}
	*room = arena_allocate(request->arena, capacity + 1);
	memcpy(*room, document.data, document.size);
	return S3_OK;
}

static yields enum s3_error read_document(struct s3_payload *payload, size_t size_max,
                                          struct str *document)
{
	bool sized = payload->size != HTTP_LENGTH_UNKNOWN, pending;
	if (sized && payload->size > size_max)
		return S3_DOCUMENT_TOO_LARGE;
	size_t capacity = sized ? payload->size : min_u64(size_max, document_size_free);
	char *room = NULL;
	enum s3_error error = make_room(payload->request, capacity, *document, &room);
	while (!error) {
		*document = (struct str){room, payload->received};
		error = s3_payload_pending(payload, &pending);
		if (error || !pending)
			break;
		if (document->size == size_max)
			return S3_DOCUMENT_TOO_LARGE;
		if (document->size == capacity) {
			capacity = size_max;
			error = make_room(payload->request, capacity, *document, &room);
		}
		size_t got;
		if (!error)
			error = s3_payload_read(payload, room + document->size,
			                        capacity - document->size, &got);
	}
	return error;
}

yields enum s3_error s3_receive_document(struct s3_request *request, size_t size_max,
                                         enum s3_checksum_subject subject, struct str *document)
{
	*document = STR("");
	struct s3_payload payload;
	enum s3_error error = s3_payload_begin(&payload, request, subject);
	if (!error)
		error = read_document(&payload, size_max, document);
	if (!error)
		error = s3_payload_verify(&payload);
	s3_payload_end(&payload);
	return error;
}
