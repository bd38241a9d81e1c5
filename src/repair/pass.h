/* What the files of an audit share while it runs. */
#pragma once

#include "repair/audit.h"
#include "repair/data.h"

struct pass {
	struct audit *audit;
	struct site *site;
	struct tree *tree;
	struct data_reader reader;
	struct text bytes;
	bool sound;  /* every row can be read, so counts and absences mean something */
	bool failed; /* the site's problem says why */

	struct ids manifest_holds, blob_holds, uploads, damaged_blobs, packs;
	struct ids piece_sets; /* those of the stubs */
	uint64_t *live_bytes;  /* of each of `packs` */
	uint64_t name_rows, blob_file_bytes, compression_saved_bytes;
	uint64_t highest_id, highest_space, highest_sequence;
	uint64_t cloned_bytes, shared_bytes; /* as in store/content.h */
	struct problem cause;                /* of the damage to the object at hand */
};

/* pass.c */
void pass_fault_in(struct pass *pass, enum finding_kind kind, struct str bucket, struct str key,
                   const char *format, ...) PRINTF_LIKE(5, 6);
#define pass_fault(pass, kind, ...) pass_fault_in(pass, kind, STR_NONE, STR_NONE, __VA_ARGS__)
void pass_undecodable(struct pass *pass, enum index_table table);
/* Frees the record. */
void pass_correct(struct pass *pass, enum index_table table, struct str key, struct text *record);

/* These two come after the blobs were checked. With a failure, `cause` says why. */
enum status pass_check_extent(struct extent extent, void *context);
bool pass_object_is_whole(struct pass *pass, const struct object_record *object);

/* audit_shrink.c. The second comes once all manifests and blobs of a sound index were counted. */
void audit_shrink_count_clones(struct pass *pass, uint64_t id,
                               const struct manifest_record *manifest, uint64_t holders);
void audit_shrink(struct pass *pass);

/* checkpoints.c */
void audit_checkpoints(struct pass *pass, const struct bucket *bucket);

/* audit_tiers.c, in the order of their calls */
void audit_tier_keys(struct pass *pass, const struct bucket *bucket);
void audit_tier_rows(struct pass *pass);
void audit_tier_pieces(struct pass *pass, const struct bucket *bucket);
