#include "sched/share.h"

#include <math.h>

#define MS UINT64_C(1000000)

enum {
	present_ms = 20, /* no one waits for a pacer that has been silent for longer */
	member_ms = 200,
	slack_ms = 4,
	slack_bytes = 256 * 1024,
	/* The first epoch of a trial only lets the queues settle. */
	trial_epochs_measured = 2,
	steady_epochs_min = 3,
	trial_gap_ms = 100,
	pause_min_ms = 250,
	pause_max_ms = 4000,
	review_ms = 1000,
	gentle_factor = 4,
};

static struct share_member *member_of(struct list *link)
{
	return CONTAINER_OF(link, struct share_member, link);
}

void share_init(struct share *share, bool gentle)
{
	*share = (struct share){gentle};
	list_init(&share->members);
}

/* The position of the hindmost pacer, or infinity. */
static double pace_of(struct share *share, uint64_t now_ns)
{
	double pace = INFINITY;
	if (share->trial_epochs && !share->candidate)
		return pace;
	list_for_each (link, &share->members) {
		struct share_member *member = member_of(link);
		if (member->paces && now_ns < member->seen_ns + present_ms * MS)
			pace = fmin(pace, member->position);
	}
	return pace;
}

static double lead_of(struct share *share)
{
	double lead = 0;
	list_for_each (link, &share->members)
		lead = fmax(lead, member_of(link)->position);
	return lead;
}

static double slack_of(const struct share *share, const struct share_member *member)
{
	return (share->total.usual * slack_ms * MS + slack_bytes) / member->weight;
}

/* Waiting for a tenant is right if that costs little, or helps it and costs less than half. */
static bool is_worth_it(double total_with, double total_without, double own_with,
                        double own_without)
{
	return total_with >= 0.85 * total_without ||
	       (total_with >= 0.5 * total_without && own_with >= 1.2 * own_without);
}

static void judge(struct share *share, struct share_member *member, bool paces, uint64_t now_ns)
{
	uint64_t pause_max_ns = pause_max_ms * MS * (share->gentle ? gentle_factor : 1);
	/* One that is only catching up with its own schedule passes a trial, and fails the next. */
	if (!paces)
		member->pause_ns =
			min_u64(max_u64(2 * member->pause_ns, pause_min_ms * MS), pause_max_ns);
	else if (member != share->candidate)
		member->pause_ns = 0;
	member->paces = paces;
	member->tried_ns = now_ns;
	member->rate_when_tried = member->rates.usual;
}

static void end_trial(struct share *share, uint64_t now_ns)
{
	struct share_rates total = share->total;
	struct share_member *candidate = share->candidate;
	list_for_each (link, &share->members) {
		struct share_member *member = member_of(link);
		struct share_rates own = member->rates;
		if (member == candidate) {
			member->position -= share->set_aside;
			judge(share, member,
			      is_worth_it(total.tried, total.usual, own.tried, own.usual), now_ns);
		} else if (member->paces && !candidate) {
			judge(share, member,
			      is_worth_it(total.usual, total.tried, own.usual, own.tried), now_ns);
		}
	}
	share->total_when_tried = candidate ? fmin(total.tried, total.usual) : total.usual;
	share->trial_epochs = 0;
	share->candidate = NULL;
	share->tried_ns = now_ns;
	share->held = false;
}

/* A tenant whose rate has changed much since it failed a trial need not wait for the next. */
static bool is_due(const struct share_member *member, uint64_t now_ns)
{
	bool changed = member->rates.usual > 2 * member->rate_when_tried ||
	               member->rates.usual < member->rate_when_tried / 2;
	uint64_t pause_ns = changed ? min_u64(member->pause_ns, review_ms * MS) : member->pause_ns;
	return now_ns >= member->tried_ns + pause_ns;
}

/* Whether someone who keeps the server busy is well ahead, and gaining. */
static bool is_outrun(struct share *share, const struct share_member *laggard)
{
	list_for_each (link, &share->members) {
		struct share_member *member = member_of(link);
		if (member->load >= 0.5 * (share->gentle ? gentle_factor : 1) &&
		    member->position > laggard->position + 2 * slack_of(share, member) &&
		    member->rates.usual / member->weight > laggard->rates.usual / laggard->weight)
			return true;
	}
	return false;
}

