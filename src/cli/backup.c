#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/cli.h"
#include "cli/remote.h"

struct download {
	int file, error;
	uint64_t size;
};

static bool write_piece(void *context, uint64_t offset, const void *data, size_t size)
{
	struct download *download = context;
	for (size_t done = 0; done < size;) {
		ssize_t wrote = pwrite(download->file, (const char *)data + done, size - done,
		                       (off_t)(offset + done));
		if (wrote < 0) {
			download->error = errno;
			return false;
		}
		done += (size_t)wrote;
	}
	download->size = offset + size;
	return true;
}

/* Returns an errno. An earlier backup at `path` is replaced only by a whole one. */
static int publish(int file, const char *draft, const char *path)
{
	if (fsync(file) || rename(draft, path))
		return errno;
	char *copy = str_duplicate(str_from(path));
	int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = folder < 0 || fsync(folder) ? errno : 0;
	free(copy);
	if (folder >= 0)
		close(folder);
	return error;
}

static void announce(const struct remote *remote, const char *path, uint64_t size)
{
	if (!remote->json) {
		printf("Saved the index, %s, with the access keys in it.\n",
		       units_format_size(size).text);
		return;
	}
	json_t *answer = json_pack("{ss sI}", "file", path, "bytes", (json_int_t)size);
	cli_print_json(answer);
	json_decref(answer);
}

static int save(struct remote *remote)
{
	const char *path = remote->arguments.operands[0];
	struct text draft = {0};
	text_printf(&draft, "%s.XXXXXX", path);
	struct download download = {mkostemp(draft.data, O_CLOEXEC)};
	int status = EXIT_DONE;
	if (download.file < 0) {
		download.error = errno;
	} else {
		struct remote_call call = {"GET", "backup", .sink = {write_piece, &download}};
		if (!(status = remote_call(remote, &call, NULL)))
			download.error = publish(download.file, draft.data, path);
		close(download.file);
		unlink(draft.data);
	}
	text_free(&draft);
	if (download.error)
		return command_fail(EXIT_FAILED, "cannot write %s: %s", path,
		                    strerror(download.error));
	if (!status)
		announce(remote, path, download.size);
	return status;
}

int backup_main(int argc, char **argv)
{
	static const struct option_spec options[] = {REMOTE_OPTIONS};
	static const struct remote_command command = {
		{"stoker backup FILE",
	         "Saves a running server's index, for `stoker check --repair --index FILE`. It "
	         "holds "
	         "names, metadata and access keys, and no object's data.",
	         options, COUNT_OF(options),
	         .example = "stoker backup /mnt/shared/stoker-index.bak"},
		1,
		1,
		save};
	return remote_main(&command, &(struct remote){0}, argc, argv);
}
