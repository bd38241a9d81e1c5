/* What each setting is called, and how its value is read. */
#include "cli/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "admin/knob_text.h"
#include "base/log.h"
#include "base/spelling.h"
#include "base/units.h"
#include "cli/typed.h"
#include "s3/address.h"
#include "store/store.h"

#define DISK_BYTES_MIN MIB
#define TIMEOUT_MS_MAX (UINT64_C(365) * 24 * 3600 * 1000)

enum {
	domain_size_max = 253
};

static bool parse_size(uint64_t *bytes, struct str text, uint64_t least, struct problem *problem)
{
	if (!units_parse_size(text, bytes))
		return problem_set(problem, "expected a size such as 512MiB or 1.5GB");
	if (*bytes < least)
		return problem_set(problem, "the least is %s, and a bare number counts bytes",
		                   units_format_size(least).text);
	return true;
}

static bool parse_memory(void *field, const struct option_value *value, struct problem *problem)
{
	return parse_size(field, value->text, STORE_MEMORY_MIN, problem);
}

static bool parse_disk(void *field, const struct option_value *value, struct problem *problem)
{
	return parse_size(field, value->text, DISK_BYTES_MIN, problem);
}

static bool parse_scrub_rate(void *field, const struct option_value *value, struct problem *problem)
{
	struct str text = value->text;
	if (str_equal_nocase(text, STR("off")) || str_equal(text, STR("0"))) {
		*(uint64_t *)field = SETTING_OFF;
		return true;
	}
	if (text.size > 2 && str_equal_nocase(str_skip(text, text.size - 2), STR("/s")))
		text.size -= 2;
	return parse_size(field, text, 64 * KIB, problem);
}

static bool parse_timeout(void *field, const struct option_value *value, struct problem *problem)
{
	uint64_t *timeout_ms = field;
	if (!units_parse_duration(value->text, timeout_ms))
		return problem_set(problem, "expected a time such as 30s or 5min");
	if (!*timeout_ms || *timeout_ms > TIMEOUT_MS_MAX)
		return problem_set(problem, "expected from 1ms to 365d");
	return true;
}

static bool parse_log_slow(void *field, const struct option_value *value, struct problem *problem)
{
	if (!str_equal_nocase(value->text, STR("off")))
		return parse_timeout(field, value, problem);
	*(uint64_t *)field = SETTING_OFF;
	return true;
}

static bool parse_log_format(void *field, const struct option_value *value, struct problem *problem)
{
	bool json = spelling_equal(value->text, STR("json"));
	if (!json && !spelling_equal(value->text, STR("text")))
		return problem_set(problem, "expected text or json");
	*(enum log_format *)field = json ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
	return true;
}

static bool parse_threads(void *field, const struct option_value *value, struct problem *problem)
{
	uint64_t count = 0;
	if (!str_equal_nocase(value->text, STR("auto")) &&
	    (!str_to_u64(value->text, &count) || !count || count > runtime_threads_max))
		return problem_set(problem, "expected a number from 1 to %d, or auto",
		                   runtime_threads_max);
	*(unsigned *)field = (unsigned)count;
	return true;
}

static bool parse_io(void *field, const struct option_value *value, struct problem *problem)
{
	enum runtime_backend *backend = field;
	if (spelling_equal(value->text, STR("auto")))
		*backend = RUNTIME_BACKEND_AUTO;
	else if (spelling_equal(value->text, STR("uring")) ||
	         spelling_equal(value->text, STR("io_uring")))
		*backend = RUNTIME_BACKEND_URING;
	else if (spelling_equal(value->text, STR("epoll")))
		*backend = RUNTIME_BACKEND_EPOLL;
	else
		return problem_set(problem, "expected uring, epoll or auto");
	return true;
}

/* Only the form is checked here: whether the host exists shows at the bind. */
static bool parse_listen(void *field, const struct option_value *value, struct problem *problem)
{
	struct str text = value->text;
	const char *colon = memrchr(text.data, ':', text.size);
	struct str host = str_head(text, colon ? (size_t)(colon - text.data) : 0);
	bool bracketed = str_starts_with(host, STR("[")) && str_ends_with(host, STR("]"));
	uint64_t port;
	if (!colon || (!bracketed && str_find(host, STR(":")) >= 0) ||
	    !str_to_u64(str_skip(text, host.size + 1), &port) || port > UINT16_MAX)
		return problem_set(problem, "expected HOST:PORT, such as 127.0.0.1:9000, "
		                            "0.0.0.0:9000 or [::1]:9000");
	return option_text(field, value, problem);
}

