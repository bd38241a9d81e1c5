/*
 * The names in one folder, in the order of their keys. A folder is read from end to end for each
 * stretch of names, so the stretches of large folders are kept for a short while, for all of the
 * process. Any thread may call.
 */
#pragma once

#include "backing/folder.h"

/*
 * A sorted stretch of what may follow a folder's path in a key: "" for its marker, "NAME" for a
 * file and "NAME/" for a folder. What could be either, such as a link, is there as both.
 */
struct folder_names;

/*
 * Sets `name` to the first that is not before `position`, or to STR_NONE. It lasts as long as
 * `*names`, which is NULL at first, is replaced when need be, and must be released.
 */
int folder_names_seek(struct folder_names **names, const struct visit *visit, int folder,
                      struct str position, struct str *name);
void folder_names_release(struct folder_names **names);

/* True only if the folder has a file with a name of at most `size_max`. Looks at few entries. */
bool folder_names_glimpse_file(int folder, size_t size_max);

/* Frees the kept stretches that are too old to be used, or all. */
void folder_names_expire(bool all);
