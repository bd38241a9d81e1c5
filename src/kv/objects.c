#include "kv/objects.h"

#include "kv/entry.h"
#include "kv/value.h"
#include "store/keys.h"
#include "telemetry/knobs.h"

static bool may_lease(const struct kv *kv, const struct entry *entry, uint64_t now_ms)
{
	return now_ms >= kv->leases_withheld_until_ms || !value_drive_run(entry->value);
}

/* An expired key is denied even while it is leased, or asking for it would keep it for ever. */
enum status kv_stat(struct kv *kv, struct object_name name, struct arena *arena,
                    struct object_info *info)
{
	if (entry_is_missing(kv, name))
		return STATUS_NOT_FOUND;
	kv_lock(kv);
	uint64_t now_ms = kv_now_ms(kv);
	struct kv_bucket *bucket = kv_bucket_find(kv, name.bucket->id);
	struct entry *entry = bucket ? entry_find(kv, name) : NULL;
	bool found = entry && !entry_is_expired(entry, now_ms) && may_lease(kv, entry, now_ms);
	if (found) {
		*info = entry->info;
		info->attributes = attributes_copy(arena, &entry->info.attributes);
		entry_lease(entry, now_ms + knob(KNOB_CACHE_LEASE_MS));
		kv_count_lookup(bucket, true);
	} else if (bucket) {
		kv_count_lookup(bucket, false);
	}
	kv_unlock(kv);
	return found ? STATUS_OK : bucket ? STATUS_NOT_FOUND : kv_bucket_gone(kv, name.bucket);
}

enum status kv_peek(struct kv *kv, struct object_name name, struct arena *arena,
                    struct object_info *info)
{
	kv_lock(kv);
	const struct entry *entry = entry_find(kv, name);
	bool found = entry && !entry_is_expired(entry, kv_now_ms(kv));
	if (found) {
		*info = entry->info;
		info->attributes = attributes_copy(arena, &entry->info.attributes);
	}
	kv_unlock(kv);
	return found ? STATUS_OK : STATUS_NOT_FOUND;
}

enum status kv_delete(struct kv *kv, const struct bucket *bucket, struct deletion *deletions,
                      size_t count)
{
	if (count > store_deletions_max)
		return STATUS_TOO_MANY;
	for (struct deletion *deletion = deletions; deletion < deletions + count; deletion++) {
		kv_lock(kv);
		if (!kv_bucket_find(kv, bucket->id)) {
			kv_unlock(kv);
			return kv_bucket_gone(kv, bucket);
		}
		struct entry *entry = entry_find(kv, (struct object_name){bucket, deletion->key});
		deletion->status = entry_judge(kv, entry, deletion->condition);
		/* The condition was shown no key, so a lease must not let a GET find one. */
		if (entry && (!deletion->status || entry_is_expired(entry, kv_now_ms(kv))))
			entry_remove(kv, entry);
		kv_unlock(kv);
	}
	return STATUS_OK;
}

static enum status move(struct kv *kv, const struct copy_request *request, struct object_info *info)
{
	struct entry *source = entry_find(kv, request->source);
	struct entry *target = entry_find(kv, request->target);
	if (!source || entry_is_expired(source, kv_now_ms(kv)))
		return STATUS_NO_SOURCE;
	enum status status = entry_judge(kv, source, request->source_condition);
	if (status || (status = entry_judge(kv, target, request->target_condition)))
		return status;
	*info = source->info;
	copy_request_apply(request, info);
	if (!attributes_fit(&info->attributes))
		return STATUS_TOO_LARGE;

	struct entry *entry = entry_create(request->target, info);
	info->attributes = (struct attributes){0};
	entry->written_ms = source->written_ms;
	entry->expires_ms = source->expires_ms;
	struct kv_bucket *bucket = source->bucket;
	struct value *value = source->value;
	value->holds++;
	if (source != target)
		entry_remove(kv, source);
	entry_install(kv, bucket, entry, value, target);
	return STATUS_OK;
}

enum status kv_move(struct kv *kv, const struct copy_request *request, struct object_info *info)
{
	assert(request->source.bucket->id == request->target.bucket->id);
	if (!key_is_valid(request->target.key))
		return STATUS_INVALID;
	kv_lock(kv);
	bool is_there = kv_bucket_find(kv, request->target.bucket->id);
	enum status status = is_there ? move(kv, request, info) : STATUS_OK;
	kv_unlock(kv);
	return is_there ? status : kv_bucket_gone(kv, request->target.bucket);
}
