/* `stoker serve`: starts the layers from the bottom up, waits for a signal, and unwinds them. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/admin.h"
#include "admin/dashboard.h"
#include "auth/root_key.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/log_queue.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/greeting.h"
#include "cli/host.h"
#include "cli/settings.h"
#include "jobs/jobs.h"
#include "local/local.h"
#include "monitor/monitor.h"
#include "resp/resp.h"
#include "runtime/account.h"
#include "runtime/request_log.h"
#include "telemetry/knobs.h"

#define DEFAULT_LISTEN "127.0.0.1:9000"

enum {
	/* Leaves time to close the store within the 10 seconds that `docker stop` allows. */
	default_stop_timeout_ms = 5000
};

struct server {
	struct arena arena;
	struct settings settings;
	struct descriptor_shares descriptors;
	struct credentials root_key;
	const char *root_key_file;
	bool root_key_is_new;

	struct http_server *http;
	struct resp_door *resp; /* or NULL */
	struct local_token id;
	struct local_door *local; /* or NULL */
	struct leases *leases;
	struct store *store;
	struct auth *auth;
	bool runtime_started;
	struct tier *tier;
	struct jobs *jobs;
	struct monitor *monitor;       /* or NULL */
	struct controller *controller; /* until the control loop has it */
	struct control *control;
	struct admin admin;
	struct s3_service service;
};

static bool open_log(const struct settings *settings, struct problem *problem)
{
	bool every = settings->log_requests == CHOICE_ON;
	uint64_t slow_ms = settings->log_slow_ms == SETTING_OFF ? 0 : settings->log_slow_ms;
	log_configure(settings->log_format, account_id);
	request_log_configure(every, slow_ms);
	return (!every && !slow_ms) || log_queue_start(problem);
}

static bool size_to_host(struct server *server, struct problem *problem)
{
	struct settings *settings = &server->settings;
	host_bound_heap();
	uint64_t host_bytes = host_memory_bytes();
	if (!settings->memory_bytes)
		settings->memory_bytes = host_default_memory_bytes(host_bytes);
	else if (settings->memory_bytes > host_bytes)
		log_warning("--memory is %s, but this process can have only %s",
		            units_format_size(settings->memory_bytes).text,
		            units_format_size(host_bytes).text);
	return host_divide_descriptors(host_raise_descriptor_limit(), settings->resp ? 2 : 1,
	                               settings->threads ? settings->threads
	                                                 : runtime_threads_default_max,
	                               settings->drives.count, &server->descriptors, problem);
}

/* Who sets such a knob and names no controller wants the value to hold. */
static bool open_controller(struct server *server, struct problem *problem)
{
	const struct settings *settings = &server->settings;
	const char *name = settings->controller ? settings->controller : CONTROLLER_DEFAULT;
	if (!settings->controller && (settings->telemetry == CHOICE_OFF ||
	                              knob_values_are_contested(&settings->knobs.chosen)))
		name = controller_kind_name(CONTROLLER_STATIC);
	server->controller = controller_open(name, settings->controller_shadow, problem);
	return server->controller;
}

/* It takes up to a quarter of the connections' descriptors, at two for each of its own. */
static bool bind_local_door(struct server *server, struct problem *problem)
{
	const char *socket = server->settings.local;
	random_bytes(&server->id, sizeof(server->id));
	if (socket && !strcmp(socket, "off"))
		return true;
	if (socket && !strcmp(socket, "on"))
		socket = NULL;
	if (socket && socket[0] != '@')
		socket = cli_absolute_path(socket, &server->arena);
	unsigned count =
		(unsigned)min_u64(server->descriptors.connections / 8, local_connections_max);
	server->descriptors.connections -= 2 * count;
	server->local = local_door_create(socket, &server->id, count, problem);
	return server->local;
}

