#include "codec/checksum.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/wire.h"
#include "codec/crc.h"

static const struct {
	size_t size;
	const char *digest_name;
} kinds[] = {
	[CHECKSUM_NONE] = {0},          [CHECKSUM_CRC32] = {4},
	[CHECKSUM_CRC32C] = {4},        [CHECKSUM_CRC64NVME] = {8},
	[CHECKSUM_SHA1] = {20, "SHA1"}, [CHECKSUM_SHA256] = {32, "SHA256"},
	[CHECKSUM_MD5] = {16, "MD5"},
};

static EVP_MD *digests[COUNT_OF(kinds)];

/* A new context bumps a count that all threads share, so each thread keeps one of each kind. */
static _Thread_local EVP_MD_CTX *spares[COUNT_OF(kinds)];
static pthread_key_t spares_key;

static void free_spares(void *unused)
{
	(void)unused;
	for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
		EVP_MD_CTX_free(spares[kind]);
		spares[kind] = NULL;
	}
}

static void must_succeed(bool success, enum checksum_kind kind)
{
	if (success)
		return;
	log_error("OpenSSL cannot compute %s: check the providers in openssl.cnf",
	          kinds[kind].digest_name);
	abort();
}

static void fetch_digests(void)
{
	must_succeed(!pthread_key_create(&spares_key, free_spares), CHECKSUM_SHA256);
	/* S3 uses MD5 to catch accidents only, so a FIPS policy need not rule it out. */
	for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
		if (kinds[kind].digest_name)
			digests[kind] = EVP_MD_fetch(NULL, kinds[kind].digest_name,
			                             kind == CHECKSUM_MD5 ? "-fips" : NULL);
}

size_t checksum_size(enum checksum_kind kind)
{
	return (size_t)kind < COUNT_OF(kinds) ? kinds[kind].size : 0;
}

bool checksum_is_crc(enum checksum_kind kind)
{
	return kind == CHECKSUM_CRC32 || kind == CHECKSUM_CRC32C || kind == CHECKSUM_CRC64NVME;
}

bool checksum_equal(const struct checksum *a, const struct checksum *b)
{
	return a->kind == b->kind && !memcmp(a->bytes, b->bytes, checksum_size(a->kind));
}

struct checksum checksum_from_crc(enum checksum_kind kind, uint64_t crc)
{
	assert(checksum_is_crc(kind));
	struct checksum checksum = {.kind = kind};
	wire_store(checksum.bytes, crc, checksum_size(kind));
	return checksum;
}

uint64_t checksum_to_crc(const struct checksum *checksum)
{
	assert(checksum_is_crc(checksum->kind));
	return wire_load(checksum->bytes, checksum_size(checksum->kind));
}

void checksum_begin(struct checksum_state *state, enum checksum_kind kind)
{
	assert((size_t)kind < COUNT_OF(kinds));
	*state = (struct checksum_state){.kind = kind};
	if (!kinds[kind].digest_name)
		return;

	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, fetch_digests);
	state->digest = spares[kind] ? spares[kind] : EVP_MD_CTX_new();
	spares[kind] = NULL;
	must_succeed(state->digest && digests[kind] &&
	                     EVP_DigestInit_ex2(state->digest, digests[kind], NULL),
	             kind);
}

void checksum_update(struct checksum_state *state, const void *data, size_t size)
{
	if (state->digest)
		must_succeed(EVP_DigestUpdate(state->digest, data, size), state->kind);
	else if (state->kind != CHECKSUM_NONE)
		state->crc = crc_update((enum crc_kind)state->kind, state->crc, data, size);
}

struct checksum checksum_end(struct checksum_state *state)
{
	struct checksum checksum = {.kind = state->kind};
	if (state->digest) {
		must_succeed(EVP_DigestFinal_ex(state->digest, checksum.bytes, NULL), state->kind);
		if (spares[state->kind] || pthread_setspecific(spares_key, (void *)spares))
			EVP_MD_CTX_free(state->digest);
		else
			spares[state->kind] = state->digest;
	} else if (state->kind != CHECKSUM_NONE) {
		checksum = checksum_from_crc(state->kind, state->crc);
	}
	*state = (struct checksum_state){0};
	return checksum;
}

struct checksum checksum_of(enum checksum_kind kind, const void *data, size_t size)
{
	struct checksum_state state;
	checksum_begin(&state, kind);
	checksum_update(&state, data, size);
	return checksum_end(&state);
}
