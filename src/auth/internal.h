/* What the files of this folder share: the rows of TABLE_ACCESS_KEYS, and new credentials. */
#pragma once

#include "auth/keys.h"
#include "base/text.h"
#include "index/index.h"
#include "runtime/mutex.h"

enum {
	tenant_root = 1
};

struct auth {
	struct index *index;
	struct identity root;
	struct arena arena;
	struct mutex changing; /* so that terms come into force in the order of their commits */
};

/* The first byte of a row's key. These are stored. */
enum row_kind {
	ROW_COUNTS = 'c', /* the next tenant number and the number of keys */
	ROW_KEY = 'k',    /* by access key: the record */
	ROW_NAME = 'n',   /* by name: the access key */
};

struct row_key {
	char bytes[1 + auth_access_key_size_max];
};

/* STR_NONE if `id` is too long to have a row. The result points into `room`. */
struct str key_row(struct row_key *room, enum row_kind kind, struct str id);

void key_record_encode(struct text *out, const struct tenant_key *key);

/* The strings of `key` point into `record`. False if it is malformed or of an unknown version. */
bool key_record_decode(struct str record, struct arena *arena, struct tenant_key *key);

/* Copies the record into `arena` and decodes it. STATUS_NOT_FOUND, STATUS_DAMAGED. */
enum status key_record_load(struct index_txn *txn, struct str access_key, struct arena *arena,
                            struct tenant_key *key);

/* Hands the key's class, weight and limits to sched/tenant.h. */
void key_enforce(const struct tenant_key *key);

struct credentials credentials_generate(struct arena *arena);
