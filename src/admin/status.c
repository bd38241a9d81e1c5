/* GET /_stoker/status: the server's state as JSON. */
#include "admin/call.h"
#include "base/clock.h"
#include "codec/date.h"
#include "runtime/runtime.h"
#include "store/health.h"
#include "telemetry/telemetry.h"

enum {
	damage_shown_max = 1000
};

uint64_t admin_uptime_seconds(const struct admin *admin)
{
	return (clock_steady_ms() - admin->started_ms) / 1000;
}

static enum status add_server(struct admin_call *call, json_t *answer)
{
	const struct admin *admin = call->admin;
	json_object_update_new(
		answer, json_pack("{ss sI ss si sI so}", "version", STOKER_VERSION,
	                          "uptime_seconds", (json_int_t)admin_uptime_seconds(admin), "io",
	                          runtime_backend_name(), "threads", (int)runtime_thread_count(),
	                          "memory_bytes", (json_int_t)admin->memory_bytes, "disk_bytes",
	                          admin->disk_bytes ? json_integer((json_int_t)admin->disk_bytes)
	                                            : json_null()));
	return STATUS_OK;
}

static yields enum status add_buckets(struct admin_call *call, json_t *answer)
{
	struct bucket *buckets;
	size_t count;
	enum status status = store_bucket_list(call->admin->store, call->arena, &buckets, &count);
	if (status)
		return status;

	json_t *list = json_array();
	json_int_t objects = 0, bytes = 0;
	for (size_t i = 0; i < count && !status; i++) {
		json_t *bucket;
		status = admin_describe_bucket(call, &buckets[i], &bucket);
		if (!status) {
			objects += json_integer_value(json_object_get(bucket, "objects"));
			bytes += json_integer_value(json_object_get(bucket, "bytes"));
			json_array_append_new(list, bucket);
		} else if (status == STATUS_NO_BUCKET) {
			status = STATUS_OK;
		}
		fiber_be_fair();
	}
	json_object_update_new(answer, json_pack("{sI sI so}", "objects", objects, "bytes", bytes,
	                                         "buckets", list));
	return status;
}

/* A list of their own, because the table of buckets has no room for them. */
static enum status add_caches(struct admin_call *call, json_t *answer)
{
	(void)call;
	json_t *list = json_array(), *buckets = json_object_get(answer, "buckets");
	for (size_t i = 0; i < json_array_size(buckets); i++) {
		json_t *bucket = json_array_get(buckets, i),
		       *cache = json_object_get(bucket, "cache");
		if (!cache)
			continue;
		json_t *row = json_pack("{sO}", "name", json_object_get(bucket, "name"));
		json_object_update(row, cache);
		json_array_append_new(list, row);
		json_object_del(bucket, "cache");
	}
	if (json_array_size(list))
		json_object_set(answer, "caches", list);
	json_decref(list);
	return STATUS_OK;
}

static enum status add_space(struct admin_call *call, json_t *answer)
{
	struct savings savings;
	enum status status = savings_of_store(call->admin->store, &savings);
	json_object_set_new(answer, "space", admin_describe_savings(&savings));
	return status;
}

static enum status add_drives(struct admin_call *call, json_t *answer)
{
	static const char *const states[] = {[DRIVE_WORKING] = "working",
	                                     [DRIVE_FAILING] = "failing",
	                                     [DRIVE_MISSING] = "missing"};
	struct drive_report drives[store_drives_max];
	size_t count = store_report_drives(call->admin->store, drives);
	json_t *list = json_array();
	bool degraded = false;
	for (const struct drive_report *drive = drives; drive < drives + count; drive++) {
		degraded |= drive->state != DRIVE_WORKING;
		json_array_append_new(
			list, json_pack("{si ss so sb sI sI}", "number", (int)drive->number,
		                        "state", states[drive->state], "folder",
		                        drive->folder ? admin_string(str_from(drive->folder))
		                                      : json_null(),
		                        "index", drive->has_index, "total_bytes",
		                        (json_int_t)drive->total_bytes, "free_bytes",
		                        (json_int_t)drive->free_bytes));
	}
	json_object_update_new(answer, json_pack("{sb so}", "degraded", degraded, "drives", list));
	return STATUS_OK;
}

static yields enum status add_damage(struct admin_call *call, json_t *answer)
{
	struct store *store = call->admin->store;
	struct damage_report *reports =
		arena_allocate(call->arena, damage_shown_max * sizeof(*reports));
	size_t total;
	enum status status =
		store_report_damage(store, call->arena, reports, damage_shown_max, &total);
	json_t *list = json_array();
	for (size_t i = 0; i < min_u64(total, damage_shown_max); i++)
		json_array_append_new(list, json_pack("{so so ss}", "bucket",
		                                      admin_string(reports[i].bucket), "key",
		                                      admin_string(reports[i].key), "found",
		                                      date_format_iso(reports[i].found_ms).text));
	uint64_t scrubbed_ms = store_scrubbed_ms(store);
	json_object_update_new(
		answer, json_pack("{so sI so}", "last_scrub",
	                          scrubbed_ms ? json_string(date_format_iso(scrubbed_ms).text)
	                                      : json_null(),
	                          "damaged_objects", (json_int_t)total, "damaged", list));
	return status;
}

static enum status add_counters(struct admin_call *call, json_t *answer)
{
	(void)call;
	json_t *counters = json_object();
	for (enum counter counter = 0; counter < counter_count; counter++)
		json_object_set_new(counters, telemetry_counter_label(counter).name,
		                    json_integer((json_int_t)telemetry_counter(counter)));
	json_object_set_new(answer, "counters", counters);
	return STATUS_OK;
}

/* `stoker status` prints whatever these add: values, objects of values and lists of objects. */
static yields enum status (*const sections[])(struct admin_call *call, json_t *answer) = {
	add_server, add_drives, add_damage, add_space, add_buckets, add_caches, add_counters,
};

yields void admin_show_status(struct admin_call *call)
{
	json_t *answer = json_object();
	for (size_t i = 0; i < COUNT_OF(sections); i++) {
		enum status status = sections[i](call, answer);
		if (status) {
			json_decref(answer);
			admin_fail(call, status);
			return;
		}
	}
	admin_reply(call, 200, answer);
}
