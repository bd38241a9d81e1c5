#include "repair/data.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/encoding.h"

enum {
	buffer_size = 1024 * 1024,
	frames_size = 2 * buffer_size, /* with their heads, whatever the size of the blocks */
	/* The packs, the folder of the blobs' folders, and each of those. */
	walk_steps = 2 + blob_folder_count,
};

void file_walk_begin(struct file_walk *walk, const struct folder *folder)
{
	*walk = (struct file_walk){.folder = folder};
}

/* A folder that is missing hides no file, so it must not hide one that cannot be listed. */
static void note_error(struct file_walk *walk, int error)
{
	if (error && (!walk->error || walk->error == ENOENT))
		walk->error = error;
}

static void list_next_folder(struct file_walk *walk)
{
	unsigned step = walk->step++;
	if (step < 2)
		walk->listed =
			step ? (struct file_path){FOLDER_BLOBS} : (struct file_path){FOLDER_PACKS};
	else
		snprintf(walk->listed.text, sizeof(walk->listed.text), FOLDER_BLOBS "/%02x",
		         step - 2);
	int file =
		openat(walk->folder->file, walk->listed.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	walk->listing = file < 0 ? NULL : fdopendir(file);
	if (walk->listing)
		return;
	note_error(walk, errno);
	if (file >= 0)
		close(file);
}

static bool is_expected(const struct file_walk *walk, const char *entry)
{
	return !strcmp(entry, ".") || !strcmp(entry, "..") ||
	       (!strcmp(walk->listed.text, FOLDER_BLOBS) && strlen(entry) == 2 &&
	        strspn(entry, "0123456789abcdef") == 2);
}

static void identify(struct file_walk *walk, const char *entry)
{
	snprintf(walk->path, sizeof(walk->path), "%.16s/%s", walk->listed.text, entry);
	uint8_t id[8];
	walk->name = (struct file_name){hex_decode(str_from(entry), id, 8) ? wire_load(id, 8) : 0,
	                                (uint16_t)walk->folder->label.drive,
	                                walk->step == 1 ? FILE_PACK : FILE_BLOB};
	if (strcmp(file_path_of(walk->name).text, walk->path))
		walk->name.id = 0;
}

bool file_walk_next(struct file_walk *walk)
{
	while (walk->listing || walk->step < walk_steps) {
		if (!walk->listing) {
			list_next_folder(walk);
			continue;
		}
		errno = 0;
		const struct dirent *entry = readdir(walk->listing);
		if (!entry) {
			note_error(walk, errno);
			closedir(walk->listing);
			walk->listing = NULL;
		} else if (!is_expected(walk, entry->d_name)) {
			identify(walk, entry->d_name);
			return true;
		}
	}
	return false;
}

int data_open(const struct folder *folder, struct file_name name)
{
	return openat(folder->file, file_path_of(name).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* A file that ends too early is ENODATA. */
static int read_fully(int file, char *out, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(file, out + done, size - done, (off_t)(offset + done));
		if (got <= 0)
			return got ? errno : ENODATA;
		done += (size_t)got;
	}
	return 0;
}

static bool read_descriptor(int file, uint64_t offset, struct text *bytes,
                            struct descriptor *descriptor)
{
	bytes->size = 0;
	ssize_t got = pread(file, text_extend(bytes, compressed_trailer_size),
	                    compressed_trailer_size, (off_t)offset);
	return got > 0 && descriptor_decode(str_head(text_str(bytes), (size_t)got), descriptor);
}

/* A blob's first file has the blob's id, and the one that compresses it has a later one. */
static bool read_trailer(int file, struct file_name name, uint64_t size, struct text *bytes,
                         struct descriptor *descriptor)
{
	struct stat about;
	return !fstat(file, &about) && (uint64_t)about.st_size >= size &&
	       read_descriptor(file, (uint64_t)about.st_size - size, bytes, descriptor) &&
	       trailer_size_of(descriptor) == size &&
	       (descriptor->frame_ends.size
	                ? descriptor->blob_id < name.id &&
	                          descriptor_file_size(descriptor) == (uint64_t)about.st_size
	                : descriptor->blob_id == name.id);
}

bool data_describe_file(const struct folder *folder, struct file_name name, struct text *bytes,
                        struct descriptor *descriptor)
{
	int file = data_open(folder, name);
	if (file < 0)
		return false;
	char head[pack_head_size];
	bool found;
	if (name.kind == FILE_PACK)
		found = !read_fully(file, head, sizeof(head), 0) &&
		        read_descriptor(file, sizeof(head) + wire_load(head + 8, 4), bytes,
		                        descriptor);
	else
		found = read_trailer(file, name, trailer_size, bytes, descriptor) ||
		        read_trailer(file, name, compressed_trailer_size, bytes, descriptor);
	close(file);
	return found;
}

static void close_file(struct data_reader *reader)
{
	if (!reader->name.id)
		return;
	/* The server reads past the page cache, and the next check should read the drive too. */
	posix_fadvise(reader->file, 0, 0, POSIX_FADV_DONTNEED);
	close(reader->file);
	reader->name.id = 0;
}

static enum status fail(struct data_reader *reader, struct file_name name, const char *what)
{
	problem_set(&reader->fault, "%s/%s: %s", reader->site->drives[name.drive]->path,
	            file_path_of(name).text, what);
	return STATUS_DAMAGED;
}

static enum status open_file(struct data_reader *reader, struct file_name name)
{
	if (name.id && reader->name.id == name.id && reader->name.drive == name.drive)
		return STATUS_OK;
	close_file(reader);
	const struct folder *folder = reader->site->drives[name.drive];
	if (!folder) {
		problem_set(&reader->fault, "it has data on drive %u, which is %s", name.drive,
		            reader->site->record.retired_drives >> name.drive & 1 ? "retired"
		                                                                  : "missing");
		return STATUS_DAMAGED;
	}
	if ((reader->file = data_open(folder, name)) >= 0) {
		reader->name = name;
		return STATUS_OK;
	}
	int error = errno;
	fail(reader, name, strerror(error));
	/* These say nothing of the data, which must not be given up because of them. */
	if (error == EACCES || status_from_errno(error) == STATUS_BUSY)
		return STATUS_BUSY;
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_DAMAGED;
}

static bool blocks_match(const struct blob_record *blob, uint64_t offset, struct str bytes)
{
	for (uint64_t number = offset >> blob->block_shift; bytes.size; number++) {
		struct str block = str_head(bytes, (size_t)1 << blob->block_shift);
		if (crc_update(blob->crc_kind, 0, block.data, block.size) !=
		    wire_load(blob->block_checksums.data + number * block_checksum_size,
		              block_checksum_size))
			return false;
		bytes = str_skip(bytes, block.size);
	}
	return true;
}

static enum status read_stored(struct data_reader *reader, const struct blob_record *blob,
                               char *out, uint64_t offset, size_t size)
{
	int error = read_fully(reader->file, out, size, blob->place.offset + offset);
	if (error)
		return fail(reader, blob->place.file,
		            error == ENODATA ? "the file is cut short" : strerror(error));
	reader->bytes_read += size;
	return STATUS_OK;
}

/* Fills the buffer with the whole blocks from `offset` on, unverified. */
static enum status read_blocks(struct data_reader *reader, const struct blob_record *blob,
                               uint64_t offset, size_t size)
{
	if (!blob_is_compressed(blob))
		return read_stored(reader, blob, reader->buffer, offset, size);
	if (!reader->frames)
		reader->frames = must_realloc(NULL, frames_size);
	size_t first = offset >> blob->block_shift, count = block_count_of(size, blob->block_shift);
	uint32_t base = frame_start(blob->frame_ends, first);
	enum status status = read_stored(reader, blob, reader->frames, base,
	                                 frame_start(blob->frame_ends, first + count) - base);
	for (size_t i = 0; !status && i < count; i++) {
		uint32_t start = frame_start(blob->frame_ends, first + i);
		size_t at = i << blob->block_shift;
		if (!tensor_decode(reader->frames + (start - base),
		                   frame_start(blob->frame_ends, first + i + 1) - start,
		                   reader->buffer + at,
		                   min_u64(size - at, 1U << blob->block_shift)))
			status = fail(reader, blob->place.file, "a compressed block is damaged");
	}
	return status;
}

enum status data_read(struct data_reader *reader, const struct blob_record *blob,
                      struct extent extent, data_sink *sink, void *context)
{
	uint64_t block_bytes = UINT64_C(1) << blob->block_shift;
	uint64_t end = (uint64_t)extent.offset + extent.size;
	if (end > blob->size) {
		problem_set(&reader->fault, "its manifest names bytes past the end of a blob");
		return STATUS_DAMAGED;
	}
	if (!extent.size)
		return STATUS_OK;
	if (!reader->buffer)
		reader->buffer = must_realloc(NULL, buffer_size);
	uint64_t blocks_end = min_u64(align_up(end, block_bytes), blob->size);
	enum status status = open_file(reader, blob->place.file);
	for (uint64_t at = align_down(extent.offset, block_bytes); !status && at < end;
	     at += buffer_size) {
		struct str bytes = {reader->buffer, min_u64(buffer_size, blocks_end - at)};
		if ((status = read_blocks(reader, blob, at, bytes.size)))
			return status;
		if (!blocks_match(blob, at, bytes))
			return fail(reader, blob->place.file, "a block fails its checksum");
		if (sink)
			status = sink(str_skip(str_head(bytes, end - at),
			                       max_u64(extent.offset, at) - at),
			              context);
	}
	return status;
}

enum status data_verify(struct data_reader *reader, const struct blob_record *blob)
{
	return data_read(reader, blob, (struct extent){.size = blob->size}, NULL, NULL);
}

bool data_describe(struct data_reader *reader, const struct blob_record *blob,
                   struct descriptor *descriptor)
{
	return !open_file(reader, blob->place.file) &&
	       read_descriptor(reader->file, blob_descriptor_offset(blob), &reader->descriptor,
	                       descriptor);
}

void data_reader_close(struct data_reader *reader)
{
	close_file(reader);
	free(reader->buffer);
	free(reader->frames);
	text_free(&reader->descriptor);
}
