#include "http/handler.h"

#include <stdlib.h>

#include "codec/crc.h"
#include "http/fixture.h"
#include "runtime/runtime.h"

static yields enum http_result read_body(struct http_request *request, size_t step,
                                         struct text *body)
{
	char *buffer = must_calloc(step, 1);
	enum http_result result;
	size_t got;
	while (!(result = http_read(request, buffer, step, &got)) && got)
		text_append(body, (struct str){buffer, got});
	free(buffer);
	return result;
}

static yields enum http_result answer_upload(struct http_request *request, size_t step)
{
	struct text body = {0};
	enum http_result result = read_body(request, step ? step : MIB, &body);
	struct str answer = text_str(&body);
	if (str_equal(request->path, STR("/drain")))
		answer = arena_printf(request->arena, "%zu %x", body.size,
		                      (unsigned)crc_update(CRC_32C, 0, body.data, body.size));
	if (!result && !str_equal(request->path, STR("/silent"))) {
		http_reply(request, 200);
		result = http_reply_body(request, answer);
	}
	text_free(&body);
	return result;
}

static yields enum http_result answer_pattern(struct http_request *request, size_t size)
{
	http_reply(request, 200);
	http_reply_length(request, size);
	enum http_result result = HTTP_OK;
	for (struct str rest = fixture_pattern(size); rest.size && !result;) {
		struct iovec pieces[http_pieces_max];
		for (size_t i = 0; i < COUNT_OF(pieces); i++) {
			struct str piece = str_head(rest, i % 8 ? i * 31 : i * 9001);
			pieces[i] = (struct iovec){(void *)piece.data, piece.size};
			rest = str_skip(rest, piece.size);
		}
		result = http_send(request, pieces, COUNT_OF(pieces));
	}
	return result;
}

static yields enum http_result answer(struct http_request *request)
{
	uint64_t number = 0;
	str_to_u64(request->query, &number);
	struct str path = request->path;
	if (str_equal(path, STR("/echo")) || str_equal(path, STR("/drain")) ||
	    str_equal(path, STR("/silent")))
		return answer_upload(request, number);
	if (str_equal(path, STR("/pattern")))
		return answer_pattern(request, number);
	if (str_equal(path, STR("/status"))) {
		http_reply(request, (unsigned)number);
		return http_reply_body(request, STR("body"));
	}
	while (str_equal(path, STR("/hold")) && !fixture.released)
		fiber_sleep_ms(2);

	http_reply(request, 200);
	if (str_equal(path, STR("/short"))) {
		http_reply_length(request, 10);
		return http_send(request, &(struct iovec){"half", 4}, 1);
	}
	if (str_equal(path, STR("/unruly"))) {
		http_reply_header(request, STR("Dropped"), STR("yes"));
		http_reply_length(request, 99);
		http_reply(request, 409);
		http_reply_header(request, STR("Note"), STR("a\r\nForged: b\0"));
		return HTTP_OK;
	}
	if (str_equal(path, STR("/thread")))
		return http_reply_body(request,
		                       arena_printf(request->arena, "%d", runtime_thread_number()));
	struct str host = http_header(request, STR("host"));
	return http_reply_body(request, arena_printf(request->arena, "%.*s %.*s %.*s %.*s",
	                                             STR_ARG(request->method), STR_ARG(path),
	                                             STR_ARG(request->query), STR_ARG(host)));
}

yields void handler_serve(void *context, struct http_request *request)
{
	struct fixture *shared = context;
	assert(request->secure == shared->secure);
	shared->handlers_running++;
	shared->last_result = (int)answer(request);
	shared->handlers_running--;
}
