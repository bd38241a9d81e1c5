#include "control/journal.h"

#include <math.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

enum {
	burst_lines = 20,
	busy_seconds_per_line = 15,
	idle_seconds_per_line = 600,
};

static void tell_of_charge(const struct ruling *ruling)
{
	const char *by = controller_kind_name(ruling->by);
	if (ruling->guard == GUARD_NONE)
		log_info("controller: %s is in charge", by);
	else if (ruling->guard == GUARD_SHADOW)
		log_info("controller: in the shadow mode, the knobs are left alone");
	else
		log_info("controller: %s is in charge, under the guard \"%s\": %s", by,
		         guard_name(ruling->guard), ruling->reason);
}

static void tell_of_moves(struct journal *journal)
{
	struct text moves = {0};
	for (enum lever i = 0; i < lever_count; i++) {
		const char *name = knob_name(lever_knob(i));
		uint32_t value = journal->last.of[i];
		if (value == journal->told.of[i])
			continue;
		text_printf(&moves, "%s%s ", moves.size ? ", " : "", name);
		if (str_ends_with(str_from(name), STR("_bytes")))
			text_printf(&moves, "%s", units_format_size(value).text);
		else
			text_append_u64(&moves, value);
	}
	if (moves.size && journal->untold_ticks > 1)
		text_printf(&moves, " (over %u ticks)", journal->untold_ticks);
	if (moves.size && journal->guard == GUARD_SHADOW)
		log_info("controller: the shadow would set %s", moves.data);
	else if (moves.size)
		log_info("controller: %s sets %s", controller_kind_name(journal->by), moves.data);
	journal->spent_lines += moves.size > 0;
	journal->told = journal->last;
	journal->untold_ticks = 0;
	text_free(&moves);
}

void journal_note(struct journal *journal, const struct decision *decision)
{
	const struct ruling *ruling = &decision->ruling;
	const double *flows = decision->reading.flows;
	bool busy = flows[FLOW_READ_BYTES] + flows[FLOW_WRITTEN_BYTES] > 0;
	double earned =
		flows[FLOW_SECONDS] / (busy ? busy_seconds_per_line : idle_seconds_per_line);
	journal->spent_lines = fmax(fmin(journal->spent_lines, burst_lines) - earned, 0);

	bool is_shadow = ruling->guard == GUARD_SHADOW, was_shadow = journal->guard == GUARD_SHADOW;
	if (journal->untold_ticks && (is_shadow != was_shadow || ruling->by != journal->by))
		tell_of_moves(journal);
	if (ruling->by != journal->by || ruling->guard != journal->guard)
		tell_of_charge(ruling);
	journal->by = ruling->by;
	journal->guard = ruling->guard;
	/* What an operator sets has a line of its own. */
	if (!journal->untold_ticks && !(is_shadow && was_shadow))
		journal->told = journal->last = decision->in_force;

	const struct lever_values *outcome = decision_outcome(decision);
	journal->untold_ticks += memcmp(outcome, &journal->last, sizeof(*outcome)) != 0;
	journal->last = *outcome;
	if (journal->untold_ticks && journal->spent_lines <= burst_lines - 1)
		tell_of_moves(journal);
}