static struct share_member *find_candidate(struct share *share, uint64_t now_ns)
{
	struct share_member *found = NULL;
	list_for_each (link, &share->members) {
		struct share_member *member = member_of(link);
		if (!member->paces && member->steady_epochs >= steady_epochs_min &&
		    member->rates.usual * 100 >= share->total.usual && is_due(member, now_ns) &&
		    (!found || member->tried_ns < found->tried_ns) && is_outrun(share, member))
			found = member;
	}
	return found;
}

static void consider_trial(struct share *share, uint64_t now_ns)
{
	uint64_t since_ns = now_ns - share->tried_ns;
	bool slumped = share->total.usual < 0.4 * share->total_when_tried;
	bool reviews = share->held && since_ns >= (slumped ? 2 * share_epoch_ms : review_ms) * MS;
	if (!reviews && since_ns >= trial_gap_ms * MS)
		share->candidate = find_candidate(share, now_ns);
	if (!reviews && !share->candidate)
		return;
	if (share->candidate) {
		/* While it caught up the others would stand still, which says nothing. */
		share->set_aside = lead_of(share) - share->candidate->position;
		share->candidate->position += share->set_aside;
		share->candidate->paces = true;
	}
	share->trial_epochs = 1;
}

static void measure(const struct share *share, struct share_rates *rates, double rate, bool fresh)
{
	if (!share->trial_epochs)
		rates->usual += (rate - rates->usual) / (fresh ? 1 : 3);
	else if (share->trial_epochs == 1)
		rates->tried = 0;
	else
		rates->tried += rate / trial_epochs_measured;
}

static void bound_credit(struct share *share, uint64_t now_ns)
{
	double lead = lead_of(share), pace = fmin(pace_of(share, now_ns), lead);
	double credit = share->total.usual * share_credit_ms * MS;
	list_for_each (link, &share->members) {
		struct share_member *member = member_of(link);
		member->position = fmax(member->position,
		                        (member->paces ? lead : pace) - credit / member->weight);
	}
}

static void share_leave(struct share *share, struct share_member *member)
{
	if (share->candidate == member) {
		share->candidate = NULL;
		share->trial_epochs = 0;
	}
	if (member->joined)
		list_remove(&member->link);
	*member = (struct share_member){member->weight};
}

static void end_epoch(struct share *share, uint64_t now_ns)
{
	double elapsed_ns = (double)(now_ns - share->epoch_began_ns);
	share->epoch_began_ns = now_ns;
	share->total = (struct share_rates){0};
	for (struct list *link = share->members.next; link != &share->members;) {
		struct share_member *member = member_of(link);
		link = link->next;
		if (now_ns >= member->seen_ns + member_ms * MS) {
			share_leave(share, member);
			continue;
		}
		measure(share, &member->rates, (double)member->bytes / elapsed_ns,
		        member->rates.usual == 0);
		member->load += ((double)member->busy_ns / elapsed_ns - member->load) / 2;
		member->steady_epochs = member->bytes ? member->steady_epochs + 1 : 0;
		member->bytes = member->busy_ns = 0;
		share->total.usual += member->rates.usual;
		share->total.tried += member->rates.tried;
	}
	if (!share->trial_epochs) {
		bound_credit(share, now_ns);
		consider_trial(share, now_ns);
	} else if (share->trial_epochs++ > trial_epochs_measured) {
		end_trial(share, now_ns);
	}
}

static void attend(struct share *share, struct share_member *member, uint64_t now_ns)
{
	if (now_ns >= share->epoch_began_ns + share_epoch_ms * MS)
		end_epoch(share, now_ns);
	if (!member->joined) {
		member->position = fmin(pace_of(share, now_ns), lead_of(share));
		member->joined = true;
		list_append(&share->members, &member->link);
	}
	member->seen_ns = now_ns;
}

bool share_may_go(struct share *share, struct share_member *member, uint64_t now_ns)
{
	attend(share, member, now_ns);
	bool may = member->position <= pace_of(share, now_ns) + slack_of(share, member);
	share->held |= !may;
	return may;
}

void share_count(struct share *share, struct share_member *member, int64_t bytes, uint64_t busy_ns,
                 uint64_t now_ns)
{
	attend(share, member, now_ns);
	member->position += (double)bytes / member->weight;
	member->bytes = (uint64_t)fmax((double)member->bytes + (double)bytes, 0);
	member->busy_ns += busy_ns;
}
