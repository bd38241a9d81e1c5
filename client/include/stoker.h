/*
 * libstoker: reads and writes objects, from and to host or GPU memory. docs/library.md is its
 * manual.
 *
 * - Objects are named by address: "s3://BUCKET/KEY", in UTF-8, with nothing percent-encoded.
 * - A call that can fail returns a `stoker_code`, and `stoker_error` then has the words.
 * - Any thread may make any call on a client or an object, at the same time as others, except that
 *   closing is the last call. A listing serves one thread at a time.
 * - After fork(), the child may go on using its clients, objects and listings, with host memory.
 * - A call returns when all its bytes have moved, and touches the caller's memory no more, also
 *   when it fails. What a failed read leaves there is undefined. GPU work that uses the memory must
 *   have ended before the call.
 * - A struct that begins with `struct_size` may grow: zero it, and set that to its sizeof.
 * - The library prints nothing and handles no signal. Lacking memory for data is STOKER_NO_MEMORY;
 *   lacking it for the library's own small records aborts the process.
 */
#ifndef STOKER_H
#define STOKER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add codes. */
enum stoker_code {
	STOKER_OK = 0,
	STOKER_FAILED = 1,       /* for a cause that has no code of its own */
	STOKER_INVALID = 2,      /* an argument or a setting */
	STOKER_NOT_FOUND = 3,    /* no such object, bucket or checkpoint */
	STOKER_DENIED = 4,       /* the key is unknown or lacks the grant */
	STOKER_CHANGED = 5,      /* the version that was opened is gone */
	STOKER_EXISTS = 6,       /* with STOKER_IF_ABSENT */
	STOKER_OUT_OF_RANGE = 7, /* past the object's end */
	STOKER_TOO_SMALL = 8,    /* the caller's buffer */
	STOKER_DAMAGED = 9,      /* bytes fail their checksum, or are not what they claim to be */
	STOKER_UNAVAILABLE = 10, /* the server is away, silent or busy */
	STOKER_NO_SPACE = 11,    /* on the server, or in the bucket's quota */
	STOKER_NO_MEMORY = 12,
	STOKER_DEVICE = 13,      /* CUDA or cuFile is missing, or has failed */
	STOKER_UNSUPPORTED = 14, /* the server lacks this call */
};

/* One line on why this thread's last failed call failed. Valid until the thread's next call. */
const char *stoker_error(void);

/* Such as "0.1.0". */
const char *stoker_version(void);

/* Frees what a call below says is the caller's. */
void stoker_free(void *memory);

/* A call refuses the flags that it does not list. */
enum stoker_flag {
	STOKER_NO_LOCAL = 1 << 0,        /* use S3 even on the server's own host */
	STOKER_NO_VERIFY = 1 << 1,       /* do not check the checksums of bytes read locally */
	STOKER_IF_ABSENT = 1 << 2,       /* never replace an object */
	STOKER_COMPRESS_ON_BUS = 1 << 3, /* device memory crosses the bus compressed */
	STOKER_RECURSIVE = 1 << 4,       /* list every key, and no folders */
};

/* The `place` of memory: the host's, or that of the CUDA device with this ordinal. */
#define STOKER_HOST 0
#define STOKER_CUDA(ordinal) (1 + (ordinal))

/* What bytes hold, where that helps to compress them. */
enum stoker_type {
	STOKER_BYTES = 0,
	STOKER_BF16 = 1,
	STOKER_FP16 = 2,
	STOKER_FP32 = 3,
	STOKER_FP8_E4M3 = 4,
	STOKER_FP8_E5M2 = 5,
};

/* Clients */

struct stoker_client;

/* What is NULL or 0 is found as the AWS tools find it, or has its default. */
struct stoker_options {
	uint32_t struct_size;
	uint32_t flags; /* STOKER_NO_LOCAL and STOKER_NO_VERIFY, for all its calls */
	const char *endpoint, *region, *profile, *ca_bundle;
	const char *access_key, *secret_key, *session_token;
	const char *local_socket; /* where a container sees it; by default the server says */
	uint32_t threads;         /* transfers at once, over all calls: 16, at most 256 */
	uint32_t timeout_ms;      /* of the server's silence: 120,000 */
};

/* `options` may be NULL. The first call that needs a connection makes it. */
int stoker_connect(const struct stoker_options *options, struct stoker_client **connected);
/* The client lasts until its last object or listing is closed. Closing NULL does nothing. */
void stoker_disconnect(struct stoker_client *client);

/* Reports */

enum stoker_path {
	STOKER_PATH_LOCAL = 1 << 0,  /* from the server's files */
	STOKER_PATH_S3 = 1 << 1,     /* over HTTP */
	STOKER_PATH_CUFILE = 1 << 2, /* to or from the device by cuFile */
	STOKER_PATH_PINNED = 1 << 3, /* to or from the device through pinned host memory */
};

