/*
 * Writes objects as plain files. Each is written under a name of no object's, and gets its own only
 * when all of it has been verified. Every path is walked one folder at a time, following no link.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/encoding.h"
#include "repair/cache_files.h"
#include "repair/data.h"

#define PARTIAL_FILE "_partial"
#define RENAMED_FOLDER "_renamed"

enum {
	renamed_tail_size_max = 64, /* three times this, when escaped, still fits in a name */
	manifest_buffer_size = 64 * 1024,
};

struct exporter {
	struct site site;
	const struct export_target *target;
	struct repair_summary *summary;
	struct data_reader reader;
	int root, manifest, partial;
	int error; /* of the target, which ends the export */
	uint64_t renamed_count;
	struct backlog backlog; /* of the bucket at hand */
	struct text bytes, path, lines;
};

static bool is_plain_name(struct str name)
{
	if (!name.size || name.size > NAME_MAX || str_equal(name, STR(".")) ||
	    str_equal(name, STR("..")))
		return false;
	for (size_t i = 0; i < name.size; i++)
		if ((unsigned char)name.data[i] < ' ' || name.data[i] == 0x7f ||
		    name.data[i] == '/')
			return false;
	return true;
}

static bool is_plain_path(struct str key)
{
	struct str first = str_cut(&key, '/');
	bool plain = is_plain_name(first) && !str_equal_nocase(first, STR(RENAMED_FOLDER));
	while (plain && key.data)
		plain = is_plain_name(str_cut(&key, '/'));
	return plain;
}

/* Of "a" and "a/b", the first gives way: there may be any number of the second kind. */
static bool is_also_a_folder(struct tree *tree, const struct bucket *bucket, struct str key)
{
	if (key.size >= name_segment_size)
		return false; /* the keys below it are then renamed instead */
	struct text prefix = {0};
	wire_put(&prefix, objects_space(bucket), 8);
	text_printf(&prefix, "%.*s/", STR_ARG(key));
	struct tree_cursor rows;
	tree_scan(&rows, tree, TABLE_NAMES, text_str(&prefix));
	bool found = tree_next(&rows);
	tree_stop(&rows);
	text_free(&prefix);
	return found;
}

static int move_exclusively(int from, int folder, const char *name)
{
	if (!renameat2(from, PARTIAL_FILE, folder, name, RENAME_NOREPLACE))
		return 0;
	if (errno != EINVAL && errno != ENOSYS)
		return errno;
	/* NFS has no such rename. */
	return linkat(from, PARTIAL_FILE, folder, name, 0) || unlinkat(from, PARTIAL_FILE, 0)
	               ? errno
	               : 0;
}

