#include "sigv4/sigv4.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "codec/checksum.h"
#include "codec/encoding.h"

enum {
	date_size = 8,
	hmac_block_size = 64,
	hasher_buffer_size = 512,
	query_fields_on_stack_max = 32,
	remembered_key_count = 16,
	remembered_name_size_max = 192,
};

/* SHA-256 of a text that is made in many small pieces and never held whole. */
struct hasher {
	struct checksum_state state;
	size_t used;
	char buffer[hasher_buffer_size];
};

static void hasher_begin(struct hasher *hasher)
{
	checksum_begin(&hasher->state, CHECKSUM_SHA256);
	hasher->used = 0;
}

static void hasher_flush(struct hasher *hasher)
{
	checksum_update(&hasher->state, hasher->buffer, hasher->used);
	hasher->used = 0;
}

static void put(struct hasher *hasher, struct str string)
{
	if (string.size > sizeof(hasher->buffer) - hasher->used) {
		hasher_flush(hasher);
		checksum_update(&hasher->state, string.data, string.size);
	} else if (string.size) {
		memcpy(hasher->buffer + hasher->used, string.data, string.size);
		hasher->used += string.size;
	}
}

static void put_char(struct hasher *hasher, char byte)
{
	if (hasher->used == sizeof(hasher->buffer))
		hasher_flush(hasher);
	hasher->buffer[hasher->used++] = byte;
}

static void put_line(struct hasher *hasher, struct str line)
{
	put(hasher, line);
	put_char(hasher, '\n');
}

static struct checksum hasher_end(struct hasher *hasher)
{
	hasher_flush(hasher);
	return checksum_end(&hasher->state);
}

/*
 * HMAC (RFC 2104) over the hasher, because setting a key on an EVP_MAC costs more than all the
 * hashing of a request. The key is at most one block.
 */
static void hasher_begin_keyed(struct hasher *hasher, struct str key, char pad)
{
	hasher_begin(hasher);
	memset(hasher->buffer, pad, hmac_block_size);
	for (size_t i = 0; i < key.size; i++)
		hasher->buffer[i] = (char)(key.data[i] ^ pad);
	hasher->used = hmac_block_size;
}

static void hmac_begin(struct hasher *hasher, struct str key)
{
	assert(key.size <= hmac_block_size);
	hasher_begin_keyed(hasher, key, 0x36);
}

static struct sigv4_key hmac_end(struct hasher *hasher, struct str key)
{
	struct checksum digest = hasher_end(hasher);
	hasher_begin_keyed(hasher, key, 0x5c);
	put(hasher, (struct str){(const char *)digest.bytes, sigv4_digest_size});
	digest = hasher_end(hasher);

	struct sigv4_key code;
	memcpy(code.bytes, digest.bytes, sizeof(code.bytes));
	return code;
}

static struct sigv4_key hmac(struct str key, struct str message)
{
	struct checksum digest;
	if (key.size > hmac_block_size) {
		digest = checksum_of(CHECKSUM_SHA256, key.data, key.size);
		key = (struct str){(const char *)digest.bytes, sigv4_digest_size};
	}
	struct hasher hasher;
	hmac_begin(&hasher, key);
	put(&hasher, message);
	return hmac_end(&hasher, key);
}

static struct str key_str(const struct sigv4_key *key)
{
	return (struct str){(const char *)key->bytes, sizeof(key->bytes)};
}

static struct sigv4_key derive_key(struct str secret, const struct sigv4_scope *scope)
{
	struct text seed = {0};
	text_append(&seed, STR("AWS4"));
	text_append(&seed, secret);
	struct sigv4_key key = hmac(text_str(&seed), str_head(scope->timestamp, date_size));
	OPENSSL_cleanse(seed.data, seed.size);
	text_free(&seed);

	key = hmac(key_str(&key), scope->region);
	key = hmac(key_str(&key), scope->service);
	return hmac(key_str(&key), STR("aws4_request"));
}

