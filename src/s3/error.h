/* Every error that the door can answer with. Several may share a code and differ in their text. */
#pragma once

#include "base/status.h"

/* X(constant, HTTP status, code, text) */
/* clang-format off */
#define S3_ERRORS(X) \
	X(ACCESS_DENIED, 403, "AccessDenied", "Access Denied") \
	X(UNSIGNED, 403, "AccessDenied", "Requests must be signed with AWS Signature Version 4") \
	X(UNSIGNED_HEADER, 403, "AccessDenied", "A header of the request is not signed") \
	X(NO_DATE, 403, "AccessDenied", "A valid x-amz-date or Date header is required") \
	X(EXPIRED, 403, "AccessDenied", "Request has expired") \
	X(NOT_YET_VALID, 403, "AccessDenied", "Request is not valid yet") \
	X(BAD_EXPIRY, 403, "AccessDenied", "X-Amz-Expires must be from 1 to 604800 seconds") \
	X(TIME_SKEWED, 403, "RequestTimeTooSkewed", \
	  "The request's time is more than 15 minutes from the server's") \
	X(UNKNOWN_ACCESS_KEY, 403, "InvalidAccessKeyId", "The access key does not exist") \
	X(WRONG_SIGNATURE, 403, "SignatureDoesNotMatch", \
	  "The signature does not match the request. Check the secret key") \
	X(WRONG_CHUNK_SIGNATURE, 403, "SignatureDoesNotMatch", \
	  "The signature of a chunk or of the trailer does not match it") \
	X(OLD_SIGNATURE, 400, "InvalidRequest", \
	  "The authorization mechanism you have provided is not supported. " \
	  "Please use AWS4-HMAC-SHA256. In boto3, that is Config(signature_version='s3v4')") \
	X(OLD_BAD_PRESIGNED, 403, "AccessDenied", \
	  "A version 2 address needs AWSAccessKeyId, Signature and Expires in seconds since 1970") \
	X(OLD_BAD_EXPIRY, 403, "AccessDenied", "Expires may be at most 7 days from now") \
	X(OLD_NOT_OBJECT, 400, "InvalidRequest", \
	  "A version 2 address is accepted only for a call on an object. " \
	  "Please use AWS4-HMAC-SHA256. In boto3, that is Config(signature_version='s3v4')") \
	X(OLD_UNSIGNED, 400, "InvalidRequest", \
	  "Only AWS4-HMAC-SHA256, in boto3 Config(signature_version='s3v4'), is accepted for an " \
	  "address with this parameter") \
	X(OLD_COPY_DIFFERS, 403, "SignatureDoesNotMatch", \
	  "A header differs from its copy in the presigned address") \
	X(TWO_SIGNATURES, 400, "InvalidArgument", "Sign in the header or in the query, not in both") \
	X(BAD_AUTHORIZATION, 400, "AuthorizationHeaderMalformed", \
	  "The Authorization header needs Credential=KEY/DATE/REGION/s3/aws4_request with the " \
	  "request's date, SignedHeaders and Signature") \
	X(BAD_PRESIGNED, 400, "AuthorizationQueryParametersError", \
	  "A presigned address needs X-Amz-Algorithm=AWS4-HMAC-SHA256, X-Amz-Date, " \
	  "X-Amz-Credential=KEY/DATE/REGION/s3/aws4_request with that date, X-Amz-Expires, " \
	  "X-Amz-SignedHeaders and X-Amz-Signature") \
	X(BAD_URI, 400, "InvalidURI", "Couldn't parse the specified URI") \
	X(BAD_KEY, 400, "InvalidURI", "A key must be UTF-8, not empty, and hold no zero byte") \
	X(KEY_TOO_LONG, 400, "KeyTooLongError", "A key may have at most 1024 bytes") \
	X(BAD_BUCKET_NAME, 400, "InvalidBucketName", \
	  "A bucket's name has 3 to 63 lower-case letters, digits, dots and hyphens, has a letter " \
	  "or digit at each end and beside each dot, and is not an IP address") \
	X(BAD_ARGUMENT, 400, "InvalidArgument", "A header or parameter has an invalid value") \
	X(TOO_MANY_PARAMETERS, 400, "InvalidArgument", "The query has too many parameters") \
	X(REPEATED_PARAMETER, 400, "InvalidArgument", "A parameter is given with two values") \
	X(BAD_VERSION, 400, "InvalidArgument", "Buckets are unversioned: the only version is null") \
	X(NO_BUCKET, 404, "NoSuchBucket", "The specified bucket does not exist") \
	X(NO_KEY, 404, "NoSuchKey", "The specified key does not exist") \
	X(NO_UPLOAD, 404, "NoSuchUpload", \
	  "The upload does not exist. It may have been aborted or completed") \
	X(NO_LIFECYCLE, 404, "NoSuchLifecycleConfiguration", "The bucket has no lifecycle rules") \
	X(BUCKET_EXISTS, 409, "BucketAlreadyOwnedByYou", "The bucket exists already") \
	X(BUCKET_NOT_EMPTY, 409, "BucketNotEmpty", "The bucket still holds objects") \
	X(TOO_MANY_BUCKETS, 400, "TooManyBuckets", "The store has as many buckets as it can hold") \
	X(PRECONDITION_FAILED, 412, "PreconditionFailed", \
	  "At least one of the pre-conditions you specified did not hold") \
	X(SOURCE_CHANGED, 409, "ConditionalRequestConflict", \
	  "The source was replaced while it was being read. Try again") \
	X(TOKEN_REUSED, 400, "IdempotencyParameterMismatch", \
	  "The client token was used for a request with other parameters") \
	X(BAD_RANGE, 416, "InvalidRange", "The requested range is not satisfiable") \
	X(BAD_COPY_RANGE, 400, "InvalidRange", "The range to copy does not lie within the source") \
	X(SCATTERED_RANGE, 400, "InvalidRequest", \
	  "The range is stored in too many pieces for one part. Copy it as smaller parts") \
	X(RANGE_WITH_PART, 400, "InvalidRequest", "Ask for a Range or a partNumber, not for both") \
	X(COPY_ONTO_ITSELF, 400, "InvalidRequest", \
	  "A copy of an object onto itself must replace its metadata, tags or checksum") \
	X(NO_LENGTH, 411, "MissingContentLength", "The Content-Length header is required") \
	X(TOO_LARGE, 400, "EntityTooLarge", "The upload is larger than is allowed") \
	X(DOCUMENT_TOO_LARGE, 400, "MaxMessageLengthExceeded", "The request's body is too large") \
	X(METADATA_TOO_LARGE, 400, "MetadataTooLarge", \
	  "User metadata may have 2 KiB, and all of an object's headers 8 KiB") \
	X(INCOMPLETE_BODY, 400, "IncompleteBody", "The body is shorter than the request declared") \
	X(EXCESS_BODY, 400, "IncompleteBody", "The body is longer than the request declared") \
	X(BAD_FRAMING, 400, "IncompleteBody", "The chunk framing of the body is malformed") \
	X(BAD_TRAILER, 400, "MalformedTrailerError", \
	  "The trailer is malformed, or is not the one that x-amz-trailer announced") \
	X(TIMED_OUT, 400, "RequestTimeout", "The body did not arrive in time") \
	X(NO_PAYLOAD_HASH, 400, "InvalidRequest", \
	  "A request with a body needs x-amz-content-sha256: its SHA-256, or UNSIGNED-PAYLOAD") \
	X(WRONG_PAYLOAD_HASH, 400, "XAmzContentSHA256Mismatch", \
	  "The body does not match x-amz-content-sha256") \
	X(BAD_MD5, 400, "InvalidDigest", "Content-MD5 must be 16 bytes in base64") \
	X(WRONG_MD5, 400, "BadDigest", "The body does not match Content-MD5") \
	X(BAD_CHECKSUM, 400, "BadDigest", "A checksum is not base64 of the right length") \
	X(WRONG_CHECKSUM, 400, "BadDigest", "The data does not match its checksum") \
	X(TWO_CHECKSUMS, 400, "InvalidRequest", "A request may carry only one x-amz-checksum-*") \
	X(NO_CHECKSUM, 400, "InvalidRequest", \
	  "x-amz-sdk-checksum-algorithm needs a checksum, as a header or a trailer") \
	X(BAD_CHECKSUM_TYPE, 400, "InvalidRequest", \
	  "x-amz-checksum-type needs an algorithm that has it: FULL_OBJECT is for the CRCs, and " \
	  "COMPOSITE for all but CRC64NVME") \
	X(OTHER_CHECKSUM, 400, "InvalidRequest", \
	  "The checksum's algorithm differs from that of the upload or of its parts") \
	X(OTHER_CHECKSUM_TYPE, 400, "BadDigest", "x-amz-checksum-type differs from the upload's") \
	X(WRONG_OBJECT_SIZE, 400, "InvalidRequest", "The parts do not add up to x-amz-mp-object-size") \
	X(BAD_PART_NUMBER, 400, "InvalidArgument", "A part number must be from 1 to 10000") \
	X(NO_PART, 400, "InvalidPart", "The object has no part with this number") \
	X(INVALID_PART, 400, "InvalidPart", \
	  "A listed part was not uploaded, or has another ETag or checksum") \
	X(PART_ORDER, 400, "InvalidPartOrder", "Parts must be listed once each, in ascending order") \
	X(PART_TOO_SMALL, 400, "EntityTooSmall", "Every part but the last must have at least 5 MiB") \
	X(BAD_XML, 400, "MalformedXML", "The XML is not well-formed or does not fit the schema") \
	X(XML_DOCTYPE, 400, "MalformedXML", "XML with a DOCTYPE is not accepted") \
	X(XML_LIMIT, 400, "MalformedXML", "The XML is too deep, or has too long a name or value") \
	X(XML_ENTRIES, 400, "MalformedXML", \
	  "A request may list 1 to 1000 keys or rules, or 1 to 10000 parts or entries of a batch") \
	X(BAD_TAG, 400, "InvalidTag", \
	  "There may be 10 tags, with distinct keys of 1 to 128 characters and values of up to 256") \
	X(BAD_RULE_ID, 400, "InvalidArgument", "Rules need distinct IDs of at most 255 bytes") \
	X(BAD_RULE_TIME, 400, "InvalidArgument", \
	  "Days must be a positive integer, and a Date must be a midnight in UTC") \
	X(BAD_RULE_SIZES, 400, "InvalidArgument", "No object's size can pass the rule's filter") \
	X(RULE_WITHOUT_ACTION, 400, "InvalidRequest", "A rule needs at least one action") \
	X(RULE_FILTERS_UPLOADS, 400, "InvalidRequest", \
	  "A rule that aborts uploads cannot filter by tag or size") \
	X(UNSUPPORTED_CALL, 501, "NotImplemented", "This call is not implemented") \
	X(UNSUPPORTED_FEATURE, 501, "NotImplemented", "This feature is not implemented") \
	X(NO_SPACE, 507, "InsufficientStorage", "The drives are full") \
	X(OVER_LIMIT, 503, "SlowDown", "The key is over its limit of requests, bytes or connections") \
	X(BUSY, 503, "SlowDown", "The server is short of memory or descriptors. Try again") \
	X(BACKING_UNAVAILABLE, 503, "ServiceUnavailable", \
	  "The bucket's backing store is unavailable. Try again") \
	X(BACKING_REFUSED, 502, "BadGateway", \
	  "The bucket's backing store refused the request. The server's log says why") \
	X(BACKING_CHANGED, 503, "ServiceUnavailable", \
	  "The object keeps changing in the backing store. Try again") \
	X(UNBACKABLE_KEY, 400, "InvalidArgument", "The bucket's backing store cannot hold this key") \
	X(READ_ONLY, 403, "AccessDenied", "The bucket is read-only") \
	X(OVER_QUOTA, 403, "QuotaExceeded", "The bucket would exceed its quota") \
	X(STALE, 409, "CheckpointIncomplete", "This file is of an earlier save than the marker in its folder; `stoker checkpoint latest` names a whole checkpoint") \
	X(LOOP, 508, "LoopDetected", "A server cannot be its own backing store") \
	X(DAMAGED, 500, "InternalError", "Stored bytes fail their checksum") \
	X(IO_ERROR, 500, "InternalError", "A drive reported an error") \
	X(INTERNAL, 500, "InternalError", "The store refused the request unexpectedly")
/* clang-format on */

#define X(constant, status, code, text) S3_##constant,
enum s3_error {
	S3_OK = 0,
	S3_ERRORS(X)
};
#undef X

struct s3_error_info {
	unsigned status;
	const char *code, *text;
};

const struct s3_error_info *s3_error_info(enum s3_error error);
enum s3_error s3_error_from(enum status status);
