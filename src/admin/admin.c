#include "admin/call.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "codec/encoding.h"

enum {
	shown_size_max = 100
};

struct route {
	const char *method;
	const char *path; /* if it ends in a slash, a name follows */
	admin_handler *handle;
	bool takes_body, for_any_key;
};

static yields void show_local_door(struct admin_call *call)
{
	const struct admin *admin = call->admin;
	char id[2 * local_token_size];
	hex_encode(id, admin->id.bytes, local_token_size);
	const char *name = admin->local_socket;
	json_t *socket = name ? admin_string(str_from(name)) : NULL;
	json_t *scope = name ? json_string(unix_socket_scope(name).text) : NULL;
	admin_reply(call, 200,
	            json_pack("{ss% so? so?}", "server", id, sizeof(id), "socket", socket, "scope",
	                      scope));
}

static const struct route routes[] = {
	{"GET", "status", admin_show_status},
	{"GET", "metrics", admin_show_metrics, .for_any_key = true},
	{"GET", "local", show_local_door, .for_any_key = true},
	{"GET", "telemetry", admin_show_telemetry, .for_any_key = true},
	{"GET", "metrics-token", admin_show_metrics_token, .for_any_key = true},
	{"GET", "diagnosis", admin_show_diagnosis, .for_any_key = true},
	{"GET", "host", admin_check_host},
	{"GET", "controller", admin_show_controller},
	{"PUT", "controller", admin_set_controller, .takes_body = true},
	{"PATCH", "knobs", admin_set_knobs, .takes_body = true},
	{"GET", "ticks", admin_show_ticks},
	{"GET", "backup", admin_send_backup},
	{"GET", "keys", admin_list_keys},
	{"POST", "keys", admin_create_key, .takes_body = true},
	{"PATCH", "keys/", admin_change_key, .takes_body = true},
	{"DELETE", "keys/", admin_delete_key},
	{"GET", "buckets/", admin_show_bucket},
	{"PATCH", "buckets/", admin_change_bucket, .takes_body = true},
	{"POST", "clone/", admin_clone, .takes_body = true},
	{"POST", "checkpoints/", admin_list_checkpoints, .takes_body = true, .for_any_key = true},
	{"PATCH", "checkpoints/", admin_pin_checkpoint, .takes_body = true, .for_any_key = true},
	{"POST", "flush/", admin_flush, .takes_body = true},
	{"POST", "shrink/", admin_shrink, .takes_body = true},
	{"POST", "evict/", admin_evict, .takes_body = true},
	{"POST", "prefetch/", admin_prefetch, .takes_body = true, .for_any_key = true},
};

static bool matches_path(const struct route *route, struct str path)
{
	struct str known = str_from(route->path);
	if (str_ends_with(known, STR("/")))
		return path.size > known.size && str_starts_with(path, known);
	return str_equal(path, known);
}

static const struct route *find_route(struct str method, struct str path)
{
	for (size_t i = 0; i < COUNT_OF(routes); i++)
		if (matches_path(&routes[i], path) && str_equal(method, str_from(routes[i].method)))
			return &routes[i];
	return NULL;
}

static yields void refuse_unknown(struct admin_call *call, struct str path)
{
	struct text methods = {0};
	for (size_t i = 0; i < COUNT_OF(routes); i++)
		if (matches_path(&routes[i], path))
			text_printf(&methods, "%s%s", methods.size ? " or " : "", routes[i].method);
	path = str_head(path, shown_size_max);
	if (methods.size)
		admin_refuse(call, 405, "MethodNotAllowed", "/_stoker/%.*s takes %s", STR_ARG(path),
		             methods.data);
	else
		admin_refuse(call, 404, "NoSuchCall", "there is nothing at /_stoker/%.*s",
		             STR_ARG(path));
	text_free(&methods);
}

static yields void handle_with_body(struct admin_call *call, const struct route *route,
                                    struct str body)
{
	json_error_t error;
	call->body =
		json_loadb(body.size ? body.data : "", body.size, JSON_REJECT_DUPLICATES, &error);
	if (!call->body) {
		/* Jansson goes on to quote the body, which may hold a secret. */
		char *quote = strstr(error.text, " near '");
		if (quote)
			*quote = 0;
		admin_refuse(call, 400, "MalformedJSON",
		             "the body is not JSON: line %d, column %d: %s", error.line,
		             error.column, error.text);
	} else if (!json_is_object(call->body)) {
		admin_refuse(call, 400, "MalformedJSON", "the body must be a JSON object");
	} else {
		route->handle(call);
	}
	json_decref(call->body);
}

yields void admin_handle(void *admin, const struct s3_signed_request *request)
{
	struct admin_call call = {admin, request->http, request->http->arena,
	                          .identity = request->identity, .root = request->identity->root};
	const struct route *route = find_route(request->http->method, request->path);
	if (!call.root && !(route && route->for_any_key)) {
		admin_refuse(&call, 403, "AccessDenied",
		             "only the root key administers, and this is the key \"%.*s\"",
		             STR_ARG(request->identity->name));
		return;
	}
	if (!route) {
		refuse_unknown(&call, request->path);
		return;
	}
	call.name = str_skip(request->path, strlen(route->path));
	if (route->takes_body)
		handle_with_body(&call, route, request->body);
	else
		route->handle(&call);
}