/* What one call did. Wherever a call takes one, it may be NULL. */
struct stoker_report {
	uint32_t struct_size;
	uint32_t paths;        /* each `stoker_path` that some bytes took */
	uint64_t bytes_asked;  /* of the caller's memory */
	uint64_t bytes_local;  /* read from files, with the rest of their blocks */
	uint64_t bytes_s3;     /* received or sent, with the gaps between ranges that were joined */
	uint64_t bytes_copied; /* of those asked: read locally, but by way of another buffer */
	char reason[256];      /* why bytes took a slower path, or empty */
};

/* Reading */

struct stoker_object;

/*
 * All reads of an object see the version that was opened. Flags: STOKER_NO_LOCAL, STOKER_NO_VERIFY.
 * Over the local socket that version stays readable until it is closed or the connection breaks.
 * Otherwise, a read of one that was replaced or deleted gives STOKER_CHANGED.
 */
int stoker_open(struct stoker_client *client, const char *url, uint32_t flags,
                struct stoker_object **opened);
void stoker_close(struct stoker_object *object);

uint64_t stoker_size(const struct stoker_object *object);
const char *stoker_etag(const struct stoker_object *object); /* with its quotes */

#define STOKER_ALIGNMENT 4096

/*
 * A local read from `offset` needs no copy if its memory's address, modulo STOKER_ALIGNMENT, is
 * this. Any other address works too.
 */
uint32_t stoker_alignment(struct stoker_object *object, uint64_t offset);

struct stoker_range {
	uint64_t offset, size;
	void *memory;
	uint32_t place;
	uint32_t reserved; /* 0 */
};

/* Reads all of every range, or fails. They may be in any order, and may overlap in the object. */
int stoker_read_ranges(struct stoker_object *object, const struct stoker_range *ranges,
                       size_t count, struct stoker_report *report);
int stoker_read(struct stoker_object *object, uint64_t offset, uint64_t size, void *memory,
                uint32_t place, struct stoker_report *report);

struct stoker_item {
	const char *url;
	void *memory; /* of the host. If NULL, it is allocated, and the caller's to stoker_free */
	uint64_t capacity; /* set if the memory is allocated */
	uint64_t size;     /* set to the object's, also with STOKER_TOO_SMALL */
	int32_t code;      /* set */
	uint32_t reserved;
};

/* Reads many whole objects in few requests. Returns the code of the first item that failed. */
int stoker_read_objects(struct stoker_client *client, struct stoker_item *items, size_t count,
                        struct stoker_report *report);

/*
 * Has the server fetch these objects from their backing store, in this order, and returns when it
 * has. Where there is nothing to fetch, or the server is not Stoker, it succeeds.
 */
int stoker_prefetch(struct stoker_client *client, const char *const *urls, size_t count);

/* Writing */

struct stoker_piece {
	const void *memory;
	uint64_t size;
	uint32_t place;
	uint32_t type; /* a `stoker_type`, for STOKER_COMPRESS_ON_BUS */
};

/*
 * Stores the pieces, one after another, as one object: all of it or nothing.
 * Flags: STOKER_IF_ABSENT, STOKER_COMPRESS_ON_BUS (which does not change what is stored).
 */
int stoker_write(struct stoker_client *client, const char *url, const struct stoker_piece *pieces,
                 size_t count, uint32_t flags, struct stoker_report *report);

/* Deleting what does not exist succeeds. */
int stoker_delete(struct stoker_client *client, const char *url);
int stoker_copy(struct stoker_client *client, const char *from_url, const char *to_url);

/* Tensors that the client compresses, stored as the container of docs/codec.md */

struct stoker_tensor {
	uint32_t struct_size;
	uint32_t place;
	void *memory;
	uint64_t size;
	uint32_t type;   /* a `stoker_type` */
	char label[252]; /* the caller's own, such as a shape: printable ASCII, ending in a zero */
};

/* Flags: STOKER_IF_ABSENT. */
int stoker_put_tensor(struct stoker_client *client, const char *url,
                      const struct stoker_tensor *tensor, uint32_t flags,
                      struct stoker_report *report);

/*
 * Fills the `size` bytes of room at `memory`. Sets `size`, `type` and `label` to the stored
 * tensor's, also with STOKER_TOO_SMALL: so a `size` of 0 asks what is there. Flags: none.
 */
int stoker_get_tensor(struct stoker_client *client, const char *url, struct stoker_tensor *tensor,
                      uint32_t flags, struct stoker_report *report);

/* Finding */

struct stoker_listing;

/* The library's, until the listing's next call. It may grow at its end. */
struct stoker_entry {
	const char *url;
	const char *etag; /* NULL for a folder, whose address ends in a slash */
	uint64_t size, modified_ms;
};

/* What begins with "s3://BUCKET[/PREFIX]", in byte order. Flags: STOKER_RECURSIVE. */
int stoker_list(struct stoker_client *client, const char *url, uint32_t flags,
                struct stoker_listing **opened);
/* Sets `entry` to NULL at the end. */
int stoker_list_next(struct stoker_listing *listing, const struct stoker_entry **entry);
void stoker_list_close(struct stoker_listing *listing);

/* The address of the newest complete checkpoint under `url`: the caller's to stoker_free. */
int stoker_latest_checkpoint(struct stoker_client *client, const char *url, char **found_url);

#ifdef __cplusplus
}
#endif

#endif
