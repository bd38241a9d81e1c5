#include "http/head.h"

#include <llhttp.h>

struct lines {
	size_t count;     /* whole ones, but for the blank one */
	size_t head_size; /* 0 if there is no blank line yet */
};

/* Releases of llhttp differ on bare CRs, bare LFs and folded lines, so those are refused here. */
static enum http_refusal scan_lines(struct str bytes, struct lines *lines)
{
	*lines = (struct lines){0};
	for (struct str rest = str_head(bytes, http_head_size_max); rest.size;) {
		if (rest.data[0] == ' ' || rest.data[0] == '\t')
			return REFUSAL_LINE_END;
		struct str line = str_cut(&rest, '\n');
		if (!rest.data)
			break;
		if (!line.size || memchr(line.data, '\r', line.size) != line.data + line.size - 1)
			return REFUSAL_LINE_END;
		if (line.size == 1) {
			lines->head_size = (size_t)(rest.data - bytes.data);
			return REFUSAL_NONE;
		}
		if (++lines->count > 1 + http_header_count_max)
			return REFUSAL_HEADER_COUNT;
	}
	return bytes.size < http_head_size_max ? REFUSAL_NONE : REFUSAL_HEAD_SIZE;
}

/* llhttp sees the head in one piece, so it reports each part in one call. */
struct parts {
	struct str target;
	struct http_header *headers;
	size_t count, capacity;
};

static int on_target(llhttp_t *parser, const char *data, size_t size)
{
	struct parts *parts = parser->data;
	parts->target = (struct str){data, size};
	return 0;
}

static int on_name(llhttp_t *parser, const char *data, size_t size)
{
	struct parts *parts = parser->data;
	if (parts->count == parts->capacity || !size || data[size - 1] == ' ')
		return -1;
	char *name = (char *)data; /* the arena's copy */
	for (size_t i = 0; i < size; i++)
		name[i] =
			(char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] + ('a' - 'A') : name[i]);
	parts->headers[parts->count++] = (struct http_header){{data, size}, STR("")};
	return 0;
}

static int on_value(llhttp_t *parser, const char *data, size_t size)
{
	struct parts *parts = parser->data;
	parts->headers[parts->count - 1].value = str_trim((struct str){data, size});
	return 0;
}

static int on_head_end(llhttp_t *parser)
{
	(void)parser;
	return HPE_PAUSED;
}

static enum http_refusal refusal_for(llhttp_errno_t error)
{
	switch (error) {
	case HPE_INVALID_CONTENT_LENGTH:
	case HPE_UNEXPECTED_CONTENT_LENGTH:
		return REFUSAL_LENGTH;
	case HPE_INVALID_TRANSFER_ENCODING:
		return REFUSAL_ENCODING;
	case HPE_INVALID_URL:
		return REFUSAL_TARGET;
	case HPE_INVALID_VERSION:
	case HPE_PAUSED_H2_UPGRADE:
		return REFUSAL_VERSION;
	default:
		return REFUSAL_SYNTAX;
	}
}

static enum http_refusal check_beginning(struct str bytes)
{
	static const llhttp_settings_t settings = {.on_headers_complete = on_head_end};
	llhttp_t parser;
	llhttp_init(&parser, HTTP_REQUEST, &settings);
	llhttp_errno_t error = llhttp_execute(&parser, bytes.data, bytes.size);
	return error == HPE_OK ? REFUSAL_NONE : refusal_for(error);
}

static enum http_refusal read_headers(const struct parts *parts, struct http_head *head,
                                      struct http_header **host)
{
	bool framed = false;
	uint64_t *length = &head->request.content_length;
	for (struct http_header *header = parts->headers; header < parts->headers + parts->count;
	     header++) {
		if (str_equal(header->name, STR("host"))) {
			if (*host)
				return REFUSAL_HOST;
			*host = header;
		} else if (str_equal(header->name, STR("content-length"))) {
			if (framed || !str_to_u64(header->value, length) || *length > INT64_MAX)
				return REFUSAL_LENGTH;
			framed = true;
		} else if (str_equal(header->name, STR("transfer-encoding"))) {
			if (framed || head->is_version_1_0 ||
			    !str_equal_nocase(header->value, STR("chunked")))
				return REFUSAL_ENCODING;
			*length = HTTP_LENGTH_UNKNOWN;
			framed = true;
		} else if (str_equal(header->name, STR("expect")) && !head->is_version_1_0) {
			head->expects_continue |=
				str_equal_nocase(header->value, STR("100-continue"));
		}
	}
	return *host || head->is_version_1_0 ? REFUSAL_NONE : REFUSAL_HOST;
}

