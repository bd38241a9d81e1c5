#include "backing/lustre.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "telemetry/knobs.h"

#define SET_STRIPE _IOW('f', 154, long) /* LL_IOC_LOV_SETSTRIPE */

enum {
	lustre_type = 0x0bd00bd0,
	layout_magic = 0x0bd10bd0,
	pattern_raid0 = 1,
	any_target = 0xffff,
	stripe_alignment = 64 * KIB,
	/* O_LOV_DELAY_CREATE: with these two, a new file gets no layout until it is given one. */
	without_layout = O_NOCTTY | FASYNC,
};

/* Lustre's lov_user_md_v1, in the host's byte order. The ioctl may write to it. */
struct layout {
	uint32_t magic, pattern;
	uint8_t object_id[16];
	uint32_t stripe_size;
	uint16_t stripe_count, first_target;
};

static_assert(sizeof(struct layout) == 32, "Lustre reads 32 packed bytes");

static int create(int folder, const char *name, int flags)
{
	int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC | flags, 0666);
	return file < 0 ? -errno : file;
}

static struct layout plan(uint64_t size, uint64_t count_max)
{
	uint64_t stripe_size = align_down(knob(KNOB_LUSTRE_STRIPE_BYTES), stripe_alignment);
	uint64_t stripes = size ? (size - 1) / stripe_size + 1 : 1;
	return (struct layout){
		.magic = layout_magic,
		.pattern = pattern_raid0,
		.stripe_size = (uint32_t)stripe_size,
		.stripe_count = (uint16_t)min_u64(stripes, count_max),
		.first_target = any_target,
	};
}

int lustre_create(int folder, const char *name, uint64_t size)
{
	uint64_t count_max = knob(KNOB_LUSTRE_STRIPE_COUNT);
	struct statfs system;
	if (!count_max || fstatfs(folder, &system) || system.f_type != lustre_type)
		return create(folder, name, 0);
	int file = create(folder, name, without_layout);
	struct layout layout = plan(size, count_max);
	if (file < 0 || !ioctl(file, SET_STRIPE, &layout))
		return file;

	static atomic_bool warned;
	if (!atomic_exchange(&warned, true))
		log_warning("Lustre refused a layout, so such files get the folder's: %s",
		            strerror(errno));
	/* This file has no layout at all, and only a plain open gives it the default. */
	close(file);
	unlinkat(folder, name, 0);
	return create(folder, name, 0);
}
