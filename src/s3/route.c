/*
 * Which call a request is. A route matches only if it accounts for every parameter, so what is not
 * in the table gets 501 and cannot be taken for something that is.
 */
#include "s3/handlers.h"

enum scope {
	ON_SERVICE,
	ON_BUCKET,
	ON_OBJECT,
};

enum access {
	ACCESS_ANY_KEY,
	ACCESS_KNOWN,  /* any grant on the bucket */
	ACCESS_LIST,   /* a grant that covers the prefix */
	ACCESS_READ,   /* a grant that covers the key, or without one the whole bucket */
	ACCESS_WRITE,  /* likewise */
	ACCESS_CREATE, /* any grant on the bucket, which need not exist; the handler checks more */
	ACCESS_ROOT,
};

struct route {
	struct str method;
	enum scope scope;
	uint64_t required, optional;
	enum access access;
	s3_handler *handle;
};

#define P PARAMETER_BIT
/* Headers that change what a call does count as parameters. */
#define COPY_SOURCE (UINT64_C(1) << s3_parameter_count)
#define RENAME_SOURCE (COPY_SOURCE << 1)
#define CONDITIONS (COPY_SOURCE << 2)
#define DELETE_CONDITIONS (COPY_SOURCE << 3)
#define ABORT_CONDITION (COPY_SOURCE << 4)
static_assert(s3_parameter_count + 5 <= 64, "a bit for each parameter");

static const struct {
	enum s3_header header;
	uint64_t selector;
} selecting_headers[] = {
	{HEADER_COPY_SOURCE, COPY_SOURCE},
	{HEADER_COPY_SOURCE_RANGE, COPY_SOURCE},
	{HEADER_COPY_IF_MATCH, COPY_SOURCE},
	{HEADER_COPY_IF_NONE_MATCH, COPY_SOURCE},
	{HEADER_COPY_IF_MODIFIED_SINCE, COPY_SOURCE},
	{HEADER_COPY_IF_UNMODIFIED_SINCE, COPY_SOURCE},
	{HEADER_RENAME_SOURCE, RENAME_SOURCE},
	{HEADER_RENAME_IF_MATCH, RENAME_SOURCE},
	{HEADER_RENAME_IF_NONE_MATCH, RENAME_SOURCE},
	{HEADER_RENAME_IF_MODIFIED_SINCE, RENAME_SOURCE},
	{HEADER_RENAME_IF_UNMODIFIED_SINCE, RENAME_SOURCE},
	{HEADER_IF_MATCH, CONDITIONS},
	{HEADER_IF_NONE_MATCH, CONDITIONS},
	{HEADER_IF_UNMODIFIED_SINCE, CONDITIONS},
	{HEADER_IF_MATCH_SIZE, DELETE_CONDITIONS},
	{HEADER_IF_MATCH_MODIFIED, DELETE_CONDITIONS},
	{HEADER_IF_MATCH_INITIATED, ABORT_CONDITION},
};

#define SIGNING                                                                                    \
	(P(ALGORITHM) | P(CREDENTIAL) | P(DATE) | P(EXPIRES) | P(SIGNED_HEADERS) | P(SIGNATURE))
#define READING                                                                                    \
	(P(VERSION_ID) | P(PART_NUMBER) | P(RESPONSE_CACHE_CONTROL) |                              \
	 P(RESPONSE_CONTENT_DISPOSITION) | P(RESPONSE_CONTENT_ENCODING) |                          \
	 P(RESPONSE_CONTENT_LANGUAGE) | P(RESPONSE_CONTENT_TYPE) | P(RESPONSE_EXPIRES))
#define LISTING                                                                                    \
	(P(PREFIX) | P(DELIMITER) | P(ENCODING_TYPE) | P(MAX_KEYS) | P(MARKER) | P(FETCH_OWNER))
