/*
 * An object that is durable and can be read, but has no key yet: write-through sends it to the
 * backing store first. Its manifest is listed as garbage and pinned, so a crash leaves nothing.
 */
#pragma once

#include "store/pins.h"
#include "store/records.h"
#include "store/writer.h"

struct staged {
	struct object_record object;
	struct arena arena;
	struct pin pin;
};

/* Ignores the condition. Whatever these return, end with store_staged_release. */
yields enum status store_writer_stage(struct store_writer *writer,
                                      const struct write_commit *commit, struct staged *staged);

/* What the completion would make, in one part. The upload stays open. */
yields enum status store_upload_stage(struct store *store, const struct completion *completion,
                                      struct staged *staged);

/* Puts a staged write under its key, with the mark that the caller has given it. */
yields enum status store_staged_publish(struct store *store, struct object_name name,
                                        const struct staged *staged);

void store_staged_release(struct store *store, struct staged *staged);
