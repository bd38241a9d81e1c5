#include "kernels/kernels.h"

#ifdef KERNEL_IMAGE_PATH
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "kernel_image_start:\n"
        ".incbin \"" KERNEL_IMAGE_PATH "\"\n"
        "kernel_image_end:\n"
        ".popsection");
extern const char kernel_image_start[] __attribute__((visibility("hidden")));
extern const char kernel_image_end[] __attribute__((visibility("hidden")));

const void *kernel_image(size_t *size)
{
	*size = (uintptr_t)kernel_image_end - (uintptr_t)kernel_image_start;
	return kernel_image_start;
}
#else
const void *kernel_image(size_t *size)
{
	*size = 0;
	return NULL;
}
#endif
