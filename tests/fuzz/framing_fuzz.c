/* aws-chunked framing: any split reads the same, and any bytes come back out of their frames. */
#include "fuzz.h"
#include "s3/framing.h"

struct reading {
	struct s3_framing framing;
	struct text *events, *data;
	bool malformed;
};

static void take(struct reading *reading, struct str piece)
{
	struct s3_framing *framing = &reading->framing;
	while (piece.size && !reading->malformed) {
		if (framing->data_size) {
			struct str data = str_head(piece, framing->data_size);
			text_append(reading->data, data);
			framing->data_size -= data.size;
			piece = str_skip(piece, data.size);
			continue;
		}
		enum s3_framing_event event = s3_framing_feed(framing, &piece);
		assert(event != FRAMING_MORE || !piece.size);
		reading->malformed = event == FRAMING_MALFORMED;
		if (event == FRAMING_CHUNK)
			text_append_u64(reading->events, framing->data_size);
		if (event == FRAMING_TRAILER)
			text_append(reading->events, framing->name);
		if (event == FRAMING_CHUNK || event == FRAMING_TRAILER) {
			text_append_char(reading->events, '\n');
			text_append(reading->events, framing->value);
			text_append_char(reading->events, '\n');
		}
	}
}

static struct reading read_in_pieces(struct str body, size_t piece_size)
{
	struct reading reading = {.events = fuzz_text(), .data = fuzz_text()};
	for (; body.size; body = str_skip(body, piece_size))
		take(&reading, str_head(body, piece_size));
	return reading;
}

static bool is_complete(const struct reading *reading)
{
	return !reading->malformed && s3_framing_is_complete(&reading->framing);
}

static void check_round_trip(struct str data, size_t chunk_size)
{
	struct text *body = fuzz_text();
	for (struct str rest = data; rest.size; rest = str_skip(rest, chunk_size)) {
		text_printf(body, "%zx;chunk-signature=00\r\n", str_head(rest, chunk_size).size);
		text_append(body, str_head(rest, chunk_size));
		text_append(body, STR("\r\n"));
	}
	struct reading reading = read_in_pieces(text_str(body), 61);
	assert(!reading.malformed && !is_complete(&reading));
	take(&reading, STR("0\r\n\r\n"));
	assert(is_complete(&reading) && str_equal(text_str(reading.data), data));
}

void fuzz_one(struct str input, struct arena *arena)
{
	(void)arena;
	struct reading whole = read_in_pieces(input, SIZE_MAX);
	size_t piece_sizes[] = {1, 2 + input.size % 37};
	for (size_t i = 0; i < COUNT_OF(piece_sizes); i++) {
		struct reading split = read_in_pieces(input, piece_sizes[i]);
		assert(split.malformed == whole.malformed &&
		       is_complete(&split) == is_complete(&whole));
		assert(str_equal(text_str(split.events), text_str(whole.events)));
		assert(str_equal(text_str(split.data), text_str(whole.data)));
	}
	check_round_trip(input, 1 + input.size / 3);
}
