#include "base/base.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

static void *must_have(void *memory)
{
	if (!memory) {
		fputs("stoker: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *must_calloc(size_t count, size_t size)
{
	return must_have(calloc(count ? count : 1, size ? size : 1));
}

void *must_realloc(void *memory, size_t size)
{
	return must_have(realloc(memory, size ? size : 1));
}

void *must_allocate_aligned(size_t alignment, size_t size)
{
	return must_have(aligned_alloc(alignment, align_up(size, alignment)));
}

void random_bytes(void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = getrandom((char *)out + done, size - done, 0);
		if (got < 0 && errno != EINTR) {
			perror("stoker: getrandom");
			abort();
		}
		done += got > 0 ? (size_t)got : 0;
	}
}
