#include "runtime/request_log.h"

enum {
	door_fields_max = 6,
	fields_max = door_fields_max + 5 + wait_count,
};

static bool logs_every;
static uint64_t slow_ns = UINT64_MAX;

void request_log_configure(bool every, uint64_t slow_ms)
{
	logs_every = every;
	slow_ns = slow_ms ? slow_ms * 1000000 : UINT64_MAX;
}

static bool is_slow(const struct account *account)
{
	return account->until_ns - account->began_ns >= slow_ns;
}

bool request_log_wants(const struct account *account)
{
	return logs_every || is_slow(account);
}

void request_log_write(const struct account *account, const struct log_field *fields, size_t count)
{
#define X(constant, name, cause) name "_us",
	static const char *const wait_names[] = {WAITS(X)};
#undef X
	assert(count <= door_fields_max);
	struct log_field all[fields_max];
	memcpy(all, fields, count * sizeof(*fields));
	if (account->tenant.number) {
		all[count++] = (struct log_field){"tenant", str_from(account->tenant.name)};
		all[count++] = (struct log_field){
			"class", str_from(sched_class_name(account->tenant.class))};
	}
	for (enum usage_count i = USAGE_SENT_BYTES; i <= USAGE_RECEIVED_BYTES; i++)
		if (account->usage.counts[i])
			all[count++] = (struct log_field){usage_count_name(i),
			                                  .number = account->usage.counts[i]};
	all[count++] = (struct log_field){"total_us",
	                                  .number = (account->until_ns - account->began_ns) / 1000};
	for (size_t i = 0; i < wait_count; i++)
		if (account->usage.spent_ns[i] >= 1000)
			all[count++] = (struct log_field){
				wait_names[i], .number = account->usage.spent_ns[i] / 1000};
	log_record(is_slow(account) ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
	           is_slow(account) ? "slow request" : "request", account->id, all, count);
}
