#include "resp/parser.h"

#include <ctype.h>
#include <stdio.h>

#include "codec/encoding.h"

enum {
	length_line_size_max = 32,
	reused_capacity_max = 8 * 1024,
};

bool resp_parse_integer(struct str text, int64_t *value)
{
	bool negative = str_starts_with(text, STR("-"));
	struct str digits = str_skip(text, negative);
	uint64_t magnitude;
	if (!str_to_u64(digits, &magnitude) || (digits.data[0] == '0' && text.size > 1) ||
	    magnitude - negative > INT64_MAX)
		return false;
	*value = negative ? -(int64_t)(magnitude - 1) - 1 : (int64_t)magnitude;
	return true;
}

static enum resp_event fail(struct resp_parser *parser, const char *error)
{
	snprintf(parser->error, sizeof(parser->error), "%s", error);
	return RESP_MALFORMED;
}

static void keep_word_size(struct resp_parser *parser, uint64_t size)
{
	uint64_t size_max =
		parser->authenticated ? resp_command_size_max : resp_stranger_command_size_max;
	parser->overflowed |= parser->words.size + resp_word_overhead + size > size_max;
	if (parser->overflowed)
		return;
	uint32_t kept = (uint32_t)size;
	memcpy(text_extend(&parser->words, sizeof(kept)), &kept, sizeof(kept));
	parser->word_count++;
}

static void keep_word_bytes(struct resp_parser *parser, struct str bytes)
{
	if (!parser->overflowed)
		text_append(&parser->words, bytes);
}

/* `rest` follows a backslash in double quotes, and is not empty. */
static char take_escape(struct str *rest)
{
	static const char letters[] = "nrtba", meanings[] = "\n\r\t\b\a";
	uint8_t byte = (uint8_t)rest->data[0];
	const char *letter = memchr(letters, byte, sizeof(letters) - 1);
	uint8_t coded;
	bool is_hex = byte == 'x' && hex_decode(str_head(str_skip(*rest, 1), 2), &coded, 1);
	*rest = str_skip(*rest, is_hex ? 3 : 1);
	return (char)(is_hex ? coded : letter ? meanings[letter - letters] : byte);
}

/* Writes the word, without its quotes, over its own start. False if a quote stays open. */
static bool take_inline_word(struct str *rest, struct str *word)
{
	char *start = (char *)rest->data, *out = start, quote = 0;
	while (rest->size && (quote || !isspace((unsigned char)rest->data[0]))) {
		char byte = rest->data[0];
		*rest = str_skip(*rest, 1);
		if (byte == '\\' && rest->size &&
		    (quote == '"' || (quote && rest->data[0] == '\'')))
			*out++ = take_escape(rest);
		else if (quote && byte == quote)
			quote = 0;
		else if (!quote && (byte == '"' || byte == '\''))
			quote = byte;
		else
			*out++ = byte;
	}
	*word = (struct str){start, (size_t)(out - start)};
	return !quote;
}

static enum resp_event split_inline(struct resp_parser *parser, struct str rest)
{
	for (;;) {
		while (rest.size && isspace((unsigned char)rest.data[0]))
			rest = str_skip(rest, 1);
		if (!rest.size)
			return parser->word_count || parser->overflowed ? RESP_COMMAND : RESP_MORE;
		struct str word;
		if (!take_inline_word(&rest, &word))
			return fail(parser, "unbalanced quotes in request");
		keep_word_size(parser, word.size);
		keep_word_bytes(parser, word);
	}
}

/* `line` is a sign, a number, CR and LF. */
static bool read_length(struct str line, int64_t *length)
{
	return line.size > 3 && str_ends_with(line, STR("\r\n")) &&
	       resp_parse_integer((struct str){line.data + 1, line.size - 3}, length);
}

static enum resp_event read_word_count(struct resp_parser *parser, struct str line)
{
	int64_t count;
	if (!read_length(line, &count) || count > INT32_MAX)
		return fail(parser, "invalid multibulk length");
	if (count > resp_stranger_word_count_max && !parser->authenticated)
		return fail(parser, "unauthenticated multibulk length");
	if (count > 0) {
		parser->words_left = (uint64_t)count;
		parser->stage = STAGE_WORD_LINE;
	}
	return RESP_MORE;
}

