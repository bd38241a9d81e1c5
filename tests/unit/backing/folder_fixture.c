#include "backing/folder_fixture.h"

#include <unistd.h>

#include "telemetry/knobs.h"

#define SAMPLE_HEADERS                                                                             \
	"\0\x0c"                                                                                   \
	"content-type\0\0\0\x0atext/plain"
#define SAMPLE_TAGS "\0\x03run\0\0\0\x03x y"

struct backing *site_open(struct site *site, uint64_t node)
{
	struct backing_config config = {
		.url = arena_printf(&site->scratch.arena, "file://%s", site->root),
		.traits = str_from(site->traits.text),
		.node = node,
	};
	struct backing *backing = backing_open(&config, &site->call.problem);
	assert_non_null(backing);
	return backing;
}

int site_set_up(void **state)
{
	struct site *site = *state = must_calloc(1, sizeof(*site));
	scratch_begin(&site->scratch);
	site->root = scratch_path(&site->scratch, "root");
	assert_int_equal(mkdir(site->root, 0777), 0);
	struct backing *first = site_open(site, 1);
	assert_int_equal(backing_probe(first, &site->call, true, &site->traits), STATUS_OK);
	backing_close(first);
	site->backing = site_open(site, 1);
	return 0;
}

int site_tear_down(void **state)
{
	struct site *site = *state;
	knobs_reset();
	backing_close(site->backing);
	arena_clear(&site->call.arena);
	int result = scratch_end(&site->scratch);
	free(site);
	return result;
}

const char *site_path(struct site *site, const char *name)
{
	return arena_printf(&site->scratch.arena, "%s/%s", site->root, name).data;
}

const char *site_write(struct site *site, const char *name, const char *content)
{
	struct str inside = arena_printf(&site->scratch.arena, "root/%s", name);
	return scratch_write(&site->scratch, inside.data, content);
}

void site_link(struct site *site, const char *name, const char *target)
{
	assert_int_equal(unlink(site_write(site, name, "")), 0);
	assert_int_equal(symlink(target, site_path(site, name)), 0);
}

void site_make_folder(struct site *site, const char *name)
{
	struct str file = arena_printf(&site->scratch.arena, "%s/passing", name);
	assert_int_equal(unlink(site_write(site, file.data, "")), 0);
}

bool site_has(struct site *site, const char *name)
{
	struct stat facts;
	return !lstat(site_path(site, name), &facts);
}

struct str site_read(struct site *site, const char *name)
{
	struct stat facts;
	assert_int_equal(stat(site_path(site, name), &facts), 0);
	char *bytes = arena_allocate(&site->scratch.arena, (size_t)facts.st_size + 1);
	FILE *file = fopen(site_path(site, name), "r");
	assert_non_null(file);
	size_t size = fread(bytes, 1, (size_t)facts.st_size, file);
	fclose(file);
	bytes[size] = 0;
	return (struct str){bytes, size};
}

static size_t files_counted;

static int count_file(const char *path, const struct stat *facts, int kind, struct FTW *position)
{
	(void)path, (void)facts, (void)position;
	files_counted += kind == FTW_F;
	return 0;
}

size_t site_count_files(struct site *site, const char *folder)
{
	files_counted = 0;
	nftw(site_path(site, folder), count_file, 16, FTW_PHYS);
	return files_counted;
}

struct cursor {
	struct memory *memory;
	uint64_t offset, end;
};

static void *open_cursor(void *context, uint64_t offset, uint64_t size)
{
	struct memory *memory = context;
	int count = ++memory->cursors, most = memory->cursors_most;
	while (most < count && !atomic_compare_exchange_weak(&memory->cursors_most, &most, count))
		continue;
	memory->cursors_opened++;
	struct cursor *cursor = must_calloc(1, sizeof(*cursor));
	*cursor = (struct cursor){memory, offset, offset + size};
	return cursor;
}

static enum status next_bytes(void *context, struct str *bytes)
{
	struct cursor *cursor = context;
	struct memory *memory = cursor->memory;
	if (memory->on_next)
		memory->on_next(memory);
	*bytes = str_head(str_skip(memory->bytes, cursor->offset),
	                  min_u64(cursor->end - cursor->offset, 700001));
	cursor->offset += bytes->size;
	return memory->damaged_from && cursor->offset > memory->damaged_from ? STATUS_DAMAGED
	                                                                     : STATUS_OK;
}

