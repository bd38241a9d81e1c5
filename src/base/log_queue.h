/*
 * A thread between the log and standard error, so that a reader who has stopped stops no one else.
 * Lines that find the queue full are counted and dropped. Without the thread, callers write.
 */
#pragma once

#include "base/status.h"
#include "base/str.h"

/* Before other threads start. It runs until the process ends. */
bool log_queue_start(struct problem *problem);

/* With `awaited`, the process may end next: it waits for the write, unless that is stuck. */
void log_queue_put(struct str lines, uint64_t count, bool awaited);

/* Gives what is queued a second to be written. */
void log_queue_flush(void);

/* How many lines were dropped since the last call. */
uint64_t log_queue_take_losses(void);
