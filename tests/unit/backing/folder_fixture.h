/* A real folder as a backing store, inside a scratch folder that stands for the outside. */
#pragma once

#include <stdatomic.h>

#include "auth/scratch.h"
#include "backing/backing.h"
#include "base/text.h"

#define assert_ok(call) assert_int_equal(call, STATUS_OK)
#define ANY ((struct backing_condition){0})

struct site {
	struct scratch scratch;
	const char *root;
	struct backing_traits traits;
	struct backing *backing; /* of node 1, probed for writing */
	struct backing_call call;
};

int site_set_up(void **state);
int site_tear_down(void **state);

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, site_set_up, site_tear_down)

struct backing *site_open(struct site *site, uint64_t node);

/* These go around the back end, as the folder's other users do. */
const char *site_path(struct site *site, const char *name);
const char *site_write(struct site *site, const char *name, const char *content);
void site_link(struct site *site, const char *name, const char *target);
void site_make_folder(struct site *site, const char *name);
bool site_has(struct site *site, const char *name);
struct str site_read(struct site *site, const char *name);
size_t site_count_files(struct site *site, const char *folder); /* at any depth */

/* Bytes in memory, as a put's source. */
struct memory {
	struct str bytes;
	void (*on_next)(struct memory *memory); /* may be NULL */
	void *context;
	uint64_t damaged_from; /* 0 for nowhere */
	atomic_int cursors, cursors_most, cursors_opened;
};

struct backing_source memory_source(struct memory *memory);

/* With a time, ETag, checksum, header and tag. */
struct backing_object sample_object(uint64_t size);
void assert_is_sample(const struct backing_object *object);

enum status site_put_object(struct site *site, const char *key, struct backing_object *object,
                            struct memory *memory, struct backing_condition condition);
enum status site_put(struct site *site, const char *key, const char *content);
enum status site_put_new(struct site *site, const char *key, const char *content);
enum status site_delete(struct site *site, const char *key);
struct backing_object site_head(struct site *site, const char *key); /* which must exist */
enum status site_get(struct site *site, const char *key, struct backing_range range,
                     struct str *bytes);

/* The first page's keys and common prefixes, with a space after each. */
const char *site_list(struct site *site, const char *prefix, const char *delimiter);

void assert_content(struct site *site, const char *key, const char *content);
void assert_absent(struct site *site, const char *key);
