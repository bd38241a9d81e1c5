/* A worker's connection to the server's local door. It is made, and made again, as needed. */
#pragma once

#include "client.h"

struct door_reply {
	struct local_answer answer; /* points into this */
	int file;                   /* the caller's to close, or -1 */
	struct reason obstacle;
	char bytes[local_message_size_max];
};

/*
 * False only if the server is away, silent or does not know the key, so that S3 would be no better.
 * A door that cannot be used answers LOCAL_REFUSED.
 */
bool door_ask(struct worker *worker, const struct local_request *request, struct door_reply *reply,
              struct failure *failure);

/* Sends a request that has no answer, if that connection is still there. Any thread may. */
void door_tell(struct worker *worker, uint64_t serial, const struct local_request *request);