static enum resp_event read_word_size(struct resp_parser *parser, struct str line)
{
	int64_t size;
	if (!read_length(line, &size) || size < 0 || size > resp_word_size_max)
		return fail(parser, "invalid bulk length");
	if (size > resp_stranger_word_size_max && !parser->authenticated)
		return fail(parser, "unauthenticated bulk length");
	parser->word_left = (uint64_t)size;
	parser->stage = STAGE_WORD_START;
	return size >= resp_long_word_size_min ? RESP_LONG_WORD : RESP_MORE;
}

static enum resp_event feed_line(struct resp_parser *parser, struct str *input)
{
	char sign = parser->line.size ? parser->line.data[0] : input->data[0];
	bool is_first = parser->stage == STAGE_FIRST_LINE, is_inline = is_first && sign != '*';
	if (!is_first && sign != '$') {
		snprintf(parser->error, sizeof(parser->error), "expected '$', got '%c'",
		         sign ? sign : ' ');
		return RESP_MALFORMED;
	}
	size_t size_max = !is_inline              ? length_line_size_max
	                  : parser->authenticated ? resp_inline_size_max
	                                          : resp_stranger_command_size_max;
	struct str piece = str_head(*input, size_max - parser->line.size);
	const char *end = memchr(piece.data, '\n', piece.size);
	piece.size = end ? (size_t)(end + 1 - piece.data) : piece.size;
	*input = str_skip(*input, piece.size);
	text_append(&parser->line, piece);
	if (!end && parser->line.size < size_max)
		return RESP_MORE;

	struct str line = text_str(&parser->line);
	parser->line.size = 0;
	if (is_inline)
		return end ? split_inline(parser, line) : fail(parser, "too big inline request");
	return is_first ? read_word_count(parser, line) : read_word_size(parser, line);
}

static void feed_word(struct resp_parser *parser, struct str *input)
{
	if (parser->stage == STAGE_WORD_START)
		keep_word_size(parser, parser->word_left);
	struct str bytes = str_head(*input, parser->word_left);
	keep_word_bytes(parser, bytes);
	*input = str_skip(*input, bytes.size);
	parser->word_left -= bytes.size;
	parser->stage = parser->word_left ? STAGE_WORD : STAGE_WORD_CR;
}

static enum resp_event feed_word_end(struct resp_parser *parser, struct str *input)
{
	bool is_last_byte = parser->stage == STAGE_WORD_LF;
	if (input->data[0] != (is_last_byte ? '\n' : '\r'))
		return fail(parser, "invalid CRLF in request");
	*input = str_skip(*input, 1);
	parser->stage = is_last_byte ? STAGE_WORD_LINE : STAGE_WORD_LF;
	return is_last_byte && !--parser->words_left ? RESP_COMMAND : RESP_MORE;
}

enum resp_event resp_parser_feed(struct resp_parser *parser, struct str *input)
{
	enum resp_event event = RESP_MORE;
	while (input->size && event == RESP_MORE) {
		if (parser->stage == STAGE_FIRST_LINE || parser->stage == STAGE_WORD_LINE)
			event = feed_line(parser, input);
		else if (parser->stage == STAGE_WORD_START || parser->stage == STAGE_WORD)
			feed_word(parser, input);
		else
			event = feed_word_end(parser, input);
	}
	return event;
}

void resp_parser_yield_word(struct resp_parser *parser)
{
	assert(parser->stage == STAGE_WORD_START);
	keep_word_size(parser, 0);
	parser->word_left = 0;
	parser->stage = STAGE_WORD_CR;
}

struct resp_words resp_parser_words(const struct resp_parser *parser)
{
	return (struct resp_words){text_str(&parser->words), parser->word_count};
}

struct str resp_words_next(struct resp_words *words)
{
	if (!words->count)
		return STR_NONE;
	uint32_t size;
	memcpy(&size, words->packed.data, sizeof(size));
	struct str word = {words->packed.data + sizeof(size), size};
	words->packed = str_skip(words->packed, sizeof(size) + size);
	words->count--;
	return word;
}

bool resp_parser_is_between_commands(const struct resp_parser *parser)
{
	return parser->stage == STAGE_FIRST_LINE && !parser->line.size;
}

size_t resp_parser_held_bytes(const struct resp_parser *parser)
{
	return parser->line.size + parser->words.size;
}

void resp_parser_clear(struct resp_parser *parser)
{
	if (parser->line.capacity + parser->words.capacity > reused_capacity_max)
		resp_parser_free(parser);
	parser->stage = STAGE_FIRST_LINE;
	parser->overflowed = false;
	parser->word_count = parser->words.size = 0;
}

void resp_parser_free(struct resp_parser *parser)
{
	text_free(&parser->line);
	text_free(&parser->words);
}
