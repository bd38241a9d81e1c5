#include "admin/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "s3/query.h"

static int append_json(const char *bytes, size_t size, void *out)
{
	text_append(out, (struct str){bytes, size});
	return 0;
}

bool admin_append_json(struct text *out, json_t *value)
{
	bool encoded = !json_dump_callback(value, append_json, out, 0);
	json_decref(value);
	return encoded;
}

void admin_begin_json(struct admin_call *call, unsigned status)
{
	http_reply(call->http, status);
	http_reply_header(call->http, STR("Content-Type"), STR("application/json"));
	http_reply_header(call->http, STR("Cache-Control"), STR("no-store"));
}

yields void admin_reply(struct admin_call *call, unsigned status, json_t *answer)
{
	struct text body = {0};
	admin_begin_json(call, admin_append_json(&body, answer) ? status : 500);
	text_append_char(&body, '\n');
	http_reply_body(call->http, text_str(&body));
	text_free(&body);
}

yields void admin_refuse(struct admin_call *call, unsigned status, const char *code,
                         const char *format, ...)
{
	struct problem message;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message.text, sizeof(message.text), format, arguments);
	va_end(arguments);
	admin_reply(call, status,
	            json_pack("{ss so}", "error", code, "message",
	                      admin_string(str_from(message.text))));
}

yields void admin_fail(struct admin_call *call, enum status status)
{
	if (status == STATUS_NO_BUCKET)
		admin_refuse(call, 404, "NoSuchBucket", "there is no bucket \"%.*s\"",
		             STR_ARG(str_head(call->name, store_bucket_name_size_max + 1)));
	else if (status == STATUS_UNAVAILABLE)
		admin_refuse(call, 503, "BackingStoreUnavailable", "%s", status_text(status));
	else if (status == STATUS_NO_SPACE)
		admin_refuse(call, 507, "InsufficientStorage", "%s", status_text(status));
	else if (status == STATUS_BUSY)
		admin_refuse(call, 503, "SlowDown", "%s", status_text(status));
	else
		admin_refuse(call, 500, "InternalError", "%s", status_text(status));
}

yields bool admin_unpack(struct admin_call *call, json_t *object, const char *format, ...)
{
	json_error_t error;
	va_list arguments;
	va_start(arguments, format);
	bool fits = !json_vunpack_ex(object, &error, JSON_STRICT, format, arguments);
	va_end(arguments);
	if (!fits)
		admin_refuse(call, 400, "InvalidArgument", "the body does not fit: %s", error.text);
	return fits;
}

yields bool admin_require(struct admin_call *call, bool holds, const char *rule)
{
	if (!holds)
		admin_refuse(call, 400, "InvalidArgument", "%s", rule);
	return holds;
}

yields bool admin_require_prefix(struct admin_call *call, const char *prefix)
{
	return admin_require(call, strlen(prefix) <= store_key_size_max,
	                     "a key or prefix has at most 1,024 bytes");
}

yields bool admin_require_monitor(struct admin_call *call)
{
	if (!call->admin->monitor)
		admin_refuse(call, 409, "TelemetryOff",
		             "the server was started with --telemetry off");
	return call->admin->monitor;
}

struct str admin_parameter(struct admin_call *call, const char *name)
{
	struct sigv4_field field;
	for (struct str rest = call->http->query;
	     rest.size && s3_query_next(&rest, call->arena, &field);)
		if (str_equal(field.name, str_from(name)))
			return field.value;
	return STR_NONE;
}

yields bool admin_parameter_number(struct admin_call *call, const char *name, uint64_t *number)
{
	struct str text = admin_parameter(call, name);
	if (!text.size || str_to_u64(text, number))
		return true;
	admin_refuse(call, 400, "InvalidArgument", "%s is a whole number", name);
	return false;
}

json_t *admin_string(struct str text)
{
	if (str_is_utf8(text))
		return json_stringn(text.size ? text.data : "", text.size);
	char *ascii = str_duplicate(text);
	for (size_t i = 0; i < text.size; i++)
		if ((unsigned char)ascii[i] >= 0x80)
			ascii[i] = '?';
	json_t *string = json_stringn(ascii, text.size);
	free(ascii);
	return string;
}

struct str admin_text(const json_t *value)
{
	return (struct str){json_string_value(value), json_string_length(value)};
}
