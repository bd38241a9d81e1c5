#include <math.h>
#include <stdlib.h>

#include "cli/watch.h"
#include "codec/date.h"

static json_t *object_in(json_t *parent, const char *name)
{
	if (!json_is_object(json_object_get(parent, name)))
		json_object_set_new(parent, name, json_object());
	return json_object_get(parent, name);
}

/* Percentiles cannot be added, so the highest stands for all. */
static void add_members(json_t *sum, json_t *more)
{
	const char *name;
	json_t *value;
	json_object_foreach(more, name, value)
	{
		uint64_t old = remote_number(sum, name), new = remote_number(more, name);
		uint64_t total = !strcmp(name, "p99_us") ? max_u64(old, new) : old + new;
		if (json_is_integer(value))
			json_object_set_new(sum, name, json_integer((json_int_t)total));
		else if (json_is_string(value))
			json_object_set(sum, name, value);
	}
}

static void add_load(json_t *sum, json_t *load)
{
	add_members(sum, load);
	add_members(object_in(sum, "causes_us"), json_object_get(load, "causes_us"));
}

void watch_add_sample(json_t *sum, json_t *sample)
{
	const char *name;
	json_t *load, *tenants = json_object_get(sample, "tenants");
	json_object_foreach(json_object_get(sample, "classes"), name, load)
	{
		add_load(object_in(object_in(sum, "classes"), name), load);
		add_load(object_in(sum, "all"), load);
	}
	for (size_t i = 0; (load = json_array_get(tenants, i)); i++)
		if ((name = json_string_value(json_object_get(load, "name"))))
			add_load(object_in(object_in(sum, "tenants"), name), load);
	add_members(object_in(sum, "counters"), json_object_get(sample, "counters"));
	uint64_t duration_ms =
		remote_number(sum, "duration_ms") + remote_number(sample, "duration_ms");
	json_object_set_new(sum, "duration_ms", json_integer((json_int_t)duration_ms));
	json_object_set(sum, "newest", sample);
}

static json_t *quotient(uint64_t part, double whole)
{
	return whole > 0 ? json_real(round(1000 * (double)part / whole) / 1000) : json_null();
}

static json_t *per_second(const json_t *counts, const char *name, double seconds)
{
	return json_integer(llround((double)remote_number(counts, name) / seconds));
}

static json_t *describe_load(json_t *load, double seconds)
{
	json_t *causes = json_object_get(load, "causes_us"), *shares = json_object(), *value;
	const char *cause;
	uint64_t total_us = 0, p99_us = remote_number(load, "p99_us");
	json_object_foreach(causes, cause, value)
	{
		total_us += remote_number(causes, cause);
	}
	json_object_foreach(causes, cause, value)
	{
		json_object_set_new(shares, cause,
		                    quotient(remote_number(causes, cause), (double)total_us));
	}
	return json_pack("{sO* sO* so so so so so so so}", "name", json_object_get(load, "name"),
	                 "class", json_object_get(load, "class"), "read_bytes_per_second",
	                 per_second(load, "sent_bytes", seconds), "written_bytes_per_second",
	                 per_second(load, "received_bytes", seconds), "requests_per_second",
	                 quotient(remote_number(load, "requests"), seconds), "errors_per_second",
	                 quotient(remote_number(load, "errors"), seconds), "p99_us",
	                 p99_us ? json_integer((json_int_t)p99_us) : json_null(), "under_way",
	                 quotient(total_us, 1e6 * seconds), "causes", shares);
}

static double under_way(const json_t *load)
{
	return json_number_value(json_object_get(load, "under_way"));
}

/* The busiest first. The server's own upkeep makes no requests, and is left out. */
static json_t *describe_tenants(json_t *tenants, double seconds)
{
	json_t *list = json_array(), *load;
	const char *name;
	json_object_foreach(tenants, name, load)
	{
		json_t *row = describe_load(load, seconds);
		size_t place = 0;
		while (place < json_array_size(list) &&
		       under_way(json_array_get(list, place)) >= under_way(row))
			place++;
		if (under_way(row) > 0 || remote_number(load, "requests"))
			json_array_insert(list, place, row);
		json_decref(row);
	}
	return list;
}

static json_t *hit_rate(const json_t *counters, const char *hit, const char *miss)
{
	uint64_t hits = remote_number(counters, hit);
	return quotient(hits, (double)(hits + remote_number(counters, miss)));
}

json_t *watch_make_reading(json_t *sum)
{
	double seconds = (double)max_u64(remote_number(sum, "duration_ms"), 1) / 1000;
	json_t *newest = json_object_get(sum, "newest"), *counters = object_in(sum, "counters");
	json_t *classes = json_object(), *tiers = json_object(), *load;
	const char *name;
	json_object_foreach(json_object_get(sum, "classes"), name, load)
		json_object_set_new(classes, name, describe_load(load, seconds));
	json_object_update(tiers, json_object_get(newest, "gauges"));
	json_object_del(tiers, "connections");
	json_object_set_new(tiers, "drained_bytes_per_second",
	                    per_second(counters, "drained_bytes", seconds));
	json_object_set_new(tiers, "fetched_bytes_per_second",
	                    per_second(counters, "fetched_bytes", seconds));
	return json_pack("{ss sf so so so s{so so so} so}", "time",
	                 date_format_iso(remote_number(newest, "time_ms")).text, "seconds", seconds,
	                 "all", describe_load(object_in(sum, "all"), seconds), "classes", classes,
	                 "tiers", tiers, "hit_rates", "ram",
	                 hit_rate(counters, "cache_hits", "cache_misses"), "backed_buckets",
	                 hit_rate(counters, "tier_hit_bytes", "tier_miss_bytes"), "cache_buckets",
	                 hit_rate(counters, "kv_found", "kv_missed"), "tenants",
	                 describe_tenants(json_object_get(sum, "tenants"), seconds));
}
