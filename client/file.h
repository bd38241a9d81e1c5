/* Reads a span from a blob's own file, as the door's answer describes it. */
#pragma once

#include "door.h"
#include "scatter.h"

enum file_result {
	FILE_READ,
	FILE_DAMAGED, /* or it cannot be read: the server may still have the bytes */
	FILE_FAILED,  /* for a cause on this side */
};

/* `span` starts where the answer does, and ends within it. Tells the door when the drive is done.
 */
enum file_result file_read(struct worker *worker, const struct door_reply *reply, struct span span,
                           bool verifies, struct tally *tally, struct failure *failure);
