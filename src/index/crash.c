#include <signal.h>
#include <unistd.h>

#include "index/internal.h"

static const int fatal_signals[] = {SIGBUS, SIGSEGV, SIGABRT};
static struct sigaction earlier_actions[COUNT_OF(fatal_signals)];

_Thread_local unsigned index_in_use;

static void explain(int number)
{
	static const char words[] = "stoker: a fault while using the index, which may be damaged: "
				    "run `stoker check`\n";
	if (index_in_use && write(STDERR_FILENO, words, sizeof(words) - 1) < 0)
		index_in_use = 0;
	for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
		sigaction(fatal_signals[i], &earlier_actions[i], NULL);
	raise(number);
}

static void install(void)
{
	for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
		sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = explain},
		          &earlier_actions[i]);
}

void index_explain_crashes(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, install);
}
