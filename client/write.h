/* Stores pieces of memory as one object: by one PUT, or in parts that go side by side. */
#pragma once

#include "client.h"
#include "s3client/objects.h"
#include "tally.h"

enum {
	write_headers_max = 2
};

struct write_request {
	struct s3client_name name;
	const struct stoker_piece *pieces;
	size_t count;
	uint32_t flags;
	const struct sigv4_field *headers; /* the object's own */
	size_t header_count;
};

bool write_object(struct stoker_client *client, const struct write_request *request,
                  struct tally *tally, struct failure *failure);
