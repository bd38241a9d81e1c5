/* A finding in words: what it is, the evidence, and what to do. */
#include <inttypes.h>

#include "base/arena.h"
#include "base/units.h"
#include "monitor/diagnosis.h"
#include "monitor/words.h"

enum {
	/* A drive stands out if its I/Os take this many times as long as the others'. */
	slow_drive_times = 3
};

struct brief {
	const struct span *span;
	const struct viewer *viewer;
	const struct span_tenant *tenant;
	const struct usage *usage;
	struct arena arena;
	json_t *evidence;
	const char *advice;
};

#define cite(brief, ...) json_array_append_new((brief)->evidence, words_format(__VA_ARGS__))

static struct units_text rate_of(uint64_t bytes, uint64_t duration_ms)
{
	return units_format_size(
		(uint64_t)((double)bytes * 1000 / (double)max_u64(duration_ms, 1)));
}

static struct units_text mean_of(uint64_t sum_ns, uint64_t count)
{
	return units_format_duration(sum_ns / max_u64(count, 1));
}

static double percent_of(uint64_t part, uint64_t whole)
{
	return 100 * (double)min_u64(part, whole) / (double)max_u64(whole, 1);
}

static void explain_network(struct brief *brief)
{
	const struct usage *usage = brief->usage;
	uint64_t waited_ns = usage->spent_ns[WAIT_CLIENT], transit_ns = usage_transit_ns(usage);
	if (transit_ns > waited_ns / 8)
		cite(brief, "By TCP's measure an answer takes %s more once it has left the server.",
		     mean_of(transit_ns, usage->counts[USAGE_REQUESTS]).text);
	if (waited_ns > transit_ns / 8)
		cite(brief,
		     "The server waited %s in all for the client to send bytes or take them.",
		     units_format_duration(waited_ns).text);
	cite(brief, "It moved %s/s over all its connections.",
	     rate_of(usage_moved_bytes(usage), brief->tenant->active_ms).text);
	brief->advice =
		"Faster storage would not help. If that rate is the link's, get a faster link "
		"or run Stoker on the client's node. If not, see whether the client is short of "
		"CPU, and give it more requests in flight.";
}

static void explain_cpu(struct brief *brief)
{
	uint64_t all_ns = 0;
	for (size_t i = 0; i < brief->span->tenant_count; i++)
		all_ns += brief->span->tenants[i].usage.spent_ns[WAIT_CPU];
	uint64_t requests = brief->usage->counts[USAGE_REQUESTS];
	cite(brief, "On average a request ran for %s and waited %s for a thread.",
	     mean_of(brief->usage->spent_ns[WAIT_CPU], requests).text,
	     mean_of(brief->usage->spent_ns[WAIT_THREAD], requests).text);
	cite(brief, "All requests together kept %.1f of %u threads busy.",
	     (double)all_ns / 1e6 / (double)brief->span->duration_ms, brief->viewer->threads);
	brief->advice =
		"Give the server more cores and --threads, or cores that no other process "
		"uses. Let clients send a CRC in place of a signed SHA-256 or an MD5, and read "
		"small objects in batches.";
}

static void cite_drives(struct brief *brief)
{
	const struct span *span = brief->span;
	struct drive_work all = {0};
	for (size_t i = 0; i < store_drives_max; i++) {
		all.ios += span->drives[i].ios;
		all.bytes += span->drives[i].bytes;
		all.busy_ns += span->drives[i].busy_ns;
	}
	if (all.ios)
		cite(brief, "The drives moved %s/s, and an I/O of %s took %s.",
		     rate_of(all.bytes, span->duration_ms).text,
		     units_format_size(all.bytes / all.ios).text,
		     mean_of(all.busy_ns, all.ios).text);
	for (size_t i = 0; i < store_drives_max; i++) {
		const struct drive_work *one = &span->drives[i];
		uint64_t other_ios = all.ios - one->ios, other_ns = all.busy_ns - one->busy_ns;
		const char *folder = brief->viewer->folders[i];
		if (one->ios && other_ios &&
		    one->busy_ns / one->ios > slow_drive_times * (other_ns / other_ios))
			cite(brief, "Drive %zu%s%s stands out: %s for an I/O, and the others %s.",
			     i, folder ? " at " : "", folder ? folder : "",
			     mean_of(one->busy_ns, one->ios).text,
			     mean_of(other_ns, other_ios).text);
	}
}

