/* POST and PATCH /_stoker/checkpoints/BUCKET: listing and pinning, for any key with the grant. */
#include "tier/checkpoints.h"
#include "admin/call.h"
#include "codec/date.h"

static json_t *address_of(struct admin_call *call, struct str folder)
{
	struct str path = str_head(folder, folder.size - (folder.size > 0));
	return admin_string(arena_printf(call->arena, "s3://%.*s%s%.*s", STR_ARG(call->name),
	                                 folder.size ? "/" : "", STR_ARG(path)));
}

static json_t *describe(struct admin_call *call, const struct listed_checkpoint *item)
{
	const struct checkpoint_record *record = &item->record;
	return json_pack("{so so ss sI sI sb so so}", "url", address_of(call, item->folder), "run",
	                 address_of(call, key_folder(item->folder)), "completed",
	                 date_format_iso(record->written_ms).text, "files",
	                 (json_int_t)record->files, "bytes", (json_int_t)record->bytes, "pinned",
	                 (record->flags & CHECKPOINT_PINNED) != 0, "drained",
	                 item->backed ? json_boolean(item->drained) : json_null(), "copy_of",
	                 item->origin.size ? address_of(call, item->origin) : json_null());
}

/* Answers if it returns false. */
static yields bool take_folder(struct admin_call *call, const char *prefix, struct str *folder)
{
	if (!admin_require_prefix(call, prefix))
		return false;
	*folder = str_from(prefix);
	while (str_ends_with(*folder, STR("/")))
		folder->size--;
	*folder = key_join(call->arena, *folder, folder->size ? STR("/") : STR(""));
	return true;
}

static yields bool is_allowed(struct admin_call *call, struct str folder,
                              enum permission permission)
{
	bool allowed = auth_allows(call->identity, call->name, folder, permission);
	if (!allowed)
		admin_refuse(call, 403, "AccessDenied", "the key \"%.*s\" may not %s that folder",
		             STR_ARG(call->identity->name),
		             permission == PERMISSION_READ ? "list" : "write to");
	return allowed;
}

static yields void fail(struct admin_call *call, enum status status)
{
	if (status == STATUS_INVALID)
		admin_refuse(call, 409, "CheckpointsNotKept",
		             "this bucket keeps no checkpoints: run `stoker bucket set %.*s "
		             "keep-checkpoints=all`, or give a number",
		             STR_ARG(call->name));
	else if (status == STATUS_TOO_MANY)
		admin_refuse(call, 400, "TooManyCheckpoints",
		             "more than %d checkpoints lie there: name a folder further down",
		             checkpoints_listed_max);
	else if (status == STATUS_NOT_FOUND)
		admin_refuse(call, 404, "NoSuchCheckpoint",
		             "that folder is no complete checkpoint");
	else
		admin_fail(call, status);
}

yields void admin_list_checkpoints(struct admin_call *call)
{
	struct checkpoint_list list = {0};
	const char *prefix = "";
	int latest = false, known = false;
	if (!admin_unpack(call, call->body, "{s?s s?b s?b}", "prefix", &prefix, "latest", &latest,
	                  "known", &known) ||
	    !take_folder(call, prefix, &list.folder) ||
	    !is_allowed(call, list.folder, PERMISSION_READ))
		return;
	list.latest = latest;
	list.known = known;
	struct bucket bucket;
	enum status status = admin_find_bucket(call, &bucket);
	if (status ||
	    (status = tier_list_checkpoints(call->admin->tier, &bucket, call->arena, &list))) {
		fail(call, status);
		return;
	}
	/* A kept copy lies beside its folder, where the key's grant may not reach. */
	json_t *items = json_array();
	for (size_t i = 0; i < list.count; i++)
		if (auth_allows(call->identity, call->name, list.items[i].folder, PERMISSION_READ))
			json_array_append_new(items, describe(call, &list.items[i]));
	admin_reply(call, 200, json_pack("{so}", "checkpoints", items));
}

yields void admin_pin_checkpoint(struct admin_call *call)
{
	struct bucket bucket;
	struct object_name folder = {&bucket};
	int pinned = true;
	const char *prefix = "";
	if (!admin_unpack(call, call->body, "{s?s s?b}", "prefix", &prefix, "pinned", &pinned) ||
	    !take_folder(call, prefix, &folder.key) ||
	    !is_allowed(call, folder.key, PERMISSION_WRITE))
		return;
	enum status status = admin_find_bucket(call, &bucket);
	if (status || (status = tier_pin_checkpoint(call->admin->tier, folder, pinned))) {
		fail(call, status);
		return;
	}
	admin_reply(call, 200,
	            json_pack("{so sb}", "url", address_of(call, folder.key), "pinned", pinned));
}
