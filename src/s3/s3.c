#include "s3/s3.h"

#include "base/wire.h"
#include "codec/encoding.h"
#include "runtime/account.h"
#include "runtime/runtime.h"
#include "s3/metrics_token.h"
#include "s3/payload.h"
#include "s3/reply.h"

/* No bucket can have this name. */
#define RESERVED_BUCKET STR("_stoker")

static yields enum s3_error serve_reserved(struct s3_request *request)
{
	struct http_request *http = request->http;
	if (str_equal(request->address.key, STR("health")) &&
	    (str_equal(http->method, STR("GET")) || str_equal(http->method, STR("HEAD")))) {
		s3_reply(request, 200);
		http_reply_header(http, STR("Content-Type"), STR("text/plain"));
		http_reply_body(http, STR("ok\n"));
		return S3_OK;
	}
	struct s3_signed_request verified = {http, &request->identity, request->address.key};
	enum s3_error error = s3_brings_metrics_token(request) ? s3_check_metrics_token(request)
	                                                       : s3_authenticate(request);
	if (!error)
		fiber_set_ticket(request->identity.ticket);
	if (!error && !request->service->extension)
		error = S3_UNSUPPORTED_CALL;
	if (!error)
		error = s3_receive_document(request, s3_extension_body_size_max, CHECKSUM_OF_BODY,
		                            &verified.body);
	if (!error)
		request->service->extension(request->service->extension_context, &verified);
	return error;
}

/* A bucket that this same server backed would ask itself for ever. */
static bool comes_from_this_server(const struct s3_request *request)
{
	struct str agent = s3_header(request, HEADER_USER_AGENT), mark = STR("stoker-node/");
	ptrdiff_t at = str_find(agent, mark);
	uint8_t node[8];
	return at >= 0 &&
	       hex_decode(str_head(str_skip(agent, (size_t)at + mark.size), 2 * sizeof(node)), node,
	                  sizeof(node)) &&
	       wire_load(node, sizeof(node)) == tier_node(request->tier);
}

static yields enum s3_error serve(struct s3_request *request)
{
	struct http_request *http = request->http;
	enum s3_error error = s3_query_parse(http->query, request->arena, &request->query);
	if (error)
		return error;
	s3_headers_collect(http->headers, http->header_count, &request->query, request->arena,
	                   &request->headers);
	error = s3_address_parse(s3_header(request, HEADER_HOST), http->path,
	                         request->service->domain, request->arena, &request->address);
	if (error)
		return error;
	bool reserved =
		!request->address.hosted && str_equal(request->address.bucket, RESERVED_BUCKET);
	if ((reserved || !request->address.bucket.size) && request->service->serve_page &&
	    request->service->serve_page(http))
		return S3_OK;
	if (reserved)
		return serve_reserved(request);

	if (comes_from_this_server(request))
		return S3_LOOP;
	error = s3_authenticate(request);
	/* A form upload has its signature in the body, and a CORS preflight has none. */
	if (error == S3_UNSIGNED && !s3_route_exists(request))
		return s3_blame(request, S3_UNSUPPORTED_CALL, http->method);
	if (error)
		return error;
	account_identify(request->identity.ticket, request->identity.name);
	return http_admit(http, request->identity.ticket) ? s3_route(request) : S3_OVER_LIMIT;
}

yields void s3_handle(void *service, struct http_request *request)
{
	struct s3_request call = {
		.service = service,
		.store = ((const struct s3_service *)service)->store,
		.tier = ((const struct s3_service *)service)->tier,
		.http = request,
		.arena = request->arena,
		.id = request->id,
	};
	enum s3_error error = serve(&call);
	if (error)
		s3_reply_error(&call, error);

	text_free(&call.answer);
	text_free(&call.entries);
	for (enum s3_budget budget = 0; budget < s3_budget_count; budget++)
		s3_budget_keep(&call.holdings, budget, 0);
}
