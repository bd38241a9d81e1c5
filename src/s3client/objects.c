#include <inttypes.h>
#include <stdio.h>

#include "codec/date.h"
#include "codec/encoding.h"
#include "s3client/answer.h"
#include "s3client/client.h"

static void append_path(struct text *path, struct s3client_name name)
{
	text_append_char(path, '/');
	text_append(path, name.bucket);
	if (name.key.data) {
		text_append_char(path, '/');
		text_append(path, name.key);
	}
}

/* With such a name the request would be another call: an empty key would name the bucket. */
static bool check_name(struct s3client *client, struct s3client_name name)
{
	if (name.bucket.size && str_find(name.bucket, STR("/")) < 0 &&
	    (name.key.size || !name.key.data))
		return true;
	client->status = 0;
	client->title.size = 0;
	append_path(&client->title, name);
	return client_fail(client, STR_NONE,
	                   "the bucket or the key is empty, or the bucket's name holds a /");
}

bool s3client_send_to(struct s3client *client, struct s3client_name name,
                      struct s3client_request *request)
{
	if (!check_name(client, name))
		return false;
	struct text path = {0};
	append_path(&path, name);
	request->path = text_str(&path);
	bool done = s3client_send(client, request);
	request->path = STR_NONE;
	text_free(&path);
	return done;
}

static bool send_to_object(struct s3client *client, struct s3client_name name,
                           struct s3client_request *request)
{
	name.key = name.key.data ? name.key : STR("");
	return s3client_send_to(client, name, request);
}

bool client_fail_malformed(struct s3client *client, const char *root)
{
	return client_fail(client, STR_NONE, "the answer is not a valid %s: is %s an S3 server?",
	                   root, client->config->endpoint);
}

struct element_search {
	struct arena *arena;
	struct str path, text;
};

static void visit_element(void *context, struct str path, struct str text)
{
	struct element_search *search = context;
	if (str_equal(path, search->path))
		search->text = arena_copy(search->arena, text);
}

bool client_find_element(struct s3client *client, const char *root, struct str path,
                         struct str *text)
{
	struct element_search search = {&client->arena, path};
	bool parsed = answer_walk(s3client_answer(client), root, visit_element, &search);
	*text = search.text;
	return (parsed && text->size) || client_fail_malformed(client, root);
}

bool client_take_etag(struct s3client *client, struct str text, struct s3client_etag *etag)
{
	if (!etag)
		return true;
	snprintf(etag->text, sizeof(etag->text), "%.*s", STR_ARG(text));
	return text.size <= s3client_etag_size_max ||
	       client_fail(client, STR_NONE, "the ETag is longer than %d bytes",
	                   s3client_etag_size_max);
}

bool s3client_create_bucket(struct s3client *client, struct str bucket)
{
	/* AWS wants every region named but its first, and refuses that one's name. */
	struct text body = {0};
	if (strcmp(client->config->region, "us-east-1")) {
		text_append(&body, STR("<CreateBucketConfiguration><LocationConstraint>"));
		xml_append_escaped(&body, str_from(client->config->region));
		text_append(&body, STR("</LocationConstraint></CreateBucketConfiguration>"));
	}
	struct s3client_request request = {"PUT", .body = {body.size, body.data}};
	bool done = s3client_send_to(client, (struct s3client_name){bucket}, &request);
	text_free(&body);
	return done;
}

bool s3client_delete_bucket(struct s3client *client, struct str bucket)
{
	return s3client_send_to(client, (struct s3client_name){bucket},
	                        &(struct s3client_request){"DELETE"});
}

bool s3client_put(struct s3client *client, struct s3client_name name,
                  const struct s3client_body *body, struct s3client_etag *etag)
{
	return send_to_object(client, name, &(struct s3client_request){"PUT", .body = *body}) &&
	       client_take_etag(client, s3client_header(client, STR("etag")), etag);
}

bool s3client_copy(struct s3client *client, struct s3client_name from, struct s3client_name to,
                   struct s3client_etag *etag)
{
	struct text source = {0};
	percent_append(&source, from.bucket, false);
	text_append_char(&source, '/');
	percent_append(&source, from.key, true);
	struct sigv4_field header = {STR("x-amz-copy-source"), text_str(&source)};
	struct s3client_request request = {"PUT", .headers = &header, .header_count = 1,
	                                   .fails_late = true};
	struct str text;
	bool done = send_to_object(client, to, &request) &&
	            client_find_element(client, "CopyObjectResult", STR("ETag"), &text) &&
	            client_take_etag(client, text, etag);
	text_free(&source);
	return done;
}

bool s3client_head(struct s3client *client, struct s3client_name name,
                   struct s3client_object *object)
{
	struct text key = {0}; /* the name may be a result of the last call, which this one frees */
	text_append(&key, name.key);
	bool done = send_to_object(client, name, &(struct s3client_request){"HEAD"});
	*object = (struct s3client_object){.key = arena_copy(&client->arena, text_str(&key)),
	                                   .etag = s3client_header(client, STR("etag"))};
	text_free(&key);
	if (!done)
		return false;
	if (!date_parse_http(s3client_header(client, STR("last-modified")), &object->modified_ms))
		object->modified_ms = 0;
	return str_to_u64(s3client_header(client, STR("content-length")), &object->size) ||
	       client_fail(client, STR_NONE, "the answer has no Content-Length");
}

