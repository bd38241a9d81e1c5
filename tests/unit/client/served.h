/* A real `stoker serve`, from the same build, with a client and the bucket "test". */
#pragma once

#include "device/rig.h"
#include "stoker.h"

extern struct stoker_options served_options;
extern struct stoker_client *served_client;

/* A group's setup and teardown. The server must end with status 0. */
int served_start(void **state);
int served_stop(void **state);

#define assert_done(call)                                                                          \
	do {                                                                                       \
		if (call)                                                                          \
			fail_msg("%s: %s", #call, stoker_error());                                 \
	} while (0)

#define assert_fails(call, code, words)                                                            \
	do {                                                                                       \
		assert_int_equal(call, code);                                                      \
		assert_says(stoker_error(), words);                                                \
	} while (0)

void served_put(const char *url, const void *data, size_t size);
struct stoker_object *served_open(const char *url, uint32_t flags);
