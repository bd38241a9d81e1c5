/*
 * An open object. Where it can, it holds a lease: the server then keeps that version readable, at
 * the door and over S3, for as long as the connection lasts on which the lease was given.
 */
#pragma once

#include "client.h"
#include "s3client/objects.h"

struct lease {
	uint64_t id; /* 0 for none */
	struct worker *worker;
	uint64_t door_serial;
	struct reason obstacle; /* why there is none */
};

struct stoker_object {
	struct stoker_client *client;
	char *url;
	struct s3client_name name;
	uint32_t flags;
	uint64_t size;
	struct s3client_etag etag;
	struct lease lease; /* under client_lock */
};

/* The lease to read by. One that a fork or a broken connection has lost is renewed first. */
bool object_lease(struct stoker_object *object, struct lease *lease, struct failure *failure);

/* The server does not know this lease, so the next call asks for another. */
void object_doubt_lease(struct stoker_object *object, uint64_t id);
