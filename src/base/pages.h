/* The kernel's pages, which are 4 KiB on x86-64 and up to 64 KiB on Arm. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

static inline size_t pages_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

/*
 * For a mapping of which only a part may be resident. With larger pages a huge one has up to
 * 512 MiB, which would break any bound on memory.
 */
static inline void pages_prefer_huge(void *start, size_t size)
{
	madvise(start, size, pages_size() == 4096 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}
