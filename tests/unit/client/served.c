#include "client/served.h"

#include <ftw.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "s3client/objects.h"

struct stoker_options served_options = {sizeof(served_options), .region = "us-east-1",
                                        .access_key = "TESTKEY", .secret_key = "test-secret"};
struct stoker_client *served_client;

static char folder[] = "/tmp/stoker-client-XXXXXX";
static pid_t server;
static json_t *announcement;

static void become_server(int output)
{
	char path[PATH_MAX] = "";
	if (readlink("/proc/self/exe", path, sizeof(path) - 16) <= 0)
		_exit(1);
	sprintf(strrchr(path, '/'), "/../stoker");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(output, STDOUT_FILENO);
	execle(path, path, "serve", folder, "--json", "--listen=127.0.0.1:0", "--memory=128MiB",
	       NULL,
	       (char *[]){"STOKER_ACCESS_KEY=TESTKEY", "STOKER_SECRET_KEY=test-secret", NULL});
	_exit(1);
}

int served_start(void **state)
{
	(void)state;
	int ends[2];
	assert_non_null(mkdtemp(folder));
	assert_int_equal(pipe(ends), 0);
	if (!(server = fork()))
		become_server(ends[1]);
	close(ends[1]);
	announcement = json_loadfd(ends[0], JSON_DISABLE_EOF_CHECK, NULL);
	close(ends[0]);
	served_options.endpoint = json_string_value(json_object_get(announcement, "address"));
	if (!served_options.endpoint)
		abort();

	setenv("AWS_CONFIG_FILE", "/dev/null", true);
	setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", true);
	unsetenv("AWS_PROFILE");
	unsetenv("AWS_DEFAULT_PROFILE");
	assert_done(stoker_connect(&served_options, &served_client));
	struct worker *worker = worker_take(served_client);
	assert_true(s3client_create_bucket(worker_s3(worker), STR("test")));
	worker_give(worker);
	return 0;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
	(void)facts, (void)kind, (void)place;
	return remove(path);
}

int served_stop(void **state)
{
	(void)state;
	int status = -1;
	kill(server, SIGTERM);
	waitpid(server, &status, 0);
	stoker_disconnect(served_client);
	json_decref(announcement);
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	if (status)
		abort(); /* cmocka lets a group's teardown fail unnoticed */
	return 0;
}

void served_put(const char *url, const void *data, size_t size)
{
	assert_done(
		stoker_write(served_client, url, &(struct stoker_piece){data, size}, 1, 0, NULL));
}

struct stoker_object *served_open(const char *url, uint32_t flags)
{
	struct stoker_object *object;
	assert_done(stoker_open(served_client, url, flags, &object));
	return object;
}
