/* What is kept beside a file, and when it stops counting. */
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backing/folder_fixture.h"
#include "base/pairs.h"
#include "base/wire.h"

static void a_rewrite_in_place_voids_the_metadata(void **state)
{
	struct site *site = *state;
	assert_ok(site_put(site, "k", "old"));
	struct backing_object before = site_head(site, "k");
	site_write(site, "k", "new");
	struct backing_object after = site_head(site, "k");
	struct etag etag = etag_of_version(after.version);
	assert_false(str_equal(before.version, after.version));
	assert_true(!after.stamped && !after.headers.size && !after.tags.size);
	assert_true(after.checksum.kind == CHECKSUM_NONE && etag_equal(&after.etag, &etag));
}

static void a_rewrite_that_restores_the_mtime_changes_the_version(void **state)
{
	struct site *site = *state;
	const char *path = site_write(site, "k", "old");
	struct str version = site_head(site, "k").version;
	struct stat then, now;
	assert_int_equal(stat(path, &then), 0);
	do {
		site_write(site, "k", "new");
		assert_int_equal(utimensat(AT_FDCWD, path,
		                           (struct timespec[]){then.st_atim, then.st_mtim}, 0),
		                 0);
		assert_int_equal(stat(path, &now), 0);
	} while (!memcmp(&now.st_ctim, &then.st_ctim, sizeof(now.st_ctim)));
	assert_false(str_equal(site_head(site, "k").version, version));
}

static void metadata_of_any_size_comes_back(void **state)
{
	struct site *site = *state;
	for (int size = 1000; size < 10000; size += 1000) {
		struct text headers = {0};
		pairs_append(&headers, STR("x-amz-meta-a"),
		             arena_printf(&site->call.arena, "%0*d", size, 7));
		struct backing_object object = sample_object(1);
		object.headers = text_str(&headers);
		assert_ok(site_put_object(site, "k", &object, &(struct memory){STR("x")}, ANY));
		assert_true(str_equal(site_head(site, "k").headers, object.headers));
		text_free(&headers);
	}
}

static void large_metadata_has_a_sidecar_that_goes_with_its_file(void **state)
{
	struct site *site = *state;
	struct text headers = {0};
	pairs_append(&headers, STR("x-amz-meta-a"), arena_printf(&site->call.arena, "%070000d", 7));
	struct backing_object object = sample_object(1);
	object.headers = text_str(&headers);
	for (int round = 0; round < 2; round++) {
		assert_ok(site_put_object(site, "k", &object, &(struct memory){STR("x")}, ANY));
		assert_true(str_equal(site_head(site, "k").headers, object.headers));
		assert_int_equal(site_count_files(site, ".stoker/meta"), 1);
	}
	assert_string_equal(site_list(site, "", ""), "k ");
	assert_ok(site_delete(site, "k"));
	assert_int_equal(site_count_files(site, ".stoker/meta"), 0);

	pairs_append(&headers, STR("x-amz-meta-b"),
	             arena_printf(&site->call.arena, "%0200000d", 7));
	object.headers = text_str(&headers);
	assert_int_equal(site_put_object(site, "k", &object, &(struct memory){STR("x")}, ANY),
	                 STATUS_REFUSED);
	text_free(&headers);
}

/* The first format, spelled out. Folders that hold it must open in every later release. */
static struct str first_record(struct site *site, const char *header_value)
{
	struct text record = {0};
	text_append(&record, STR("\x01"
	                         "\0\0\0\0\0\0\0\x03"
	                         "\0\0\0\0\x65\x53\xf1\0"
	                         "\0\0\0\0"));
	wire_put_str(&record,
	             STR("1;3;1700000000123;30313233343536373839616263646566-3;"
	                 "crc32:deadbeef;run=x%20y"),
	             4);
	text_append(&record, STR("\0\0\0\x1c"
	                         "\0\x0c"
	                         "content-type"
	                         "\0\0\0\x0a"));
	text_append(&record, str_from(header_value));
	wire_put(&record, crc_update(CRC_32C, 0, record.data, record.size), 4);
	struct str copy = arena_copy(&site->call.arena, text_str(&record));
	text_free(&record);
	return copy;
}

static const char *write_dated(struct site *site, const char *name)
{
	const char *path = site_write(site, name, "abc");
	assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{0}, {1700000000}}, 0), 0);
	return path;
}

static void write_sidecar(struct site *site, const char *file, struct str record)
{
	struct stat facts;
	assert_int_equal(stat(file, &facts), 0);
	struct str name = arena_printf(&site->call.arena, ".stoker/meta/%02lx/%lx-3-6553f100.0",
	                               facts.st_ino % 256, facts.st_ino);
	int sidecar = open(site_write(site, name.data, ""), O_WRONLY);
	assert_int_equal(write(sidecar, record.data, record.size), record.size);
	close(sidecar);
}

static void the_first_format_is_read_from_sidecar_and_attribute(void **state)
{
	struct site *site = *state;
	struct str record = first_record(site, "text/plain");
	write_sidecar(site, write_dated(site, "a"), record);
	struct backing_object object = site_head(site, "a");
	assert_is_sample(&object);
	if (setxattr(write_dated(site, "b"), "user.stoker", record.data, record.size, 0)) {
		assert_null(getenv("CI"));
		skip(); /* this TMPDIR has no attributes */
	}
	object = site_head(site, "b");
	assert_is_sample(&object);
}

static void a_damaged_or_forged_record_is_ignored(void **state)
{
	struct site *site = *state;
	const char *path = write_dated(site, "k");
	write_sidecar(site, path, first_record(site, "a\r\nEvil: b"));
	assert_false(site_head(site, "k").stamped);
	for (size_t i = 0; i < first_record(site, "text/plain").size; i++) {
		struct str record = first_record(site, "text/plain");
		write_sidecar(site, path, str_head(record, i));
		assert_false(site_head(site, "k").stamped);
		((char *)record.data)[i] ^= 1;
		write_sidecar(site, path, record);
		assert_false(site_head(site, "k").stamped);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SITE_TEST(a_rewrite_in_place_voids_the_metadata),
		SITE_TEST(a_rewrite_that_restores_the_mtime_changes_the_version),
		SITE_TEST(metadata_of_any_size_comes_back),
		SITE_TEST(large_metadata_has_a_sidecar_that_goes_with_its_file),
		SITE_TEST(the_first_format_is_read_from_sidecar_and_attribute),
		SITE_TEST(a_damaged_or_forged_record_is_ignored),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
