/* The dashboard's own files. They hold no data, so they need no key. */
#pragma once

#include "http/http.h"

#define DASHBOARD_PATH "/_stoker/"

struct web_file {
	const char *name;
	struct str content;
};

/* Made from web/ by cmake/embed.cmake. The last has no name. */
extern const struct web_file web_files[];

/* For s3_service.serve_page. */
yields bool dashboard_serve(struct http_request *request);
