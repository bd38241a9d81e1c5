#include "tier/fake_state.h"

#include <stdlib.h>

#include "base/clock.h"

static struct fake fakes[fake_count];
pthread_mutex_t fake_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t fake_gate_opened = PTHREAD_COND_INITIALIZER;

/* The first object that does not sort before `key`. */
static size_t position_of(const struct fake *fake, struct str key)
{
	size_t at = 0;
	while (at < fake->census.objects && str_compare(fake->objects[at].about.key, key) < 0)
		at++;
	return at;
}

struct stored *fake_find(struct fake *fake, struct str key)
{
	size_t at = position_of(fake, key);
	bool found = at < fake->census.objects && str_equal(fake->objects[at].about.key, key);
	return found ? &fake->objects[at] : NULL;
}

struct backing_object fake_copy_object(struct arena *arena, struct backing_object object)
{
	object.key = arena_copy(arena, object.key);
	object.version = arena_copy(arena, object.version);
	object.headers = arena_copy(arena, object.headers);
	object.tags = arena_copy(arena, object.tags);
	return object;
}

void fake_erase(struct fake *fake, struct stored *stored)
{
	if (!stored)
		return;
	free(stored->bytes);
	arena_clear(&stored->arena);
	struct stored *end = &fake->objects[--fake->census.objects];
	memmove(stored, stored + 1, (size_t)(end - stored) * sizeof(*stored));
}

/* As with S3, the same bytes get the same version. */
static struct str version_of(struct arena *arena, const char *bytes, uint64_t size)
{
	return arena_printf(arena, "%016llx%016llx", (unsigned long long)size,
	                    (unsigned long long)crc_update(CRC_32C, 0, bytes, size));
}

struct stored *fake_insert(struct fake *fake, struct backing_object about, char *bytes)
{
	fake_erase(fake, fake_find(fake, about.key));
	assert(fake->census.objects < objects_max);
	size_t at = position_of(fake, about.key);
	struct stored *stored = &fake->objects[at];
	memmove(stored + 1, stored, (fake->census.objects++ - at) * sizeof(*stored));
	*stored = (struct stored){.bytes = bytes};
	stored->about = fake_copy_object(&stored->arena, about);
	stored->about.version = version_of(&stored->arena, bytes, about.size);
	if (!about.stamped)
		stored->about.etag = etag_of_version(stored->about.version);
	return stored;
}

void fake_wipe(struct fake *fake)
{
	pthread_mutex_lock(&fake_lock);
	while (fake->census.objects)
		fake_erase(fake, &fake->objects[fake->census.objects - 1]);
	fake->census.leftovers = 0;
	pthread_mutex_unlock(&fake_lock);
}

void fakes_reset(void)
{
	static const char *const urls[fake_count] = {"s3://first", "s3://second"};
	for (size_t i = 0; i < fake_count; i++) {
		fake_wipe(&fakes[i]);
		memset(&fakes[i], 0, sizeof(fakes[i]));
		fakes[i].url = urls[i];
	}
}

struct fake *fake_at(size_t number)
{
	return &fakes[number];
}

const char *fake_url(const struct fake *fake)
{
	return fake->url;
}

struct fake_habits fake_habits(struct fake *fake)
{
	pthread_mutex_lock(&fake_lock);
	struct fake_habits habits = fake->habits;
	pthread_mutex_unlock(&fake_lock);
	return habits;
}

void fake_set_habits(struct fake *fake, struct fake_habits habits)
{
	pthread_mutex_lock(&fake_lock);
	fake->habits = habits;
	pthread_mutex_unlock(&fake_lock);
}

void fake_set_down(struct fake *fake, bool down)
{
	pthread_mutex_lock(&fake_lock);
	fake->habits.down = down;
	pthread_mutex_unlock(&fake_lock);
}

static char *bytes_of(struct content content)
{
	char *bytes = must_calloc(1, content.size + 1);
	content_fill(content.seed, 0, bytes, content.size);
	return bytes;
}

struct etag fake_etag_of(struct content content)
{
	struct arena arena = {0};
	char *bytes = bytes_of(content);
	struct etag etag = etag_of_version(version_of(&arena, bytes, content.size));
	free(bytes);
	arena_clear(&arena);
	return etag;
}

void fake_put(struct fake *fake, const char *key, struct content content)
{
	char *bytes = bytes_of(content);
	pthread_mutex_lock(&fake_lock);
	fake_insert(fake, (struct backing_object){str_from(key), content.size, clock_wall_ms()},
	            bytes);
	pthread_mutex_unlock(&fake_lock);
}

void fake_delete(struct fake *fake, const char *key)
{
	pthread_mutex_lock(&fake_lock);
	fake_erase(fake, fake_find(fake, str_from(key)));
	pthread_mutex_unlock(&fake_lock);
}

bool fake_stat(struct fake *fake, const char *key, struct arena *arena,
               struct backing_object *object)
{
	pthread_mutex_lock(&fake_lock);
	const struct stored *stored = fake_find(fake, str_from(key));
	if (stored)
		*object = fake_copy_object(arena, stored->about);
	pthread_mutex_unlock(&fake_lock);
	return stored != NULL;
}

bool fake_holds(struct fake *fake, const char *key, struct content content)
{
	char *bytes = bytes_of(content);
	pthread_mutex_lock(&fake_lock);
	const struct stored *stored = fake_find(fake, str_from(key));
	bool holds = !stored ? !content.seed
	                     : content.seed && stored->about.size == content.size &&
	                               !memcmp(stored->bytes, bytes, content.size);
	pthread_mutex_unlock(&fake_lock);
	free(bytes);
	return holds;
}

struct fake_census fake_census(struct fake *fake)
{
	pthread_mutex_lock(&fake_lock);
	struct fake_census census = fake->census;
	pthread_mutex_unlock(&fake_lock);
	return census;
}

void fake_close_gate(struct fake *fake, struct gate gate)
{
	pthread_mutex_lock(&fake_lock);
	fake->gate = gate;
	pthread_mutex_unlock(&fake_lock);
}

void fake_open_gate(struct fake *fake)
{
	pthread_mutex_lock(&fake_lock);
	fake->gate.calls = 0;
	fake->held_calls = 0;
	fake->openings++;
	pthread_cond_broadcast(&fake_gate_opened);
	pthread_mutex_unlock(&fake_lock);
}

size_t fake_held_calls(struct fake *fake)
{
	pthread_mutex_lock(&fake_lock);
	size_t count = fake->held_calls;
	pthread_mutex_unlock(&fake_lock);
	return count;
}
