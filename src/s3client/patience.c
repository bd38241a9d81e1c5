/* All of a client's waiting, during which the program may fork. */
#include <stdio.h>

#include "base/clock.h"
#include "base/fork_guard.h"
#include "s3client/client.h"

enum {
	attempts_default = 4,
	stall_timeout_default_ms = 120000,
	connect_timeout_default_ms = 10000,
	backoff_first_ms = 100,
	backoff_max_ms = 5000,
	cancel_interval_ms = 100,
};

void s3client_set_patience(struct s3client *client, struct s3client_patience patience)
{
	client->patience = patience;
}

static uint64_t or_else(uint64_t value, uint64_t fallback)
{
	return value ? value : fallback;
}

struct s3client_patience client_patience(const struct s3client *client)
{
	const struct s3client_config *config = client->config;
	struct s3client_patience set = client->patience;
	set.attempts_max =
		or_else(set.attempts_max, or_else(config->attempts_max, attempts_default));
	set.retry_within_ms = or_else(set.retry_within_ms, UINT64_MAX);
	set.connect_timeout_ms = or_else(set.connect_timeout_ms, connect_timeout_default_ms);
	set.stall_timeout_ms = or_else(set.stall_timeout_ms,
	                               or_else(config->stall_timeout_ms, stall_timeout_default_ms));
	return set;
}

static bool is_cancelled(const struct s3client *client)
{
	return client->patience.cancelled && client->patience.cancelled(client->patience.context);
}

static uint64_t bytes_moved(const struct s3client *client)
{
	curl_off_t sent = 0, received = 0;
	curl_easy_getinfo(client->curl, CURLINFO_SIZE_UPLOAD_T, &sent);
	curl_easy_getinfo(client->curl, CURLINFO_SIZE_DOWNLOAD_T, &received);
	return (uint64_t)sent + (uint64_t)received + client->headers.size;
}

static CURLcode run(struct s3client *client, uint64_t stall_timeout_ms)
{
	uint64_t moved = 0, moved_ms = clock_steady_ms(), asked_ms = moved_ms;
	for (int count; !curl_multi_perform(client->multi, &count);) {
		const CURLMsg *end = curl_multi_info_read(client->multi, &count);
		if (end)
			return end->data.result;
		uint64_t now_ms = clock_steady_ms(), total = bytes_moved(client);
		if (total != moved) {
			moved = total;
			moved_ms = now_ms;
		} else if (now_ms - moved_ms >= stall_timeout_ms) {
			snprintf(client->curl_message, sizeof(client->curl_message),
			         "timed out after %g s of silence",
			         (double)stall_timeout_ms / 1000);
			return CURLE_OPERATION_TIMEDOUT;
		}
		if (now_ms - asked_ms >= cancel_interval_ms / 2) {
			asked_ms = now_ms;
			if (is_cancelled(client))
				return CURLE_ABORTED_BY_CALLBACK;
		}
		fork_guard_leave();
		CURLMcode error = curl_multi_poll(client->multi, NULL, 0, cancel_interval_ms, NULL);
		fork_guard_enter();
		if (error)
			break;
	}
	return CURLE_OUT_OF_MEMORY;
}

/* libcurl's own loop looks up only once a second, and counts a slow sink as a slow server. */
CURLcode client_perform(struct s3client *client)
{
	struct s3client_patience patience = client_patience(client);
	if (is_cancelled(client))
		return CURLE_ABORTED_BY_CALLBACK;
	curl_easy_setopt(client->curl, CURLOPT_CONNECTTIMEOUT_MS,
	                 (long)patience.connect_timeout_ms);
	if (curl_multi_add_handle(client->multi, client->curl))
		return CURLE_FAILED_INIT;
	CURLcode result = run(client, patience.stall_timeout_ms);
	curl_multi_remove_handle(client->multi, client->curl);
	return result;
}

/* The wait is partly random, so that clients that failed together do not return together. */
bool client_back_off(const struct s3client *client, unsigned failures)
{
	uint64_t longest_ms =
		min_u64((uint64_t)backoff_first_ms << min_u64(failures - 1, 16), backoff_max_ms);
	uint32_t random;
	random_bytes(&random, sizeof(random));
	uint64_t left_ms = longest_ms / 2 + random % (longest_ms / 2);
	while (left_ms && !is_cancelled(client)) {
		uint64_t step_ms = min_u64(left_ms, cancel_interval_ms);
		fork_guard_leave();
		nanosleep(&(struct timespec){0, (long)step_ms * 1000000}, NULL);
		fork_guard_enter();
		left_ms -= step_ms;
	}
	return !left_ms;
}
