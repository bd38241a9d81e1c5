/* The call behind `stoker clone`. Each does a slice, and the caller brings the cursor back. */
#include "tier/clone.h"

#include "admin/call.h"
#include "base/clock.h"
#include "codec/encoding.h"
#include "runtime/runtime.h"
#include "tier/objects.h"

enum {
	slice_ms = 250,
	key_shown_max = 300,
};

static json_t *write_cursor(const struct tier_clone *clone)
{
	if (clone->pass == CLONE_DONE)
		return json_null();
	struct text text = {0};
	text_append_u64(&text, clone->pass);
	percent_append(&text, clone->after, true);
	json_t *cursor = admin_string(text_str(&text));
	text_free(&text);
	return cursor;
}

static bool read_cursor(struct str text, struct arena *arena, struct tier_clone *clone)
{
	if (!text.size)
		return true;
	if (text.data[0] < '0' || text.data[0] >= '0' + CLONE_DONE)
		return false;
	clone->pass = (enum clone_pass)(text.data[0] - '0');
	char *after = arena_allocate(arena, text.size);
	clone->after.data = after;
	return percent_decode(str_skip(text, 1), false, after, &clone->after.size) &&
	       clone->after.size <= store_key_size_max;
}

static bool is_folder(struct str prefix)
{
	return !prefix.size || str_ends_with(prefix, STR("/"));
}

static struct str as_folder(struct arena *arena, struct str prefix)
{
	return is_folder(prefix) ? prefix : arena_printf(arena, "%.*s/", STR_ARG(prefix));
}

static bool overlaps(const struct tier_clone *clone)
{
	return clone->source.bucket->id == clone->target.bucket->id &&
	       (str_starts_with(clone->source.key, clone->target.key) ||
	        str_starts_with(clone->target.key, clone->source.key));
}

/* A name without a slash at its end is one object only if there is no such folder. */
static yields enum status names_one_object(struct admin_call *call, struct object_name name,
                                           bool *is_one)
{
	struct object_info info;
	struct list_request request = {name.bucket, as_folder(call->arena, name.key), STR(""),
	                               STR("")};
	bool has_any = true;
	enum status status = is_folder(name.key) ? STATUS_OK
	                                         : tier_list_objects(call->admin->tier, &request,
	                                                             NULL, NULL, &has_any);
	if (!status && !has_any)
		status = tier_stat(call->admin->tier, name, call->arena, &info);
	*is_one = !status && !has_any;
	return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

static yields enum status clone_one_object(struct admin_call *call, struct tier_clone *clone)
{
	const char *slash = memrchr(clone->source.key.data, '/', clone->source.key.size);
	if (is_folder(clone->target.key))
		clone->target.key = arena_printf(call->arena, "%.*s%s", STR_ARG(clone->target.key),
		                                 slash ? slash + 1 : clone->source.key.data);
	return tier_clone_object(call->admin->tier, clone);
}

static yields enum status clone_slices(struct admin_call *call, struct tier_clone *clone)
{
	uint64_t until_ms = clock_steady_ms() + slice_ms;
	enum status status;
	do {
		struct arena arena = {0};
		status = tier_clone(call->admin->tier, &arena, clone);
		clone->after = arena_copy(call->arena, clone->after);
		clone->culprit = arena_copy(call->arena, clone->culprit);
		arena_clear(&arena);
		fiber_be_fair();
	} while (!status && clone->pass != CLONE_DONE && clock_steady_ms() < until_ms);
	return status;
}

static yields void refuse(struct admin_call *call, const struct tier_clone *clone,
                          enum status status)
{
	struct str address =
		arena_printf(call->arena, "s3://%.*s/%.*s", STR_ARG(clone->target.bucket->name),
	                     STR_ARG(str_head(clone->culprit, key_shown_max)));
	if (status == STATUS_CONDITION_FAILED)
		admin_refuse(call, 409, "TargetDiffers", "%s exists and is another object",
		             address.data);
	else if (status == STATUS_BAD_KEY)
		admin_refuse(call, 409, "InvalidKey", "there can be no %s: %s", address.data,
		             clone->reason ? clone->reason : status_text(status));
	else if (status == STATUS_OVER_QUOTA || status == STATUS_READ_ONLY ||
	         status == STATUS_TOO_LARGE || status == STATUS_REFUSED)
		admin_refuse(call, 409, "TargetRefuses", "cannot write %s: %s", address.data,
		             status_text(status));
	else
		admin_fail(call, status);
}

static yields void run(struct admin_call *call, struct tier_clone *clone, bool is_first)
{
	bool is_one = false;
	enum status status = is_first ? names_one_object(call, clone->source, &is_one) : STATUS_OK;
	if (!status && is_one) {
		status = clone_one_object(call, clone);
	} else if (!status) {
		clone->source.key = as_folder(call->arena, clone->source.key);
		clone->target.key = as_folder(call->arena, clone->target.key);
		if (!admin_require(call, !overlaps(clone),
		                   "neither of the two folders may lie in the other"))
			return;
		status = clone_slices(call, clone);
	}
	/* What was done is told first; a failure that lasts is the answer to the next call. */
	if (status && (is_one || !clone->objects))
		refuse(call, clone, status);
	else
		admin_reply(call, 200,
		            json_pack("{sI sI sI so}", "objects", (json_int_t)clone->objects,
		                      "bytes", (json_int_t)clone->bytes, "present_objects",
		                      (json_int_t)clone->present_objects, "cursor",
		                      write_cursor(clone)));
}

yields void admin_clone(struct admin_call *call)
{
	const char *prefix = "", *to_bucket = "", *to_prefix = "", *cursor = "";
	int overwrite = false;
	if (!admin_unpack(call, call->body, "{s?s ss s?s s?b s?s}", "prefix", &prefix, "to_bucket",
	                  &to_bucket, "to_prefix", &to_prefix, "overwrite", &overwrite, "cursor",
	                  &cursor) ||
	    !admin_require_prefix(call, prefix) || !admin_require_prefix(call, to_prefix))
		return;
	struct bucket source, target;
	struct tier_clone clone = {
		{&source, str_from(prefix)}, {&target, str_from(to_prefix)}, overwrite};
	if (!admin_require(call, read_cursor(str_from(cursor), call->arena, &clone),
	                   "cursor must be that of an answer"))
		return;
	enum status status = admin_find_bucket(call, &source);
	if (!status) {
		call->name = str_from(to_bucket);
		status = admin_find_bucket(call, &target);
	}
	if (status) {
		admin_fail(call, status);
		return;
	}
	struct ticket ticket = fiber_ticket();
	fiber_set_ticket((struct ticket){ticket.tenant, CLASS_BACKGROUND, ticket.weight});
	run(call, &clone, !*cursor);
	fiber_set_ticket(ticket);
}
