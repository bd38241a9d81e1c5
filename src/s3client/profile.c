/*
 * inih does not fit these files: it cuts lines at 200 bytes and section names at 50, both of which
 * session tokens and generated profile names exceed, and it has no nested settings.
 */
#include "s3client/profile.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>

static void wipe(struct text *text)
{
	if (text->data)
		explicit_bzero(text->data, text->capacity);
	text_free(text);
}

/* PowerShell's redirection and Notepad's "Unicode" write UTF-16. */
static bool convert_from_utf16(struct text *content)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if (converter == (iconv_t)-1)
		return false;
	struct text converted = {0};
	size_t in_left = content->size, out_left = 2 * content->size;
	char *in = content->data, *out = text_extend(&converted, out_left);
	bool done = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
	iconv_close(converter);
	converted.size -= out_left;
	wipe(content);
	*content = converted;
	return done;
}

char *profile_expand_path(struct str path)
{
	struct text full = {0};
	const char *home = getenv("HOME");
	if (home && str_starts_with(path, STR("~/"))) {
		text_append(&full, str_from(home));
		path = str_skip(path, 1);
	}
	text_append(&full, path);
	return full.data;
}

bool profile_file_read(struct profile_file *file, struct str path, struct problem *problem)
{
	*file = (struct profile_file){.path = profile_expand_path(path)};
	FILE *stream = fopen(file->path, "re");
	if (!stream)
		return errno == ENOENT || errno == ENOTDIR ||
		       problem_set(problem, "cannot read %s: %s", file->path, strerror(errno));
	enum {
		step = 16384
	};
	while (!feof(stream) && !ferror(stream) && file->content.size <= profile_file_size_max) {
		size_t got = fread(text_extend(&file->content, step), 1, step, stream);
		file->content.size -= step - got;
	}
	int failure = ferror(stream) ? errno : 0;
	fclose(stream);
	if (failure)
		return problem_set(problem, "cannot read %s: %s", file->path, strerror(failure));
	if (file->content.size > profile_file_size_max)
		return problem_set(problem, "%s is too large to be an AWS settings file",
		                   file->path);

	struct str content = text_str(&file->content);
	bool wide = str_starts_with(content, STR("\xff\xfe")) ||
	            str_starts_with(content, STR("\xfe\xff"));
	if ((wide && !convert_from_utf16(&file->content)) ||
	    str_find(text_str(&file->content), STR("\0")) >= 0)
		return problem_set(problem, "%s is not text: save it as UTF-8", file->path);
	return true;
}

void profile_file_free(struct profile_file *file)
{
	free(file->path);
	wipe(&file->content);
	file->path = NULL;
}

/* Web pages and editors add no-break spaces, zero-width spaces and byte order marks. */
static struct str trim(struct str string)
{
	static const struct str blanks[] = {STR_INIT("\xc2\xa0"), STR_INIT("\xe2\x80\x8b"),
	                                    STR_INIT("\xef\xbb\xbf"), STR_INIT("\x1a")};
	for (size_t before = SIZE_MAX; string.size != before;) {
		before = string.size;
		string = str_trim(string);
		for (size_t i = 0; i < COUNT_OF(blanks); i++) {
			if (str_starts_with(string, blanks[i]))
				string = str_skip(string, blanks[i].size);
			if (str_ends_with(string, blanks[i]))
				string.size -= blanks[i].size;
		}
	}
	return string;
}

struct str profile_clean_value(struct str value)
{
	static const struct str quotes[][2] = {{STR_INIT("\""), STR_INIT("\"")},
	                                       {STR_INIT("'"), STR_INIT("'")},
	                                       {STR_INIT("“"), STR_INIT("”")},
	                                       {STR_INIT("‘"), STR_INIT("’")}};
	value = trim(value);
	for (size_t i = 0; i < COUNT_OF(quotes); i++) {
		struct str inner = str_skip(value, quotes[i][0].size);
		if (str_starts_with(value, quotes[i][0]) && str_ends_with(inner, quotes[i][1]))
			value = str_head(inner, inner.size - quotes[i][1].size);
	}
	return value.size ? value : STR_NONE;
}

