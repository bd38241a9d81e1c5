/*
 * The aws-chunked framing of a body. Pure functions.
 *
 *   SIZE[;chunk-signature=HEX] CRLF DATA CRLF ... 0[;chunk-signature=HEX] CRLF [NAME:VALUE CRLF]...
 *
 * The parser sees only what lies between the data, so the data can go straight to where it belongs.
 */
#pragma once

#include "base/str.h"

enum {
	s3_framing_line_size_max = 256,
	s3_framing_trailer_lines_max = 8,
};

enum s3_framing_event {
	FRAMING_MORE,  /* the input is used up */
	FRAMING_CHUNK, /* `data_size` bytes follow, or none in the last; `value` is the signature */
	FRAMING_TRAILER, /* `name` and `value` */
	FRAMING_MALFORMED,
};

/* A zeroed one stands at the start of a body. */
struct s3_framing {
	uint64_t data_size;     /* still to come in this chunk: the caller counts it down */
	struct str name, value; /* valid until the next call */

	enum {
		FRAMING_AT_SIZE,
		FRAMING_AFTER_DATA,
		FRAMING_IN_TRAILER
	} state;
	unsigned trailer_lines;
	size_t line_size;
	char line[s3_framing_line_size_max];
};

/* Takes bytes off `input` up to the next event. Call it only while `data_size` is 0. */
enum s3_framing_event s3_framing_feed(struct s3_framing *framing, struct str *input);

/* Whether the body may end here. */
bool s3_framing_is_complete(const struct s3_framing *framing);