static void explain_drive(struct brief *brief)
{
	const uint64_t *counts = brief->usage->counts;
	struct timing syncs = brief->span->timings[HISTOGRAM_DRIVE_SYNC_NS];
	cite_drives(brief);
	if (counts[USAGE_DRIVE_WRITTEN_BYTES] > counts[USAGE_DRIVE_READ_BYTES]) {
		if (syncs.count)
			cite(brief, "A sync took %s.", mean_of(syncs.sum_ns, syncs.count).text);
		brief->advice =
			"If that is less than the drives should give, look for a failing or "
			"throttled one, or another process on them. If not, add drives: writes are "
			"striped over all of them.";
		return;
	}
	cite(brief, "%.0f%% of what it read came from the drives rather than RAM.",
	     percent_of(counts[USAGE_DRIVE_READ_BYTES], counts[USAGE_SENT_BYTES]));
	brief->advice =
		"If that is less than the drives should give, look for a failing or throttled "
		"one, or another process on them. If not, add drives, or raise --memory until "
		"what is read again stays in RAM.";
}

static void explain_commit(struct brief *brief)
{
	struct timing commits = brief->span->timings[HISTOGRAM_COMMIT_NS];
	cite(brief, "A commit of the index took %s, with %" PRIu64 " changes in it.",
	     mean_of(commits.sum_ns, commits.count).text,
	     brief->span->counters[COUNTER_COMMITTED_CHANGES] / max_u64(commits.count, 1));
	brief->advice =
		"The drive with the index syncs slowly: one with power-loss protection does "
		"better. More writes in flight share a commit, and fewer, larger objects need "
		"fewer.";
}

static void cite_backing(struct brief *brief)
{
	const struct span *span = brief->span;
	struct timing calls = span->timings[HISTOGRAM_BACKING_NS];
	if (calls.count)
		cite(brief, "A call on a backing store took %s. They gave %s/s and took %s/s.",
		     mean_of(calls.sum_ns, calls.count).text,
		     rate_of(span->counters[COUNTER_FETCHED_BYTES], span->duration_ms).text,
		     rate_of(span->counters[COUNTER_DRAINED_BYTES], span->duration_ms).text);
	else
		cite(brief, "No call on a backing store came to an end.");
}

static void explain_backing(struct brief *brief)
{
	const uint64_t *counters = brief->span->counters, *counts = brief->usage->counts;
	uint64_t read_bytes = counters[COUNTER_TIER_HIT_BYTES] + counters[COUNTER_TIER_MISS_BYTES];
	cite_backing(brief);
	if (read_bytes)
		cite(brief, "%.0f%% of the bytes read from backed buckets were not on this node.",
		     percent_of(counters[COUNTER_TIER_MISS_BYTES], read_bytes));
	if (counts[USAGE_RECEIVED_BYTES] >
	    min_u64(counts[USAGE_SENT_BYTES], counters[COUNTER_TIER_MISS_BYTES]))
		brief->advice = "With write=back a write does not wait for the backing store. "
				"Otherwise check that store and the link to it.";
	else
		brief->advice =
			"Fetch ahead with `stoker prefetch`, give the drives room for all that "
			"is read again, and raise the bucket's revalidate. Or check the backing "
			"store and the link to it.";
}

static void explain_room(struct brief *brief)
{
	const uint64_t *gauges = brief->span->gauges;
	cite(brief, "The drives hold %s of %s, and %s of it waits to be drained.",
	     units_format_size(gauges[GAUGE_USED_BYTES]).text,
	     units_format_size(gauges[GAUGE_CAPACITY_BYTES]).text,
	     units_format_size(gauges[GAUGE_DIRTY_BYTES]).text);
	cite_backing(brief);
	brief->advice =
		"Data comes faster than it is drained or evicted. Give the drives room for a "
		"whole burst (--disk), unpin what is not needed, or speed up the backing store.";
}