static void close_cursor(void *context)
{
	struct cursor *cursor = context;
	cursor->memory->cursors--;
	free(cursor);
}

struct backing_source memory_source(struct memory *memory)
{
	return (struct backing_source){open_cursor, next_bytes, close_cursor, .context = memory};
}

struct backing_object sample_object(uint64_t size)
{
	return (struct backing_object){
		.size = size,
		.modified_ms = 1700000000123,
		.etag = {"0123456789abcdef", 3},
		.checksum = checksum_from_crc(CHECKSUM_CRC32, 0xdeadbeef),
		.headers = STR(SAMPLE_HEADERS),
		.tags = STR(SAMPLE_TAGS),
	};
}

void assert_is_sample(const struct backing_object *object)
{
	struct backing_object sample = sample_object(object->size);
	assert_true(object->stamped);
	assert_int_equal(object->modified_ms, sample.modified_ms);
	assert_true(etag_equal(&object->etag, &sample.etag));
	assert_true(checksum_equal(&object->checksum, &sample.checksum));
	assert_true(str_equal(object->headers, sample.headers));
	assert_true(str_equal(object->tags, sample.tags));
}

enum status site_put_object(struct site *site, const char *key, struct backing_object *object,
                            struct memory *memory, struct backing_condition condition)
{
	struct backing_source source = memory_source(memory);
	return backing_put(site->backing, &site->call, str_from(key), object, &source, condition);
}

static enum status put_text(struct site *site, const char *key, const char *content, bool absent)
{
	struct backing_object object = sample_object(strlen(content));
	return site_put_object(site, key, &object, &(struct memory){str_from(content)},
	                       (struct backing_condition){absent});
}

enum status site_put(struct site *site, const char *key, const char *content)
{
	return put_text(site, key, content, false);
}

enum status site_put_new(struct site *site, const char *key, const char *content)
{
	return put_text(site, key, content, true);
}

enum status site_delete(struct site *site, const char *key)
{
	return backing_delete(site->backing, &site->call, str_from(key),
	                      (struct backing_condition){0});
}

struct backing_object site_head(struct site *site, const char *key)
{
	struct backing_object object;
	assert_int_equal(backing_head(site->backing, &site->call, str_from(key), &object),
	                 STATUS_OK);
	return object;
}

static enum status collect(void *context, const void *data, size_t size)
{
	text_append(context, (struct str){data, size});
	return STATUS_OK;
}

enum status site_get(struct site *site, const char *key, struct backing_range range,
                     struct str *bytes)
{
	struct text text = {0};
	struct backing_sink sink = {.write = collect, .context = &text};
	enum status status = backing_get(site->backing, &site->call, str_from(key), range, &sink);
	*bytes = arena_copy(&site->call.arena, text_str(&text));
	text_free(&text);
	return status;
}

const char *site_list(struct site *site, const char *prefix, const char *delimiter)
{
	struct backing_listing listing = {str_from(prefix), str_from(delimiter), .limit = 1000};
	struct backing_page page;
	assert_int_equal(backing_list(site->backing, &site->call, &listing, &page), STATUS_OK);
	struct text keys = {0};
	for (size_t i = 0; i < page.count; i++)
		text_printf(&keys, "%.*s ", STR_ARG(page.entries[i].key));
	struct str copy = arena_copy(&site->call.arena, text_str(&keys));
	text_free(&keys);
	return copy.data;
}

void assert_content(struct site *site, const char *key, const char *content)
{
	struct str bytes;
	assert_int_equal(site_get(site, key, (struct backing_range){0, UINT64_MAX}, &bytes),
	                 STATUS_OK);
	assert_string_equal(bytes.data, content);
}

void assert_absent(struct site *site, const char *key)
{
	struct backing_object object;
	struct str bytes;
	assert_int_equal(backing_head(site->backing, &site->call, str_from(key), &object),
	                 STATUS_NOT_FOUND);
	assert_int_equal(site_get(site, key, (struct backing_range){0, UINT64_MAX}, &bytes),
	                 STATUS_NOT_FOUND);
}
