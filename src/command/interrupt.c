#include "command/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction earlier[COUNT_OF(signals)], earlier_pipe;
static atomic_bool pending;

static void on_signal(int number)
{
	(void)number;
	pending = true;
}

static void catch_with(int flags)
{
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | flags};
	pending = false;
	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		sigaction(signals[i], NULL, &earlier[i]);
		bool under_nohup = signals[i] == SIGHUP && earlier[i].sa_handler == SIG_IGN;
		if (!under_nohup)
			sigaction(signals[i], &action, NULL);
	}
	/* `stoker bench | head` must clean up too. */
	sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &earlier_pipe);
}

void interrupt_catch(void)
{
	catch_with((int)SA_RESETHAND);
}

void interrupt_catch_every(void)
{
	catch_with(0);
}

void interrupt_release(void)
{
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		sigaction(signals[i], &earlier[i], NULL);
	sigaction(SIGPIPE, &earlier_pipe, NULL);
}

bool interrupt_is_pending(void)
{
	return pending;
}
