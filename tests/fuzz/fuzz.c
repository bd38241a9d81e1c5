#include "fuzz.h"

#include <stdlib.h>

#include "runtime/runtime.h"

struct held {
	struct held *next;
	struct text text;
};

static struct held *all_held;

struct text *fuzz_text(void)
{
	struct held *held = must_calloc(1, sizeof(*held));
	held->next = all_held;
	all_held = held;
	return &held->text;
}

struct str fuzz_isolate(struct str string)
{
	if (!string.size)
		return STR("");
	char *copy = fuzz_text()->data = must_calloc(string.size, 1);
	return (struct str){memcpy(copy, string.data, string.size), string.size};
}

bool fuzz_lies_within(struct str part, struct str whole)
{
	uintptr_t offset = (uintptr_t)part.data - (uintptr_t)whole.data;
	return !part.size || (offset <= whole.size && part.size <= whole.size - offset);
}

struct str fuzz_as_from_windows(struct str text)
{
	struct text *out = fuzz_text();
	text_append(out, STR("\xef\xbb\xbf"));
	for (size_t i = 0; i < text.size; i++) {
		if (text.data[i] == '\n' && (!i || text.data[i - 1] != '\r'))
			text_append_char(out, '\r');
		text_append_char(out, text.data[i]);
	}
	return text_str(out);
}

/* The fuzzers link no runtime, and have no other fiber to yield to. */
yields void fiber_be_fair(void)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = {0};
	fuzz_one((struct str){(const char *)data, size}, &arena);
	arena_clear(&arena);
	for (struct held *held; (held = all_held); free(held)) {
		all_held = held->next;
		text_free(&held->text);
	}
	return 0;
}
