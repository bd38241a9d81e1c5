#include "client.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fork_guard.h"
#include "device/device.h"
#include "s3client/local.h"

enum {
	workers_default = 16,
	timeout_default_ms = 120 * 1000,
	connect_timeout_max_ms = 10 * 1000,
	huge_page_size = 2 * 1024 * 1024,
	kept_buffer_size_max = 10 * 1024 * 1024,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list clients = {&clients, &clients};

void client_lock(void)
{
	pthread_mutex_lock(&lock);
}

void client_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static void reset_worker(struct worker *worker, struct stoker_client *client)
{
	*worker = (struct worker){client, .door = -1};
	pthread_mutex_init(&worker->door_lock, NULL);
}

/*
 * The S3 connections are abandoned, not closed: TLS would say goodbye in the parent's name. So is
 * all that a busy worker has, which its thread may have been changing.
 */
static void start_afresh_in_child(void)
{
	list_for_each (link, &clients) {
		struct stoker_client *client = CONTAINER_OF(link, struct stoker_client, link);
		client->waiting = 0;
		pthread_cond_init(&client->worker_freed, NULL);
		for (size_t i = 0; i < client->worker_count; i++) {
			struct worker *worker = &client->workers[i];
			if (worker->door >= 0)
				close(worker->door);
			if (!worker->busy)
				free(worker->buffer);
			reset_worker(worker, client);
		}
	}
	client_unlock();
}

static void start_library(void)
{
	s3client_set_local_finder(local_find);
	pthread_atfork(client_lock, client_unlock, start_afresh_in_child);
	/* The last comes first, so that nobody waits for the lock while a fork waits for them. */
	pthread_atfork(fork_guard_close, fork_guard_open_in_parent, fork_guard_open_in_child);
}

static bool find_config(const struct stoker_options *options, struct s3client_config *config,
                        struct failure *failure)
{
	struct s3client_flags flags = {
		options->endpoint,   options->region,     options->profile,      options->ca_bundle,
		options->access_key, options->secret_key, options->session_token};
	client_lock(); /* the local finder serves one thread at a time */
	bool found = s3client_config_find(&flags, config, &failure->problem);
	client_unlock();
	if (!found)
		return failure_set(failure, STOKER_INVALID, "%s", failure->problem.text);
	config->user_agent = "libstoker/" STOKER_VERSION;
	config->ca_source = "the ca_bundle option or AWS_CA_BUNDLE";
	config->stall_timeout_ms = options->timeout_ms ? options->timeout_ms : timeout_default_ms;
	return true;
}

static bool check_options(const struct stoker_options *options, struct failure *failure)
{
	return failure_check_struct(failure, "stoker_options", options, sizeof(*options)) &&
	       failure_check_flags(failure, options->flags, STOKER_NO_LOCAL | STOKER_NO_VERIFY) &&
	       (options->threads <= client_workers_max ||
	        failure_set(failure, STOKER_INVALID, "threads is %u, and the most is %d",
	                    options->threads, client_workers_max));
}

int stoker_connect(const struct stoker_options *options, struct stoker_client **connected)
{
	static const struct stoker_options defaults = {sizeof(defaults)};
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_library);
	if (!connected)
		return failure_publish_null("connected");
	*connected = NULL;
	options = options ? options : &defaults;
	struct failure failure;
	struct s3client_config config;
	if (!check_options(options, &failure) || !find_config(options, &config, &failure))
		return failure_publish(&failure);

	size_t count = options->threads ? options->threads : workers_default;
	struct stoker_client *client =
		must_calloc(1, sizeof(*client) + count * sizeof(struct worker));
	client->config = config;
	client->flags = options->flags;
	if (options->local_socket && *options->local_socket)
		client->local_socket = str_duplicate(str_from(options->local_socket));
	client->references = 1;
	client->worker_count = count;
	pthread_cond_init(&client->worker_freed, NULL);
	for (size_t i = 0; i < count; i++)
		reset_worker(&client->workers[i], client);
	client_lock();
	list_append(&clients, &client->link);
	client_unlock();
	*connected = client;
	return STOKER_OK;
}

