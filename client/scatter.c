#include "scatter.h"

static bool check(struct scatter *scatter, enum status status)
{
	scatter->failed |= !failure_check_device(scatter->failure, status);
	return !scatter->failed;
}

bool scatter_finish(struct scatter *scatter)
{
	struct device_stage *stage = scatter->stage;
	scatter->stage = NULL;
	return check(scatter,
	             stage ? device_stage_close(stage, &scatter->failure->problem) : STATUS_OK);
}

static bool write_to_device(struct scatter *scatter, const struct target *target, uint64_t at,
                            const char *data, size_t size)
{
	if (!scatter->stage || scatter->staged.address != target->run.address ||
	    scatter->staged.size != target->run.size) {
		struct device_stage *stage;
		if (!scatter_finish(scatter) ||
		    !check(scatter,
		           device_stage_open(&stage, target->run, &scatter->failure->problem)))
			return false;
		scatter->stage = stage;
		scatter->staged = target->run;
		scatter->tally->paths |= STOKER_PATH_PINNED;
	}
	return device_stage_write(scatter->stage, target_run_offset(target, at), data, size);
}

bool scatter_write(void *context, uint64_t offset, const void *data, size_t size)
{
	struct scatter *scatter = context;
	const struct span *span = &scatter->span;
	if (!offset)
		scatter->next = 0;
	uint64_t start = span->start + offset, end = min_u64(start + size, span->end);
	for (; scatter->next < span->count; scatter->next++) {
		const struct target *target = &span->targets[scatter->next];
		uint64_t from = max_u64(start, target->start), to = min_u64(end, target->end);
		if (from < to) {
			const char *bytes = (const char *)data + (from - start);
			if (!target->run.device)
				memcpy(target->memory + (from - target->start), bytes, to - from);
			else if (!write_to_device(scatter, target, from, bytes, to - from))
				return false;
		}
		if (target->end > end)
			break;
	}
	return true;
}
