/*
 * The renames of a repair. A new index is built in index.new, becomes index.ready once it is whole
 * and durable, and becomes the index after the old one has moved to index.old-N. So a crash leaves
 * the old index in place and a draft to discard, or no index and one that is ready.
 */
#pragma once

#include "repair/site.h"

#define SWAP_DRAFT "index.new"
#define SWAP_SCRATCH "scratch" /* within the draft */

/* Finishes or undoes a swap that was cut short, and discards drafts. */
bool swap_recover(struct site *site);

/* Makes the draft on `home` the site's index. */
bool swap_in(struct site *site, struct folder *home);

/* Moves a file or folder, named from the drive's folder, into its folder of strays. */
bool swap_set_aside(struct site *site, const struct folder *folder, const char *path);
