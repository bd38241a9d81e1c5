#include "s3client/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>

#include "base/text.h"

struct str endpoint_authority(const char *endpoint)
{
	const char *scheme_end = strstr(endpoint, "://");
	const char *start = scheme_end ? scheme_end + 3 : endpoint;
	return (struct str){start, strcspn(start, "/")};
}

bool endpoint_is_loopback(const char *endpoint)
{
	struct str rest = endpoint_authority(endpoint);
	bool bracketed = str_starts_with(rest, STR("["));
	rest = str_skip(rest, bracketed);
	char *host = str_duplicate(str_cut(&rest, bracketed ? ']' : ':'));
	struct in_addr four;
	struct in6_addr six;
	bool loopback;
	if (inet_pton(AF_INET, host, &four) == 1)
		loopback = ntohl(four.s_addr) >> 24 == 127 || four.s_addr == INADDR_ANY;
	else if (inet_pton(AF_INET6, host, &six) == 1)
		loopback = IN6_IS_ADDR_LOOPBACK(&six) || IN6_IS_ADDR_UNSPECIFIED(&six) ||
		           (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == 127);
	else
		loopback = !strcasecmp(host, "localhost") ||
		           str_ends_with(str_from(host), STR(".localhost"));
	free(host);
	return loopback;
}

/* Returns what is wrong with `address`, or NULL once it has appended the normal form to `out`. */
static const char *rebuild(const char *address, struct text *out)
{
	CURLU *url = curl_url();
	char *scheme = NULL, *host = NULL, *port = NULL, *path = NULL;
	const char *fault = NULL;
	if (curl_url_set(url, CURLUPART_URL, address, CURLU_NON_SUPPORT_SCHEME) ||
	    curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) ||
	    curl_url_get(url, CURLUPART_HOST, &host, 0) ||
	    curl_url_get(url, CURLUPART_PATH, &path, 0)) {
		fault = "is not an address such as http://HOST:PORT";
	} else if (strcmp(scheme, "http") && strcmp(scheme, "https")) {
		fault = "must begin with http:// or https://";
	} else if (path[strspn(path, "/")] || strpbrk(address, "?#")) {
		fault = "must end after the host and port: leave out the bucket or path";
	} else {
		text_printf(out, "%s://%s", scheme, host);
		if (!curl_url_get(url, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT))
			text_printf(out, ":%s", port);
		for (size_t i = 0; i < out->size; i++)
			out->data[i] = (char)tolower((unsigned char)out->data[i]);
	}
	curl_free(scheme);
	curl_free(host);
	curl_free(port);
	curl_free(path);
	curl_url_cleanup(url);
	return fault;
}

char *endpoint_normalize(struct str typed, const char *source, struct problem *problem)
{
	if (str_find(typed, STR("@")) >= 0) {
		problem_set(problem, "%s must not hold a user name or password", source);
		return NULL;
	}
	struct text address = {0}, normal = {0};
	bool has_scheme = str_find(typed, STR("://")) >= 0;
	text_printf(&address, "%s%.*s", has_scheme ? "" : "http://", STR_ARG(typed));
	/* Off this machine, a guess of http would send in the clear what may be meant for TLS. */
	const char *fault = has_scheme || endpoint_is_loopback(address.data)
	                            ? rebuild(address.data, &normal)
	                            : "must begin with http:// or https://";
	if (fault)
		problem_set(problem, "%s '%.*s' %s", source, STR_ARG(typed), fault);
	text_free(&address);
	return normal.data;
}
