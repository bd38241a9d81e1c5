#include "control/journal.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "unit.h"

struct heard {
	unsigned lines;
	char last[256];
};

/* The controller raises the readahead at every tick. */
static struct heard fidget(struct journal *journal, struct decision *decision, unsigned ticks)
{
	int file = memfd_create("log", 0), standard = dup(STDERR_FILENO);
	assert_true(file >= 0 && standard >= 0);
	dup2(file, STDERR_FILENO);
	decision->reading.flows[FLOW_SECONDS] = control_tick_ms / 1e3;
	while (ticks--) {
		decision->wanted.of[LEVER_READAHEAD_BYTES] += MIB;
		if (decision->ruling.guard != GUARD_SHADOW)
			decision->next = decision->wanted;
		journal_note(journal, decision);
		decision->in_force = decision->next;
	}
	dup2(standard, STDERR_FILENO);
	close(standard);

	struct heard heard = {0};
	FILE *log = fdopen(file, "r");
	rewind(log);
	while (fgets(heard.last, sizeof(heard.last), log))
		heard.lines++;
	fclose(log);
	return heard;
}

static void moves_get_few_lines_on_an_idle_server_and_none_is_lost(void **state)
{
	(void)state;
	struct journal journal = {0};
	struct decision decision = {.ruling.by = CONTROLLER_PPO};
	struct heard heard = fidget(&journal, &decision, 1);
	assert_int_equal(heard.lines, 2);
	assert_non_null(strstr(heard.last, "ppo sets readahead_bytes 1 MiB\n"));
	assert_int_equal(fidget(&journal, &decision, 199).lines, 19);

	decision.reading.flows[FLOW_READ_BYTES] = 1;
	heard = fidget(&journal, &decision, 56);
	assert_non_null(strstr(heard.last, "ppo sets readahead_bytes 256 MiB (over 236 ticks)\n"));
	assert_int_equal(fidget(&journal, &decision, 600).lines, 10);

	decision.ruling = (struct ruling){.by = CONTROLLER_HEURISTIC, GUARD_WORSE, "it is so"};
	heard = fidget(&journal, &decision, 1);
	assert_non_null(
		strstr(heard.last, "heuristic is in charge, under the guard \"worse\": it is"));
}

static void a_shadow_says_what_it_would_do(void **state)
{
	(void)state;
	struct decision decision = {.ruling.guard = GUARD_SHADOW};
	struct heard heard = fidget(&(struct journal){0}, &decision, 3);
	assert_int_equal(heard.lines, 4);
	assert_non_null(strstr(heard.last, "the shadow would set readahead_bytes 3 MiB\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(moves_get_few_lines_on_an_idle_server_and_none_is_lost),
		cmocka_unit_test(a_shadow_says_what_it_would_do),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