#define ROUTE(method, scope, required, optional, access, handle)                                   \
	{                                                                                          \
		STR_INIT(#method), ON_##scope, required, optional, ACCESS_##access, handle         \
	}

/* Searched in order, so the common calls come first. */
static const struct route routes[] = {
	ROUTE(GET, OBJECT, 0, READING, READ, s3_get_object),
	ROUTE(HEAD, OBJECT, 0, READING, READ, s3_head_object),
	ROUTE(PUT, OBJECT, 0, CONDITIONS, WRITE, s3_put_object),
	ROUTE(PUT, OBJECT, P(UPLOAD_ID), P(PART_NUMBER), WRITE, s3_upload_part),
	ROUTE(DELETE, OBJECT, 0, P(VERSION_ID) | CONDITIONS | DELETE_CONDITIONS, WRITE,
              s3_delete_object),
	ROUTE(PUT, OBJECT, COPY_SOURCE, CONDITIONS, WRITE, s3_copy_object),
	ROUTE(PUT, OBJECT, P(UPLOAD_ID) | COPY_SOURCE, P(PART_NUMBER), WRITE, s3_copy_part),
	ROUTE(PUT, OBJECT, P(RENAME_OBJECT), RENAME_SOURCE | CONDITIONS, WRITE, s3_rename_object),
	ROUTE(POST, OBJECT, P(UPLOADS), 0, WRITE, s3_create_upload),
	ROUTE(POST, OBJECT, P(UPLOAD_ID), CONDITIONS, WRITE, s3_complete_upload),
	ROUTE(DELETE, OBJECT, P(UPLOAD_ID), ABORT_CONDITION, WRITE, s3_abort_upload),
	ROUTE(GET, OBJECT, P(UPLOAD_ID), P(MAX_PARTS) | P(PART_NUMBER_MARKER) | P(ENCODING_TYPE),
              READ, s3_list_parts),
	ROUTE(GET, OBJECT, P(ATTRIBUTES), P(VERSION_ID), READ, s3_get_attributes),
	ROUTE(GET, OBJECT, P(TAGGING), P(VERSION_ID), READ, s3_get_tagging),
	ROUTE(PUT, OBJECT, P(TAGGING), P(VERSION_ID), WRITE, s3_put_tagging),
	ROUTE(DELETE, OBJECT, P(TAGGING), P(VERSION_ID), WRITE, s3_delete_tagging),
	ROUTE(GET, OBJECT, P(ACL), P(VERSION_ID), READ, s3_get_acl),
	ROUTE(PUT, OBJECT, P(ACL), P(VERSION_ID), WRITE, s3_put_acl),

	ROUTE(GET, BUCKET, P(LIST_TYPE), LISTING | P(CONTINUATION_TOKEN) | P(START_AFTER), LIST,
              s3_list_objects_v2),
	ROUTE(GET, BUCKET, 0, LISTING, LIST, s3_list_objects),
	ROUTE(GET, BUCKET, P(VERSIONS), LISTING | P(KEY_MARKER) | P(VERSION_ID_MARKER), LIST,
              s3_list_versions),
	ROUTE(GET, BUCKET, P(UPLOADS),
              LISTING | P(KEY_MARKER) | P(UPLOAD_ID_MARKER) | P(MAX_UPLOADS), LIST,
              s3_list_uploads),
	ROUTE(POST, BUCKET, P(DELETE), 0, KNOWN, s3_delete_objects),
	ROUTE(POST, BUCKET, P(BATCH), 0, KNOWN, s3_read_batch),
	ROUTE(HEAD, BUCKET, 0, LISTING, KNOWN, s3_head_bucket),
	ROUTE(PUT, BUCKET, 0, 0, CREATE, s3_create_bucket),
	ROUTE(DELETE, BUCKET, 0, 0, ROOT, s3_delete_bucket),
	ROUTE(GET, BUCKET, P(LOCATION), 0, KNOWN, s3_get_location),
	ROUTE(GET, BUCKET, P(VERSIONING), 0, KNOWN, s3_get_versioning),
	ROUTE(GET, BUCKET, P(ACL), 0, KNOWN, s3_get_acl),
	ROUTE(PUT, BUCKET, P(ACL), 0, ROOT, s3_put_acl),
	ROUTE(GET, BUCKET, P(LIFECYCLE), 0, READ, s3_get_lifecycle),
	ROUTE(PUT, BUCKET, P(LIFECYCLE), 0, ROOT, s3_put_lifecycle),
	ROUTE(DELETE, BUCKET, P(LIFECYCLE), 0, ROOT, s3_delete_lifecycle),

	ROUTE(GET, SERVICE, 0, LISTING | P(CONTINUATION_TOKEN) | P(MAX_BUCKETS) | P(BUCKET_REGION),
              ANY_KEY, s3_list_buckets),
};

static bool is_read(struct str method)
{
	return str_equal(method, STR("GET")) || str_equal(method, STR("HEAD"));
}

static uint64_t selectors_of(const struct s3_request *request)
{
	uint64_t selectors = request->query.present & ~SIGNING;
	for (size_t i = 0; i < COUNT_OF(selecting_headers); i++)
		if (s3_header(request, selecting_headers[i].header).data)
			selectors |= selecting_headers[i].selector;
	/* A read may ignore a condition and do no harm. A change may not. */
	return is_read(request->http->method) ? selectors & ~CONDITIONS : selectors;
}

static const struct route *find_route(const struct s3_request *request)
{
	if (request->query.unknown.data)
		return NULL;
	enum scope scope = request->address.key.size      ? ON_OBJECT
	                   : request->address.bucket.size ? ON_BUCKET
	                                                  : ON_SERVICE;
	uint64_t selectors = selectors_of(request);
	for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
		if (route->scope == scope && (selectors & ~route->optional) == route->required &&
		    str_equal(route->method, request->http->method))
			return route;
	return NULL;
}

bool s3_route_exists(const struct s3_request *request)
{
	return find_route(request) != NULL;
}

/* Such as "PUT ?policy". Without values, which may be secret. */
static struct str describe_call(struct s3_request *request)
{
	struct text *out = &request->answer;
	text_append(out, request->http->method);
	if (request->query.unknown.data)
		text_printf(out, " ?%.*s", STR_ARG(request->query.unknown));
	uint64_t selectors = selectors_of(request);
	for (unsigned parameter = 0; parameter < s3_parameter_count; parameter++)
		if (selectors >> parameter & 1)
			text_printf(out, " ?%.*s", STR_ARG(s3_parameter_name(parameter)));
	for (size_t i = 0; i < COUNT_OF(selecting_headers); i++) {
		enum s3_header header = selecting_headers[i].header;
		if (selectors & selecting_headers[i].selector && s3_header(request, header).data)
			text_printf(out, " with %.*s", STR_ARG(s3_header_name(header)));
	}
	return arena_copy(request->arena, text_str(out));
}

static bool is_allowed(const struct s3_request *request, enum access access)
{
	const struct identity *identity = &request->identity;
	struct str bucket = request->address.bucket, key = request->address.key;
	if (identity->root)
		return true;
	switch (access) {
	case ACCESS_ANY_KEY:
		return true;
	case ACCESS_KNOWN:
	case ACCESS_CREATE:
		return auth_knows_bucket(identity, bucket);
	case ACCESS_LIST:
		return auth_allows(identity, bucket, s3_parameter(request, PARAMETER_PREFIX),
		                   PERMISSION_READ);
	case ACCESS_READ:
		return auth_allows(identity, bucket, key, PERMISSION_READ);
	case ACCESS_WRITE:
		return auth_allows(identity, bucket, key, PERMISSION_WRITE);
	default:
		return false;
	}
}

static enum s3_error refuse_header(struct s3_request *request, struct str name)
{
	static const char *const other_acls[] = {"public-read", "public-read-write",
	                                         "authenticated-read", "aws-exec-read",
	                                         "log-delivery-write"};
	struct str value = s3_headers_join(&request->headers, name, request->arena);
	bool valid = !str_equal(name, STR("x-amz-acl"));
	for (size_t i = 0; i < COUNT_OF(other_acls); i++)
		valid |= str_equal_nocase(value, str_from(other_acls[i]));
	return s3_blame(request, valid ? S3_UNSUPPORTED_FEATURE : S3_BAD_ARGUMENT, name);
}

yields enum s3_error s3_route(struct s3_request *request)
{
	const struct route *route = find_route(request);
	if (!route)
		return s3_blame(request, S3_UNSUPPORTED_CALL, describe_call(request));
	if (request->headers.unsupported.data)
		return refuse_header(request, request->headers.unsupported);
	/* Before the lookup, so that a key cannot probe for buckets that are not its own. */
	if (!is_allowed(request, route->access))
		return S3_ACCESS_DENIED;

	enum s3_error error = s3_version_check(s3_parameter(request, PARAMETER_VERSION_ID));
	if (!error && route->scope != ON_SERVICE && route->access != ACCESS_CREATE)
		error = s3_find_bucket(request, request->address.bucket, &request->bucket);
	request->name = (struct object_name){&request->bucket, request->address.key};
	return error ? error : route->handle(request);
}