static bool parse_domain(void *field, const struct option_value *value, struct problem *problem)
{
	struct str name = value->text;
	if (str_starts_with(name, STR("*.")))
		name = str_skip(name, 2);
	else if (str_starts_with(name, STR(".")))
		name = str_skip(name, 1);
	name.size -= str_ends_with(name, STR("."));

	char *lower = (char *)arena_copy(value->arena, name).data;
	bool valid = name.size && name.size <= domain_size_max;
	for (size_t i = 0; valid && i < name.size; i++) {
		lower[i] = (char)tolower((unsigned char)lower[i]);
		valid = isalnum((unsigned char)lower[i]) || strchr("-._", lower[i]);
	}
	if (!valid)
		return problem_set(problem, "expected a host name such as s3.example.com, "
		                            "with no scheme or port");
	*(const char **)field = lower;
	return true;
}

static bool parse_bucket(void *field, const struct option_value *value, struct problem *problem)
{
	struct option_value name = *value;
	if (str_equal_nocase(str_head(name.text, 5), STR("s3://")))
		name.text = str_skip(name.text, 5);
	name.text.size -= str_ends_with(name.text, STR("/"));
	if (!s3_bucket_name_is_valid(name.text))
		return problem_set(problem, "expected a bucket's name: 3 to 63 lower-case letters, "
		                            "digits, dots and hyphens");
	return option_text(field, &name, problem);
}

static bool parse_choice(void *field, const struct option_value *value, struct problem *problem)
{
	bool on;
	if (!option_switch(&on, value, problem))
		return false;
	*(enum setting_choice *)field = on ? CHOICE_ON : CHOICE_OFF;
	return true;
}

static bool parse_local(void *field, const struct option_value *value, struct problem *problem)
{
	bool on;
	if (option_switch(&on, value, &(struct problem){0})) {
		*(const char **)field = on ? "on" : "off";
		return true;
	}
	return (str_starts_with(value->text, STR("@")) ? option_text : option_path)(field, value,
	                                                                            problem);
}

static bool parse_controller(void *field, const struct option_value *value, struct problem *problem)
{
	struct str name = value->text;
	bool is_path = controller_kind_of(name) == CONTROLLER_POLICY &&
	               (str_find(name, STR("/")) >= 0 || str_find(name, STR(".")) >= 0);
	return (is_path ? option_path : option_text)(field, value, problem);
}

/* A comma that a digit follows is within a number. */
static size_t find_next_knob(struct str text)
{
	size_t at = 0;
	while (at < text.size &&
	       (text.data[at] != ',' ||
	        (at + 1 < text.size && isdigit((unsigned char)text.data[at + 1]))))
		at++;
	return at;
}

static bool parse_knobs(void *field, const struct option_value *value, struct problem *problem)
{
	struct knob_settings *knobs = field;
	struct knob_values typed = {0};
	for (struct str rest = value->text; rest.size;) {
		struct str text = str_head(rest, find_next_knob(rest));
		rest = str_trim(str_skip(rest, text.size + 1));
		struct str name = str_cut(&text, '=');
		if (!text.data || !typed_unquote(text, &text))
			return problem_set(problem,
			                   "expected NAME=VALUE, such as readahead_bytes=8MiB");
		if (!knob_text_parse(name, text, &typed, problem))
			return false;
	}
	for (enum knob i = 0; i < knob_count; i++)
		if ((typed.given & ~knobs->settled) >> i & 1)
			knobs->chosen.values[i] = typed.values[i];
	knobs->chosen.given |= typed.given;
	return true;
}

static bool add_drive(struct text_list *drives, struct option_value folder, struct problem *problem)
{
	static const char *const run_together[] = {" /", "\t/", ":/", ";/", ",/", " ./", " ~/"};
	if (!typed_unquote(folder.text, &folder.text))
		return problem_set(problem, "its quotes do not pair up");
	for (size_t i = 0; i < COUNT_OF(run_together); i++)
		if (str_find(folder.text, str_from(run_together[i])) >= 0)
			return problem_set(problem,
			                   "put commas between folders, outside any quotes");
	if (!folder.text.size)
		return problem_set(problem, "expected folders with commas between them");
	const char *path;
	if (!option_path(&path, &folder, problem))
		return false;
	text_list_append(drives, folder.arena, path);
	return true;
}