static bool bind_listener(struct server *server, struct problem *problem)
{
	const struct settings *settings = &server->settings;
	struct http_options options = {
		.listen = settings->listen ? settings->listen : DEFAULT_LISTEN,
		.tls_certificate = settings->tls_certificate,
		.tls_key = settings->tls_key,
		.memory_bytes = host_connection_memory_bytes(settings->memory_bytes),
		.connections_max = server->descriptors.connections,
		.idle_timeout_ms = settings->idle_timeout_ms,
		.stall_timeout_ms = settings->stall_timeout_ms,
	};
	if (settings->resp) {
		options.memory_bytes /= 2;
		options.connections_max /= 2;
	}
	server->http = http_server_create(&options, problem);
	if (!server->http || !settings->resp)
		return server->http;

	options.listen = settings->resp;
	if (settings->resp_tls == CHOICE_OFF)
		options.tls_certificate = options.tls_key = NULL;
	server->resp = resp_door_create(&options, problem);
	return server->resp;
}

static void set_knobs(const struct settings *settings)
{
	uint64_t scrub_rate = settings->scrub_rate;
	if (scrub_rate)
		knob_set(KNOB_SCRUB_BYTES_PER_SECOND, scrub_rate == SETTING_OFF ? 0 : scrub_rate);
	knob_values_apply(&settings->knobs.chosen);
}

static bool open_store(struct server *server, struct problem *problem)
{
	const struct settings *settings = &server->settings;
	struct store_options options = {
		.folders = settings->drives.items,
		.folder_count = settings->drives.count,
		.memory_bytes = host_data_memory_bytes(settings->memory_bytes),
		.disk_bytes = settings->disk_bytes,
		.open_files_max = server->descriptors.open_files,
		.stripe_files_max = server->descriptors.stripe_files,
	};
	server->store = store_open(&options, problem);
	return server->store;
}

static bool load_keys(struct server *server, struct problem *problem)
{
	if (!server->root_key.access_key.size) {
		const char *home = cli_absolute_path(store_home(server->store), &server->arena);
		if (!root_key_establish(home, &server->arena, &server->root_key,
		                        &server->root_key_is_new, problem))
			return false;
		server->root_key_file =
			arena_printf(&server->arena, "%s/" ROOT_KEY_FILE_NAME, home).data;
	}
	server->auth = auth_create(store_index(server->store), server->root_key);
	return true;
}

static bool start_threads(struct server *server, struct problem *problem)
{
	struct runtime_options options = {server->settings.threads, server->settings.io};
	if (server->settings.telemetry == CHOICE_OFF)
		accounts_turn_off();
	server->runtime_started = runtime_start(&options, problem);
	if (server->runtime_started)
		server->tier = tier_start(server->store, NULL, problem);
	if (server->tier)
		server->jobs = jobs_start(server->store, server->tier, problem);
	if (!server->jobs || !accounts_are_kept())
		return server->jobs;
	server->monitor = monitor_start(server->store, server->tier, problem);
	return server->monitor;
}

static bool start_control(struct server *server, struct problem *problem)
{
	server->control = control_start(server->store, server->tier, server->controller, problem);
	server->controller = NULL;
	return server->control;
}

static bool open_doors(struct server *server, struct problem *problem)
{
	server->leases = leases_create(server->tier);
	server->admin = (struct admin){
		.store = server->store,
		.tier = server->tier,
		.auth = server->auth,
		.jobs = server->jobs,
		.monitor = server->monitor,
		.control = server->control,
		.started_ms = clock_steady_ms(),
		.started_wall_ms = clock_wall_ms(),
		.memory_bytes = server->settings.memory_bytes,
		.disk_bytes = server->settings.disk_bytes,
		.id = server->id,
		.local_socket = server->local ? local_door_address(server->local) : NULL,
	};
	mutex_init(&server->admin.diagnosing);
	server->service = (struct s3_service){
		.store = server->store,
		.tier = server->tier,
		.auth = server->auth,
		.leases = server->leases,
		.domain = str_from(server->settings.domain),
		.serve_page = dashboard_serve,
		.extension = admin_handle,
		.extension_context = &server->admin,
	};
	struct resp_service resp = {server->store, server->tier, server->auth,
	                            str_from(server->settings.resp_bucket),
	                            server->settings.memory_bytes};
	struct local_service local = {server->store, server->tier, server->auth, server->leases};
	return (!server->local || local_door_start(server->local, &local, problem)) &&
	       http_server_start(server->http, s3_handle, &server->service, problem) &&
	       (!server->resp || resp_door_start(server->resp, &resp, problem));
}