static void cite_rates(struct brief *brief)
{
	uint64_t active_ms = brief->tenant->active_ms;
	cite(brief, "It got %.1f requests and %s a second.",
	     (double)brief->usage->counts[USAGE_REQUESTS] * 1000 / (double)active_ms,
	     rate_of(usage_moved_bytes(brief->usage), active_ms).text);
}

static void explain_limit(struct brief *brief)
{
	cite_rates(brief);
	brief->advice = "`stoker key list` shows its limits, and `stoker key set` changes them.";
}

static void explain_weight(struct brief *brief)
{
	cite_rates(brief);
	brief->advice =
		"It asks for more than its share while other keys of its class are busy. If "
		"it should have more, raise its weight with `stoker key set`.";
}

static void explain_memory(struct brief *brief)
{
	cite(brief,
	     "Requests waited %" PRIu64 " times for a buffer, with %" PRIu64 " connections open.",
	     brief->span->counters[COUNTER_POOL_WAITS], brief->span->gauges[GAUGE_CONNECTIONS]);
	brief->advice = "Raise --memory, or let the client keep fewer requests in flight.";
}

static void explain_lock(struct brief *brief)
{
	cite_rates(brief);
	brief->advice =
		"Writes of one key in a backed bucket take turns. Spread them over more keys.";
}

static const struct {
	const char *name, *object;
	void (*explain)(struct brief *brief);
} troubles[] = {
	[TROUBLE_NETWORK] = {"network", "the network or its own client", explain_network},
	[TROUBLE_CPU] = {"cpu", "the server's CPU", explain_cpu},
	[TROUBLE_DRIVE] = {"drive", "the drives", explain_drive},
	[TROUBLE_COMMIT] = {"commit", "commits of the index", explain_commit},
	[TROUBLE_BACKING] = {"backing", "the backing store", explain_backing},
	[TROUBLE_ROOM] = {"room", "room on the drives", explain_room},
	[TROUBLE_LIMIT] = {"limit", "its own limits", explain_limit},
	[TROUBLE_WEIGHT] = {"weight", "its turn by weight", explain_weight},
	[TROUBLE_MEMORY] = {"memory", "the server's memory", explain_memory},
	[TROUBLE_LOCK] = {"lock", "other requests", explain_lock},
};

static void advise_on_neighbour(struct brief *brief, const struct tally_tenant *noisy)
{
	const struct tally_tenant *victim = &brief->tenant->tenant;
	if (!noisy->number)
		brief->advice =
			"That is the server's own work: the scrub, the drain, compaction or "
			"shrinking. Lower --scrub-rate, or put the key in the serving class.";
	else if (!brief->viewer->root || noisy->number == TALLY_OTHERS_NUMBER)
		brief->advice =
			"The root key can put this key in a higher class, or limit the others.";
	else if (victim->class < noisy->class)
		brief->advice =
			arena_printf(
				&brief->arena,
				"%s has the higher class already. Limit the other: `stoker "
				"key set %s --bytes-per-second SIZE`. Or add what both wait for.",
				victim->name, noisy->name)
				.data;
	else
		brief->advice =
			arena_printf(
				&brief->arena,
				"If it should go first: `stoker key set %s --class serving`. Or "
				"limit the other: `stoker key set %s --bytes-per-second SIZE`.",
				victim->name, noisy->name)
				.data;
	if (brief->viewer->root && (!strcmp(victim->name, "root") || !strcmp(noisy->name, "root")))
		brief->advice =
			arena_printf(
				&brief->arena,
				"%s The root key takes neither: give that job a key of its own.",
				brief->advice)
				.data;
}

/* Its name and its figures. The server's own work is no secret. */
static bool may_know_of(const struct viewer *viewer, const struct tally_tenant *other)
{
	return viewer->root || !other->number;
}

