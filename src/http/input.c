#include "http/connection.h"

enum {
	input_capacity_min = 16 * 1024
};

struct str input_unread(const struct input *input)
{
	return input->data ? (struct str){input->data + input->start, input->end - input->start}
	                   : STR("");
}

/* Callers bound the unread bytes, by a head's size or a chunk line's, so this grows only so far. */
static void make_room(struct input *input, size_t size)
{
	struct str unread = input_unread(input);
	if (input->start && (!unread.size || input->capacity - input->end < size)) {
		memmove(input->data, unread.data, unread.size);
		input->start = 0;
		input->end = unread.size;
	}
	if (input->capacity - input->end < size) {
		input->capacity = align_up(input->end + size, input_capacity_min);
		input->data = must_realloc(input->data, input->capacity);
	}
}

void input_push(struct input *input, struct str bytes)
{
	if (!bytes.size)
		return;
	make_room(input, bytes.size);
	memcpy(input->data + input->end, bytes.data, bytes.size);
	input->end += bytes.size;
}

yields enum http_result input_fill(struct input *input, struct transport *transport,
                                   size_t size_max, enum transport_wait wait, uint64_t timeout_ms)
{
	make_room(input, size_max);
	size_t got;
	enum http_result result = transport_receive(transport, input->data + input->end, size_max,
	                                            wait, timeout_ms, &got);
	input->end += got;
	return result;
}
