#include "s3/framing.h"

static bool parse_size(struct str digits, uint64_t *size)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < digits.size; i++) {
		unsigned byte = (unsigned char)digits.data[i], digit = byte - '0';
		unsigned letter = (byte | 0x20) - 'a';
		if ((digit > 9 && letter > 5) || sum >> 60)
			return false;
		sum = sum << 4 | (digit <= 9 ? digit : letter + 10);
	}
	*size = sum;
	return digits.size > 0;
}

static enum s3_framing_event take_size_line(struct s3_framing *framing, struct str line)
{
	if (!str_ends_with(line, STR("\r\n")))
		return FRAMING_MALFORMED;
	line.size -= 2;
	if (!parse_size(str_cut(&line, ';'), &framing->data_size))
		return FRAMING_MALFORMED;
	framing->value = STR_NONE;
	while (line.size) {
		struct str extension = str_cut(&line, ';');
		if (str_equal(str_cut(&extension, '='), STR("chunk-signature")))
			framing->value = extension;
	}
	framing->state = framing->data_size ? FRAMING_AFTER_DATA : FRAMING_IN_TRAILER;
	return FRAMING_CHUNK;
}

/* minio-go ends a trailer with a bare LF and puts an empty line before the trailer's signature. */
static enum s3_framing_event take_trailer_line(struct s3_framing *framing, struct str line)
{
	if (++framing->trailer_lines > s3_framing_trailer_lines_max)
		return FRAMING_MALFORMED;
	line = str_trim(line);
	if (!line.size)
		return FRAMING_MORE;
	framing->name = str_trim(str_cut(&line, ':'));
	framing->value = str_trim(line);
	return framing->name.size && line.data ? FRAMING_TRAILER : FRAMING_MALFORMED;
}

static enum s3_framing_event take_line(struct s3_framing *framing, struct str line)
{
	if (framing->state == FRAMING_AT_SIZE)
		return take_size_line(framing, line);
	if (framing->state == FRAMING_IN_TRAILER)
		return take_trailer_line(framing, line);
	framing->state = FRAMING_AT_SIZE;
	return str_equal(line, STR("\r\n")) ? FRAMING_MORE : FRAMING_MALFORMED;
}

enum s3_framing_event s3_framing_feed(struct s3_framing *framing, struct str *input)
{
	assert(!framing->data_size);
	enum s3_framing_event event = FRAMING_MORE;
	while (event == FRAMING_MORE && input->size) {
		const char *end = memchr(input->data, '\n', input->size);
		size_t size = end ? (size_t)(end - input->data) + 1 : input->size;
		if (size > sizeof(framing->line) - framing->line_size)
			return FRAMING_MALFORMED;
		memcpy(framing->line + framing->line_size, input->data, size);
		framing->line_size += size;
		*input = str_skip(*input, size);
		if (end) {
			event = take_line(framing, (struct str){framing->line, framing->line_size});
			framing->line_size = 0;
		}
	}
	return event;
}

bool s3_framing_is_complete(const struct s3_framing *framing)
{
	return framing->state == FRAMING_IN_TRAILER && !framing->line_size;
}
