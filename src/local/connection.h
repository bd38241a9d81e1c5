/* What the files of the local door share. Private. */
#pragma once

#include "http/gate.h"
#include "local/local.h"
#include "store/direct.h"

enum {
	first_names_count = 128
};

/* What the trailers of the files last handed out say, by their ids. */
struct first_name {
	uint64_t file_id;
	size_t bucket_size, key_size;
	char bucket[store_bucket_name_size_max], key[store_key_size_max];
};

struct local_door {
	struct gate *gate;
	char *address;
	struct local_token id;
	struct local_service service;
	pthread_mutex_t first_names_lock;
	struct first_name first_names[first_names_count];
};

/* What a connection keeps while it is parked. */
struct session {
	enum {
		SESSION_NEW,
		SESSION_CHALLENGED,
		SESSION_PROVEN,
	} stage;
	struct local_challenge challenge;
	size_t access_key_size;
	char access_key[auth_access_key_size_max];
	struct checksum secret; /* its hash, to notice a new one */
	struct lease_owner leases;
};

struct local_connection {
	struct local_door *door;
	struct peer *peer;
	struct session *session;
	bool closing;

	/* Of one request. The direct read lasts until the client is next heard from. */
	struct arena arena;
	struct local_request request;
	struct local_answer answer;
	struct identity identity;
	struct bucket bucket;
	struct direct direct;
	char input[local_message_size_max + 1];
};

yields bool local_connection_serve(void *door, struct peer *peer);

/* Each of these sets the answer. */
void local_refuse(struct local_connection *connection, const char *reason);
void local_greet(struct local_connection *connection);
void local_check_proof(struct local_connection *connection);
yields void local_serve_object(struct local_connection *connection);

/* Finds the session's key as it is now. Refuses, and closes, if it has gone or has a new secret. */
bool local_identify(struct local_connection *connection);
