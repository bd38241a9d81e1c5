/*
 * The XML bodies that list keys or parts, mapped to structs in the arena. An element that is not
 * understood is an error: it might be a condition.
 */
#pragma once

#include "s3/conditions.h"
#include "store/upload.h"

enum {
	s3_delete_keys_max = 1000,
	s3_batch_entries_max = 10000,
	s3_list_document_size_max = 4 * 1024 * 1024,
};

struct s3_delete_entry {
	struct str key, version;
	struct s3_conditions conditions;
};

struct s3_delete_list {
	struct s3_delete_entry *entries;
	size_t count;
	bool quiet;
};

struct s3_batch_entry {
	struct str key;
	struct str range; /* as in a Range header, or STR_NONE */
};

struct s3_batch {
	struct s3_batch_entry *entries;
	size_t count;
};

struct s3_part_list {
	struct part_choice *parts;
	size_t count;
};

yields enum s3_error s3_delete_list_parse(struct str document, struct arena *arena,
                                          struct s3_delete_list *list);
yields enum s3_error s3_batch_parse(struct str document, struct arena *arena,
                                    struct s3_batch *batch);
yields enum s3_error s3_part_list_parse(struct str document, struct arena *arena,
                                        struct s3_part_list *list);

/* CreateBucketConfiguration, which may be empty. */
yields enum s3_error s3_bucket_configuration_parse(struct str document, bool *names_region);
