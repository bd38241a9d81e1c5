/* What a bucket must hold after the steps so far, and the checks of a node against that. */
#pragma once

#include "tier/audit.h"
#include "tier/client.h"

enum {
	model_key_count = 12
};

/* In byte order. */
extern const char *const model_keys[model_key_count];

struct expected {
	struct content content;
	uint64_t modified_ms;
	struct etag etag;
	struct checksum
		checksum; /* CHECKSUM_NONE where a trip through the backing store may lose it */
	struct attributes attributes;
};

enum weather {
	WEATHER_FINE,
	WEATHER_STALLED,  /* puts and deletes wait at the gate; only in write-back */
	WEATHER_FLAKY,    /* one takes effect and reports an outage; only in write-back */
	WEATHER_REFUSING, /* those under MODEL_REFUSED_PREFIX are turned down */
	WEATHER_DOWN,
	weather_count
};

#define MODEL_REFUSED_PREFIX "a/b/"

struct model {
	struct node *node;
	uint64_t seed, content_seeds;
	struct arena arena;
	struct expected objects[model_key_count];
	enum weather weather;
	bool through;
	bool asks_always; /* revalidate=0 */
};

static inline uint64_t model_below(struct model *model, uint64_t bound)
{
	return random_below(&model->seed, bound);
}

static inline struct object_name model_name(struct model *model, size_t key)
{
	return fixture_name(&model->node->fixture, model_keys[key]);
}

size_t model_choose_key(struct model *model);
struct content model_choose_content(struct model *model);
const char *model_choose_prefix(struct model *model);

/* Whether the drives alone can answer for the key. Ask before the call that is to be judged. */
bool model_is_local(struct model *model, size_t key);

/* Fails the test unless `status` is `expected`, or an outage excuses it. True for STATUS_OK. */
bool model_judge(struct model *model, enum status status, enum status expected, bool needs_backing);

/* Takes over what the backing store holds under the key, which is `content`. */
void model_adopt(struct model *model, size_t key, struct content content);

/* Each makes a random change of its kind, judges the answer, and brings the model up to date. */
void model_put(struct model *model, size_t key);
void model_upload(struct model *model, size_t key);
void model_delete(struct model *model, size_t key);
void model_copy(struct model *model, size_t key);
void model_rename(struct model *model, size_t key);
void model_set_tags(struct model *model, size_t key);

void model_check_stat(struct model *model, size_t key);
void model_check_read(struct model *model, size_t key, bool whole);
void model_check_listing(struct model *model);

/* Unless a change of the key still waits, the backing store has it with all that a client can see.
 */
void model_check_backing(struct model *model, size_t key);