/* In "http://HOST/PATH", as clients write to a proxy, HOST overrides the header (RFC 9112). */
static enum http_refusal read_target(struct parts *parts, struct http_header *host,
                                     struct http_request *request)
{
	request->query = parts->target;
	request->path = str_cut(&request->query, '?');
	if (!request->query.data)
		request->query = STR("");
	if (str_starts_with(request->path, STR("/")))
		return REFUSAL_NONE;

	struct str rest = request->path, scheme = str_cut(&rest, ':');
	if ((!str_equal_nocase(scheme, STR("http")) && !str_equal_nocase(scheme, STR("https"))) ||
	    !str_starts_with(rest, STR("//")))
		return REFUSAL_TARGET;
	rest = str_skip(rest, 2);
	ptrdiff_t slash = str_find(rest, STR("/"));
	struct str authority = slash < 0 ? rest : str_head(rest, (size_t)slash);
	if (!authority.size || str_find(authority, STR("@")) >= 0)
		return REFUSAL_TARGET;
	request->path = slash < 0 ? STR("/") : str_skip(rest, (size_t)slash);
	if (!host)
		host = &parts->headers[parts->count++];
	*host = (struct http_header){STR("host"), authority};
	return REFUSAL_NONE;
}

enum http_refusal http_head_parse(struct str bytes, struct arena *arena, struct http_head *head)
{
	static const llhttp_settings_t settings = {
		.on_url = on_target,
		.on_header_field = on_name,
		.on_header_value = on_value,
		.on_headers_complete = on_head_end,
	};
	*head = (struct http_head){0};
	struct lines lines;
	enum http_refusal refusal = scan_lines(bytes, &lines);
	if (refusal || !bytes.size)
		return refusal;
	if (!lines.head_size)
		return check_beginning(bytes);
	if (!lines.count)
		return REFUSAL_SYNTAX;

	/* The request line's place in the array is kept for a Host taken from the target. */
	struct parts parts = {
		.headers = arena_allocate(arena, lines.count * sizeof(*parts.headers)),
		.capacity = lines.count - 1,
	};
	struct str copy = arena_copy(arena, str_head(bytes, lines.head_size));
	llhttp_t parser;
	llhttp_init(&parser, HTTP_REQUEST, &settings);
	parser.data = &parts;
	llhttp_errno_t error = llhttp_execute(&parser, copy.data, copy.size);
	if (error != HPE_PAUSED)
		return refusal_for(error);
	head->request.method = str_cut(&copy, ' ');
	if (parser.http_major != 1)
		return REFUSAL_VERSION;
	head->is_version_1_0 = parser.http_minor == 0;
	head->keep_alive = llhttp_should_keep_alive(&parser);

	struct http_header *host = NULL;
	refusal = read_headers(&parts, head, &host);
	if (!refusal)
		refusal = read_target(&parts, host, &head->request);
	head->request.headers = parts.headers;
	head->request.header_count = parts.count;
	head->size = lines.head_size;
	return refusal;
}

struct str http_header(const struct http_request *request, struct str name)
{
	for (size_t i = 0; i < request->header_count; i++)
		if (str_equal(request->headers[i].name, name))
			return request->headers[i].value;
	return STR_NONE;
}

bool http_chunk_size_parse(struct str line, uint64_t *size)
{
	static const char digits[] = "0123456789abcdefABCDEF";
	size_t length = 0;
	for (*size = 0; length < line.size; length++) {
		const char *digit = memchr(digits, line.data[length], sizeof(digits) - 1);
		if (!digit)
			break;
		if (*size > INT64_MAX >> 4)
			return false;
		uint64_t place = (uint64_t)(digit - digits);
		*size = *size << 4 | (place < 16 ? place : place - 6);
	}
	for (size_t i = length; i < line.size; i++)
		if ((uint8_t)line.data[i] < ' ' && line.data[i] != '\t')
			return false;
	struct str extensions = str_trim(str_skip(line, length));
	return length && (!extensions.size || extensions.data[0] == ';');
}
