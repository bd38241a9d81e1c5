#include "admin/dashboard.h"

static const char *const types[][2] = {
	{".html", "text/html; charset=utf-8"},
	{".css", "text/css; charset=utf-8"},
	{".js", "text/javascript; charset=utf-8"},
	{".svg", "image/svg+xml"},
};

static const char *const headers[][2] = {
	{"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
         "require-trusted-types-for 'script'; trusted-types 'none'"},
	{"X-Content-Type-Options", "nosniff"},
	{"Referrer-Policy", "no-referrer"},
	{"Cache-Control", "no-cache"},
};

static const struct web_file *find_file(struct str path)
{
	if (!str_starts_with(path, STR(DASHBOARD_PATH)))
		return NULL;
	struct str name = str_skip(path, strlen(DASHBOARD_PATH));
	for (const struct web_file *file = web_files; file->name; file++)
		if (str_equal(name.size ? name : STR("index.html"), str_from(file->name)))
			return file;
	return NULL;
}

/* Browsers ignore this header, with a complaint, unless they trust the connection. */
static bool is_trusted_by_browser(const struct http_request *request)
{
	return http_header(request, STR("sec-fetch-mode")).size;
}

static yields void send_file(struct http_request *request, const struct web_file *file)
{
	http_reply(request, 200);
	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (str_ends_with(str_from(file->name), str_from(types[i][0])))
			http_reply_header(request, STR("Content-Type"), str_from(types[i][1]));
	for (size_t i = 0; i < COUNT_OF(headers); i++)
		http_reply_header(request, str_from(headers[i][0]), str_from(headers[i][1]));
	if (is_trusted_by_browser(request))
		http_reply_header(request, STR("Cross-Origin-Opener-Policy"), STR("same-origin"));
	http_reply_body(request, file->content);
}

/* A signed request for the root lists the buckets, whatever it accepts. */
static bool is_looking_for_dashboard(const struct http_request *request)
{
	if (str_equal(request->path, STR("/_stoker")))
		return true;
	return str_equal(request->path, STR("/")) && !request->query.size &&
	       !http_header(request, STR("authorization")).size &&
	       str_find(http_header(request, STR("accept")), STR("text/html")) >= 0;
}

yields bool dashboard_serve(struct http_request *request)
{
	if (!str_equal(request->method, STR("GET")) && !str_equal(request->method, STR("HEAD")))
		return false;
	if (is_looking_for_dashboard(request)) {
		http_reply(request, 307);
		http_reply_header(request, STR("Location"), STR(DASHBOARD_PATH));
		http_reply_body(request, STR(""));
		return true;
	}
	const struct web_file *file = find_file(request->path);
	if (file)
		send_file(request, file);
	return file;
}
