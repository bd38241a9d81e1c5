#include "s3/client_token.h"

#include <pthread.h>

#include "codec/checksum.h"
#include "runtime/runtime.h"

enum {
	pause_ms = 2,
	wait_max_ms = 10 * 1000,
};

struct digest {
	uint8_t bytes[16];
};

struct s3_client_token {
	struct digest name, call;
	enum {
		TOKEN_FREE,
		TOKEN_UNDER_WAY,
		TOKEN_DONE
	} state;
};

/* A ring. Searching all of it costs little beside the commit that follows. */
static struct s3_client_token tokens[s3_client_tokens_max];
static size_t oldest;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct digest digest_of(const struct str *parts, size_t count)
{
	struct checksum_state state;
	checksum_begin(&state, CHECKSUM_SHA256);
	for (size_t i = 0; i < count; i++) {
		checksum_update(&state, &parts[i].size, sizeof(parts[i].size));
		if (parts[i].size)
			checksum_update(&state, parts[i].data, parts[i].size);
	}
	struct checksum sum = checksum_end(&state);
	struct digest digest;
	memcpy(digest.bytes, sum.bytes, sizeof(digest.bytes));
	return digest;
}

static bool digest_equal(const struct digest *a, const struct digest *b)
{
	return !memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

static enum s3_error try_claim(const struct s3_client_token *wanted, struct s3_client_token **claim)
{
	for (const struct s3_client_token *at = tokens; at < tokens + COUNT_OF(tokens); at++) {
		if (at->state == TOKEN_FREE || !digest_equal(&at->name, &wanted->name))
			continue;
		if (at->state == TOKEN_UNDER_WAY)
			return S3_BUSY;
		return digest_equal(&at->call, &wanted->call) ? S3_OK : S3_TOKEN_REUSED;
	}
	for (size_t tries = 0; tries < COUNT_OF(tokens); tries++) {
		struct s3_client_token *slot = &tokens[oldest++ % COUNT_OF(tokens)];
		if (slot->state != TOKEN_UNDER_WAY) {
			*slot = *wanted;
			*claim = slot;
			return S3_OK;
		}
	}
	return S3_BUSY;
}

yields enum s3_error s3_client_token_claim(struct str access_key, struct str token,
                                           const struct str *call, size_t call_count,
                                           struct s3_client_token **claim)
{
	const struct str name[] = {access_key, token};
	const struct s3_client_token wanted = {digest_of(name, COUNT_OF(name)),
	                                       digest_of(call, call_count), TOKEN_UNDER_WAY};
	*claim = NULL;
	for (unsigned waited_ms = 0;; waited_ms += pause_ms) {
		pthread_mutex_lock(&lock);
		enum s3_error error = try_claim(&wanted, claim);
		pthread_mutex_unlock(&lock);
		if (error != S3_BUSY || waited_ms >= wait_max_ms)
			return error;
		fiber_sleep_ms(pause_ms);
	}
}

void s3_client_token_settle(struct s3_client_token *claim, bool succeeded)
{
	pthread_mutex_lock(&lock);
	claim->state = succeeded ? TOKEN_DONE : TOKEN_FREE;
	pthread_mutex_unlock(&lock);
}

bool s3_client_token_is_valid(struct str token)
{
	for (size_t i = 0; i < token.size; i++)
		if (token.data[i] < '!' || token.data[i] > '~')
			return false;
	return token.size <= s3_client_token_size_max;
}
