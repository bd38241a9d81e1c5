/* Tags, from a header or from XML, as pairs in order of key. Strings live in the arena. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "s3/error.h"

enum {
	s3_tags_max = 10,
	s3_tag_key_characters_max = 128,
	s3_tag_value_characters_max = 256,
};

/* A zeroed one is empty. */
struct s3_tag_set {
	struct s3_tag {
		struct str key, value;
	} tags[s3_tags_max], next;
	size_t count;
};

/* Takes the elements "Tag/Key", "Tag/Value" and "Tag" as the XML reader visits them. */
enum s3_error s3_tag_set_visit(struct s3_tag_set *set, struct str path, struct str text,
                               struct arena *arena);
struct str s3_tag_set_pairs(const struct s3_tag_set *set, struct arena *arena);

enum s3_error s3_tags_from_header(struct str header, struct arena *arena, struct str *pairs);
yields enum s3_error s3_tags_from_xml(struct str document, struct arena *arena, struct str *pairs);

size_t s3_tags_count(struct str pairs);
void s3_tags_write(struct text *out, struct str pairs); /* a Tag element for each */
