#include "runtime/account.h"

#include <stdlib.h>

#include "base/clock.h"
#include "runtime/event.h"
#include "runtime/worker.h"

enum {
	line_count = 64
};

/* What one tenant has used on this thread, in one class, and has not been posted. */
struct line {
	struct tally_tenant tenant;
	bool used;
	struct tally tally;
};

struct books {
	struct list open;
	uint64_t last_id;
	struct line lines[line_count];
};

struct gathering {
	struct message message;
	struct event done;
};

static bool turned_off;

void accounts_turn_off(void)
{
	turned_off = true;
}

bool accounts_are_kept(void)
{
	return !turned_off;
}

struct books *books_create(void)
{
	struct books *books = must_calloc(1, sizeof(*books));
	list_init(&books->open);
	random_bytes(&books->last_id, sizeof(books->last_id));
	return books;
}

static void post(struct line *line)
{
	if (!line->used)
		return;
	tally_post(&line->tenant, &line->tally.usage, &line->tally.latencies);
	*line = (struct line){0};
}

static struct line *line_of(uint32_t number, enum sched_class class)
{
	struct line *line = &this_worker->books->lines[(number * class_count + class) % line_count];
	if (line->tenant.number != number || line->tenant.class != class)
		post(line);
	line->tenant.number = number;
	line->tenant.class = class;
	line->used = true;
	return line;
}

/* Enters what the account has gained since it was last here. */
static struct line *book(const struct account *account)
{
	struct line *line = line_of(account->tenant.number, account->tenant.class);
	if (!line->tenant.name[0])
		line->tenant = account->tenant;
	struct usage *sum = &line->tally.usage;
	for (size_t i = 0; i < usage_count_count; i++)
		sum->counts[i] += account->usage.counts[i] - account->booked.counts[i];
	for (size_t i = 0; i < wait_count; i++)
		sum->spent_ns[i] += account->usage.spent_ns[i] - account->booked.spent_ns[i];
	return line;
}

void account_open(struct account *account)
{
	struct worker *worker = this_worker;
	struct fiber *fiber = worker->running;
	uint64_t began_ns = max_u64(fiber->ready_ns, fiber->account_closed_ns);
	*account = (struct account){mix_u64(++worker->books->last_id), .began_ns = began_ns,
	                            .until_ns = began_ns, .wait = WAIT_THREAD};
	if (turned_off)
		return;
	account_turn(account, WAIT_CPU, worker->slice_started_ns);
	list_append(&worker->books->open, &account->link);
	fiber->account = account;
}

void account_close(struct account *account)
{
	struct fiber *fiber = this_worker->running;
	fiber->account_closed_ns = clock_steady_ns();
	account_turn(account, WAIT_CPU, fiber->account_closed_ns);
	if (turned_off)
		return;
	fiber->account = NULL;
	list_remove(&account->link);
	if (!account->tenant.number)
		return;
	uint64_t *counts = account->usage.counts;
	counts[USAGE_REQUESTS] = 1;
	counts[USAGE_WRITES] = counts[USAGE_RECEIVED_BYTES] > 0;
	counts[USAGE_READS] = counts[USAGE_SENT_BYTES] && !counts[USAGE_WRITES];
	latencies_observe(&book(account)->tally.latencies, account->until_ns - account->began_ns);
}

static struct account *own_account(void)
{
	return this_worker && this_worker->running ? this_worker->running->account : NULL;
}

void account_identify(struct ticket ticket, struct str name)
{
	struct account *account = own_account();
	if (!account || account->tenant.number)
		return;
	account->tenant.number = ticket.tenant;
	account->tenant.class = ticket.class;
	if (name.size)
		memcpy(account->tenant.name, name.data, min_u64(name.size, tally_name_size_max));
}

void account_count(enum usage_count count, uint64_t amount)
{
	struct account *account = own_account();
	if (account)
		account->usage.counts[count] += amount;
}

uint64_t account_id(void)
{
	struct account *account = own_account();
	return account ? account->id : 0;
}

void account_drive(struct ticket ticket, enum usage_count direction, uint64_t bytes,
                   uint64_t duration_ns)
{
	if (turned_off)
		return;
	struct usage apart = {0};
	struct usage *usage =
		this_worker ? &line_of(ticket.tenant, ticket.class)->tally.usage : &apart;
	usage->counts[USAGE_DRIVE_IOS]++;
	usage->counts[USAGE_DRIVE_US] += duration_ns / 1000;
	usage->counts[direction] += bytes;
	if (!this_worker)
		tally_post(&(struct tally_tenant){ticket.tenant, ticket.class}, usage, NULL);
}

/* Between two fibers, so every open account is waiting. */
static void hand_in(struct message *message)
{
	struct books *books = this_worker->books;
	list_for_each (link, &books->open) {
		struct account *account = CONTAINER_OF(link, struct account, link);
		if (!account->tenant.number)
			continue;
		account_turn(account, account->wait, this_worker->slice_started_ns);
		book(account);
		account->booked = account->usage;
	}
	for (size_t i = 0; i < line_count; i++)
		post(&books->lines[i]);
	event_set(&CONTAINER_OF(message, struct gathering, message)->done);
}

yields void accounts_gather(void)
{
	unsigned count = runtime_thread_count();
	struct gathering *gatherings = must_calloc(count + 1, sizeof(*gatherings));
	for (unsigned i = 0; i < count; i++) {
		gatherings[i].message.deliver = hand_in;
		worker_post(runtime_worker(i), &gatherings[i].message);
	}
	for (unsigned i = 0; i < count; i++)
		event_wait_for(&gatherings[i].done, WAIT_THREAD);
	free(gatherings);
}
