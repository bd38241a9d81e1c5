/*
 * A row's key is its space and up to one segment of the name. The row that leads on to longer names
 * has the full segment and one more byte, so it sorts right after the name that is just that
 * segment.
 */
#include "store/names.h"

#include "store/tables.h"

enum {
	space_size = 8,
	link_key_size = space_size + name_segment_size + 1
};

_Static_assert((int)link_key_size <= (int)index_key_size_max, "a link's key fits");

struct name_key {
	char bytes[link_key_size];
	struct str str;
};

/* The key of the name itself, or of the link on the way to it. */
static struct str make_key(struct name_key *key, uint64_t space, struct str name)
{
	struct str segment = str_head(name, name_segment_size);
	wire_store(key->bytes, space, space_size);
	if (segment.size)
		memcpy(key->bytes + space_size, segment.data, segment.size);
	key->bytes[link_key_size - 1] = 0;
	key->str = (struct str){key->bytes, space_size + min_u64(name.size, name_segment_size + 1)};
	return key->str;
}

enum status names_new_spaces(struct index_txn *txn, uint64_t count, uint64_t *first)
{
	enum status status = tables_get_number(txn, META_NEXT_SPACE, first);
	return status ? status : tables_put_number(txn, META_NEXT_SPACE, *first + count);
}

static enum status follow_link(struct index_txn *txn, struct str key, bool create, uint64_t *space)
{
	struct str bytes;
	enum status status = index_get(txn, TABLE_NAMES, key, &bytes);
	if (!status)
		return number_decode(bytes, space);
	if (status != STATUS_NOT_FOUND || !create || (status = names_new_spaces(txn, 1, space)))
		return status;
	struct text record = {0};
	number_encode(&record, *space);
	return tables_put(txn, TABLE_NAMES, key, &record);
}

/* The keys of the links on the way to a name, and then its own. */
struct path {
	struct name_key keys[name_depth_max];
	size_t last;
};

static enum status walk(struct index_txn *txn, uint64_t space, struct str name, bool create,
                        struct path *path)
{
	if (name.size > name_size_max)
		return create ? STATUS_INVALID : STATUS_NOT_FOUND;
	for (path->last = 0;; path->last++) {
		struct str key = make_key(&path->keys[path->last], space, name);
		if (name.size <= name_segment_size)
			return STATUS_OK;
		enum status status = follow_link(txn, key, create, &space);
		if (status)
			return status;
		name = str_skip(name, name_segment_size);
	}
}

enum status names_get(struct index_txn *txn, uint64_t space, struct str name, struct str *record)
{
	struct path path;
	enum status status = walk(txn, space, name, false, &path);
	return status ? status : index_get(txn, TABLE_NAMES, path.keys[path.last].str, record);
}

enum status names_put(struct index_txn *txn, uint64_t space, struct str name, struct str record)
{
	struct path path;
	enum status status = walk(txn, space, name, true, &path);
	return status ? status : index_put(txn, TABLE_NAMES, path.keys[path.last].str, record);
}

static bool is_in_space(const struct index_row *row, uint64_t space)
{
	return row->key.size > space_size && row->key.size <= link_key_size &&
	       wire_load(row->key.data, space_size) == space;
}

enum status names_delete(struct index_txn *txn, uint64_t space, struct str name)
{
	struct path path;
	enum status status = walk(txn, space, name, false, &path);
	if (status)
		return status;
	/* A link goes with the last name behind it. */
	for (size_t depth = path.last;; depth--) {
		struct str key = path.keys[depth].str;
		if ((status = index_delete(txn, TABLE_NAMES, key)) || !depth)
			return status;
		struct index_row row;
		status = index_seek(txn, TABLE_NAMES, str_head(key, space_size), &row);
		if (status == STATUS_IO_ERROR)
			return status;
		if (is_in_space(&row, wire_load(key.data, space_size)))
			return STATUS_OK;
	}
}

static enum status stop_at(struct names_cursor *cursor, size_t depth, const struct index_row *row,
                           enum status status)
{
	struct str segment = str_head(str_skip(row->key, space_size), name_segment_size);
	memcpy(cursor->bytes + depth * name_segment_size, segment.data, segment.size);
	cursor->name = (struct str){cursor->bytes, depth * name_segment_size + segment.size};
	cursor->record = row->value;
	return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most name_depth_max deep */
static enum status seek_in(struct names_cursor *cursor, uint64_t space, size_t depth,
                           struct str from)
{
	struct name_key key;
	struct index_row row;
	enum status status =
		index_seek(cursor->txn, TABLE_NAMES, make_key(&key, space, from), &row);
	while (is_in_space(&row, space)) {
		if (row.key.size < link_key_size)
			return stop_at(cursor, depth, &row, status);
		uint64_t inner;
		if (status || number_decode(row.value, &inner) || depth + 1 == name_depth_max)
			return STATUS_IO_ERROR; /* a whole range of names is out of reach */
		stop_at(cursor, depth, &row, status);
		struct str link = row.key;
		status = seek_in(cursor, inner, depth + 1,
		                 str_equal(link, key.str) ? str_skip(from, name_segment_size)
		                                          : STR(""));
		if (status != STATUS_NOT_FOUND)
			return status;
		if (!(status = index_seek(cursor->txn, TABLE_NAMES, link, &row)))
			status = index_next(cursor->txn, TABLE_NAMES, &row);
	}
	return status == STATUS_IO_ERROR ? status : STATUS_NOT_FOUND;
}

enum status names_seek(struct names_cursor *cursor, struct str from)
{
	return seek_in(cursor, cursor->space, 0, from);
}

enum status names_next(struct names_cursor *cursor)
{
	if (cursor->name.size <= name_segment_size) {
		struct index_row row;
		enum status status = index_next(cursor->txn, TABLE_NAMES, &row);
		if (!is_in_space(&row, cursor->space))
			return status == STATUS_IO_ERROR ? status : STATUS_NOT_FOUND;
		if (row.key.size < link_key_size)
			return stop_at(cursor, 0, &row, status);
	}
	char after[sizeof(cursor->bytes) + 1];
	memcpy(after, cursor->name.data, cursor->name.size);
	after[cursor->name.size] = 0;
	return names_seek(cursor, (struct str){after, cursor->name.size + 1});
}