void client_retain(struct stoker_client *client)
{
	client_lock();
	client->references++;
	client_unlock();
}

void stoker_disconnect(struct stoker_client *client)
{
	if (!client)
		return;
	client_lock();
	bool unused = !--client->references;
	if (unused)
		list_remove(&client->link);
	bool was_last = list_is_empty(&clients);
	client_unlock();
	if (!unused)
		return;
	for (size_t i = 0; i < client->worker_count; i++) {
		worker_close_door(&client->workers[i]);
		s3client_close(client->workers[i].s3);
		free(client->workers[i].buffer);
	}
	s3client_config_free(&client->config);
	free(client->local_socket);
	free(client);
	if (was_last)
		device_trim();
}

/* Always the first, so that a quiet client keeps few connections. */
static struct worker *claim_free_worker(struct stoker_client *client)
{
	for (size_t i = 0; i < client->worker_count; i++) {
		if (!client->workers[i].busy) {
			client->workers[i].busy = true;
			return &client->workers[i];
		}
	}
	return NULL;
}

struct worker *worker_take(struct stoker_client *client)
{
	client_lock();
	struct worker *worker;
	while (!(worker = claim_free_worker(client))) {
		client->waiting++;
		pthread_cond_wait(&client->worker_freed, &lock);
		client->waiting--;
	}
	client_unlock();
	return worker;
}

struct worker *worker_try_take(struct stoker_client *client)
{
	client_lock();
	struct worker *worker = client->waiting ? NULL : claim_free_worker(client);
	client_unlock();
	return worker;
}

static void drop_buffer(struct worker *worker)
{
	free(worker->buffer);
	worker->buffer = NULL;
	worker->buffer_size = 0;
}

void worker_give(struct worker *worker)
{
	worker->cancelled = NULL;
	if (worker->buffer_size > kept_buffer_size_max)
		drop_buffer(worker);
	client_lock();
	worker->busy = false;
	pthread_cond_signal(&worker->client->worker_freed);
	client_unlock();
}

static bool is_cancelled(void *context)
{
	const struct worker *worker = context;
	return worker->cancelled && *worker->cancelled;
}

void worker_limit_patience(struct worker *worker, uint64_t timeout_ms)
{
	timeout_ms = min_u64(timeout_ms, worker->client->config.stall_timeout_ms);
	s3client_set_patience(worker->s3, (struct s3client_patience){
						  .retry_within_ms = timeout_ms,
						  .connect_timeout_ms = min_u64(
							  timeout_ms, connect_timeout_max_ms),
						  .stall_timeout_ms = timeout_ms,
						  .cancelled = is_cancelled,
						  .context = worker,
					  });
}

struct s3client *worker_s3(struct worker *worker)
{
	if (!worker->s3) {
		worker->s3 = s3client_open(&worker->client->config);
		worker_limit_patience(worker, UINT64_MAX);
	}
	return worker->s3;
}

char *worker_buffer(struct worker *worker, size_t size)
{
	if (worker->buffer && size <= worker->buffer_size)
		return worker->buffer;
	drop_buffer(worker);
	size = align_up(max_u64(size, 1), huge_page_size);
	worker->buffer = aligned_alloc(huge_page_size, size);
	/* With small pages, a direct read pins each one, and a drive takes only so many at once. */
	if (worker->buffer)
		madvise(worker->buffer, size, MADV_HUGEPAGE);
	worker->buffer_size = worker->buffer ? size : 0;
	return worker->buffer;
}

void worker_close_door(struct worker *worker)
{
	pthread_mutex_lock(&worker->door_lock);
	int door = worker->door;
	worker->door = -1;
	worker->door_serial = 0;
	if (door >= 0)
		close(door);
	pthread_mutex_unlock(&worker->door_lock);
}
