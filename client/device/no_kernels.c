/* A build without kernels, until client/kernels has them. */
#include "kernels/kernels.h"

const struct kernel kernels[KERNEL_COUNT];

const void *kernel_image(size_t *size)
{
	*size = 0;
	return NULL;
}
