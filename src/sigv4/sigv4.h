/* AWS Signature Version 4, as S3 uses it. Pure functions, shared by the server and the client. */
#pragma once

#include "base/text.h"

enum {
	sigv4_digest_size = 32,
	sigv4_hex_size = 64
};

struct sigv4_scope {
	struct str timestamp; /* 19941106T084937Z; its first 8 bytes are the scope's date */
	struct str region, service;
};

struct sigv4_key {
	uint8_t bytes[sigv4_digest_size];
};

struct sigv4_signature {
	char hex[sigv4_hex_size];
};

struct sigv4_field {
	struct str name, value;
};

struct sigv4_request {
	struct str method;
	struct str path;                 /* encoded, exactly as it is to be signed */
	const struct sigv4_field *query; /* decoded, in any order, without X-Amz-Signature */
	size_t query_count;
	/*
	 * The signed headers in the order of SignedHeaders, with lower-case names and raw values.
	 * Neighbours with one name are joined by commas.
	 */
	const struct sigv4_field *headers;
	size_t header_count;
	struct str payload_hash; /* the value of x-amz-content-sha256 */
};

/* Remembers its last answers on each thread, so a busy key is derived once a day. */
struct sigv4_key sigv4_derive_key(struct str secret, const struct sigv4_scope *scope);

struct sigv4_signature sigv4_sign_request(const struct sigv4_key *key,
                                          const struct sigv4_scope *scope,
                                          const struct sigv4_request *request);

/* Each chunk of a streamed payload, and then its trailer, is chained to the signature before. */
struct sigv4_signature sigv4_sign_chunk(const struct sigv4_key *key,
                                        const struct sigv4_scope *scope,
                                        const struct sigv4_signature *previous,
                                        const uint8_t chunk_sha256[sigv4_digest_size]);
struct sigv4_signature sigv4_sign_trailer(const struct sigv4_key *key,
                                          const struct sigv4_scope *scope,
                                          const struct sigv4_signature *previous,
                                          const uint8_t trailer_sha256[sigv4_digest_size]);

/* In constant time. */
bool sigv4_matches(const struct sigv4_signature *signature, struct str claimed);
