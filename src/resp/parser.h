/*
 * Takes Redis commands out of a stream of bytes, however it is split: arrays of bulk strings, and
 * inline commands with their quotes. It does no I/O. A zeroed parser is ready.
 */
#pragma once

#include "base/text.h"

enum {
	/* What is kept of a command: its words, and resp_word_overhead for each. */
	resp_command_size_max = 1024 * 1024,
	resp_word_overhead = sizeof(uint32_t),
	resp_inline_size_max = 64 * 1024,
	resp_word_size_max = 512 * 1024 * 1024,
	resp_long_word_size_min = 4096,

	/* Before a client has authenticated. The size counts for an inline command too. */
	resp_stranger_command_size_max = 4096,
	resp_stranger_word_count_max = 10,
	resp_stranger_word_size_max = 16 * 1024,
};

enum resp_event {
	RESP_MORE,      /* the input is used up */
	RESP_COMMAND,   /* whole, until resp_parser_clear */
	RESP_LONG_WORD, /* `word_left` bytes come next: feed on, or call resp_parser_yield_word */
	RESP_MALFORMED, /* `error` says how, and the stream cannot be followed any further */
};

enum resp_stage {
	STAGE_FIRST_LINE,
	STAGE_WORD_LINE,
	STAGE_WORD_START,
	STAGE_WORD,
	STAGE_WORD_CR,
	STAGE_WORD_LF,
};

struct resp_parser {
	bool authenticated; /* the caller's to set, between commands */
	bool overflowed;    /* words that did not fit are missing from the end */
	uint64_t word_left;
	char error[48];

	enum resp_stage stage;
	uint64_t words_left;
	size_t word_count;
	struct text line, words;
};

/* Words that have not been looked at yet. They last until the parser is fed or cleared. */
struct resp_words {
	struct str packed;
	size_t count;
};

/* Takes from the start of `input` up to the next event. */
enum resp_event resp_parser_feed(struct resp_parser *parser, struct str *input);

/* The caller takes the long word's bytes from the stream itself. It is listed as an empty one. */
void resp_parser_yield_word(struct resp_parser *parser);

struct resp_words resp_parser_words(const struct resp_parser *parser);
bool resp_parser_is_between_commands(const struct resp_parser *parser);
size_t resp_parser_held_bytes(const struct resp_parser *parser);
void resp_parser_clear(struct resp_parser *parser);
void resp_parser_free(struct resp_parser *parser);

/* STR_NONE at the end. */
struct str resp_words_next(struct resp_words *words);

/* As strictly as Redis reads one: no plus, no spaces, no leading zeros. */
bool resp_parse_integer(struct str text, int64_t *value);