static void explain_neighbour(struct brief *brief, const struct finding *finding, const char *name)
{
	const struct usage *theirs = &finding->neighbour->usage, *ours = brief->usage;
	uint64_t duration_ms = brief->tenant->active_ms;
	if (!may_know_of(brief->viewer, &finding->neighbour->tenant)) {
		troubles[finding->trouble].explain(brief);
	} else if (finding->trouble == TROUBLE_CPU) {
		cite(brief, "The threads ran %s for %s, and %s for this key.",
		     units_format_duration(theirs->spent_ns[WAIT_CPU]).text, name,
		     units_format_duration(ours->spent_ns[WAIT_CPU]).text);
	} else if (finding->trouble == TROUBLE_MEMORY) {
		cite(brief, "%.0f requests of %s were under way at a time.",
		     (double)usage_total_ns(theirs) / 1e6 / (double)finding->neighbour->active_ms,
		     name);
	} else {
		cite(brief, "The drives moved %s/s for %s, and %s/s for this key.",
		     rate_of(usage_drive_bytes(theirs), finding->neighbour->active_ms).text, name,
		     rate_of(usage_drive_bytes(ours), duration_ms).text);
		cite_drives(brief);
	}
	advise_on_neighbour(brief, &finding->neighbour->tenant);
}

static void explain_errors(struct brief *brief)
{
	static const struct {
		enum counter counter;
		const char *words;
	} sources[] = {
		{COUNTER_BACKING_ERRORS, "Calls that a backing store failed"},
		{COUNTER_DRIVE_ERRORS, "Calls that a drive failed"},
		{COUNTER_DAMAGED_BLOCKS, "Blocks that were found damaged"},
		{COUNTER_SLOWED_REQUESTS, "Requests that were refused for a key's limits"},
	};
	for (size_t i = 0; i < COUNT_OF(sources); i++)
		if (brief->span->counters[sources[i].counter])
			cite(brief, "%s: %" PRIu64 ".", sources[i].words,
			     brief->span->counters[sources[i].counter]);
	brief->advice =
		"`stoker status` shows outages, failing or full drives and damaged objects. "
		"The log has the rest.";
}

json_t *finding_describe(const struct finding *finding, const struct span *span,
                         const struct viewer *viewer)
{
	const struct usage *usage = &finding->tenant->usage;
	struct brief brief = {span, viewer, finding->tenant, usage, .evidence = json_array()};
	const char *name = finding->tenant->tenant.name, *cause = troubles[finding->trouble].name;
	const char *object = troubles[finding->trouble].object, *neighbour = NULL;
	double percent = percent_of(finding->excess.spent_ns,
	                            usage_total_ns(usage) + usage_transit_ns(usage));
	json_t *summary;
	if (finding->is_of_errors) {
		cause = "errors";
		percent = percent_of(usage->counts[USAGE_ERRORS], usage->counts[USAGE_REQUESTS]);
		summary = words_format("%.0f%% of the requests of %s fail.", percent, name);
		explain_errors(&brief);
	} else if (finding->neighbour) {
		const struct tally_tenant *noisy = &finding->neighbour->tenant;
		cause = "neighbour";
		neighbour = may_know_of(viewer, noisy) && noisy->name[0] ? noisy->name : NULL;
		const char *called = neighbour ? neighbour : "another key";
		summary = words_format(
			"%s spends %.0f%% of its time behind %s, which takes most of %s.", name,
			percent, called,
			finding->trouble == TROUBLE_COMMIT ? "the drives" : object);
		explain_neighbour(&brief, finding, called);
	} else {
		summary = words_format("%s spends %.0f%% of its time waiting for %s.", name,
		                       percent, object);
		troubles[finding->trouble].explain(&brief);
	}
	json_t *description =
		json_pack("{ss ss ss ss? sf so so ss}", "tenant", name, "class",
	                  sched_class_name(finding->tenant->tenant.class), "cause", cause,
	                  "neighbour", neighbour, "share", percent / 100, "summary", summary,
	                  "evidence", brief.evidence, "advice", brief.advice);
	arena_clear(&brief.arena);
	return description;
}
