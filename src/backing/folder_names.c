/*
 * A kept stretch is used only while the folder has the times that it had when it was read. Those
 * times come in ticks, of a whole second on Lustre, and a second change within a tick leaves them
 * as they are. So a folder is first only noted, and its names are kept once its times have stood
 * for more than a tick: any later change, by any server, then shows.
 */
#include "backing/folder_names.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
	passing_size_max = 256 * KIB, /* of a stretch that serves one call */
	kept_size_max = 8 * MIB,
	large_folder_entries = 4096,
	slot_count = 8,
	lifetime_ms = 30000,
	fine_tick_ms = 20,
	coarse_tick_ms = 2000,
	glimpse_entries_max = 64,
};

struct folder_names {
	_Atomic size_t users;
	struct text from, until; /* all names from the one to before the other; no end if empty */
	struct text bytes;       /* each name ends in a zero byte */
	uint32_t *offsets;
	size_t count, capacity;
	uint64_t entries_seen;
};

struct slot {
	struct stat facts;
	uint64_t noted_ms; /* when the folder was first seen with those; 0 in a free slot */
	uint64_t used_ms;
	struct folder_names *names; /* NULL if it is only noted */
};

static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot slots[slot_count];

void folder_names_release(struct folder_names **names)
{
	if (*names && !--(*names)->users) {
		text_free(&(*names)->from);
		text_free(&(*names)->until);
		text_free(&(*names)->bytes);
		free((*names)->offsets);
		free(*names);
	}
	*names = NULL;
}

static struct str name_at(const struct folder_names *names, size_t index)
{
	return str_from(names->bytes.data + names->offsets[index]);
}

static bool covers(const struct folder_names *names, struct str name)
{
	return str_compare(name, text_str(&names->from)) >= 0 &&
	       (!names->until.size || str_compare(name, text_str(&names->until)) < 0);
}

static int compare_offsets(const void *a, const void *b, void *bytes)
{
	return strcmp((char *)bytes + *(const uint32_t *)a, (char *)bytes + *(const uint32_t *)b);
}

static void sort(struct folder_names *names)
{
	if (names->count)
		qsort_r(names->offsets, names->count, sizeof(uint32_t), compare_offsets,
		        names->bytes.data);
}

/* Gives up the last quarter of the names, and all that would sort after them. */
static void shorten(struct folder_names *names)
{
	sort(names);
	names->count -= names->count / 4;
	names->until.size = 0;
	text_append(&names->until, name_at(names, names->count));
	struct text bytes = {0};
	for (size_t i = 0; i < names->count; i++) {
		struct str name = name_at(names, i);
		names->offsets[i] = (uint32_t)bytes.size;
		text_append(&bytes, (struct str){name.data, name.size + 1});
	}
	text_free(&names->bytes);
	names->bytes = bytes;
}

static void add(struct folder_names *names, struct str name, size_t size_max)
{
	if (!covers(names, name))
		return;
	if (names->count == names->capacity) {
		names->capacity = max_u64(2 * names->capacity, 64);
		names->offsets = must_realloc(names->offsets, names->capacity * sizeof(uint32_t));
	}
	names->offsets[names->count++] = (uint32_t)names->bytes.size;
	text_append(&names->bytes, name);
	text_append_char(&names->bytes, 0);
	if (names->bytes.size + names->count * sizeof(uint32_t) > size_max)
		shorten(names);
}

static void add_entry(struct folder_names *names, const struct dirent *entry, size_t size_max)
{
	struct str name = str_from(entry->d_name);
	bool unknown = entry->d_type == DT_UNKNOWN || entry->d_type == DT_LNK;
	if (str_equal(name, STR(FOLDER_MARKER)))
		add(names, STR(""), size_max);
	if (folder_check_name(name))
		return;
	if (unknown || entry->d_type == DT_REG)
		add(names, name, size_max);
	if (unknown || entry->d_type == DT_DIR) {
		char slashed[folder_name_size_max + 1];
		memcpy(slashed, name.data, name.size);
		slashed[name.size] = '/';
		add(names, (struct str){slashed, name.size + 1}, size_max);
	}
}

static int scan(struct folder_names *names, const struct visit *visit, DIR *entries,
                size_t size_max)
{
	for (;;) {
		errno = 0;
		struct dirent *entry = readdir(entries);
		if (!entry)
			break;
		add_entry(names, entry, size_max);
		if (++names->entries_seen % 1024 == 0 && visit_is_cancelled(visit))
			return -ECANCELED;
	}
	int error = -errno;
	sort(names);
	return error;
}

static bool is_of(const struct slot *slot, const struct stat *facts)
{
	return slot->noted_ms && slot->facts.st_dev == facts->st_dev &&
	       slot->facts.st_ino == facts->st_ino;
}

static void vacate(struct slot *slot)
{
	folder_names_release(&slot->names);
	*slot = (struct slot){0};
}

