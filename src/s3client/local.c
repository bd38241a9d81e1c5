#include "s3client/local.h"

#include "base/env_file.h"
#include "base/text.h"
#include "s3client/note.h"
#include "s3client/profile.h"

static bool refuse_to_choose(const struct note *notes, size_t count, struct problem *problem)
{
	struct text addresses = {0};
	for (size_t i = 0; i < count; i++)
		text_printf(&addresses, "%s%s", i ? ", " : "", notes[i].address);
	problem_set(problem,
	            "%zu servers run here; choose one with --endpoint or AWS_ENDPOINT_URL: %s",
	            count, addresses.data);
	text_free(&addresses);
	return false;
}

/*
 * The address must match to the letter. "localhost" may be [::1], where another user can listen on
 * the same port and pass a signed request on to the real server.
 */
static const struct note *find_note(const struct note *notes, size_t count, const char *endpoint)
{
	for (size_t i = 0; i < count; i++)
		if (!endpoint || !strcmp(notes[i].address, endpoint))
			return &notes[i];
	return NULL;
}

/* If the file is gone, keys may still come from elsewhere. */
static void read_key(const char *path, struct arena *arena, struct s3client_local *local)
{
	struct profile_file file = {0};
	profile_file_read(&file, str_from(path), &(struct problem){0});
	struct str access_key = env_file_find(text_str(&file.content), STR("AWS_ACCESS_KEY_ID"));
	struct str secret_key =
		env_file_find(text_str(&file.content), STR("AWS_SECRET_ACCESS_KEY"));
	if (access_key.size && secret_key.size) {
		local->access_key = arena_copy(arena, access_key).data;
		local->secret_key = arena_copy(arena, secret_key).data;
	}
	profile_file_free(&file);
}

bool local_find(const char *endpoint, struct s3client_local *local, struct problem *problem)
{
	static struct arena arena;
	arena_clear(&arena);
	struct note notes[notes_max];
	size_t count = note_find_all(&arena, notes);
	if (!endpoint && count > 1)
		return refuse_to_choose(notes, count, problem);
	const struct note *note = find_note(notes, count, endpoint);
	if (!note)
		return true;

	local->endpoint = note->address;
	local->ca_bundle = note->certificate;
	if (note->key_file)
		read_key(note->key_file, &arena, local);
	return true;
}