/* Gives the partial file the path, whose segments are plain names, or returns an errno. */
static int place(const struct exporter *exporter, struct str path)
{
	int folder = exporter->root, error = 0;
	while (!error && path.data) {
		char name[NAME_MAX + 1];
		struct str segment = str_cut(&path, '/');
		snprintf(name, sizeof(name), "%.*s", STR_ARG(segment));
		int next = -1;
		if (!path.data)
			error = move_exclusively(exporter->root, folder, name);
		else if ((mkdirat(folder, name, 0777) && errno != EEXIST) ||
		         (next = openat(folder, name,
		                        O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
			error = errno;
		if (folder != exporter->root)
			close(folder);
		folder = next;
	}
	return error;
}

/* The target may fold case, or refuse characters or lengths that others take. */
static bool is_about_the_name(int error)
{
	return error == EEXIST || error == ENOTDIR || error == EISDIR || error == ELOOP ||
	       error == ENAMETOOLONG || error == EINVAL || error == EILSEQ;
}

static void name_file(struct exporter *exporter, const struct bucket *bucket,
                      struct exported *object)
{
	struct text *path = &exporter->path;
	struct str key = object->key;
	path->size = 0;
	text_printf(path, "%.*s/%.*s", STR_ARG(bucket->name), STR_ARG(key));
	int error = is_plain_path(key) && !is_also_a_folder(exporter->site.index, bucket, key)
	                    ? place(exporter, text_str(path))
	                    : EINVAL;
	if ((object->renamed = is_about_the_name(error))) {
		path->size = bucket->name.size;
		text_printf(path, "/" RENAMED_FOLDER "/%" PRIu64 "-", ++exporter->renamed_count);
		percent_append(path,
		               str_skip(key, key.size - min_u64(key.size, renamed_tail_size_max)),
		               false);
		error = place(exporter, text_str(path));
	}
	exporter->error = error;
	object->path = text_str(path);
}

static bool write_fully(struct exporter *exporter, int file, struct str bytes)
{
	while (!exporter->error && bytes.size) {
		ssize_t written = write(file, bytes.data, bytes.size);
		if (written <= 0)
			exporter->error = written ? errno : ENOSPC;
		else
			bytes = str_skip(bytes, (size_t)written);
	}
	return !exporter->error;
}

static enum status write_bytes(struct str bytes, void *context)
{
	struct exporter *exporter = context;
	site_progress(&exporter->site, "exporting", exporter->summary->objects,
	              exporter->reader.bytes_read);
	return write_fully(exporter, exporter->partial, bytes) ? STATUS_OK : STATUS_IO_ERROR;
}

static enum status write_extent(struct extent extent, void *context)
{
	struct exporter *exporter = context;
	struct blob_record blob;
	enum status status =
		catalog_blob(exporter->site.index, extent.blob_id, &exporter->bytes, &blob);
	return status ? status : data_read(&exporter->reader, &blob, extent, write_bytes, exporter);
}

/* False if the object is damaged or the target failed. */
static bool write_partial(struct exporter *exporter, const struct object_record *record)
{
	exporter->partial =
		openat(exporter->root, PARTIAL_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (exporter->partial < 0) {
		exporter->error = errno;
		return false;
	}
	problem_set(&exporter->reader.fault, "the index has lost some of its records");
	enum status status =
		catalog_visit_extents(exporter->site.index, record, write_extent, exporter);
	uint64_t time_ms = record->info.modified_ms;
	struct timespec time = {(time_t)(time_ms / 1000), (long)(time_ms % 1000 * 1000000)};
	futimens(exporter->partial, (struct timespec[]){time, time});
	if (close(exporter->partial) && !exporter->error)
		exporter->error = errno;
	return !status && !exporter->error;
}

static void flush_manifest(struct exporter *exporter)
{
	write_fully(exporter, exporter->manifest, text_str(&exporter->lines));
	exporter->lines.size = 0;
}

static void describe(struct exporter *exporter, const struct exported *object)
{
	exporter->target->describe(object, &exporter->lines);
	if (exporter->lines.size >= manifest_buffer_size)
		flush_manifest(exporter);
}

static void export_object(struct exporter *exporter, const struct bucket *bucket, struct str key,
                          const struct object_record *record)
{
	struct repair_summary *summary = exporter->summary;
	struct exported object = {bucket->name, key, .info = &record->info};
	if (catalog_is_copy(&exporter->backlog, &record->mark))
		object.tier = EXPORT_CLEAN;
	else if (catalog_backing(bucket).size)
		object.tier = record->mark.clean && !exporter->backlog.epoch ? EXPORT_CLEAN
		                                                             : EXPORT_DIRTY;
	if (write_partial(exporter, record))
		name_file(exporter, bucket, &object);
	if ((!object.path.data || exporter->error) && exporter->partial >= 0)
		unlinkat(exporter->root, PARTIAL_FILE, 0);
	if (exporter->error)
		return;
	if (object.path.data) {
		summary->objects++;
		summary->bytes += record->info.size;
	} else if (object.tier == EXPORT_CLEAN) {
		object.tier = EXPORT_REMOTE;
		site_report(&exporter->site, FINDING_CACHED, bucket->name, key, "%s; " ONLY_A_COPY,
		            exporter->reader.fault.text);
	} else {
		summary->faults++;
		summary->damaged_objects++;
		site_report(&exporter->site, FINDING_DAMAGED, bucket->name, key, "%s",
		            exporter->reader.fault.text);
	}
	describe(exporter, &object);
}

/* What the files alone would not tell of a bucket with a backing store. */
static void explain_backing(struct exporter *exporter, const struct bucket *bucket)
{
	struct site *site = &exporter->site;
	struct catalog_cursor names;
	for (catalog_scan(&names, site->index, stubs_space(bucket)); catalog_next(&names);) {
		struct stub stub;
		if (!stub_decode(names.record, &stub))
			describe(exporter,
			         &(struct exported){bucket->name, names.name, .tier = EXPORT_REMOTE,
			                            .info = &stub.object.info});
	}
	for (catalog_scan(&names, site->index, pending_space(bucket)); catalog_next(&names);) {
		struct pending pending;
		if (!pending_decode(names.record, &pending) && pending.tombstone)
			site_report(site, FINDING_NOTE, bucket->name, names.name,
			            "it is deleted, but the backing store may still have it");
	}
	site_report(
		site, FINDING_NOTE, bucket->name, STR_NONE,
		"only what is whole on the drives was exported: its other objects are only in %.*s",
		STR_ARG(catalog_backing(bucket)));
}

/* False if some of its names cannot be read. */
static bool export_bucket(struct exporter *exporter, const struct bucket *bucket)
{
	char name[NAME_MAX + 1];
	snprintf(name, sizeof(name), "%.*s", STR_ARG(bucket->name));
	if (mkdirat(exporter->root, name, 0777))
		exporter->error = errno;
	exporter->summary->buckets++;
	catalog_backlog(exporter->site.index, bucket, &exporter->backlog);
	bool whole = true;
	struct catalog_cursor names;
	catalog_scan(&names, exporter->site.index, objects_space(bucket));
	while (!exporter->error && catalog_next(&names)) {
		struct object_record record;
		if (object_decode(names.record, &record) || !key_is_valid(names.name))
			whole = false;
		else
			export_object(exporter, bucket, names.name, &record);
	}
	catalog_stop(&names);
	if (!exporter->error && catalog_backing(bucket).size)
		explain_backing(exporter, bucket);
	return whole;
}

static void export_buckets(struct exporter *exporter)
{
	struct tree *tree = exporter->site.index;
	const char *copy = exporter->site.options->index_file;
	if (copy)
		site_say(&exporter->site, FINDING_NOTE,
		         "exporting the objects as they were when %s was taken", copy);
	bool whole = (copy || tree_is_latest(tree)) && !tree_flaws(tree, TABLE_BUCKETS) &&
	             !tree_flaws(tree, TABLE_NAMES);
	struct tree_cursor rows;
	for (tree_scan(&rows, tree, TABLE_BUCKETS, STR(""));
	     !exporter->error && tree_next(&rows);) {
		struct bucket bucket = {.name = rows.key};
		whole &= !bucket_decode(rows.value, &bucket) && is_plain_name(bucket.name) &&
		         export_bucket(exporter, &bucket);
	}
	tree_stop(&rows);
	if (!whole) {
		exporter->summary->faults++;
		site_say(&exporter->site, FINDING_INDEX,
		         "the index is damaged, so objects may be missing from the export: `stoker "
		         "check "
		         "--repair` can find them");
	}
	if (exporter->renamed_count)
		site_say(&exporter->site, FINDING_NOTE,
		         "%" PRIu64
		         " keys cannot be paths: their files are in BUCKET/" RENAMED_FOLDER
		         ", and " EXPORT_MANIFEST " maps them",
		         exporter->renamed_count);
}

static int require_empty(const char *path)
{
	DIR *listing = opendir(path);
	if (!listing)
		return errno;
	const struct dirent *entry;
	while ((entry = readdir(listing)))
		if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..") &&
		    strcmp(entry->d_name, "lost+found"))
			break;
	int error = entry ? ENOTEMPTY : 0;
	closedir(listing);
	return error;
}

/* The last folder is private, as the drives are. */
static int make_folders(const char *path)
{
	struct text step = {0};
	int error = 0;
	for (struct str rest = str_from(path); !error && rest.size;) {
		text_append(&step, str_cut(&rest, '/'));
		text_append_char(&step, '/');
		if (access(step.data, F_OK) && mkdir(step.data, rest.size ? 0777 : 0700))
			error = errno;
	}
	text_free(&step);
	return error;
}

static int open_target(struct exporter *exporter)
{
	const char *folder = exporter->target->folder;
	int error = make_folders(folder);
	if (error || (error = require_empty(folder)))
		return error;
	exporter->root = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (exporter->root >= 0)
		exporter->manifest = openat(exporter->root, EXPORT_MANIFEST,
		                            O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	return exporter->manifest < 0 ? errno : 0;
}

static bool open_backup(struct site *site)
{
	struct store_record record;
	const char *path = site->options->index_file;
	tree_close(site->index);
	if (!(site->index = tree_open(path, false, site->problem)) ||
	    !catalog_check_format(site->index, path, site->problem))
		return false;
	return catalog_store(site->index, &record) ||
	       !memcmp(record.id.bytes, site->record.id.bytes, store_id_size) ||
	       problem_set(site->problem, "%s is the index of another store", path);
}

static bool export_site(struct exporter *exporter)
{
	struct site *site = &exporter->site;
	if (site->options->index_file && !open_backup(site))
		return false;
	if (!site->index)
		return problem_set(
			site->problem,
			"%s: name a copy of it with --index, or run `stoker check --repair`",
			site->index_problem.text);
	if (!(exporter->error = open_target(exporter))) {
		export_buckets(exporter);
		/* Also after a failure: it tells which files are there. */
		int error = exporter->error;
		exporter->error = 0;
		flush_manifest(exporter);
		exporter->error = error ? error : exporter->error;
	}
	if (!exporter->error && (fsync(exporter->manifest) || syncfs(exporter->root)))
		exporter->error = errno;
	return !exporter->error ||
	       problem_set(site->problem, "cannot export to %s: %s", exporter->target->folder,
	                   exporter->error == ENOTEMPTY
	                           ? "it holds files: name a new or empty folder"
	                           : strerror(exporter->error));
}

bool repair_export(const struct repair_options *options, const struct export_target *target,
                   struct repair_summary *summary, struct problem *problem)
{
	struct exporter exporter = {
		.target = target, .summary = summary, .root = -1, .manifest = -1};
	exporter.reader.site = &exporter.site;
	*summary = (struct repair_summary){0};
	bool done = site_open(&exporter.site, options, problem) && export_site(&exporter);
	if (done)
		cache_files_report(&exporter.site, "are not exported");
	if (exporter.root >= 0)
		close(exporter.root);
	if (exporter.manifest >= 0)
		close(exporter.manifest);
	data_reader_close(&exporter.reader);
	site_close(&exporter.site);
	text_free(&exporter.bytes);
	text_free(&exporter.path);
	text_free(&exporter.lines);
	return done;
}
