#include "tier/lookup.h"

#include "base/clock.h"

struct inquiry {
	struct lookup *lookup;
	struct watch *watch;
	uint64_t began_ns, asked_ns;
	uint64_t changes;
	bool asked;
	struct backing_call call;
	struct backing_object answer;
	struct remote *joinable; /* that others were reading when its turn to ask came */
};

/* A copy that cannot be checked is served: an outage must not stop the readers of what is here. */
bool lookup_trusts(struct link *link, const struct tier_mark *mark, uint64_t began_ns)
{
	return link->down || freshness_holds(link->tier->freshness, mark->sequence,
	                                     began_ns / 1000000, link->revalidate_ms);
}

static enum status look(struct index_txn *txn, void *argument)
{
	struct lookup *lookup = argument;
	struct known known;
	enum status status = copies_look(txn, link_name(lookup->link, lookup->key), &known);
	lookup->kind = known.kind;
	if (!status && known.kind >= KEY_DIRTY) {
		lookup->object = known.stub.object;
		object_keep(lookup->arena, &lookup->object);
	}
	return status;
}

static bool wants_remote(const struct lookup *lookup)
{
	return lookup->mode == LOOKUP_REMOTE || lookup->mode == LOOKUP_FIRST_BYTES;
}

/* Ends the inquiry with what the index has. */
static yields enum status accept_known(struct inquiry *inquiry)
{
	struct lookup *lookup = inquiry->lookup;
	if (lookup->kind == KEY_TOMBSTONE)
		return STATUS_NOT_FOUND;
	if (lookup->kind != KEY_PARTIAL || !wants_remote(lookup))
		return STATUS_OK;
	return remote_open(lookup->link, inquiry->watch, &lookup->object, inquiry->changes,
	                   &lookup->remote);
}

/* Sets `*settled` if the index has the answer. */
static yields enum status consult_index(struct inquiry *inquiry, bool *settled)
{
	struct lookup *lookup = inquiry->lookup;
	inquiry->changes = inquiry->watch->changes;
	enum status status = store_read(lookup->link->tier->store, look, lookup);
	*settled = status || lookup->kind == KEY_TOMBSTONE || lookup->kind == KEY_DIRTY ||
	           (lookup->kind != KEY_UNKNOWN && lookup->mode != LOOKUP_STRICT &&
	            lookup_trusts(lookup->link, &lookup->object.mark, inquiry->began_ns));
	return status || !*settled ? status : accept_known(inquiry);
}

static enum status head(void *argument)
{
	struct inquiry *inquiry = argument;
	struct link *link = inquiry->lookup->link;
	return link_end_call(link, &inquiry->call,
	                     backing_head(link->backing, &inquiry->call, inquiry->lookup->key,
	                                  &inquiry->answer));
}

static yields enum status ask(struct inquiry *inquiry)
{
	inquiry->asked = true;
	return errand_call(inquiry->lookup->link, head, inquiry);
}

static void adopt_remote(struct lookup *lookup, struct remote *remote)
{
	lookup->object = remote->object;
	object_keep(lookup->arena, &lookup->object);
	lookup->remote = wants_remote(lookup) ? remote_hold(remote) : NULL;
}

static yields enum status accept_answer(struct inquiry *inquiry)
{
	struct lookup *lookup = inquiry->lookup;
	lookup->kind = KEY_UNKNOWN;
	lookup->object = remote_describe(lookup->link, &inquiry->answer);
	object_keep(lookup->arena, &lookup->object);
	if (!wants_remote(lookup))
		return STATUS_OK;
	enum status status = remote_open(lookup->link, inquiry->watch, &lookup->object,
	                                 inquiry->changes, &lookup->remote);
	if (!status)
		lookup->remote->asked_ns = inquiry->asked_ns;
	return status;
}

static void outdate_remote(struct watch *watch)
{
	struct remote *remote = remote_current(watch);
	if (remote)
		remote->outdated = true;
	remote_release(remote);
}

static yields enum status revalidate(struct inquiry *inquiry)
{
	struct lookup *lookup = inquiry->lookup;
	struct tier_mark mark = lookup->object.mark;
	enum status status = ask(inquiry);
	if (!status && remote_matches(&lookup->object, &inquiry->answer)) {
		freshness_confirm(lookup->link->tier->freshness, mark.sequence,
		                  inquiry->asked_ns / 1000000);
		return accept_known(inquiry);
	}
	if (end_of_rows(status))
		return lookup->mode == LOOKUP_STRICT ? status : accept_known(inquiry);
	outdate_remote(inquiry->watch);
	freshness_doubt(lookup->link->tier->freshness, mark.sequence);
	remote_drop_copy(lookup->link, lookup->key, mark.sequence);
	lookup->kind = KEY_UNKNOWN;
	if (status || (status = accept_answer(inquiry)))
		return status;
	if (lookup->remote)
		lookup->remote->pinned = mark.pinned;
	return STATUS_OK;
}

