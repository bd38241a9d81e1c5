#include "cli/key_list.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/tiers.h"
#include "s3/address.h"

enum {
	read_size = 32 * 1024,
	line_size_max = 4096,
};

enum encoding {
	ENCODING_UNKNOWN,
	ENCODING_UTF8,
	ENCODING_UTF16,
};

struct key_list {
	const char *name;
	int file;
	struct s3client_name base;
	key_visitor *visit;
	void *context;

	enum encoding encoding;
	iconv_t from_utf16;
	char raw[read_size], decoded[2 * read_size];
	size_t raw_size; /* what a read left of a character */

	struct text line, key;
	uint64_t line_number;
	char previous;
};

struct key_list *key_list_open(const char *path, struct s3client_name base, struct problem *problem)
{
	bool piped = !strcmp(path, "-");
	int file = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0) {
		problem_set(problem, "cannot read %s: %s", path, strerror(errno));
		return NULL;
	}
	struct key_list *list = must_calloc(1, sizeof(*list));
	list->name = piped ? "standard input" : path;
	list->file = file;
	list->base = base;
	list->line_number = 1;
	return list;
}

void key_list_close(struct key_list *list)
{
	if (!list)
		return;
	if (list->encoding == ENCODING_UTF16)
		iconv_close(list->from_utf16);
	close(list->file);
	text_free(&list->line);
	text_free(&list->key);
	free(list);
}

static bool refuse(const struct key_list *list, const char *fault, struct problem *problem)
{
	return problem_set(problem, "%s, line %" PRIu64 ": %s", list->name, list->line_number,
	                   fault);
}

static struct str bare(struct str line)
{
	/* Not only on the first line: lists get joined with cat. */
	if (str_starts_with(line, STR("\ufeff")))
		line = str_skip(line, STR("\ufeff").size);
	line = str_trim(line);
	if (line.size >= 2 && line.data[0] == '"' && line.data[line.size - 1] == '"')
		return (struct str){line.data + 1, line.size - 2};
	return line;
}

static bool end_line(struct key_list *list, struct problem *problem)
{
	struct str line = bare(text_str(&list->line));
	list->line.size = 0;
	if (!line.size)
		return true;

	struct s3client_name name = list->base;
	if (str_equal_nocase(str_head(line, 5), STR("s3://"))) {
		if (!tiers_parse_address(line, &name) || !name.key.size)
			return refuse(list, "expected s3://BUCKET/KEY", problem);
	} else if (!name.bucket.size) {
		return refuse(list, "write s3://BUCKET/KEY, or name the bucket in the command",
		              problem);
	} else {
		list->key.size = 0;
		text_append(&list->key, name.key);
		if (name.key.size && !str_ends_with(name.key, STR("/")))
			text_append_char(&list->key, '/');
		text_append(&list->key, line);
		name.key = text_str(&list->key);
	}
	if (s3_key_check(name.key))
		return refuse(list, "a key is UTF-8 text of at most 1,024 bytes", problem);
	list->visit(list->context, name);
	return true;
}

static bool split_lines(struct key_list *list, struct str text, struct problem *problem)
{
	for (size_t i = 0; i < text.size; list->previous = text.data[i++]) {
		char byte = text.data[i];
		if (byte == '\r' || byte == '\n') {
			if (!end_line(list, problem))
				return false;
			list->line_number += byte == '\r' || list->previous != '\r';
		} else if (list->line.size == line_size_max) {
			return refuse(list, "too long: write one key on each line", problem);
		} else {
			text_append_char(&list->line, byte);
		}
	}
	return true;
}

static bool decode(struct key_list *list, struct problem *problem)
{
	/* Either byte of a UTF-16 mark never occurs in UTF-8. */
	if (!list->encoding && (unsigned char)list->raw[0] >= 0xfe) {
		list->from_utf16 = iconv_open("UTF-8", "UTF-16");
		if ((intptr_t)list->from_utf16 == -1)
			return refuse(list, "this host cannot convert UTF-16", problem);
		list->encoding = ENCODING_UTF16;
	}
	if (list->encoding != ENCODING_UTF16) {
		struct str text = {list->raw, list->raw_size};
		list->encoding = ENCODING_UTF8;
		list->raw_size = 0;
		return split_lines(list, text, problem);
	}
	char *in = list->raw, *out = list->decoded;
	size_t room = sizeof(list->decoded);
	bool broken = iconv(list->from_utf16, &in, &list->raw_size, &out, &room) == (size_t)-1 &&
	              errno != EINVAL;
	memmove(list->raw, in, list->raw_size);
	return split_lines(list, (struct str){list->decoded, (size_t)(out - list->decoded)},
	                   problem) &&
	       (!broken || refuse(list, "this is not text", problem));
}

bool key_list_read(struct key_list *list, int wait_ms, key_visitor *visit, void *context,
                   bool *ended, struct problem *problem)
{
	list->visit = visit;
	list->context = context;
	if (poll(&(struct pollfd){list->file, POLLIN}, 1, wait_ms) <= 0)
		return true;
	ssize_t got = read(list->file, list->raw + list->raw_size, read_size - list->raw_size);
	if (got < 0)
		return errno == EAGAIN ||
		       problem_set(problem, "cannot read %s: %s", list->name, strerror(errno));
	*ended = !got;
	if (*ended)
		return list->raw_size ? refuse(list, "it ends within a character", problem)
		                      : end_line(list, problem);
	list->raw_size += (size_t)got;
	return decode(list, problem);
}