static size_t span_until(struct str string, const char *stops)
{
	size_t size = 0;
	while (size < string.size && !strchr(stops, string.data[size]))
		size++;
	return size;
}

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t';
}

/* Takes the next line off `rest`, without its comment. Lines end in LF, CRLF or CR. */
static struct str take_line(struct str *rest, size_t *indent)
{
	struct str line = str_head(*rest, span_until(*rest, "\r\n"));
	*rest = str_skip(*rest, line.size);
	*rest = str_skip(*rest, str_starts_with(*rest, STR("\r\n")) ? 2 : 1);
	for (*indent = 0; *indent < line.size && is_blank(line.data[*indent]);)
		++*indent;
	line = trim(line);
	for (size_t i = 0; i < line.size; i++)
		if ((line.data[i] == '#' || line.data[i] == ';') &&
		    (!i || is_blank(line.data[i - 1])))
			return trim(str_head(line, i));
	return line;
}

static bool section_matches(struct str title, struct str kind, struct str name)
{
	title = trim(title);
	size_t word_size = span_until(title, " \t");
	if (word_size < title.size && str_equal_nocase(str_head(title, word_size), kind))
		title = str_skip(title, word_size);
	else if (!str_equal(kind, STR("profile")))
		return false;
	title = profile_clean_value(title);
	return str_equal(name, STR("default")) ? str_equal_nocase(title, name)
	                                       : str_equal(title, name);
}

/* False for a setting that the client does not use. */
static bool assign(struct profile *profile, struct str parent, struct str name, struct str value)
{
	const struct {
		const char *parent, *name;
		struct str *field;
	} settings[] = {
		{"", "aws_access_key_id", &profile->access_key},
		{"", "aws_secret_access_key", &profile->secret_key},
		{"", "aws_session_token", &profile->session_token},
		{"", "region", &profile->region},
		{"", "endpoint_url", &profile->endpoint},
		{"", "ca_bundle", &profile->ca_bundle},
		{"", "services", &profile->services},
		{"s3", "endpoint_url", &profile->s3_endpoint},
	};
	for (size_t i = 0; i < COUNT_OF(settings); i++)
		if (str_equal_nocase(parent, str_from(settings[i].parent)) &&
		    str_equal_nocase(name, str_from(settings[i].name))) {
			if (value.size)
				*settings[i].field = value;
			return true;
		}
	return false;
}

bool profile_find(const struct profile_file *file, struct str kind, struct str name,
                  struct profile *profile, struct problem *problem)
{
	struct str rest = text_str(&file->content), parent = STR_NONE;
	size_t indent, parent_indent = 0;
	bool inside = false;
	/* Messages never quote the line, which may hold a secret. */
	for (unsigned number = 1; rest.size; number++) {
		struct str line = take_line(&rest, &indent);
		if (str_starts_with(line, STR("["))) {
			size_t end = span_until(line, "]");
			if (end == line.size)
				return problem_set(problem,
				                   "%s, line %u: the section's name lacks its ]",
				                   file->path, number);
			inside = section_matches(str_skip(str_head(line, end), 1), kind, name);
			profile->found |= inside;
			parent = STR_NONE;
			continue;
		}
		if (!inside || !line.size)
			continue;
		size_t sign = span_until(line, "=:");
		if (sign == line.size)
			return problem_set(problem, "%s, line %u: expected NAME = VALUE",
			                   file->path, number);
		struct str setting = trim(str_head(line, sign));
		struct str value = profile_clean_value(str_skip(line, sign + 1));
		if (indent <= parent_indent)
			parent = STR_NONE;
		/* Pasted from a shell's lines. */
		if (str_starts_with(setting, STR("export ")))
			setting = trim(str_skip(setting, strlen("export ")));
		if (!assign(profile, parent, setting, value) && !value.size && !parent.size) {
			parent = setting;
			parent_indent = indent;
		}
	}
	return true;
}
