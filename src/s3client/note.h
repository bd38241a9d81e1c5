/*
 * How commands find a server that the same user runs on this host. Each server leaves a note in
 * the user's state folder and keeps it locked, so the note of one that was killed does not count.
 * A note holds no secret, and one that another user could have written is never read.
 */
#pragma once

#include "base/arena.h"

enum {
	notes_max = 64
};

struct note {
	const char *address;
	const char *key_file;    /* NULL if the root key came from the environment */
	const char *certificate; /* NULL without TLS */
};

struct posted_note;

/* Best effort: NULL if there is nowhere to write. Paths are absolute. */
struct posted_note *note_post(const struct note *note);
void note_withdraw(struct posted_note *posted);

/* The notes of the servers that are running. */
size_t note_find_all(struct arena *arena, struct note notes[notes_max]);
