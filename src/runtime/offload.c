/* Threads that make blocking calls on behalf of fibers. */
#include "runtime/worker.h"

enum {
	threads_max = 64,
	thread_stack_size = 256 * 1024
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t work;
	struct list queue;
	size_t queued, idle, count;
	bool stopping;
	cpu_set_t cores;
	pthread_t threads[threads_max];
} offload = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static void report(struct message *message)
{
	struct io *io = CONTAINER_OF(message, struct io, message);
	io_finish(io, io->result);
}

static void *offload_main(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "stoker-offload");
	pthread_mutex_lock(&offload.lock);
	while (!offload.stopping) {
		struct list *link = list_pop(&offload.queue);
		if (!link) {
			offload.idle++;
			pthread_cond_wait(&offload.work, &offload.lock);
			offload.idle--;
			continue;
		}
		offload.queued--;
		pthread_mutex_unlock(&offload.lock);
		struct io *io = CONTAINER_OF(link, struct io, link);
		io->result = io_execute(io);
		io->message.deliver = report;
		worker_post(io->worker, &io->message);
		pthread_mutex_lock(&offload.lock);
	}
	pthread_mutex_unlock(&offload.lock);
	return NULL;
}

static void add_thread(void)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, thread_stack_size);
	/* It would inherit the one core of the pinned thread that starts it. */
	pthread_attr_setaffinity_np(&attributes, sizeof(offload.cores), &offload.cores);
	if (!pthread_create(&offload.threads[offload.count], &attributes, offload_main, NULL) ||
	    !pthread_create(&offload.threads[offload.count], NULL, offload_main, NULL))
		offload.count++;
	pthread_attr_destroy(&attributes);
}

void offload_start(const cpu_set_t *cores)
{
	list_init(&offload.queue);
	offload.cores = *cores;
	offload.stopping = false;
}

void offload_submit(struct io *io)
{
	pthread_mutex_lock(&offload.lock);
	if (offload.queued >= offload.idle && offload.count < threads_max)
		add_thread();
	bool staffed = offload.count > 0;
	if (staffed) {
		list_append(&offload.queue, &io->link);
		offload.queued++;
	}
	pthread_mutex_unlock(&offload.lock);
	if (staffed)
		pthread_cond_signal(&offload.work);
	else
		io_finish(io, io_execute(io));
}

void offload_stop(void)
{
	pthread_mutex_lock(&offload.lock);
	offload.stopping = true;
	pthread_mutex_unlock(&offload.lock);
	pthread_cond_broadcast(&offload.work);
	while (offload.count)
		pthread_join(offload.threads[--offload.count], NULL);
}
