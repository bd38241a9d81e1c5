/* What the endpoint is, and the calls under /_stoker/ that only Stoker has. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "codec/local_message.h"
#include "failure.h"

#define SERVER_ELSEWHERE "the server is on another host or in another container"

struct worker;

struct reason {
	char text[256];
};

struct server {
	uint64_t until_ms; /* when to ask again, on the steady clock */
	bool is_stoker;
	struct reason obstacle; /* to using its local door, or empty */
	struct local_token id;
	char socket[PATH_MAX];
};

/* What the client knows, or with `anew` what the server says now. False if it does not answer,
 * or does not know the key. */
bool server_learn(struct worker *worker, bool anew, struct server *server, struct failure *failure);

/* The door is not tried again for a while. */
void server_note_obstacle(struct worker *worker, const struct reason *obstacle);

/* POSTs `body`, whose reference it takes, to /_stoker/CALL/BUCKET. The answer, or NULL. */
json_t *server_call(struct worker *worker, const char *call, struct str bucket, json_t *body,
                    struct failure *failure);