/* Threads inherit the mask, so only sigwait in this thread ever takes these. */
static sigset_t take_signals(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return signals;
}

static void reload_certificate(struct server *server)
{
	struct problem problem;
	if (!server->settings.tls_certificate)
		log_info("SIGHUP: there is no certificate to reload");
	else if (http_server_reload_tls(server->http, &problem) &&
	         (!server->resp || resp_door_reload_tls(server->resp, &problem)))
		log_info("reloaded the certificate from %s", server->settings.tls_certificate);
	else
		log_error("keeping the old certificate: %s", problem.text);
}

static void serve_until_stopped(struct server *server, const sigset_t *signals)
{
	const char *address = http_server_address(server->http);
	struct greeting greeting = {
		.address = address,
		.resp_address = server->resp ? resp_door_address(server->resp) : NULL,
		.local_socket = server->admin.local_socket,
		.local = {greeting_local_address(address, &server->arena), server->root_key_file,
	                  cli_absolute_path(server->settings.tls_certificate, &server->arena)},
		.first_start = store_is_new(server->store) || server->root_key_is_new,
		.json = server->settings.json,
	};
	struct posted_note *note = note_post(&greeting.local);
	greeting_print(&greeting);

	int number = SIGTERM;
	while (!sigwait(signals, &number) && number == SIGHUP)
		reload_certificate(server);
	log_info("stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
	note_withdraw(note);
}

static void stop(struct server *server)
{
	uint64_t grace_ms = server->settings.stop_timeout_ms;
	if (!grace_ms)
		grace_ms = default_stop_timeout_ms;
	if (server->tier)
		tier_wind_down(server->tier, grace_ms);
	uint64_t deadline_ms = clock_steady_ms() + grace_ms;
	if (server->resp)
		resp_door_close(server->resp);
	if (server->http)
		http_server_destroy(server->http, grace_ms);
	if (server->resp)
		resp_door_destroy(server->resp,
		                  deadline_ms - min_u64(clock_steady_ms(), deadline_ms));
	if (server->tier)
		tier_wind_down(server->tier, 0);
	if (server->local)
		local_door_destroy(server->local);
	leases_destroy(server->leases);
	if (server->control)
		control_stop(server->control);
	controller_close(server->controller);
	if (server->monitor)
		monitor_stop(server->monitor);
	if (server->jobs)
		jobs_stop(server->jobs);
	if (server->tier)
		tier_stop(server->tier);
	if (server->runtime_started)
		runtime_stop();
	auth_destroy(server->auth);
	if (server->store)
		store_close(server->store);
}

static int serve(struct server *server, int argc, char **argv)
{
	struct problem problem;
	if (!settings_load(argc, argv, environ, &server->arena, &server->settings, &problem))
		return command_fail(EXIT_USAGE, "%s", problem.text);
	if (server->settings.help) {
		options_print_help(&settings_syntax);
		return EXIT_DONE;
	}
	if (!root_key_from_environment(&server->arena, &server->root_key, &problem))
		return command_fail(EXIT_USAGE, "%s", problem.text);

	set_knobs(&server->settings);
	/* The port comes first: if it is busy, no folder has been made or formatted. */
	sigset_t signals = take_signals();
	bool started = open_log(&server->settings, &problem) && size_to_host(server, &problem) &&
	               open_controller(server, &problem) && bind_local_door(server, &problem) &&
	               bind_listener(server, &problem) && open_store(server, &problem) &&
	               load_keys(server, &problem) && start_threads(server, &problem) &&
	               start_control(server, &problem) && open_doors(server, &problem);
	if (started)
		serve_until_stopped(server, &signals);
	stop(server);
	log_queue_flush();
	return started ? EXIT_DONE : command_fail(EXIT_FAILED, "%s", problem.text);
}

int serve_main(int argc, char **argv)
{
	struct server server = {0};
	int status = serve(&server, argc, argv);
	arena_clear(&server.arena);
	return status;
}
