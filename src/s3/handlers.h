/*
 * One handler per S3 call. When it runs, the signature and the grant on what the address names have
 * been checked, and the request's bucket has been found. It answers, or returns the error to answer
 * with.
 */
#pragma once

#include "s3/reply.h"

typedef yields enum s3_error s3_handler(struct s3_request *request);

/* buckets.c */
s3_handler s3_list_buckets, s3_create_bucket, s3_head_bucket, s3_delete_bucket;
s3_handler s3_get_location, s3_get_versioning, s3_get_acl, s3_put_acl;
s3_handler s3_put_lifecycle, s3_get_lifecycle, s3_delete_lifecycle;

/* list.c */
s3_handler s3_list_objects, s3_list_objects_v2, s3_list_versions, s3_list_uploads;

/* get.c */
s3_handler s3_get_object, s3_head_object, s3_get_attributes;

/* batch.c */
s3_handler s3_read_batch;

/* put.c */
s3_handler s3_put_object, s3_upload_part;

/* copy.c */
s3_handler s3_copy_object, s3_copy_part, s3_rename_object;

/* delete.c */
s3_handler s3_delete_object, s3_delete_objects;

/* multipart.c */
s3_handler s3_create_upload, s3_complete_upload, s3_abort_upload, s3_list_parts;

/* tagging.c */
s3_handler s3_put_tagging, s3_get_tagging, s3_delete_tagging;
