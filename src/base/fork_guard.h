/*
 * Lets a fork wait until no thread is within OpenSSL or libcurl. They do not prepare for one, so
 * the child would wait for ever for a lock that another thread held. Only libstoker uses the
 * handlers. A thread that has entered does not enter again, and leaves before it waits for long.
 */
#pragma once

void fork_guard_enter(void);
void fork_guard_leave(void);

/* For pthread_atfork. */
void fork_guard_close(void);
void fork_guard_open_in_parent(void);
void fork_guard_open_in_child(void);