static bool parse_drives(void *field, const struct option_value *value, struct problem *problem)
{
	/* Quotes around the whole hold a list, as they do in a shell. */
	struct str rest;
	if (!typed_unquote(value->text, &rest))
		rest = value->text;
	if (str_starts_with(rest, STR("[")) && str_ends_with(rest, STR("]")))
		rest = str_trim(str_head(str_skip(rest, 1), rest.size - 2));
	do {
		struct option_value folder = *value;
		folder.text = str_head(rest, typed_find(rest, ","));
		if (!add_drive(field, folder, problem))
			return false;
		rest = str_trim(str_skip(rest, folder.text.size + 1));
	} while (rest.size);
	return true;
}

#define AT(field) offsetof(struct settings, field)

static const struct option_spec options[] = {
	{"drives", "DIR,...", "The same as DIR...", parse_drives, AT(drives)},
	{"listen", "HOST:PORT", "Default 127.0.0.1:9000; port 0 picks a free one", parse_listen,
         AT(listen)},
	{"memory", "SIZE", "For buffers and cache; default 1/4 of the RAM, at most 8GiB",
         parse_memory, AT(memory_bytes)},
	{"disk", "SIZE", "The most to use on the drives; default no limit", parse_disk,
         AT(disk_bytes)},
	{"threads", "N", "Default one per core, at most 16", parse_threads, AT(threads)},
	{"io", "auto|uring|epoll", "Default auto: io_uring, or epoll where the host forbids it",
         parse_io, AT(io)},
	{"domain", "NAME", "Also address buckets as BUCKET.NAME", parse_domain, AT(domain)},
	{"tls-cert", "FILE", "Serve HTTPS with this PEM chain; SIGHUP reloads it", option_path,
         AT(tls_certificate)},
	{"tls-key", "FILE", "The certificate's private key", option_path, AT(tls_key)},
	{"resp", "HOST:PORT", "Also speak the Redis protocol there", parse_listen, AT(resp)},
	{"resp-bucket", "BUCKET", "The cache bucket that it shows, which may be made later",
         parse_bucket, AT(resp_bucket)},
	{"resp-tls", "on|off", "Whether it needs TLS; default on with --tls-cert", parse_choice,
         AT(resp_tls)},
	{"local", "SOCKET|off", "libstoker's door: a path or @NAME; default a name of its own",
         parse_local, AT(local)},
	{"scrub-rate", "SIZE|off", "Bytes a second to verify in the background; default 16MiB",
         parse_scrub_rate, AT(scrub_rate)},
	{"idle-timeout", "TIME", "Close a connection that sends no request; default 2min",
         parse_timeout, AT(idle_timeout_ms)},
	{"stall-timeout", "TIME", "Drop a request this far behind 1KiB/s; default 1min",
         parse_timeout, AT(stall_timeout_ms)},
	{"stop-timeout", "TIME", "How long requests may go on after SIGTERM; default 5s",
         parse_timeout, AT(stop_timeout_ms)},
	{"log-format", "text|json", "Of the log on standard error; default text", parse_log_format,
         AT(log_format)},
	{"log-requests", "on|off", "Log every request; default off", parse_choice,
         AT(log_requests)},
	{"log-slow", "TIME|off", "Log requests that take this long; default off", parse_log_slow,
         AT(log_slow_ms)},
	{"telemetry", "on|off", "Keep time by cause and its history; default on", parse_choice,
         AT(telemetry)},
	{"controller", "NAME|FILE",
         "static, heuristic, ppo, sac or a policy; default " CONTROLLER_DEFAULT, parse_controller,
         AT(controller)},
	{"controller-shadow", NULL, "Leave the knobs alone, and log what it would do",
         option_switch, AT(controller_shadow)},
	{"knob", "NAME=VALUE", "Set a knob, or where the controller starts it; repeatable",
         parse_knobs, AT(knobs)},
	{"json", NULL, "Announce the address as one line of JSON", option_switch, AT(json)},
	{"config", "FILE", "Read settings from a file of NAME = VALUE lines", option_path,
         AT(config)},
};

const struct syntax settings_syntax = {
	"stoker serve DIR... [OPTION]...",
	"Serves S3 from the folders DIR, one per drive. They are made if they are missing.",
	options,
	COUNT_OF(options),
	"Each option is also a variable (--tls-cert is STOKER_TLS_CERT) and a line of the config\n"
	"file (tls-cert = FILE). Flags beat variables, which beat the file.\n"
	"The root key is STOKER_ACCESS_KEY and STOKER_SECRET_KEY. Without them, the first start\n"
	"makes one and keeps it in DIR/root-key.env.",
	.example = "stoker serve /mnt/nvme0/stoker /mnt/nvme1/stoker --memory 16GiB",
};
