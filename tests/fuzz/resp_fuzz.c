/* Redis commands: any split reads the same, limits hold, and any bytes come back out of a word. */
#include "fuzz.h"
#include "resp/parser.h"

struct reading {
	struct resp_parser parser;
	struct text *log; /* each command, written as an array of bulk strings */
	bool yields_long_words, malformed;
	uint64_t taken_left;
};

static void append_word(struct text *out, struct str word)
{
	text_printf(out, "$%zu\r\n", word.size);
	text_append(out, word);
	text_append(out, STR("\r\n"));
}

static void log_command(struct reading *reading)
{
	struct resp_words words = resp_parser_words(&reading->parser);
	assert(words.count || reading->parser.overflowed);
	assert(reading->parser.authenticated ||
	       words.packed.size <= resp_stranger_command_size_max);
	text_printf(reading->log, "*%zu\r\n", words.count);
	while (words.count)
		append_word(reading->log, resp_words_next(&words));
	assert(!words.packed.size && !resp_words_next(&words).data);
	resp_parser_clear(&reading->parser);
	assert(resp_parser_is_between_commands(&reading->parser));
}

static void take(struct reading *reading, struct str piece)
{
	while (piece.size && !reading->malformed) {
		struct str taken = str_head(piece, reading->taken_left);
		reading->taken_left -= taken.size;
		piece = str_skip(piece, taken.size);
		enum resp_event event = resp_parser_feed(&reading->parser, &piece);
		assert(event != RESP_MORE || !piece.size);
		reading->malformed = event == RESP_MALFORMED;
		if (event == RESP_MALFORMED)
			text_append(reading->log, str_from(reading->parser.error));
		if (event == RESP_COMMAND)
			log_command(reading);
		if (event == RESP_LONG_WORD && reading->yields_long_words) {
			reading->taken_left = reading->parser.word_left;
			resp_parser_yield_word(&reading->parser);
		}
	}
}

static struct str read_in_pieces(struct str input, size_t piece_size, bool authenticated,
                                 bool yields_long_words)
{
	struct reading reading = {{authenticated}, fuzz_text(), yields_long_words};
	for (; input.size; input = str_skip(input, piece_size))
		take(&reading, str_head(input, piece_size));
	resp_parser_free(&reading.parser);
	return text_str(reading.log);
}

static void check_round_trip(struct str word)
{
	struct text *array = fuzz_text(), *line = fuzz_text();
	text_append(array, STR("*1\r\n"));
	append_word(array, word);
	assert(str_equal(read_in_pieces(text_str(array), 61, true, false), text_str(array)));

	text_append_char(line, '"');
	for (size_t i = 0; i < word.size; i++)
		text_printf(line, "\\x%02x", (unsigned char)word.data[i]);
	text_append(line, STR("\"\r\n"));
	assert(str_equal(read_in_pieces(text_str(line), 61, true, false), text_str(array)));
}

/* A '~' stands for a long run, or no input would be large enough to have a long word. */
static struct str inflate(struct str input)
{
	struct text *out = fuzz_text();
	for (size_t i = 0; i < input.size; i++) {
		bool is_run = input.data[i] == '~' && out->size < resp_stranger_word_size_max;
		size_t count = is_run ? resp_long_word_size_min : 1;
		memset(text_extend(out, count), input.data[i], count);
	}
	return fuzz_isolate(text_str(out));
}

void fuzz_one(struct str input, struct arena *arena)
{
	(void)arena;
	struct str stream = inflate(input);
	bool authenticated = input.size % 4, yields_long_words = input.size % 2;
	struct str whole = read_in_pieces(stream, SIZE_MAX, authenticated, yields_long_words);
	size_t piece_size = 1 + input.size % 7 + stream.size / 256;
	assert(str_equal(read_in_pieces(stream, piece_size, authenticated, yields_long_words),
	                 whole));
	check_round_trip(str_head(input, 32));
}
