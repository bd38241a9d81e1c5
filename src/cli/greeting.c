#include "cli/greeting.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admin/dashboard.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "runtime/runtime.h"

const char *greeting_local_address(const char *address, struct arena *arena)
{
	static const char *const hosts[][2] = {{"//0.0.0.0:", "//127.0.0.1:"},
	                                       {"//[::]:", "//[::1]:"}};
	for (size_t i = 0; i < COUNT_OF(hosts); i++) {
		const char *host = strstr(address, hosts[i][0]);
		if (host)
			return arena_printf(arena, "%.*s%s%s", (int)(host - address), address,
			                    hosts[i][1], host + strlen(hosts[i][0]))
			        .data;
	}
	return address;
}

static void append_shell_word(struct text *out, const char *word)
{
	bool plain = true;
	for (const char *at = word; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("/._-:", *at);
	if (plain) {
		text_append(out, str_from(word));
		return;
	}
	text_append_char(out, '\'');
	for (const char *at = word; *at; at++)
		text_append(out, *at == '\'' ? STR("'\\''") : (struct str){at, 1});
	text_append_char(out, '\'');
}

static void append_url(struct text *out, const char *address, const char *path)
{
	struct text url = {0};
	text_printf(&url, "%s%s", address, path);
	append_shell_word(out, url.data);
	text_free(&url);
}

/* Before version 8, curl does not send the payload header that S3 requires. */
static void append_first_steps(struct text *out, const struct note *local)
{
	if (local->key_file) {
		text_append(out, STR("\nLoad the root key into a shell:\n  . "));
		append_shell_word(out, local->key_file);
	} else {
		text_append(out, STR("\nThe root key is the one in this environment. To use it:\n"
		                     "  export AWS_ACCESS_KEY_ID=\"$STOKER_ACCESS_KEY\" "
		                     "AWS_SECRET_ACCESS_KEY=\"$STOKER_SECRET_KEY\""));
	}
	text_append(out, STR("\nThen make a bucket and store a file in it:\n"
	                     "  curl --aws-sigv4 aws:amz:us-east-1:s3"
	                     " -u \"$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY\""
	                     " -H x-amz-content-sha256:UNSIGNED-PAYLOAD"
	                     " -w '%{http_code} %{url}\\n' -sS"));
	if (local->certificate) {
		text_append(out, STR(" --cacert "));
		append_shell_word(out, local->certificate);
	}
	text_append(out, STR(" -X PUT -T '' "));
	append_url(out, local->address, "/demo");
	text_append(out, STR(" -T /etc/os-release "));
	append_url(out, local->address, "/demo/os-release");
	text_append(out, STR("\n\n"));
}

static void append_json(struct text *out, const struct greeting *greeting)
{
	/* A path that is not UTF-8 has no JSON form, and is left out. */
	json_t *line =
		json_pack("{ss ss si ss so* ss* so*}", "address", greeting->address, "version",
	                  STOKER_VERSION, "pid", (int)getpid(), "io", runtime_backend_name(),
	                  "root_key_file", json_string(greeting->local.key_file), "resp",
	                  greeting->resp_address, "local", json_string(greeting->local_socket));
	char *text = json_dumps(line, 0);
	text_printf(out, "%s\n", text ? text : "{}");
	free(text);
	json_decref(line);
}

/* With this, `systemctl start` returns once requests are served. */
static void tell_systemd(void)
{
	const char *name = getenv("NOTIFY_SOCKET");
	int file = name && name[0] ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
	if (file < 0)
		return;
	if (!unix_socket_connect(file, name))
		dprintf(file, "READY=1");
	close(file);
}

void greeting_print(const struct greeting *greeting)
{
	struct text out = {0};
	if (greeting->json) {
		append_json(&out, greeting);
	} else {
		text_printf(&out, "Stoker " STOKER_VERSION " is serving at %s\n",
		            greeting->address);
		if (greeting->resp_address)
			text_printf(&out, "Its Redis door is at %s\n", greeting->resp_address);
		if (greeting->first_start) {
			text_printf(&out, "Its dashboard is at %s" DASHBOARD_PATH "\n",
			            greeting->local.address);
			append_first_steps(&out, &greeting->local);
		} else if (greeting->local.key_file) {
			text_printf(&out, "The root key is in %s\n", greeting->local.key_file);
		}
	}
	dprintf(STDOUT_FILENO, "%s", out.data);
	text_free(&out);
	tell_systemd();
}
