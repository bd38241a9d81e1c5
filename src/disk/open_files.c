#include "disk/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	shard_count = 8,
	chains_per_shard = 512
};

struct shard {
	pthread_mutex_t lock;
	struct open_file *chains[chains_per_shard];
	struct list idle; /* the longest idle first */
	unsigned idle_count;
	uint64_t forgotten; /* tells an opener that its file may have been unlinked meanwhile */
};

struct open_files {
	unsigned shard_idle_max;
	struct shard shards[shard_count];
};

static struct shard *lock_shard(struct open_files *files, uint64_t id)
{
	struct shard *shard = &files->shards[id % shard_count];
	pthread_mutex_lock(&shard->lock);
	return shard;
}

static struct open_file **find_link(struct shard *shard, uint64_t id)
{
	struct open_file **link = &shard->chains[mix_u64(id) % chains_per_shard];
	while (*link && (*link)->id != id)
		link = &(*link)->next;
	return link;
}

/* Returns the file if no one uses it, for the caller to close once the lock is released. */
static struct open_file *unlist(struct shard *shard, struct open_file *file)
{
	*find_link(shard, file->id) = file->next;
	file->listed = false;
	if (file->users)
		return NULL;
	list_remove(&file->idle);
	shard->idle_count--;
	return file;
}

static struct open_file *unlist_longest_idle(struct shard *shard)
{
	return shard->idle_count
	               ? unlist(shard, CONTAINER_OF(shard->idle.next, struct open_file, idle))
	               : NULL;
}

static void close_file(struct open_file *file)
{
	if (file)
		close(file->file);
	free(file);
}

static void close_idle_files(struct open_files *files)
{
	for (size_t i = 0; i < shard_count;) {
		struct shard *shard = lock_shard(files, i);
		struct open_file *file = unlist_longest_idle(shard);
		pthread_mutex_unlock(&shard->lock);
		i += !file;
		close_file(file);
	}
}

struct open_files *open_files_create(unsigned idle_max)
{
	struct open_files *files = must_calloc(1, sizeof(*files));
	files->shard_idle_max = idle_max / shard_count;
	for (size_t i = 0; i < shard_count; i++) {
		pthread_mutex_init(&files->shards[i].lock, NULL);
		list_init(&files->shards[i].idle);
	}
	return files;
}

void open_files_destroy(struct open_files *files)
{
	close_idle_files(files);
	free(files);
}

static yields int64_t open_for_reading(struct open_files *files, struct drive *drive,
                                       struct file_name name)
{
	struct file_path path = file_path_of(name);
	struct io call = {IO_OPEN, drive->folder.file, O_RDONLY | drive->open_flags, path.text};
	int64_t result = drive_call(drive, call);
	if (result != -EMFILE && result != -ENFILE)
		return result;
	close_idle_files(files);
	return drive_call(drive, call);
}

yields enum status open_files_get(struct open_files *files, struct drive *drive,
                                  struct file_name name, struct open_file **file)
{
	struct shard *shard = lock_shard(files, name.id);
	uint64_t forgotten = shard->forgotten;
	*file = *find_link(shard, name.id);
	if (*file && !(*file)->users++) {
		list_remove(&(*file)->idle);
		shard->idle_count--;
	}
	pthread_mutex_unlock(&shard->lock);
	if (*file)
		return STATUS_OK;

	int64_t result = open_for_reading(files, drive, name);
	if (result < 0)
		return result == -ENOENT ? STATUS_NOT_FOUND
		                         : drive_status(drive, name, "open", result);
	*file = must_calloc(1, sizeof(**file));
	**file = (struct open_file){.file = (int)result, .id = name.id, .users = 1};

	lock_shard(files, name.id);
	struct open_file **link = find_link(shard, name.id);
	if (!*link && shard->forgotten == forgotten) {
		*link = *file;
		(*file)->listed = true;
	}
	pthread_mutex_unlock(&shard->lock);
	return STATUS_OK;
}

void open_files_put(struct open_files *files, struct open_file *file)
{
	struct shard *shard = lock_shard(files, file->id);
	struct open_file *spent = --file->users ? NULL : file;
	if (spent && file->listed) {
		list_append(&shard->idle, &file->idle);
		shard->idle_count++;
		spent = shard->idle_count > files->shard_idle_max ? unlist_longest_idle(shard)
		                                                  : NULL;
	}
	pthread_mutex_unlock(&shard->lock);
	close_file(spent);
}

void open_files_forget(struct open_files *files, uint64_t id)
{
	struct shard *shard = lock_shard(files, id);
	struct open_file *file = *find_link(shard, id);
	shard->forgotten++;
	struct open_file *spent = file ? unlist(shard, file) : NULL;
	pthread_mutex_unlock(&shard->lock);
	close_file(spent);
}
