/*
 * What is known of a file beyond its bytes: its version, and the record of what a client saw.
 * The record is stored data. Its integers are big-endian:
 *
 *   u8 1, u64 size, u64 seconds and u32 nanoseconds of the file's mtime,
 *   the stamp and the headers (as pairs), each after a u32 length,
 *   further fields that a reader skips, u32 CRC-32C of all before it
 *
 * It counts only while the file has that size and mtime. It lies in the attribute user.stoker, or
 * else in a sidecar, whose name comes from the file's inode, size and mtime: a new file's sidecar
 * can so be made durable while the old file still has its own.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backing/folder.h"
#include "backing/stamp.h"
#include "base/pairs.h"
#include "base/wire.h"

#define ATTRIBUTE "user.stoker"
#define SIDECARS FOLDER_OWN "/meta"

enum {
	record_format = 1,
	record_size_max = 256 * 1024,
	attribute_size_max = 64 * 1024, /* Linux's */
	attribute_size_usual = 2048,
	crc_size = 4,
};

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool folder_same_content(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       same_time(a->st_mtim, b->st_mtim);
}

bool folder_same_version(const struct stat *a, const struct stat *b)
{
	return folder_same_content(a, b) && same_time(a->st_ctim, b->st_ctim);
}

/* The ctime is there for tools that rewrite a file and then set its mtime back. */
struct str folder_version(struct arena *arena, const struct stat *facts)
{
	return arena_printf(arena, "%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".%lx-%" PRIx64 ".%lx",
	                    (uint64_t)facts->st_ino, (uint64_t)facts->st_size,
	                    (uint64_t)facts->st_mtim.tv_sec, facts->st_mtim.tv_nsec,
	                    (uint64_t)facts->st_ctim.tv_sec, facts->st_ctim.tv_nsec);
}

/* Anyone can set any time, and HTTP spells only those up to the year 9999. */
static uint64_t milliseconds_of(struct timespec time)
{
	if (time.tv_sec < 0)
		return 0;
	return min_u64((uint64_t)time.tv_sec, UINT64_C(253402300799)) * 1000 +
	       (uint64_t)time.tv_nsec / 1000000;
}

struct backing_object folder_object_of(struct arena *arena, const struct stat *facts)
{
	struct str version = folder_version(arena, facts);
	return (struct backing_object){
		.size = (uint64_t)facts->st_size,
		.modified_ms = milliseconds_of(facts->st_mtim),
		.version = version,
		.etag = etag_of_version(version),
	};
}

static void encode(struct text *record, const struct stat *facts,
                   const struct backing_object *object)
{
	struct text stamp = {0};
	stamp_encode(&stamp, object);
	wire_put(record, record_format, 1);
	wire_put(record, (uint64_t)facts->st_size, 8);
	wire_put(record, (uint64_t)facts->st_mtim.tv_sec, 8);
	wire_put(record, (uint64_t)facts->st_mtim.tv_nsec, 4);
	wire_put_str(record, text_str(&stamp), 4);
	wire_put_str(record, object->headers, 4);
	wire_put(record, crc_update(CRC_32C, 0, record->data, record->size), crc_size);
	text_free(&stamp);
}

/* Whoever owns a file can write its record, so it is held to what an HTTP header can carry. */
static bool are_headers(struct str headers)
{
	for (struct str name, value; headers.size;) {
		if (!pairs_next(&headers, &name, &value) || !name.size)
			return false;
		for (size_t i = 0; i < name.size; i++)
			if (name.data[i] <= ' ' || name.data[i] >= 0x7f || name.data[i] == ':')
				return false;
		for (size_t i = 0; i < value.size; i++)
			if (!value.data[i] || value.data[i] == '\r' || value.data[i] == '\n')
				return false;
	}
	return true;
}