void folder_names_expire(bool all)
{
	pthread_mutex_lock(&slots_lock);
	for (struct slot *slot = slots; slot < slots + slot_count; slot++)
		if (all || (slot->noted_ms && !clock_was_within(slot->noted_ms, lifetime_ms)))
			vacate(slot);
	pthread_mutex_unlock(&slots_lock);
}

/* Returns a kept stretch, or else sets since when the folder is known to have had these times. */
static struct folder_names *recall(const struct stat *facts, struct str position,
                                   uint64_t *noted_ms)
{
	struct folder_names *names = NULL;
	pthread_mutex_lock(&slots_lock);
	for (struct slot *slot = slots; !names && slot < slots + slot_count; slot++) {
		if (!is_of(slot, facts))
			continue;
		if (!folder_same_version(&slot->facts, facts)) {
			vacate(slot);
		} else if (slot->names && covers(slot->names, position)) {
			slot->used_ms = clock_steady_ms();
			names = slot->names;
			names->users++;
		} else {
			*noted_ms = min_u64(*noted_ms, slot->noted_ms);
		}
	}
	pthread_mutex_unlock(&slots_lock);
	return names;
}

static void remember(const struct stat *facts, uint64_t noted_ms, struct folder_names *names)
{
	pthread_mutex_lock(&slots_lock);
	struct slot *chosen = slots;
	for (struct slot *slot = slots; slot < slots + slot_count; slot++) {
		if (is_of(slot, facts) && !slot->names) {
			chosen = slot;
			break;
		}
		if (slot->used_ms < chosen->used_ms)
			chosen = slot;
	}
	vacate(chosen);
	*chosen = (struct slot){*facts, noted_ms, clock_steady_ms(), names};
	if (names)
		names->users++;
	pthread_mutex_unlock(&slots_lock);
}

/* By both clocks: an NFS server stamps with its own, and Lustre with that of each client. */
static bool has_settled(const struct stat *facts, uint64_t stood_ms)
{
	uint64_t tick_ms = facts->st_ctim.tv_nsec ? fine_tick_ms : coarse_tick_ms;
	int64_t changed_ms = facts->st_ctim.tv_sec * 1000 + facts->st_ctim.tv_nsec / 1000000;
	return stood_ms > tick_ms && changed_ms < (int64_t)(clock_wall_ms() - tick_ms);
}

static int load_from(struct folder_names **names, const struct visit *visit, DIR *entries,
                     struct str position)
{
	struct stat facts;
	uint64_t before_ms = clock_steady_ms();
	if (fstat(dirfd(entries), &facts))
		return -errno;
	uint64_t noted_ms = clock_steady_ms();
	if ((*names = recall(&facts, position, &noted_ms)))
		return 0;
	bool keep = noted_ms < before_ms && has_settled(&facts, before_ms - noted_ms);
	*names = must_calloc(1, sizeof(**names));
	(*names)->users = 1;
	text_append(&(*names)->from, position);
	int error = scan(*names, visit, entries, keep ? kept_size_max : passing_size_max);
	if (error)
		folder_names_release(names);
	else if ((*names)->entries_seen >= large_folder_entries || (*names)->until.size)
		remember(&facts, keep ? before_ms : noted_ms, keep ? *names : NULL);
	return error;
}

static int load(struct folder_names **names, const struct visit *visit, int folder,
                struct str position)
{
	/* Opening it anew makes an NFS client ask for the folder's times. */
	DIR *entries = folder_entries(folder, ".");
	if (!entries)
		return -errno;
	int error = load_from(names, visit, entries, position);
	closedir(entries);
	return error;
}

static size_t count_before(const struct folder_names *names, struct str position)
{
	size_t low = 0, high = names->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (str_compare(name_at(names, middle), position) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int folder_names_seek(struct folder_names **names, const struct visit *visit, int folder,
                      struct str position, struct str *name)
{
	char beyond[folder_name_size_max + 1];
	for (;;) {
		if (!*names || !covers(*names, position)) {
			folder_names_release(names);
			int error = load(names, visit, folder, position);
			if (!*names)
				return error ? error : -EIO;
		}
		size_t index = count_before(*names, position);
		struct str until = text_str(&(*names)->until);
		if (index < (*names)->count || !until.size) {
			*name = index < (*names)->count ? name_at(*names, index) : STR_NONE;
			return 0;
		}
		position = (struct str){memcpy(beyond, until.data, until.size), until.size};
	}
}

bool folder_names_glimpse_file(int folder, size_t size_max)
{
	DIR *entries = folder_entries(folder, ".");
	if (!entries)
		return false;
	bool found = false;
	struct dirent *entry;
	for (int i = 0; !found && i < glimpse_entries_max && (entry = readdir(entries)); i++) {
		struct str name = str_from(entry->d_name);
		found = entry->d_type == DT_REG && name.size <= size_max &&
		        !folder_check_name(name);
	}
	closedir(entries);
	return found;
}
