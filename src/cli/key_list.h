/*
 * A file or pipe with a key or an s3:// address on each line, read as it comes, in bounded memory.
 * It is UTF-8, or UTF-16 with a byte order mark, with any line ends. Blank lines and the spaces
 * around a key are dropped; double quotes keep such spaces.
 */
#pragma once

#include "base/status.h"
#include "s3client/objects.h"

struct key_list;

/* "-" is standard input. A bare key lies in the folder `base`, whose bucket may be empty. */
struct key_list *key_list_open(const char *path, struct s3client_name base,
                               struct problem *problem);
void key_list_close(struct key_list *list);

/* The strings last until it returns. */
typedef void key_visitor(void *context, struct s3client_name name);

/* Visits the keys of one read, for which it waits up to `wait_ms`. */
bool key_list_read(struct key_list *list, int wait_ms, key_visitor *visit, void *context,
                   bool *ended, struct problem *problem);
