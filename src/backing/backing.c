/* Picks the back end, keeps from it the keys that it cannot hold, and counts its calls. */
#include "backing/kind.h"
#include "base/clock.h"
#include "base/pairs.h"
#include "telemetry/telemetry.h"

static const struct backing_kind *const kinds[] = {&backing_kind_s3, &backing_kind_folder};

struct backing_config backing_config_of(struct str settings)
{
	return (struct backing_config){
		.url = pairs_find(settings, STR("backing")),
		.endpoint = pairs_find(settings, STR("endpoint")),
		.region = pairs_find(settings, STR("region")),
		.access_key = pairs_find(settings, STR("access-key")),
		.secret_key = pairs_find(settings, STR("secret-key")),
		.ca_bundle = pairs_find(settings, STR("ca-bundle")),
		.traits = pairs_find(settings, STR("traits")),
	};
}

struct backing *backing_open(const struct backing_config *config, struct problem *problem)
{
	struct backing_config trimmed = *config;
	trimmed.url = str_trim(config->url);
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		struct str scheme = str_from(kinds[i]->scheme);
		if (!str_equal_nocase(str_head(trimmed.url, scheme.size), scheme))
			continue;
		struct backing *backing = kinds[i]->open(&trimmed, problem);
		if (backing)
			backing->kind = kinds[i];
		return backing;
	}
	/* The text is not repeated: an address of another kind may hold a password. */
	problem_set(problem, "backing must be s3://BUCKET[/PREFIX] or file:///FOLDER%s",
	            str_equal_nocase(str_head(trimmed.url, 4), STR("http"))
	                    ? "; the address of an S3 server goes in endpoint"
	                    : "");
	return NULL;
}

void backing_close(struct backing *backing)
{
	if (backing)
		backing->kind->close(backing);
}

const char *backing_check_key(const struct backing *backing, struct str key)
{
	return backing->kind->check_key(backing, key);
}

bool backing_has_folders(const struct backing *backing)
{
	return backing->kind->has_folders;
}

static uint64_t begin_call(struct backing_call *call)
{
	call->problem.text[0] = 0;
	telemetry_add(COUNTER_BACKING_REQUESTS, 1);
	return clock_steady_ns();
}

static enum status end_call(struct backing_call *call, uint64_t start_ns, enum status status)
{
	telemetry_observe(HISTOGRAM_BACKING_NS, clock_steady_ns() - start_ns);
	bool failed = status == STATUS_UNAVAILABLE || status == STATUS_REFUSED;
	if (failed && !(call->cancelled && call->cancelled(call->context)))
		telemetry_add(COUNTER_BACKING_ERRORS, 1);
	if (status && !call->problem.text[0])
		problem_set(&call->problem, "%s", status_text(status));
	return status;
}

static enum status fail_for_key(struct backing_call *call, enum status status, const char *reason)
{
	problem_set(&call->problem, "%s", reason);
	return status;
}

enum status backing_probe(struct backing *backing, struct backing_call *call, bool writable,
                          struct backing_traits *traits)
{
	*traits = (struct backing_traits){0};
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns, backing->kind->probe(backing, call, writable, traits));
}

enum status backing_ping(struct backing *backing, struct backing_call *call)
{
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns, backing->kind->ping(backing, call));
}

enum status backing_head(struct backing *backing, struct backing_call *call, struct str key,
                         struct backing_object *object)
{
	*object = (struct backing_object){0};
	const char *reason = backing_check_key(backing, key);
	if (reason)
		return fail_for_key(call, STATUS_NOT_FOUND, reason);
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns, backing->kind->head(backing, call, key, object));
}

static enum status pass_begin(void *context, const struct backing_object *object)
{
	const struct backing_sink *sink = context;
	return sink->begin ? sink->begin(sink->context, object) : STATUS_OK;
}

static enum status count_write(void *context, const void *data, size_t size)
{
	const struct backing_sink *sink = context;
	telemetry_add(COUNTER_FETCHED_BYTES, size);
	return sink->write(sink->context, data, size);
}

enum status backing_get(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_range range, const struct backing_sink *sink)
{
	const char *reason = backing_check_key(backing, key);
	if (reason)
		return fail_for_key(call, range.version.size ? STATUS_CHANGED : STATUS_NOT_FOUND,
		                    reason);
	struct backing_sink inner = *sink, counting = {pass_begin, count_write, &inner};
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns, backing->kind->get(backing, call, key, range, &counting));
}

enum status backing_put(struct backing *backing, struct backing_call *call, struct str key,
                        struct backing_object *object, const struct backing_source *source,
                        struct backing_condition condition)
{
	const char *reason = backing_check_key(backing, key);
	if (reason)
		return fail_for_key(call, STATUS_REFUSED, reason);
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns,
	                backing->kind->put(backing, call, key, object, source, condition));
}

enum status backing_abandon(struct backing *backing, struct backing_call *call, struct str key,
                            struct str token)
{
	if (!token.size || backing_check_key(backing, key))
		return STATUS_OK;
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns, backing->kind->abandon(backing, call, key, token));
}

enum status backing_delete(struct backing *backing, struct backing_call *call, struct str key,
                           struct backing_condition condition)
{
	if (backing_check_key(backing, key))
		return STATUS_OK;
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns, backing->kind->remove(backing, call, key, condition));
}

enum status backing_list(struct backing *backing, struct backing_call *call,
                         const struct backing_listing *listing, struct backing_page *page)
{
	assert(listing->limit >= 1 && listing->limit <= backing_page_size_max);
	*page = (struct backing_page){0};
	uint64_t start_ns = begin_call(call);
	return end_call(call, start_ns, backing->kind->list(backing, call, listing, page));
}
