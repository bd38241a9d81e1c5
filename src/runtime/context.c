/* The fortified longjmp takes a jump to another stack for corruption. */
#undef _FORTIFY_SOURCE

#include "runtime/context.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "runtime/runtime.h"

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define WITH_ASAN 1
#include <sanitizer/asan_interface.h>
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define WITH_TSAN 1
#include <sanitizer/tsan_interface.h>
#endif

enum {
	spare_stacks_max = 64
};

struct context {
	jmp_buf registers;
	void (*entry)(void); /* this and `start` last until the first switch */
	ucontext_t *start;
	char *mapping; /* a guard page, then the stack; NULL for a thread's own */

	const void *stack; /* as the sanitizers want it */
	size_t stack_size;
	void *sanitizer_state;
};

static struct {
	pthread_mutex_t lock;
	char *mappings[spare_stacks_max];
	size_t count;
} spare = {PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct context *leaving, *entering;

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static char *take_stack(void)
{
	pthread_mutex_lock(&spare.lock);
	char *mapping = spare.count ? spare.mappings[--spare.count] : NULL;
	pthread_mutex_unlock(&spare.lock);
	if (mapping)
		return mapping;

	size_t size = page_size() + fiber_stack_size;
	mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
	               MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED)
		return NULL;
	if (mprotect(mapping, page_size(), PROT_NONE)) {
		munmap(mapping, size);
		return NULL;
	}
	return mapping;
}

static void give_stack(char *mapping)
{
#ifdef WITH_ASAN
	ASAN_UNPOISON_MEMORY_REGION(mapping + page_size(), fiber_stack_size);
#endif
	pthread_mutex_lock(&spare.lock);
	bool kept = spare.count < spare_stacks_max;
	if (kept)
		spare.mappings[spare.count++] = mapping;
	pthread_mutex_unlock(&spare.lock);
	if (!kept)
		munmap(mapping, page_size() + fiber_stack_size);
}

static void arrive(void)
{
#ifdef WITH_ASAN
	__sanitizer_finish_switch_fiber(entering->sanitizer_state, &leaving->stack,
	                                &leaving->stack_size);
#endif
}

static void begin(void)
{
	arrive();
	free(entering->start);
	entering->start = NULL;
	void (*entry)(void) = entering->entry;
	entering->entry = NULL;
	entry();
	abort();
}

struct context *context_adopt_thread(void)
{
	struct context *context = must_calloc(1, sizeof(*context));
#ifdef WITH_TSAN
	context->sanitizer_state = __tsan_get_current_fiber();
#endif
	return context;
}

struct context *context_create(void (*entry)(void))
{
	char *mapping = take_stack();
	if (!mapping)
		return NULL;
	struct context *context = must_calloc(1, sizeof(*context));
	context->entry = entry;
	context->mapping = mapping;
	context->stack = mapping + page_size();
	context->stack_size = fiber_stack_size;
#ifdef WITH_TSAN
	context->sanitizer_state = __tsan_create_fiber(0);
#endif
	return context;
}

void context_destroy(struct context *context)
{
	if (context->mapping) {
#ifdef WITH_TSAN
		__tsan_destroy_fiber(context->sanitizer_state);
#endif
		give_stack(context->mapping);
	}
	free(context);
}

/* On the thread that will run it, since the context carries that thread's signal mask. */
static void prepare_start(struct context *context)
{
	context->start = must_calloc(1, sizeof(*context->start));
	getcontext(context->start);
	context->start->uc_stack.ss_sp = context->mapping + page_size();
	context->start->uc_stack.ss_size = fiber_stack_size;
	makecontext(context->start, begin, 0);
}

void context_switch(struct context *from, struct context *to, bool last)
{
	if (to->entry)
		prepare_start(to);
	leaving = from;
	entering = to;
	if (_setjmp(from->registers)) {
		arrive();
		return;
	}
#ifdef WITH_ASAN
	__sanitizer_start_switch_fiber(last ? NULL : &from->sanitizer_state, to->stack,
	                               to->stack_size);
#else
	(void)last;
#endif
#ifdef WITH_TSAN
	__tsan_switch_to_fiber(to->sanitizer_state, 0);
#endif
	if (to->start)
		setcontext(to->start);
	_longjmp(to->registers, 1);
}
