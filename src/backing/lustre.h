/* Striping on Lustre, through the ioctl of its client, so that no Lustre library is needed. */
#pragma once

#include "base/base.h"

/*
 * Creates a file for `size` bytes, and returns it open for writing, or a negated errno. On Lustre
 * it is striped as the knobs say, over no more targets than it has stripes. Elsewhere, or if Lustre
 * refuses that layout, it is laid out as the folder has it.
 */
int lustre_create(int folder, const char *name, uint64_t size);
