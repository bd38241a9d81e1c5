/* A folder on a shared file system as a backing store: its address, and whether it is there. */
#include "backing/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "backing/folder_names.h"
#include "codec/encoding.h"

#define ID_PREFIX "id-"

enum {
	root_size_max = 512,
	id_size = 16,
};

static struct backing *open_folder(const struct backing_config *config, struct problem *problem)
{
	struct str path = str_skip(config->url, STR("file://").size);
	bool absolute = str_starts_with(path, STR("/"));
	while (str_ends_with(path, STR("/")))
		path.size--;
	const char *fault = NULL;
	if (!absolute)
		fault = "needs three slashes and the whole path, as in file:///mnt/lustre/models";
	else if (!path.size)
		fault = "must name a folder below /";
	else if (path.size > root_size_max)
		fault = "takes a path of at most 512 bytes";
	else if (memchr(path.data, 0, path.size) || !str_is_utf8(path))
		fault = "takes a path in UTF-8, with no zero byte";
	if (fault) {
		problem_set(problem, "backing=file:///FOLDER %s", fault);
		return NULL;
	}
	struct shared_folder *folder = must_calloc(1, sizeof(*folder));
	folder->backing.kind = &backing_kind_folder;
	folder->path = str_duplicate(path);
	folder->traits = str_duplicate(config->traits.size ? config->traits : STR(""));
	folder->node = config->node;
	return &folder->backing;
}

static void close_folder(struct backing *backing)
{
	struct shared_folder *folder = CONTAINER_OF(backing, struct shared_folder, backing);
	folder_names_expire(true);
	free(folder->path);
	free(folder->traits);
	free(folder);
}

static const char *check_key(const struct backing *backing, struct str key)
{
	(void)backing;
	if (key.size > folder_key_size_max)
		return "a key may have at most 1,024 bytes";
	if (str_ends_with(key, STR("/")))
		key.size--;
	const char *reason;
	do
		reason = folder_check_name(str_cut(&key, '/'));
	while (!reason && key.data);
	return reason;
}

enum status visit_say(const struct visit *visit, enum status status, const char *words)
{
	problem_set(&visit->call->problem, "%s", words);
	return status;
}

static enum status status_of(int error)
{
	switch (-error) {
	case ENOSPC:
	case EDQUOT:
	case EACCES:
	case EPERM:
	case EROFS:
	case EFBIG:
	case EMLINK:
	case EXDEV:
	case ENAMETOOLONG:
	case EILSEQ:
	case EINVAL:
	case EBUSY:
	case EMSGSIZE:
		return STATUS_REFUSED;
	default:
		return STATUS_UNAVAILABLE;
	}
}

enum status visit_fail(const struct visit *visit, int error, const char *action)
{
	char words[128];
	problem_set(&visit->call->problem, "cannot %s in %s: %s", action, visit->folder->path,
	            strerror_r(-error, words, sizeof(words)));
	return status_of(error);
}

bool visit_is_cancelled(const struct visit *visit)
{
	return visit->call->cancelled && visit->call->cancelled(visit->call->context);
}

/* Device numbers are left out: they change from one mount to the next. */
static int describe_root(int root, struct backing_traits *traits)
{
	struct statfs system;
	struct stat facts;
	if (fstatfs(root, &system) || fstat(root, &facts))
		return -errno;
	struct statx birth;
	if (statx(root, "", AT_EMPTY_PATH, STATX_BTIME, &birth) || !(birth.stx_mask & STATX_BTIME))
		birth.stx_btime = (struct statx_timestamp){0};
	snprintf(traits->text, sizeof(traits->text), "root-%" PRIx32 "-%" PRIx64 " %" PRIx64 ".%x",
	         (uint32_t)system.f_type, (uint64_t)facts.st_ino, (uint64_t)birth.stx_btime.tv_sec,
	         birth.stx_btime.tv_nsec);
	return 0;
}

/* Whether a time of birth is known depends on the kernel, which may have changed since. */
static bool is_same_root(struct str then, struct str now)
{
	return str_equal(str_cut(&then, ' '), str_cut(&now, ' ')) &&
	       (str_equal(then, now) || str_equal(then, STR("0.0")) || str_equal(now, STR("0.0")));
}

/* -ENOENT for another folder than the one that was probed. */
static int recognise(const struct visit *visit)
{
	struct str traits = str_from(visit->folder->traits);
	if (!traits.size)
		return 0;
	if (str_starts_with(traits, STR(ID_PREFIX))) {
		char path[sizeof(FOLDER_OWN "/") + backing_traits_size_max];
		snprintf(path, sizeof(path), FOLDER_OWN "/%s", traits.data);
		struct stat facts;
		return folder_stat_beneath(visit->root, path, &facts);
	}
	struct backing_traits now = {0};
	int error = describe_root(visit->root, &now);
	return error || is_same_root(traits, str_from(now.text)) ? error : -ENOENT;
}

