/* A back end: the functions of backing.h, for one kind of store. */
#pragma once

#include "backing/backing.h"

/* The first member of each back end's own struct. */
struct backing {
	const struct backing_kind *kind;
};

struct backing_kind {
	const char *scheme; /* "s3://" */
	bool has_folders;
	struct backing *(*open)(const struct backing_config *config, struct problem *problem);
	void (*close)(struct backing *backing);
	const char *(*check_key)(const struct backing *backing, struct str key);
	enum status (*probe)(struct backing *backing, struct backing_call *call, bool writable,
	                     struct backing_traits *traits);
	enum status (*ping)(struct backing *backing, struct backing_call *call);
	/* These get only keys that have passed check_key. */
	enum status (*head)(struct backing *backing, struct backing_call *call, struct str key,
	                    struct backing_object *object);
	enum status (*get)(struct backing *backing, struct backing_call *call, struct str key,
	                   struct backing_range range, const struct backing_sink *sink);
	/* Adds to COUNTER_DRAINED_BYTES as the bytes leave. */
	enum status (*put)(struct backing *backing, struct backing_call *call, struct str key,
	                   struct backing_object *object, const struct backing_source *source,
	                   struct backing_condition condition);
	enum status (*abandon)(struct backing *backing, struct backing_call *call, struct str key,
	                       struct str token);
	enum status (*remove)(struct backing *backing, struct backing_call *call, struct str key,
	                      struct backing_condition condition);
	enum status (*list)(struct backing *backing, struct backing_call *call,
	                    const struct backing_listing *listing, struct backing_page *page);
};

extern const struct backing_kind backing_kind_s3, backing_kind_folder;
