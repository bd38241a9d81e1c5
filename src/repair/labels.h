/* Works out what a damaged or missing label said, from the other drives, the index and the data. */
#pragma once

#include <errno.h>

#include "repair/site.h"

static inline bool label_is_damaged(const struct folder *folder)
{
	return folder->state == FOLDER_UNREADABLE && folder->file >= 0 && folder->error == EBADMSG;
}

/* Sets the store's id. */
bool labels_find_store(struct site *site);

/* Seats the drives whose labels are damaged, in memory only. The others are seated. */
bool labels_deduce(struct site *site);

/* Writes those labels, and any subfolder that is missing. */
bool labels_write(struct site *site);
