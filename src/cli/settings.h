/*
 * The settings of `stoker serve`. One table gives each its flag, its STOKER_* variable and its name
 * in the config file. Flags beat the environment, which beats the file. Strings live in `arena`.
 */
#pragma once

#include "base/log.h"
#include "command/options.h"
#include "control/control.h"
#include "runtime/runtime.h"

enum {
	settings_file_size_max = 1024 * 1024
};

#define SETTING_OFF UINT64_MAX

enum setting_choice {
	CHOICE_UNSET,
	CHOICE_ON,
	CHOICE_OFF,
};

struct knob_settings {
	struct knob_values chosen;
	uint64_t settled; /* a bit for each knob that a stronger source has set */
};

/* Zero or NULL is "not set". */
struct settings {
	struct text_list drives;
	const char *listen, *domain, *tls_certificate, *tls_key, *config;
	const char *resp, *resp_bucket;
	enum setting_choice resp_tls, telemetry;
	const char *local; /* a socket's name, "on" or "off" */
	uint64_t memory_bytes, disk_bytes;
	uint64_t scrub_rate; /* in bytes a second, or SETTING_OFF */
	unsigned threads;
	enum runtime_backend io;
	uint64_t idle_timeout_ms, stall_timeout_ms, stop_timeout_ms;
	enum log_format log_format;
	enum setting_choice log_requests;
	uint64_t log_slow_ms;   /* or SETTING_OFF */
	const char *controller; /* a name or a path */
	bool controller_shadow;
	struct knob_settings knobs;
	bool json;

	uint64_t given; /* a bit for each row of the table that a stronger source has set */
	bool help;
};

extern const struct syntax settings_syntax;

/* Reads all three sources and checks the whole. `environment` is like `environ`. */
bool settings_load(int argc, char **argv, char **environment, struct arena *arena,
                   struct settings *settings, struct problem *problem);

/*
 * Reads a config file's content into the settings that are not yet given. `path` is only named in
 * errors, and relative paths start from its folder. For one thread at a time, as inih is.
 */
bool settings_parse_file(struct str content, const char *path, struct arena *arena,
                         struct settings *settings, struct problem *problem);

/* For the two sources of text. `name` may be spelt as a flag or as a variable. */
const struct option_spec *settings_find(struct str name, const char **nearest);
bool settings_apply_text(const struct option_spec *option, struct settings *settings,
                         struct option_value value, const char *where, struct problem *problem);
