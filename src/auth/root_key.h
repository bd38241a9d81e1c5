/*
 * Where the root key comes from: the environment, or a file that a shell can source. For the
 * program's main thread. What is returned lives in `arena`.
 *
 * The file is written under a temporary name, synced and renamed, so a crash leaves the whole key
 * or none, and no key is in use before it is durable.
 */
#pragma once

#include "auth/auth.h"

#define ROOT_KEY_FILE_NAME "root-key.env"

/* From STOKER_ACCESS_KEY and STOKER_SECRET_KEY. With neither set, `key` is zeroed. */
bool root_key_from_environment(struct arena *arena, struct credentials *key,
                               struct problem *problem);

/* Reads the file in `folder`, which the caller has locked, or makes it if there is none. */
bool root_key_establish(const char *folder, struct arena *arena, struct credentials *key,
                        bool *created, struct problem *problem);
