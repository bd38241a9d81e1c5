#include "repair/page.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wire.h"
#include "index/internal.h"

#define HEAD_MAGIC UINT32_C(0xbeefc0de)

enum {
	page_size_min = 4096,
	cached_pages = 2048,
	node_head_size = 8,
	value_size_max = 64 * 1024 * 1024,
	seal_size = 4,

	flag_branch = 1,
	flag_leaf = 2,
	flag_overflow = 4,
	flag_head = 8,
	node_overflows = 1,
	node_is_table = 2,
	keys_are_integers = 8,
	file_has_no_folder = 0x4000,
};

struct page_head {
	uint64_t number;
	uint16_t unused, flags;
	union {
		struct {
			uint16_t lower, upper;
		};
		uint32_t overflow_pages;
	};
};

struct file_head {
	struct page_head page;
	uint32_t magic, version;
	uint64_t address, map_bytes;
	struct page_root free_pages, tables;
	uint64_t last_page, transaction;
};

struct node_head {
	uint32_t size; /* of a leaf's value; with `flags`, a branch's child */
	uint16_t flags, key_size;
};

/* LMDB writes the host's own integers, and another version of it may lay them out anew. */
_Static_assert(MDB_VERSION_MAJOR == 0 && MDB_VERSION_MINOR == 9 && sizeof(size_t) == 8 &&
                       __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a stored index is a file of LMDB 0.9 from a 64-bit little-endian host");
_Static_assert(sizeof(struct page_head) == page_head_size, "the size of MDB_page");
_Static_assert(sizeof(struct file_head) == 152, "the size of MDB_page and MDB_meta");
_Static_assert(sizeof(struct node_head) == node_head_size, "the size of MDB_node");

static bool read_at(int file, void *out, size_t size, uint64_t offset)
{
	return pread(file, out, size, (off_t)offset) == (ssize_t)size;
}

static bool read_head(int file, uint64_t number, uint32_t page_size, struct file_head *head)
{
	return read_at(file, head, sizeof(*head), number * page_size) &&
	       head->page.flags == flag_head && head->magic == HEAD_MAGIC && head->version == 1 &&
	       head->free_pages.page_size == page_size && !head->tables.flags &&
	       (head->free_pages.flags & ~file_has_no_folder) == keys_are_integers &&
	       head->last_page < TIB / page_size;
}

static bool choose_head(struct page_file *file, uint32_t page_size, bool previous)
{
	struct file_head heads[2];
	bool first = read_head(file->file, 0, page_size, &heads[0]);
	bool second = read_head(file->file, 1, page_size, &heads[1]);
	if (previous ? !first || !second : !first && !second)
		return false;
	size_t last = !first || (second && heads[1].transaction > heads[0].transaction);
	file->doubtful_head = !first || !second || heads[last].transaction % 2 != last ||
	                      heads[last].transaction != heads[!last].transaction + 1;
	const struct file_head *head = &heads[last ^ previous];
	file->page_size = page_size;
	file->last_page = head->last_page;
	file->transaction = head->transaction;
	file->free_pages = head->free_pages;
	file->tables = head->tables;
	return true;
}

bool page_file_open(struct page_file *file, const char *path, bool previous,
                    struct problem *problem)
{
	*file = (struct page_file){.file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
	if (file->file < 0)
		return problem_set(problem, "cannot open %s: %s", path, strerror(errno));
	for (uint32_t size = page_size_min; size <= page_size_max; size *= 2) {
		if (choose_head(file, size, previous)) {
			file->doubtful_head |= index_file_is_copy(file->file);
			file->cache = must_calloc(cached_pages, sizeof(*file->cache));
			return true;
		}
	}
	close(file->file);
	return problem_set(problem, "%s does not start as an index does", path);
}

void page_file_close(struct page_file *file)
{
	for (size_t i = 0; i < cached_pages; i++)
		free(file->cache[i].bytes);
	free(file->cache);
	close(file->file);
}

int page_compare_keys(unsigned tree, struct str a, struct str b)
{
	if (tree != tree_of_free_pages || a.size != 8 || b.size != 8)
		return str_compare(a, b);
	return (page_u64(a.data) > page_u64(b.data)) - (page_u64(a.data) < page_u64(b.data));
}

static uint16_t *offsets_of(const struct page *page)
{
	return (uint16_t *)(page->bytes + page_head_size);
}

static struct node_head node_head_at(const struct page *page, size_t position)
{
	struct node_head head;
	memcpy(&head, page->bytes + offsets_of(page)[position], sizeof(head));
	return head;
}

struct page_node page_node_at(const struct page *page, size_t position)
{
	struct node_head head = node_head_at(page, position);
	const char *key = page->bytes + offsets_of(page)[position] + node_head_size;
	struct page_node node = {{key, head.key_size}};
	if (!page->leaf) {
		node.leads_to = (uint64_t)head.flags << 32 | head.size;
	} else if (head.flags == node_overflows) {
		node.value.size = head.size;
		node.leads_to = page_u64(key + head.key_size);
	} else {
		node.value = (struct str){key + head.key_size, head.size};
	}
	return node;
}

static bool is_sealed(unsigned tree, struct str key, struct str value)
{
	if (tree >= index_table_count)
		return true;
	if (value.size < seal_size)
		return false;
	size_t size = value.size - seal_size;
	return index_row_checksum(tree, key, str_head(value, size)) ==
	       wire_load(value.data + size, seal_size);
}

/* What the node takes of its page, or 0 if it is not sound. */
static uint64_t measure_node(const struct page *page, size_t position, size_t upper, size_t end)
{
	size_t offset = offsets_of(page)[position];
	if (offset < upper || offset % 2 || offset + node_head_size > end)
		return 0;
	struct node_head head = node_head_at(page, position);
	uint64_t size = node_head_size + head.key_size;
	if (page->leaf) {
		bool overflows = head.flags == node_overflows;
		if (page->tree == tree_of_tables ? head.flags != node_is_table
		                                 : head.flags && !overflows)
			return 0;
		size += overflows ? sizeof(uint64_t) : head.size;
	}
	if (offset + size > end || head.key_size > index_key_size_max)
		return 0;
	struct page_node node = page_node_at(page, position);
	return node.value.data && !is_sealed(page->tree, node.key, node.value) ? 0
	                                                                       : align_up(size, 2);
}

static void keep_sound_nodes(struct page *page, const struct page_head *head, size_t page_size)
{
	/* The first key of a branch stands for "lowest", whatever its bytes. */
	size_t listed = (head->lower - page_head_size) / 2, unordered = !page->leaf;
	uint64_t bytes = 0;
	page->count = 0;
	for (size_t i = 0; i < listed; i++) {
		/* Below `upper` lie the remains of deleted rows, with checksums that still fit. */
		uint64_t size = measure_node(page, i, max_u64(head->lower, head->upper), page_size);
		if (!size || (page->count > unordered &&
		              page_compare_keys(page->tree, page_node_at(page, page->count - 1).key,
		                                page_node_at(page, i).key) >= 0))
			continue;
		bytes += size;
		offsets_of(page)[page->count++] = offsets_of(page)[i];
	}
	/* LMDB keeps nodes side by side, so one that was cut off the list shows as a hole. */
	page->flawed = page->count != listed || head->upper + bytes != page_size ||
	               head->upper < head->lower || head->lower % 2 ||
	               head->flags != (page->leaf ? flag_leaf : flag_branch);
}

const struct page *page_load(struct page_file *file, unsigned tree, uint64_t number, bool leaf)
{
	if (number < 2 || number > file->last_page)
		return NULL;
	struct page *page = &file->cache[number % cached_pages];
	if (page->number == number && page->tree == tree && page->leaf == leaf)
		return page;
	char *bytes = page->bytes ? page->bytes : must_calloc(1, file->page_size);
	*page = (struct page){.tree = tree, .leaf = leaf, .bytes = bytes};
	if (!read_at(file->file, bytes, file->page_size, number * file->page_size))
		return NULL;
	struct page_head head;
	memcpy(&head, bytes, sizeof(head));
	if (head.number != number || head.lower <= page_head_size || head.lower > file->page_size)
		return NULL;
	keep_sound_nodes(page, &head, file->page_size);
	page->number = number;
	return page;
}

bool page_read_value(struct page_file *file, unsigned tree, const struct page_node *node,
                     struct text *value, uint32_t *overflow_pages)
{
	value->size = *overflow_pages = 0;
	if (node->value.data) {
		text_append(value, node->value);
	} else {
		struct page_head head;
		uint64_t offset = node->leads_to * file->page_size, size = node->value.size;
		if (node->leads_to > file->last_page || size > value_size_max ||
		    !read_at(file->file, &head, sizeof(head), offset) ||
		    head.number != node->leads_to || head.flags != flag_overflow ||
		    head.overflow_pages > file->last_page + 1 - head.number ||
		    page_head_size + size > (uint64_t)head.overflow_pages * file->page_size ||
		    !read_at(file->file, text_extend(value, size), size, offset + page_head_size) ||
		    !is_sealed(tree, node->key, text_str(value)))
			return false;
		*overflow_pages = head.overflow_pages;
	}
	value->size -= tree < index_table_count ? seal_size : 0;
	return true;
}
