/* GET /_stoker/backup: one snapshot of the index, as an LMDB data file. */
#include <pthread.h>
#include <unistd.h>

#include "admin/call.h"
#include "runtime/event.h"
#include "runtime/io.h"
#include "runtime/pool.h"
#include "store/backup.h"

enum {
	piece_size = 256 * 1024
};

struct snapshot {
	struct store *store;
	int file;
	uint64_t size;
	enum status status;
	struct event taken;
};

static void *take_snapshot(void *argument)
{
	struct snapshot *snapshot = argument;
	snapshot->status = store_snapshot_index(snapshot->store, &snapshot->file, &snapshot->size);
	event_set(&snapshot->taken);
	return NULL;
}

/* A failed read ends the answer short, which the client sees. */
static yields void send_snapshot(struct http_request *http, const struct snapshot *snapshot)
{
	struct pool *pool = store_pool(snapshot->store);
	struct buffer buffer = pool_take(pool, piece_size, false);
	http_reply(http, 200);
	http_reply_header(http, STR("Content-Type"), STR("application/octet-stream"));
	http_reply_length(http, snapshot->size);
	for (uint64_t sent = 0; sent < snapshot->size;) {
		struct iovec piece = {buffer.data, min_u64(buffer.size, snapshot->size - sent)};
		struct io read = {IO_READ, snapshot->file, .pieces = &piece, .count = 1,
		                  .offset = sent};
		io_start(&read);
		int64_t got = io_wait(&read);
		piece.iov_len = (size_t)got;
		if (got <= 0 || http_send(http, &piece, 1))
			break;
		sent += (uint64_t)got;
	}
	pool_give(pool, &buffer);
}

yields void admin_send_backup(struct admin_call *call)
{
	if (atomic_exchange(&call->admin->backing_up, true)) {
		admin_refuse(call, 409, "BackupUnderWay", "another backup is under way");
		return;
	}
	struct snapshot snapshot = {call->admin->store, .status = STATUS_BUSY};
	pthread_t thread;
	if (!pthread_create(&thread, NULL, take_snapshot, &snapshot)) {
		event_wait(&snapshot.taken);
		pthread_join(thread, NULL);
	}
	if (snapshot.status) {
		admin_fail(call, snapshot.status);
	} else {
		send_snapshot(call->http, &snapshot);
		close(snapshot.file);
	}
	call->admin->backing_up = false;
}
