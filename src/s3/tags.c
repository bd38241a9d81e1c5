#include "s3/tags.h"

#include "base/pairs.h"
#include "codec/encoding.h"
#include "s3/query.h"
#include "s3/xml_reader.h"
#include "s3/xml_writer.h"

/* A tag that XML could not bring back would make all of its object's tags unreadable. */
static bool is_tag_text(struct str text, size_t characters_max)
{
	size_t characters = 0;
	for (size_t i = 0; i < text.size; i++)
		characters += ((unsigned char)text.data[i] & 0xc0) != 0x80;
	return characters <= characters_max && xml_can_hold(text);
}

static enum s3_error add_tag(struct s3_tag_set *set, struct s3_tag tag)
{
	if (set->count == s3_tags_max || !tag.key.size ||
	    !is_tag_text(tag.key, s3_tag_key_characters_max) ||
	    !is_tag_text(tag.value, s3_tag_value_characters_max))
		return S3_BAD_TAG;
	size_t at = 0;
	while (at < set->count && str_compare(set->tags[at].key, tag.key) < 0)
		at++;
	if (at < set->count && str_equal(set->tags[at].key, tag.key))
		return S3_BAD_TAG;
	memmove(set->tags + at + 1, set->tags + at, (set->count++ - at) * sizeof(tag));
	set->tags[at] = tag;
	return S3_OK;
}

enum s3_error s3_tag_set_visit(struct s3_tag_set *set, struct str path, struct str text,
                               struct arena *arena)
{
	if (str_equal(path, STR("Tag"))) {
		struct s3_tag tag = set->next;
		set->next = (struct s3_tag){0};
		return add_tag(set, tag);
	}
	struct str *slot = str_equal(path, STR("Tag/Key"))     ? &set->next.key
	                   : str_equal(path, STR("Tag/Value")) ? &set->next.value
	                                                       : NULL;
	if (!slot || slot->data)
		return S3_BAD_XML;
	*slot = arena_copy(arena, text);
	return S3_OK;
}

struct str s3_tag_set_pairs(const struct s3_tag_set *set, struct arena *arena)
{
	if (!set->count)
		return STR("");
	struct text pairs = {0};
	for (size_t i = 0; i < set->count; i++)
		pairs_append(&pairs, set->tags[i].key, set->tags[i].value);
	struct str copy = arena_copy(arena, text_str(&pairs));
	text_free(&pairs);
	return copy;
}

enum s3_error s3_tags_from_header(struct str header, struct arena *arena, struct str *pairs)
{
	struct s3_tag_set set = {0};
	while (header.size) {
		struct sigv4_field field;
		if (!s3_query_next(&header, arena, &field))
			return S3_BAD_TAG;
		enum s3_error error = add_tag(&set, (struct s3_tag){field.name, field.value});
		if (error)
			return error;
	}
	*pairs = s3_tag_set_pairs(&set, arena);
	return S3_OK;
}

struct tagging {
	struct arena *arena;
	struct s3_tag_set set;
};

static enum s3_error visit_tagging(void *context, struct str path, struct str text)
{
	struct tagging *tagging = context;
	if (s3_xml_enter(&path, STR("TagSet/")))
		return s3_tag_set_visit(&tagging->set, path, text, tagging->arena);
	return str_equal(path, STR("TagSet")) ? S3_OK : S3_BAD_XML;
}

yields enum s3_error s3_tags_from_xml(struct str document, struct arena *arena, struct str *pairs)
{
	struct tagging tagging = {arena};
	enum s3_error error = s3_xml_read(document, STR("Tagging"), visit_tagging, &tagging);
	if (!error)
		*pairs = s3_tag_set_pairs(&tagging.set, arena);
	return error;
}

size_t s3_tags_count(struct str pairs)
{
	size_t count = 0;
	for (struct str key, value; pairs.size && pairs_next(&pairs, &key, &value);)
		count++;
	return count;
}

void s3_tags_write(struct text *out, struct str pairs)
{
	for (struct str key, value; pairs_next(&pairs, &key, &value);) {
		xml_open(out, STR("Tag"));
		xml_text(out, STR("Key"), key);
		xml_text(out, STR("Value"), value);
		xml_close(out, STR("Tag"));
	}
}
