/* The parts of answers that handlers share. Those that end an answer return S3_OK. */
#pragma once

#include "s3/request.h"

void s3_reply(struct s3_request *request, unsigned status);
void s3_reply_number(struct s3_request *request, struct str name, uint64_t value);
void s3_reply_etag(struct s3_request *request, const struct etag *etag);
void s3_reply_modified(struct s3_request *request, uint64_t modified_ms);
void s3_reply_region(struct s3_request *request);

/* Nothing for CHECKSUM_NONE. */
void s3_reply_checksum(struct s3_request *request, const struct checksum *checksum,
                       uint32_t part_count);
void s3_reply_checksum_type(struct s3_request *request, const struct checksum *checksum);

/* Ends an answer that has no body. */
enum s3_error s3_reply_end(struct s3_request *request);

/* Answers a change with `status` if it succeeded, or else returns its error. */
enum s3_error s3_reply_outcome(struct s3_request *request, enum status outcome, unsigned status);

/* Ends an answer with the request's `answer`, its `entries` and the closing tag of `root`. */
yields enum s3_error s3_reply_end_xml(struct s3_request *request, struct str root);

/* The same as a whole answer with status 200. */
yields enum s3_error s3_reply_xml(struct s3_request *request, struct str root);

/* Replaces whatever answer was begun. If some of that has left, the connection is closed instead.
 */
yields void s3_reply_error(struct s3_request *request, enum s3_error error);