/* All that a key depends on, each part after its length. */
struct key_name {
	size_t size;
	uint8_t bytes[remembered_name_size_max];
};

static bool key_name_append(struct key_name *name, struct str part)
{
	static_assert(sizeof(name->bytes) <= UINT8_MAX, "a length is one byte");
	if (part.size >= sizeof(name->bytes) - name->size)
		return false;
	name->bytes[name->size++] = (uint8_t)part.size;
	if (part.size)
		memcpy(name->bytes + name->size, part.data, part.size);
	name->size += part.size;
	return true;
}

struct sigv4_key sigv4_derive_key(struct str secret, const struct sigv4_scope *scope)
{
	static _Thread_local struct {
		struct key_name name;
		struct sigv4_key key;
	} remembered[remembered_key_count];
	static _Thread_local size_t oldest;

	struct key_name name = {0};
	if (!key_name_append(&name, secret) ||
	    !key_name_append(&name, str_head(scope->timestamp, date_size)) ||
	    !key_name_append(&name, scope->region) || !key_name_append(&name, scope->service))
		return derive_key(secret, scope);
	for (size_t i = 0; i < remembered_key_count; i++)
		if (remembered[i].name.size == name.size &&
		    !memcmp(remembered[i].name.bytes, name.bytes, name.size))
			return remembered[i].key;

	size_t slot = oldest++ % remembered_key_count;
	remembered[slot].name = name;
	remembered[slot].key = derive_key(secret, scope);
	return remembered[slot].key;
}

/* The order of the encoded forms, in which an escape's '%' precedes every unreserved byte. */
static int compare_encoded(struct str a, struct str b)
{
	for (size_t i = 0; i < a.size && i < b.size; i++) {
		if (a.data[i] == b.data[i])
			continue;
		int order = percent_is_unreserved(a.data[i]) - percent_is_unreserved(b.data[i]);
		return order ? order : (uint8_t)a.data[i] - (uint8_t)b.data[i];
	}
	return (a.size > b.size) - (a.size < b.size);
}

static int compare_fields(const void *first, const void *second)
{
	const struct sigv4_field *a = first, *b = second;
	int order = compare_encoded(a->name, b->name);
	return order ? order : compare_encoded(a->value, b->value);
}

static void put_encoded(struct hasher *hasher, struct str raw)
{
	static const char digits[] = "0123456789ABCDEF";
	for (size_t i = 0; i < raw.size; i++) {
		uint8_t byte = (uint8_t)raw.data[i];
		if (percent_is_unreserved(raw.data[i]))
			put_char(hasher, raw.data[i]);
		else
			put(hasher,
			    (struct str){(char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3});
	}
}

static void put_query(struct hasher *hasher, const struct sigv4_field *fields, size_t count)
{
	if (!count)
		return;
	struct sigv4_field on_stack[query_fields_on_stack_max];
	struct sigv4_field *sorted =
		count <= COUNT_OF(on_stack) ? on_stack : must_calloc(count, sizeof(*sorted));
	memcpy(sorted, fields, count * sizeof(*sorted));
	qsort(sorted, count, sizeof(*sorted), compare_fields);
	for (size_t i = 0; i < count; i++) {
		if (i)
			put_char(hasher, '&');
		put_encoded(hasher, sorted[i].name);
		put_char(hasher, '=');
		put_encoded(hasher, sorted[i].value);
	}
	if (sorted != on_stack)
		free(sorted);
}

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t';
}

/* Each run of blanks counts as one space. */
static void put_header_value(struct hasher *hasher, struct str value)
{
	for (value = str_trim(value); value.size;) {
		size_t end = 0;
		while (end < value.size && !is_blank(value.data[end]))
			end++;
		put(hasher, str_head(value, end));
		if (end < value.size)
			put_char(hasher, ' ');
		while (end < value.size && is_blank(value.data[end]))
			end++;
		value = str_skip(value, end);
	}
}

