/* A folder that lasts for one test, and files in it. */
#pragma once

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "unit.h"

struct scratch {
	struct arena arena;
	const char *folder;
};

static inline void scratch_begin(struct scratch *scratch)
{
	const char *base = getenv("TMPDIR");
	*scratch = (struct scratch){0};
	scratch->folder = mkdtemp(
		(char *)arena_printf(&scratch->arena, "%s/stoker-XXXXXX", base ? base : "/tmp")
			.data);
	assert_non_null(scratch->folder);
}

static inline int scratch_remove(const char *path, const struct stat *facts, int kind,
                                 struct FTW *position)
{
	(void)facts, (void)kind, (void)position;
	return remove(path);
}

static inline int scratch_end(struct scratch *scratch)
{
	int result = nftw(scratch->folder, scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
	arena_clear(&scratch->arena);
	return result;
}

static inline const char *scratch_path(struct scratch *scratch, const char *name)
{
	return arena_printf(&scratch->arena, "%s/%s", scratch->folder, name).data;
}

/* Makes the folders on the way, and returns the path. */
static inline const char *scratch_write(struct scratch *scratch, const char *name,
                                        const char *content)
{
	const char *path = scratch_path(scratch, name);
	for (const char *slash = path + strlen(scratch->folder); (slash = strchr(slash + 1, '/'));)
		mkdir(arena_copy(&scratch->arena, (struct str){path, (size_t)(slash - path)}).data,
		      0700);
	FILE *file = fopen(path, "w");
	assert_non_null(file);
	fputs(content, file);
	assert_int_equal(fclose(file), 0);
	assert_int_equal(chmod(path, 0600), 0);
	return path;
}

/* As cmocka's fixtures, for tests that need no more. */
static inline int scratch_set_up(void **state)
{
	*state = must_calloc(1, sizeof(struct scratch));
	scratch_begin(*state);
	return 0;
}

static inline int scratch_tear_down(void **state)
{
	int result = scratch_end(*state);
	free(*state);
	return result;
}

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_set_up, scratch_tear_down)

static inline void assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}
