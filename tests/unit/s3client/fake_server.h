/* An HTTP server on loopback that gives scripted answers and keeps the requests. */
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "s3client/objects.h"

enum {
	fake_exchanges_max = 24
};

/* As a raw answer: says nothing until the client hangs up. */
#define FAKE_SILENCE "..."

struct fake {
	struct s3client_config config;
	struct s3client *client;

	/* Under `lock`. Every answer closes its connection; an empty one only does that. */
	pthread_mutex_t lock;
	struct text answers[fake_exchanges_max], requests[fake_exchanges_max];
	const struct text *echoes[fake_exchanges_max];
	size_t answer_count, request_count;

	char endpoint[32];
	int listener;
	pthread_t thread;
};

/* cmocka fixtures: the state is a struct fake. */
int fake_start(void **state);
int fake_stop(void **state);
#define fake_test(name) cmocka_unit_test_setup_teardown(name, fake_start, fake_stop)

/* Each of `headers` ends in CRLF. */
void fake_answer(struct fake *fake, unsigned status, const char *headers, const char *body);
void fake_answer_raw(struct fake *fake, const char *bytes);
/* As to a HEAD of the object that an earlier request wrote: with its length and metadata. */
void fake_answer_with_metadata(struct fake *fake, size_t request, const char *headers);

size_t fake_request_count(struct fake *fake);
const char *fake_request(struct fake *fake, size_t number);
const char *fake_error(const struct fake *fake);

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr((text), (part)))                                                       \
			fail_msg("'%s' lacks '%s'", (text), (part));                               \
	} while (0)

#define assert_str(string, expected) assert_true(str_equal((string), STR(expected)))
