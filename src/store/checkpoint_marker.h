/* A bucket's rules for checkpoints, and what names say. docs/checkpoints.md is the manual. */
#pragma once

#include "store/store.h"

enum {
	checkpoint_marker_size_max = 255,
	checkpoint_ranks_max = 100 * 1000,
	checkpoint_quiet_default_ms = 5 * 1000,
	/* A save that has stood still for this many times the quiet time was abandoned. */
	checkpoint_patience = 120,
	checkpoint_grace_default_ms = 60 * 1000,
};

#define CHECKPOINT_KEEP_ALL UINT64_MAX
/* Orbax writes this first, into a checkpoint and not into the folders of its items. */
#define ORBAX_STEP_FILE STR("_CHECKPOINT_METADATA")

/* From the settings `keep-checkpoints` and `checkpoint-marker`, `-quiet` and `-grace`. */
struct checkpoint_rules {
	uint64_t keep; /* 0 if the bucket keeps no checkpoints */
	uint64_t quiet_ms, grace_ms;
	char marker[checkpoint_marker_size_max + 1]; /* empty for the default ones */
};

/* Returns whether the bucket keeps checkpoints. */
bool checkpoint_rules_of(struct str settings, struct checkpoint_rules *rules);

/* Whether what was known of the checkpoints under the one is void under the other. */
bool checkpoint_rules_differ(struct str settings, struct str other_settings);

/* These are stored. */
enum marker_kind {
	MARKER_NONE = 0,
	MARKER_OWN = 1,
	MARKER_DCP = 2,
	MARKER_RANK = 3, /* DCP without collectives: each rank has one */
	MARKER_ORBAX = 4,
};

enum marker_kind checkpoint_marker_kind(const struct checkpoint_rules *rules, struct str key);

/*
 * By the bucket's `checkpoint-marker`, or else by the markers of PyTorch and Orbax, whether or not
 * the bucket keeps checkpoints. Whoever copies a folder writes these last.
 */
bool checkpoint_is_marker(const struct bucket *bucket, struct str key);

struct str checkpoint_marker_key(struct arena *arena, const struct checkpoint_rules *rules,
                                 struct str folder, enum marker_kind kind, uint64_t rank);

/* With its slash, or empty at the bucket's root. Of a folder: the one that it lies in. */
struct str key_folder(struct str key);
struct str key_join(struct arena *arena, struct str folder, struct str name);

/* Neither the root, nor one that Orbax is going to rename. */
bool checkpoint_fits_folder(struct str folder);

/* A data file of DCP. */
bool checkpoint_is_shard(struct str key);

/* Of a DCP shard or marker. False if its name has none. */
bool checkpoint_rank_of(struct str key, uint64_t *rank);
