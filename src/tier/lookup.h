/* What a key of a backed bucket holds now, from the index if that may be trusted, else by asking.
 */
#pragma once

#include "tier/copies.h"
#include "tier/fill.h"

enum lookup_mode {
	LOOKUP_INFO,
	LOOKUP_REMOTE,      /* an object that is not whole here comes with its remote */
	LOOKUP_FIRST_BYTES, /* and may come with its first fill */
	LOOKUP_STRICT,      /* as LOOKUP_INFO, but trusts no clean copy */
};

struct lookup {
	struct link *link;
	struct str key;
	enum lookup_mode mode;
	struct fill_order order; /* for LOOKUP_FIRST_BYTES */
	struct arena *arena;

	/* The results. The kind is also set with STATUS_NOT_FOUND. */
	enum key_kind kind;
	struct object_record object;
	struct remote *remote;
	struct fill *first;
};

yields enum status lookup_run(struct lookup *lookup);

/* Whether a request that began at `began_ns` may use this copy without asking. */
bool lookup_trusts(struct link *link, const struct tier_mark *mark, uint64_t began_ns);
