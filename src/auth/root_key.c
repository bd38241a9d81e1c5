#include "auth/root_key.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "auth/internal.h"
#include "base/env_file.h"
#include "base/log.h"

#define TEMPORARY_NAME ROOT_KEY_FILE_NAME ".new"

enum {
	file_size_max = 4096
};

static bool is_printable(struct str text, const char *forbidden)
{
	for (size_t i = 0; i < text.size; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte < ' ' || byte == 0x7f || strchr(forbidden, byte))
			return false;
	}
	return true;
}

static bool check(struct credentials key, const char *source, struct problem *problem)
{
	/* These would end the key within an Authorization header. */
	if (key.access_key.size > auth_access_key_size_max || !is_printable(key.access_key, " /,"))
		return problem_set(problem,
		                   "the access key in %s must have at most %d characters and no "
		                   "space, slash or comma",
		                   source, auth_access_key_size_max);
	if (key.secret_key.size > auth_secret_key_size_max || !is_printable(key.secret_key, ""))
		return problem_set(problem,
		                   "the secret key in %s must have at most %d printable characters",
		                   source, auth_secret_key_size_max);
	return true;
}

bool root_key_from_environment(struct arena *arena, struct credentials *key,
                               struct problem *problem)
{
	struct str access_key = str_trim(str_from(getenv("STOKER_ACCESS_KEY")));
	struct str secret_key = str_trim(str_from(getenv("STOKER_SECRET_KEY")));
	*key = (struct credentials){0};
	if (!access_key.size && !secret_key.size)
		return true;
	if (!access_key.size || !secret_key.size)
		return problem_set(problem, "%s is set but %s is not: set both or neither",
		                   access_key.size ? "STOKER_ACCESS_KEY" : "STOKER_SECRET_KEY",
		                   access_key.size ? "STOKER_SECRET_KEY" : "STOKER_ACCESS_KEY");
	*key = (struct credentials){arena_copy(arena, access_key), arena_copy(arena, secret_key)};
	return check(*key, "the environment", problem);
}

static bool root_key_read(const char *path, struct arena *arena, struct credentials *key,
                          struct problem *problem)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return problem_set(problem, "cannot read %s: %s", path, strerror(errno));
	char *bytes = arena_allocate(arena, file_size_max + 1);
	struct str content = {bytes, fread(bytes, 1, file_size_max + 1, file)};
	int error = ferror(file) ? errno : 0;
	fclose(file);
	if (error)
		return problem_set(problem, "cannot read %s: %s", path, strerror(error));

	key->access_key = arena_copy(arena, env_file_find(content, STR("AWS_ACCESS_KEY_ID")));
	key->secret_key = arena_copy(arena, env_file_find(content, STR("AWS_SECRET_ACCESS_KEY")));
	if (content.size > file_size_max || !key->access_key.size || !key->secret_key.size)
		return problem_set(
			problem,
			"%s does not hold AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: "
			"restore it, or remove it and the next start makes a new root key",
			path);
	return check(*key, path, problem);
}

/* Sets errno on failure. */
static bool write_synced(int file, struct str content)
{
	while (content.size) {
		ssize_t written = write(file, content.data, content.size);
		if (written < 0)
			return false;
		content = str_skip(content, (size_t)written);
	}
	return !fsync(file);
}

/* Returns an errno. */
static int install(int folder, struct str content)
{
	/* What a crash left behind might have another mode, or be a link. */
	unlinkat(folder, TEMPORARY_NAME, 0);
	int file = openat(folder, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file < 0)
		return errno;
	bool done = !fchmod(file, 0600) && write_synced(file, content) &&
	            !renameat(folder, TEMPORARY_NAME, folder, ROOT_KEY_FILE_NAME);
	int error = done ? 0 : errno;
	close(file);
	if (error)
		unlinkat(folder, TEMPORARY_NAME, 0);
	return error;
}

bool root_key_establish(const char *folder, struct arena *arena, struct credentials *key,
                        bool *created, struct problem *problem)
{
	const char *path = arena_printf(arena, "%s/" ROOT_KEY_FILE_NAME, folder).data;
	int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (descriptor < 0)
		return problem_set(problem, "cannot open %s: %s", folder, strerror(errno));

	int error = 0;
	struct stat facts;
	*created = lstat(path, &facts) && errno == ENOENT;
	if (*created) {
		struct credentials fresh = credentials_generate(arena);
		error = install(descriptor,
		                arena_printf(arena,
		                             "export AWS_ACCESS_KEY_ID=%s\n"
		                             "export AWS_SECRET_ACCESS_KEY=%s\n",
		                             fresh.access_key.data, fresh.secret_key.data));
	}
	/* Also for a file that is there: the start that renamed it may have died before this. */
	if (!error && fsync(descriptor))
		error = errno;
	close(descriptor);
	if (error)
		return problem_set(problem, "cannot write %s: %s", path, strerror(error));

	if (!stat(path, &facts) && facts.st_mode & S_IRWXO)
		log_warning("other users can open the root key: run chmod 600 %s", path);
	return root_key_read(path, arena, key, problem);
}
