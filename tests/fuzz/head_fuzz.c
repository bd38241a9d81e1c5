/* A request's head, and the line that opens an HTTP chunk. */
#include <stdlib.h>

#include "fuzz.h"
#include "http/head.h"

static bool has_any(struct str string, struct str bytes)
{
	for (size_t i = 0; i < string.size; i++)
		if (memchr(bytes.data, string.data[i], bytes.size))
			return true;
	return false;
}

static void check_fields(const struct http_head *head)
{
	const struct http_request *request = &head->request;
	assert(head->size <= http_head_size_max);
	assert(request->method.size && !has_any(request->method, STR(" \r\n")));
	assert(str_starts_with(request->path, STR("/")));
	assert(!has_any(request->path, STR(" \r\n\0?")) &&
	       !has_any(request->query, STR(" \r\n\0")));
	size_t hosts = 0, framings = 0;
	for (size_t i = 0; i < request->header_count; i++) {
		struct str name = request->headers[i].name, value = request->headers[i].value;
		assert(name.size && !has_any(name, STR(" \t\r\n\0:ABCDEFGHIJKLMNOPQRSTUVWXYZ")));
		assert(!has_any(value, STR("\r\n\0")) && str_equal(value, str_trim(value)));
		hosts += str_equal(name, STR("host"));
		framings += str_equal(name, STR("content-length")) ||
		            str_equal(name, STR("transfer-encoding"));
	}
	assert(hosts == 1 || (!hosts && head->is_version_1_0));
	assert(framings == 1 || (!framings && !request->content_length));
}

static struct str write_head(const struct http_head *head)
{
	const struct http_request *request = &head->request;
	struct text *out = fuzz_text();
	text_printf(out, "%.*s %.*s?%.*s HTTP/1.%d\r\n", STR_ARG(request->method),
	            STR_ARG(request->path), STR_ARG(request->query), !head->is_version_1_0);
	for (size_t i = 0; i < request->header_count; i++)
		text_printf(out, "%.*s: %.*s\r\n", STR_ARG(request->headers[i].name),
		            STR_ARG(request->headers[i].value));
	text_printf(out, "\r\nlength %llu", (unsigned long long)request->content_length);
	return text_str(out);
}

/* A head that is accepted whole is neither refused nor cut short while it is arriving. */
static void check_any_split(struct str input, const struct http_head *head, struct arena *arena)
{
	struct http_head other;
	for (size_t size = 0; size < head->size; size += 1 + (head->size - size) / 8)
		assert(!http_head_parse(fuzz_isolate(str_head(input, size)), arena, &other) &&
		       !other.size);
	assert(!http_head_parse(fuzz_isolate(str_head(input, head->size)), arena, &other));
	assert(other.size == head->size && other.keep_alive == head->keep_alive);
	assert(str_equal(write_head(&other), write_head(head)));
}

static void check_chunk_size(struct str line, struct arena *arena)
{
	uint64_t size;
	if (http_chunk_size_parse(line, &size))
		assert(size <= INT64_MAX &&
		       size == strtoull(arena_copy(arena, line).data, NULL, 16));
}

void fuzz_one(struct str input, struct arena *arena)
{
	check_chunk_size(input, arena);
	struct http_head head;
	if (http_head_parse(input, arena, &head) || !head.size)
		return;
	assert(head.size <= input.size);
	check_fields(&head);
	check_any_split(input, &head, arena);
}
