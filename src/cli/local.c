#include "cli/local.h"

#include "auth/root_key.h"
#include "base/text.h"
#include "cli/note.h"

static bool refuse_to_choose(const struct note *notes, size_t count, struct problem *problem)
{
	struct text addresses = {0};
	for (size_t i = 0; i < count; i++)
		text_printf(&addresses, "%s%s", i ? ", " : "", notes[i].address);
	problem_set(problem, "%zu servers run here; choose one with --endpoint: %s", count,
	            addresses.data);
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
	/* If the file is gone, keys may still come from elsewhere. */
	struct credentials key;
	if (note->key_file && root_key_read(note->key_file, &arena, &key, &(struct problem){0})) {
		local->access_key = key.access_key.data;
		local->secret_key = key.secret_key.data;
	}
	return true;
}