/* Stands before the caller's sink, so that it never gets bytes from another place. */
struct range_guard {
	struct s3client *client;
	struct s3client_sink sink;
	struct str content_range; /* how that header must begin */
	uint64_t size, received;
	bool wrong;
};

static bool starts_right(const struct range_guard *guard)
{
	return str_starts_with(s3client_header(guard->client, STR("content-range")),
	                       guard->content_range);
}

static bool write_range(void *context, uint64_t offset, const void *data, size_t size)
{
	struct range_guard *guard = context;
	guard->received = offset + size;
	guard->wrong = guard->received > guard->size || (!offset && !starts_right(guard));
	return !guard->wrong && guard->sink.write(guard->sink.context, offset, data, size);
}

bool s3client_get(struct s3client *client, struct s3client_name name, struct s3client_range range,
                  struct s3client_sink sink)
{
	struct sigv4_field headers[3];
	struct s3client_request request = {"GET", .headers = headers, .sink = sink};
	if (range.if_match.size)
		headers[request.header_count++] =
			(struct sigv4_field){STR("if-match"), range.if_match};
	if (range.lease.size)
		headers[request.header_count++] =
			(struct sigv4_field){STR("x-stoker-lease"), range.lease};
	if (!range.size)
		return send_to_object(client, name, &request);

	char asked[64], expected[64];
	uint64_t last = range.offset + range.size - 1;
	snprintf(asked, sizeof(asked), "bytes=%" PRIu64 "-%" PRIu64, range.offset, last);
	snprintf(expected, sizeof(expected), "bytes %" PRIu64 "-%" PRIu64 "/", range.offset, last);
	headers[request.header_count++] = (struct sigv4_field){STR("range"), str_from(asked)};
	struct range_guard guard = {client, sink, str_from(expected), range.size};
	if (sink.write)
		request.sink = (struct s3client_sink){write_range, &guard};
	bool done = send_to_object(client, name, &request);
	uint64_t received = sink.write ? guard.received : s3client_answer(client).size;
	if (guard.wrong || (done && (received != range.size || !starts_right(&guard))))
		return client_fail(client, STR_NONE, "asked for %s and got another range ('%.*s')",
		                   asked, STR_ARG(s3client_header(client, STR("content-range"))));
	return done;
}

bool s3client_delete(struct s3client *client, struct s3client_name name)
{
	return send_to_object(client, name, &(struct s3client_request){"DELETE"});
}

struct delete_failure {
	struct arena *arena;
	struct str key, code, message;
	bool found;
};

static void visit_delete_result(void *context, struct str path, struct str text)
{
	struct delete_failure *first = context;
	if (first->found)
		return;
	if (str_equal(path, STR("Error/Key")))
		first->key = arena_copy(first->arena, text);
	else if (str_equal(path, STR("Error/Code")))
		first->code = arena_copy(first->arena, text);
	else if (str_equal(path, STR("Error/Message")))
		first->message = arena_copy(first->arena, text);
	first->found = str_equal(path, STR("Error"));
}

bool s3client_delete_many(struct s3client *client, struct str bucket, const struct str *keys,
                          size_t count)
{
	assert(count <= s3client_page_size_max);
	if (!count)
		return true;
	struct text body = {0}, md5 = {0};
	text_append(&body, STR("<Delete><Quiet>true</Quiet>"));
	for (size_t i = 0; i < count; i++) {
		text_append(&body, STR("<Object><Key>"));
		xml_append_escaped(&body, keys[i]);
		text_append(&body, STR("</Key></Object>"));
	}
	text_append(&body, STR("</Delete>"));
	/* The one checksum that every server accepts on this call. */
	struct checksum checksum = checksum_of(CHECKSUM_MD5, body.data, body.size);
	base64_append(&md5, checksum.bytes, checksum_size(CHECKSUM_MD5));

	struct sigv4_field query = {STR("delete"), STR("")};
	struct sigv4_field header = {STR("content-md5"), text_str(&md5)};
	struct s3client_request request = {"POST",
	                                   .query = &query,
	                                   .query_count = 1,
	                                   .headers = &header,
	                                   .header_count = 1,
	                                   .body = {body.size, body.data},
	                                   .repeatable = true,
	                                   .fails_late = true};
	bool done = s3client_send_to(client, (struct s3client_name){bucket}, &request);
	text_free(&body);
	text_free(&md5);
	if (!done)
		return false;
	struct delete_failure first = {&client->arena};
	if (!answer_walk(s3client_answer(client), "DeleteResult", visit_delete_result, &first))
		return client_fail_malformed(client, "DeleteResult");
	return !first.found || client_fail(client, first.code, "'%.*s' was not deleted: %.*s",
	                                   STR_ARG(first.key), STR_ARG(first.message));
}
