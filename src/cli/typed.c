#include "cli/typed.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>

static const struct {
	struct str from, to;
} replacements[] = {
	{STR_INIT("\r\n"), STR_INIT("\n")},   {STR_INIT("\r"), STR_INIT("\n")},
	{STR_INIT("\ufeff"), STR_INIT("")},   {STR_INIT("\u200b"), STR_INIT("")},
	{STR_INIT("\u00a0"), STR_INIT(" ")},  {STR_INIT("\u202f"), STR_INIT(" ")},
	{STR_INIT("\u201c"), STR_INIT("\"")}, {STR_INIT("\u201d"), STR_INIT("\"")},
	{STR_INIT("\u2018"), STR_INIT("'")},  {STR_INIT("\u2019"), STR_INIT("'")},
};

static bool from_utf16(struct str *text, struct arena *arena)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return false;
	size_t left = text->size, room = 2 * text->size;
	char *in = (char *)text->data, *start = arena_allocate(arena, room), *out = start;
	bool converted = iconv(converter, &in, &left, &out, &room) != (size_t)-1;
	iconv_close(converter);
	*text = (struct str){start, (size_t)(out - start)};
	return converted;
}

bool typed_normalize(struct str raw, struct arena *arena, struct str *text)
{
	bool utf16 = str_starts_with(raw, STR("\xff\xfe")) || str_starts_with(raw, STR("\xfe\xff"));
	if ((utf16 && !from_utf16(&raw, arena)) || str_find(raw, STR("\0")) >= 0)
		return false;

	char *out = arena_allocate(arena, raw.size + 1);
	size_t size = 0;
	while (raw.size) {
		struct str from = str_head(raw, 1), to = from;
		for (size_t i = 0; i < COUNT_OF(replacements); i++) {
			if (str_starts_with(raw, replacements[i].from)) {
				from = replacements[i].from;
				to = replacements[i].to;
				break;
			}
		}
		memcpy(out + size, to.data, to.size);
		size += to.size;
		raw = str_skip(raw, from.size);
	}
	out[size] = 0;
	*text = (struct str){out, size};
	return true;
}

static bool is_quote(char byte)
{
	return byte == '"' || byte == '\'';
}

static bool is_one_of(char byte, const char *set)
{
	return byte && strchr(set, byte);
}

static size_t find_after(struct str text, const char *wanted, const char *preceding)
{
	char quote = 0, previous = ' ';
	for (size_t i = 0; i < text.size; previous = text.data[i++]) {
		char byte = text.data[i];
		if (quote && byte == quote)
			quote = 0;
		else if (!quote && is_quote(byte) && is_one_of(previous, " \t,["))
			quote = byte;
		else if (!quote && is_one_of(byte, wanted) &&
		         (!preceding || is_one_of(previous, preceding)))
			return i;
	}
	return text.size;
}

size_t typed_find(struct str text, const char *wanted)
{
	return find_after(text, wanted, NULL);
}

struct str typed_strip_comment(struct str text)
{
	return str_trim(str_head(text, find_after(text, "#;", " \t\"'")));
}

bool typed_unquote(struct str text, struct str *bare)
{
	*bare = text = str_trim(text);
	if (!text.size || !is_quote(text.data[0]))
		return !str_ends_with(text, STR("\""));
	char quote = text.data[0];
	text = str_skip(text, 1);
	*bare = str_trim(str_cut(&text, quote));
	return text.data && !text.size;
}

int typed_read_file(const char *path, size_t size_max, struct arena *arena, struct str *content)
{
	*content = STR("");
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	if (!file)
		return errno;
	char *bytes = arena_allocate(arena, size_max + 1);
	*content = (struct str){bytes, fread(bytes, 1, size_max + 1, file)};
	int error = ferror(file) ? errno : 0;
	if (file != stdin)
		fclose(file);
	return error;
}