static void put_headers(struct hasher *hasher, const struct sigv4_field *headers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!i || !str_equal(headers[i].name, headers[i - 1].name)) {
			put(hasher, headers[i].name);
			put_char(hasher, ':');
		}
		put_header_value(hasher, headers[i].value);
		bool continues = i + 1 < count && str_equal(headers[i].name, headers[i + 1].name);
		put_char(hasher, continues ? ',' : '\n');
	}
	put_char(hasher, '\n');
	for (size_t i = 0; i < count; i++) {
		if (i && str_equal(headers[i].name, headers[i - 1].name))
			continue;
		if (i)
			put_char(hasher, ';');
		put(hasher, headers[i].name);
	}
	put_char(hasher, '\n');
}

/* Every string to sign is the algorithm, the time, the scope, some lines, and a digest. */
static struct sigv4_signature sign(const struct sigv4_key *key, const struct sigv4_scope *scope,
                                   struct str algorithm, const struct str *lines, size_t line_count,
                                   const uint8_t digest[sigv4_digest_size])
{
	struct hasher hasher;
	hmac_begin(&hasher, key_str(key));
	put_line(&hasher, algorithm);
	put_line(&hasher, scope->timestamp);
	put(&hasher, str_head(scope->timestamp, date_size));
	put_char(&hasher, '/');
	put(&hasher, scope->region);
	put_char(&hasher, '/');
	put(&hasher, scope->service);
	put_line(&hasher, STR("/aws4_request"));
	for (size_t i = 0; i < line_count; i++)
		put_line(&hasher, lines[i]);
	char digest_hex[sigv4_hex_size];
	hex_encode(digest_hex, digest, sigv4_digest_size);
	put(&hasher, (struct str){digest_hex, sizeof(digest_hex)});

	struct sigv4_key code = hmac_end(&hasher, key_str(key));
	struct sigv4_signature signature;
	hex_encode(signature.hex, code.bytes, sizeof(code.bytes));
	return signature;
}

struct sigv4_signature sigv4_sign_request(const struct sigv4_key *key,
                                          const struct sigv4_scope *scope,
                                          const struct sigv4_request *request)
{
	struct hasher hasher;
	hasher_begin(&hasher);
	put_line(&hasher, request->method);
	put_line(&hasher, request->path);
	put_query(&hasher, request->query, request->query_count);
	put_char(&hasher, '\n');
	put_headers(&hasher, request->headers, request->header_count);
	put(&hasher, request->payload_hash);
	struct checksum canonical = hasher_end(&hasher);
	return sign(key, scope, STR("AWS4-HMAC-SHA256"), NULL, 0, canonical.bytes);
}

struct sigv4_signature sigv4_sign_chunk(const struct sigv4_key *key,
                                        const struct sigv4_scope *scope,
                                        const struct sigv4_signature *previous,
                                        const uint8_t chunk_sha256[sigv4_digest_size])
{
	/* The second line is the SHA-256 of the chunk's headers, of which S3 has none. */
	const struct str lines[] = {
		{previous->hex, sizeof(previous->hex)},
		STR("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
	};
	return sign(key, scope, STR("AWS4-HMAC-SHA256-PAYLOAD"), lines, COUNT_OF(lines),
	            chunk_sha256);
}

struct sigv4_signature sigv4_sign_trailer(const struct sigv4_key *key,
                                          const struct sigv4_scope *scope,
                                          const struct sigv4_signature *previous,
                                          const uint8_t trailer_sha256[sigv4_digest_size])
{
	struct str line = {previous->hex, sizeof(previous->hex)};
	return sign(key, scope, STR("AWS4-HMAC-SHA256-TRAILER"), &line, 1, trailer_sha256);
}

bool sigv4_matches(const struct sigv4_signature *signature, struct str claimed)
{
	return claimed.size == sizeof(signature->hex) &&
	       !CRYPTO_memcmp(signature->hex, claimed.data, claimed.size);
}