static bool decode(struct str record, const struct stat *facts, struct arena *arena,
                   struct backing_object *object)
{
	if (record.size < crc_size)
		return false;
	size_t size = record.size - crc_size;
	struct wire in = {str_head(record, size)};
	if (wire_load(record.data + size, crc_size) != crc_update(CRC_32C, 0, record.data, size) ||
	    wire_get(&in, 1) != record_format || wire_get(&in, 8) != (uint64_t)facts->st_size ||
	    wire_get(&in, 8) != (uint64_t)facts->st_mtim.tv_sec ||
	    wire_get(&in, 4) != (uint64_t)facts->st_mtim.tv_nsec)
		return false;
	struct str stamp = wire_get_str(&in, 4), headers = wire_get_str(&in, 4);
	if (in.failed || !are_headers(headers) || !stamp_decode(stamp, arena, object))
		return false;
	object->headers = arena_copy(arena, headers);
	return true;
}

static struct folder_path sidecar_of(const struct stat *facts)
{
	struct folder_path path;
	snprintf(path.text, sizeof(path.text),
	         SIDECARS "/%02x/%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".%lx",
	         (unsigned)(facts->st_ino & 0xff), (uint64_t)facts->st_ino,
	         (uint64_t)facts->st_size, (uint64_t)facts->st_mtim.tv_sec, facts->st_mtim.tv_nsec);
	return path;
}

static int write_new(int folder, const char *name, struct str record)
{
	/* One of this name can only be left from a file that is gone. */
	unlinkat(folder, name, 0);
	int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (file < 0)
		return -errno;
	int error = folder_write_at(file, record, 0);
	if (!error && fsync(file))
		error = -errno;
	return close(file) && !error ? -errno : error;
}

static int write_sidecar(int root, const struct stat *facts, struct str record)
{
	struct folder_path path = sidecar_of(facts);
	struct folder_place place;
	int error = folder_place_find(&place, root, path.text, true);
	if (!error)
		error = write_new(place.folder, place.name, record);
	if (!error)
		error = folder_settle(place.folder, place.depth);
	folder_place_leave(&place);
	return error;
}

int folder_meta_write(int root, int file, const struct stat *facts,
                      const struct backing_object *object)
{
	struct text record = {0};
	encode(&record, facts, object);
	int error = 0;
	if (record.size > record_size_max)
		error = -EMSGSIZE;
	else if (fsetxattr(file, ATTRIBUTE, record.data, record.size, 0))
		error = write_sidecar(root, facts, text_str(&record));
	text_free(&record);
	return error;
}

/* Leaves the record empty if there is none. */
static int read_attribute(int file, struct text *record)
{
	ssize_t size = fgetxattr(file, ATTRIBUTE, text_extend(record, attribute_size_usual),
	                         attribute_size_usual);
	if (size < 0 && errno == ERANGE) {
		record->size = 0;
		size = fgetxattr(file, ATTRIBUTE, text_extend(record, attribute_size_max),
		                 attribute_size_max);
	}
	record->size = size < 0 ? 0 : (size_t)size;
	return size >= 0 || errno == ENODATA || errno == ENOTSUP ? 0 : -errno;
}

static int read_sidecar(int root, const struct stat *facts, struct text *record)
{
	struct stat own;
	int file = folder_open_file(root, sidecar_of(facts).text, &own);
	if (file < 0)
		return folder_is_absence(file) || file == -EACCES ? 0 : file;
	size_t size = min_u64((uint64_t)own.st_size, record_size_max);
	int error = folder_read_at(file, text_extend(record, size), size, 0);
	close(file);
	if (error)
		record->size = 0;
	return error == -ENODATA ? 0 : error;
}

int folder_meta_read(int root, int file, const struct stat *facts, struct arena *arena,
                     struct backing_object *object)
{
	struct text record = {0};
	int error = read_attribute(file, &record);
	if (!error && !record.size)
		error = read_sidecar(root, facts, &record);
	if (!error)
		decode(text_str(&record), facts, arena, object);
	text_free(&record);
	return error;
}

void folder_meta_drop(int root, const struct stat *facts)
{
	if (!S_ISREG(facts->st_mode) || facts->st_nlink > 1)
		return;
	struct folder_path path = sidecar_of(facts);
	struct folder_place place;
	if (!folder_place_find(&place, root, path.text, false))
		unlinkat(place.folder, place.name, 0);
	folder_place_leave(&place);
}