static bool is_recent(const struct inquiry *inquiry, uint64_t asked_ns)
{
	uint64_t age_max_ms = inquiry->lookup->link->revalidate_ms;
	return inquiry->lookup->mode != LOOKUP_STRICT && asked_ns &&
	       (age_max_ms == REVALIDATE_NEVER ||
	        asked_ns + age_max_ms * 1000000 >= inquiry->began_ns);
}

/* Others are reading the key from the backing store: join them if they have its present version. */
static yields enum status join_readers(struct inquiry *inquiry, struct remote *remote)
{
	if (!is_recent(inquiry, remote->asked_ns)) {
		enum status status = ask(inquiry);
		if (status || !remote_matches(&remote->object, &inquiry->answer)) {
			if (!end_of_rows(status))
				remote->outdated = true;
			return status ? status : accept_answer(inquiry);
		}
		remote->asked_ns = inquiry->asked_ns;
	}
	adopt_remote(inquiry->lookup, remote);
	return STATUS_OK;
}

static yields enum status discover(struct inquiry *inquiry)
{
	struct lookup *lookup = inquiry->lookup;
	struct remote *remote = inquiry->joinable;
	enum status status;
	if (remote && remote->link == lookup->link && !remote->outdated &&
	    watch_is_quiet_since(inquiry->watch, remote->changes)) {
		status = join_readers(inquiry, remote);
	} else if (lookup->mode == LOOKUP_FIRST_BYTES) {
		inquiry->asked = true;
		status = fill_first(lookup->link, inquiry->watch, inquiry->changes, lookup->order,
		                    &lookup->remote, &lookup->first);
		if (!status)
			lookup->object = lookup->remote->object;
	} else if (!(status = ask(inquiry))) {
		status = accept_answer(inquiry);
	}
	return status;
}

/* Those who queued behind one question need not each ask it again, or each wait for its failure. */
static enum status shared_refusal(const struct inquiry *inquiry)
{
	const struct watch *watch = inquiry->watch;
	if (inquiry->lookup->kind != KEY_UNKNOWN ||
	    !watch_is_quiet_since(watch, watch->refusal_changes))
		return STATUS_OK;
	uint64_t time_ns =
		watch->refusal == STATUS_NOT_FOUND ? watch->asked_ns : watch->answered_ns;
	return time_ns >= inquiry->began_ns ? watch->refusal : STATUS_OK;
}

static yields enum status inquire(struct inquiry *inquiry)
{
	struct watch *watch = inquiry->watch;
	bool settled;
	enum status status = consult_index(inquiry, &settled);
	if (settled || (status = shared_refusal(inquiry)))
		return status;
	inquiry->asked_ns = clock_steady_ns();
	inquiry->call = link_begin_call(inquiry->lookup->link, false);
	status = inquiry->lookup->kind == KEY_UNKNOWN ? discover(inquiry) : revalidate(inquiry);
	arena_clear(&inquiry->call.arena);
	if (inquiry->asked) {
		watch->refusal = status;
		watch->refusal_changes = inquiry->changes;
		watch->asked_ns = inquiry->asked_ns;
		watch->answered_ns = clock_steady_ns();
	}
	return status;
}

yields enum status lookup_run(struct lookup *lookup)
{
	struct link *link = lookup->link;
	struct inquiry inquiry = {lookup,
	                          watch_get(&link->tier->watches, link_name(link, lookup->key)),
	                          clock_steady_ns()};
	lookup->remote = NULL;
	lookup->first = NULL;
	bool settled;
	enum status status = consult_index(&inquiry, &settled);
	if (!settled) {
		mutex_lock_for(&inquiry.watch->asking, WAIT_BACKING);
		/* Before the index is read again: a fetch that ends in between must show in one. */
		inquiry.joinable = remote_current(inquiry.watch);
		status = inquire(&inquiry);
		mutex_unlock(&inquiry.watch->asking);
		remote_release(inquiry.joinable);
	}
	watch_release(inquiry.watch);
	return status;
}
