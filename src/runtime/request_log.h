/* A line for each request, or for the slow ones, with its time by wait. */
#pragma once

#include "base/log.h"
#include "runtime/account.h"

/* Before the runtime starts. A `slow_ms` of 0 calls none slow. */
void request_log_configure(bool every, uint64_t slow_ms);

/* For an account that is closed. */
bool request_log_wants(const struct account *account);

/* `fields` are the door's own, up to six. Leave out whatever could hold a secret. */
void request_log_write(const struct account *account, const struct log_field *fields, size_t count);