/* STATUS_UNAVAILABLE unless the folder is there and is the one that was probed. */
static enum status visit_begin(struct visit *visit, struct backing *backing,
                               struct backing_call *call)
{
	*visit = (struct visit){CONTAINER_OF(backing, struct shared_folder, backing), call, -1};
	if (visit_is_cancelled(visit))
		return visit_say(visit, STATUS_UNAVAILABLE, "cancelled");
	folder_names_expire(false);
	const char *path = visit->folder->path;
	visit->root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = visit->root < 0 ? -errno : recognise(visit);
	if (!error)
		return STATUS_OK;
	char words[128];
	if (visit->root >= 0 && folder_is_absence(error))
		problem_set(&call->problem,
		            "%s is not the folder that backing was set to: is it mounted?", path);
	else
		problem_set(&call->problem, "cannot open the backing folder %s: %s", path,
		            strerror_r(-error, words, sizeof(words)));
	return STATUS_UNAVAILABLE;
}

static enum status visit_end(struct visit *visit, enum status status)
{
	if (visit->root >= 0)
		close(visit->root);
	return status;
}

/* Takes any id that the folder has. Two servers that each make one do each other no harm. */
static bool find_id(int root, struct backing_traits *traits)
{
	DIR *entries = folder_entries(root, FOLDER_OWN);
	if (!entries)
		return false;
	bool found = false;
	for (struct dirent *entry; !found && (entry = readdir(entries));) {
		struct str name = str_from(entry->d_name);
		uint8_t id[id_size];
		found = str_starts_with(name, STR(ID_PREFIX)) &&
		        hex_decode(str_skip(name, STR(ID_PREFIX).size), id, id_size);
		if (found)
			memcpy(traits->text, name.data, name.size + 1);
	}
	closedir(entries);
	return found;
}

static int make_id(int root, struct backing_traits *traits)
{
	int own = folder_descend(root, FOLDER_OWN, true);
	if (own < 0)
		return own;
	int error = 0;
	if (!find_id(root, traits)) {
		uint8_t id[id_size];
		random_bytes(id, id_size);
		*traits = (struct backing_traits){ID_PREFIX};
		hex_encode(traits->text + STR(ID_PREFIX).size, id, id_size);
		int file = openat(own, traits->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
		if (file < 0 || close(file))
			error = -errno;
	}
	if (!error)
		error = folder_settle(own, 1);
	close(own);
	return error;
}

static enum status try_writing(const struct visit *visit, struct backing_traits *traits)
{
	if (faccessat(visit->root, ".", W_OK, AT_EACCESS))
		return visit_fail(visit, -errno, "write (write=off only reads)");
	struct draft draft;
	enum status status = draft_write(&draft, visit, &(struct backing_object){0}, NULL);
	if (status)
		return status;
	draft_end(&draft, visit);
	int error = make_id(visit->root, traits);
	return error ? visit_fail(visit, error, "write to " FOLDER_OWN) : STATUS_OK;
}

static enum status try_reading(const struct visit *visit, struct backing_traits *traits)
{
	int error = faccessat(visit->root, ".", X_OK, AT_EACCESS) ? -errno : 0;
	if (!error && !find_id(visit->root, traits))
		error = describe_root(visit->root, traits);
	return error ? visit_fail(visit, error, "list the files") : STATUS_OK;
}

static enum status probe(struct backing *backing, struct backing_call *call, bool writable,
                         struct backing_traits *traits)
{
	struct visit visit;
	enum status status = visit_begin(&visit, backing, call);
	if (!status)
		status = writable ? try_writing(&visit, traits) : try_reading(&visit, traits);
	return visit_end(&visit, status);
}

static enum status ping(struct backing *backing, struct backing_call *call)
{
	struct visit visit;
	return visit_end(&visit, visit_begin(&visit, backing, call));
}

static enum status head(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_object *object)
{
	struct visit visit;
	enum status status = visit_begin(&visit, backing, call);
	return visit_end(&visit, status ? status : folder_head(&visit, key, object));
}

static enum status get(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_range range, const struct backing_sink *sink)
{
	struct visit visit;
	enum status status = visit_begin(&visit, backing, call);
	return visit_end(&visit, status ? status : folder_get(&visit, key, range, sink));
}

static enum status put(struct backing *backing, struct backing_call *call, struct str key,
                       struct backing_object *object, const struct backing_source *source,
                       struct backing_condition condition)
{
	struct visit visit;
	enum status status = visit_begin(&visit, backing, call);
	if (!status)
		status = folder_put(&visit, key, object, source, condition.absent);
	return visit_end(&visit, status);
}

/* No put here has a token: a draft's name tells whose it is. */
static enum status abandon(struct backing *backing, struct backing_call *call, struct str key,
                           struct str token)
{
	(void)backing, (void)call, (void)key, (void)token;
	return STATUS_OK;
}

static enum status remove_key(struct backing *backing, struct backing_call *call, struct str key,
                              struct backing_condition condition)
{
	struct visit visit;
	enum status status = visit_begin(&visit, backing, call);
	return visit_end(&visit, status ? status : folder_delete(&visit, key, condition.absent));
}

static enum status list(struct backing *backing, struct backing_call *call,
                        const struct backing_listing *listing, struct backing_page *page)
{
	struct visit visit;
	enum status status = visit_begin(&visit, backing, call);
	return visit_end(&visit, status ? status : folder_list(&visit, listing, page));
}

const struct backing_kind backing_kind_folder = {
	.scheme = "file://",
	.has_folders = true,
	.open = open_folder,
	.close = close_folder,
	.check_key = check_key,
	.probe = probe,
	.ping = ping,
	.head = head,
	.get = get,
	.put = put,
	.abandon = abandon,
	.remove = remove_key,
	.list = list,
};
