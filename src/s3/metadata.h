/* The headers that are kept with an object: as pairs, under their lower-case names. */
#pragma once

#include "s3/request.h"

enum {
	s3_user_metadata_size_max = 2 * 1024, /* of names after "x-amz-meta-", and values */
	s3_metadata_size_max = 8 * 1024,      /* of all names and values */
};

/* The headers and tags that the request gives an object, in its arena. */
enum s3_error s3_attributes_from_request(struct s3_request *request, struct attributes *attributes);

/* Adds an object's headers to the answer, or what the query overrides them with. */
void s3_reply_attributes(struct s3_request *request, const struct attributes *attributes);

/* Only those that belong in a 304. */
void s3_reply_cache_attributes(struct s3_request *request, const struct attributes *attributes);

/* x-amz-expiration, if a lifecycle rule will delete the request's object. */
void s3_reply_expiration(struct s3_request *request, const struct object_info *object);
/* The same after a copy or a completion, which do not give the object's tags. */
void s3_reply_expiration_of_key(struct s3_request *request);
