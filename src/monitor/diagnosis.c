#include "monitor/diagnosis.h"

#include <stdlib.h>

enum {
	/* A wait matters if it has this much of the tenant's time, */
	share_percent_min = 15,
	/* and its excess keeps one request standing for this much of the tenant's busy time. */
	standing_percent_min = 20,
	serving_standing_percent_min = 10,
	/* So one slow request in a quiet hour is not a tenant that waits all the time. */
	busy_ms_min = 5000,
	errors_min = 5,
	findings_max = 100 / share_percent_min + 1,
};

struct chart {
	const struct span_tenant *tenant;
	size_t count;
	struct finding findings[findings_max];
};

static bool matters(const struct span *span, const struct span_tenant *tenant, struct excess excess)
{
	uint64_t busy_ms = max_u64(tenant->active_ms, min_u64(span->duration_ms, busy_ms_min));
	uint64_t percent = tenant->tenant.class == CLASS_SERVING ? serving_standing_percent_min
	                                                         : standing_percent_min;
	uint64_t whole_ns = usage_total_ns(&tenant->usage) + usage_transit_ns(&tenant->usage);
	return excess.excess_ns / 1000000 * 100 >= busy_ms * percent &&
	       excess.spent_ns >= whole_ns / 100 * share_percent_min;
}

static int compare_findings(const void *first, const void *second)
{
	const struct finding *a = first, *b = second;
	if (a->is_of_errors != b->is_of_errors)
		return a->is_of_errors - b->is_of_errors;
	return (a->excess.excess_ns < b->excess.excess_ns) -
	       (a->excess.excess_ns > b->excess.excess_ns);
}

static void note(struct chart *chart, struct finding finding)
{
	if (chart->count < findings_max)
		chart->findings[chart->count++] = finding;
}

static void examine(const struct span *span, struct chart *chart)
{
	const struct span_tenant *tenant = chart->tenant;
	const uint64_t *counts = tenant->usage.counts;
	if (counts[USAGE_ERRORS] >= max_u64(errors_min, counts[USAGE_REQUESTS] / 100))
		note(chart, (struct finding){tenant, .is_of_errors = true});
	for (enum trouble trouble = 0; trouble < trouble_count; trouble++)
		if (matters(span, tenant, tenant->own[trouble]))
			note(chart, (struct finding){tenant, NULL, trouble,
			                             .excess = tenant->own[trouble]});
	for (size_t i = 0; i < span->tenant_count; i++) {
		const struct suspicion *suspicion = &tenant->neighbours[i];
		enum trouble most = 0;
		for (enum trouble trouble = 0; trouble < trouble_count; trouble++)
			if (suspicion->by_trouble_ns[trouble] > suspicion->by_trouble_ns[most])
				most = trouble;
		if (matters(span, tenant, suspicion->excess))
			note(chart, (struct finding){tenant, &span->tenants[i], most,
			                             .excess = suspicion->excess});
	}
	qsort(chart->findings, chart->count, sizeof(*chart->findings), compare_findings);
}

/* A victim comes before the neighbour, who waits only for what it has asked for. */
static int rank_of(const struct chart *chart)
{
	if (!chart->count)
		return 2 * class_count;
	return (chart->findings[0].neighbour ? 0 : class_count) + (int)chart->tenant->tenant.class;
}

static int compare_charts(const void *first, const void *second)
{
	const struct chart *a = first, *b = second;
	if (rank_of(a) != rank_of(b))
		return rank_of(a) - rank_of(b);
	if (a->count)
		return compare_findings(a->findings, b->findings);
	return strcmp(a->tenant->tenant.name, b->tenant->tenant.name);
}

static json_t *describe_tenant(const struct span_tenant *tenant)
{
	const struct usage *usage = &tenant->usage;
	double seconds = (double)tenant->active_ms / 1000, total_ns = (double)usage_total_ns(usage);
	json_t *shares = json_object();
	for (enum cause cause = 0; cause < cause_count; cause++)
		json_object_set_new(shares, cause_name(cause),
		                    json_real((double)usage_cause_ns(usage, cause) / total_ns));
	return json_pack("{ss ss sI sf sf sf sI so}", "name", tenant->tenant.name, "class",
	                 sched_class_name(tenant->tenant.class), "requests",
	                 (json_int_t)usage->counts[USAGE_REQUESTS], "requests_per_second",
	                 (double)usage->counts[USAGE_REQUESTS] / seconds, "bytes_per_second",
	                 (double)usage_moved_bytes(usage) / seconds, "under_way",
	                 total_ns / 1e9 / seconds, "worst_p99_us",
	                 (json_int_t)(tenant->worst_p99_ns / 1000), "shares", shares);
}

static bool has_others(const struct span *span)
{
	for (size_t i = 0; i < span->tenant_count; i++)
		if (span->tenants[i].tenant.number == TALLY_OTHERS_NUMBER)
			return true;
	return span->tenant_count == span_tenants_max;
}

static json_t *summarise(const struct span *span, const json_t *tenants, const json_t *findings)
{
	const json_t *first = json_array_get(findings, 0);
	if (first)
		return json_pack("{ss sO}", "verdict", "waiting", "summary",
		                 json_object_get(first, "summary"));
	if (json_array_size(tenants))
		return json_pack(
			"{ss ss}", "verdict", "healthy", "summary",
			"No one waits for the server longer than sound hardware would make "
			"them.");
	if (has_others(span))
		return json_pack("{ss ss}", "verdict", "idle", "summary",
		                 "This key was idle, or not among the busiest, which alone are "
		                 "kept apart. The root key sees the rest as (others).");
	return json_pack("{ss ss}", "verdict", "idle", "summary",
	                 "No request came. Run this while the job does, or look further back.");
}

json_t *diagnose(const struct span *span, const struct viewer *viewer)
{
	struct chart *charts = must_calloc(span_tenants_max, sizeof(*charts));
	size_t count = 0;
	for (const struct span_tenant *tenant = span->tenants;
	     tenant < span->tenants + span->tenant_count; tenant++) {
		if (!usage_total_ns(&tenant->usage) ||
		    (!viewer->root && tenant->tenant.number != viewer->tenant))
			continue;
		charts[count].tenant = tenant;
		examine(span, &charts[count++]);
	}
	qsort(charts, count, sizeof(*charts), compare_charts);

	json_t *tenants = json_array(), *findings = json_array();
	for (const struct chart *chart = charts; chart < charts + count; chart++) {
		json_array_append_new(tenants, describe_tenant(chart->tenant));
		for (size_t i = 0; i < chart->count; i++)
			json_array_append_new(findings,
			                      finding_describe(&chart->findings[i], span, viewer));
	}
	free(charts);
	json_t *answer = summarise(span, tenants, findings);
	json_object_update_new(answer,
	                       json_pack("{sf so so}", "seconds", (double)span->duration_ms / 1000,
	                                 "tenants", tenants, "findings", findings));
	return answer;
}
