#include "s3/framing.h"

#include "base/text.h"
#include "s3/expect.h"

/* What the parser makes of `body` when it comes in pieces of `step` bytes, as text. */
static struct str transcribe(struct str body, size_t step, struct arena *arena)
{
	struct s3_framing framing = {0};
	struct text out = {0};
	enum s3_framing_event event = FRAMING_MORE;
	for (; body.size && event != FRAMING_MALFORMED; body = str_skip(body, step)) {
		for (struct str piece = str_head(body, step);
		     piece.size && event != FRAMING_MALFORMED;) {
			struct str data = str_head(piece, framing.data_size);
			text_append(&out, data);
			framing.data_size -= data.size;
			piece = str_skip(piece, data.size);
			event = framing.data_size ? FRAMING_MORE
			                          : s3_framing_feed(&framing, &piece);
			if (event == FRAMING_CHUNK)
				text_printf(&out, "[%.*s]", STR_ARG(framing.value));
			if (event == FRAMING_TRAILER)
				text_printf(&out, "{%.*s %.*s}", STR_ARG(framing.name),
				            STR_ARG(framing.value));
		}
	}
	struct str result = event == FRAMING_MALFORMED         ? STR("malformed")
	                    : s3_framing_is_complete(&framing) ? arena_copy(arena, text_str(&out))
	                                                       : STR("incomplete");
	text_free(&out);
	return result;
}

static void expect(void **state, const char *body, const char *wanted)
{
	for (size_t step = 1; step <= strlen(body) + 1; step++)
		assert_str(transcribe(str_from(body), step, *state), wanted);
}

static void data_and_signatures_come_apart_however_the_body_is_cut(void **state)
{
	expect(state,
	       "3;chunk-signature=aa\r\na\r\n\r\nA;chunk-signature=bb\r\n0123456789\r\n"
	       "0;chunk-signature=cc\r\n\r\n",
	       "[aa]a\r\n[bb]0123456789[cc]");
}

static void trailers_are_read_as_each_sdk_writes_them(void **state)
{
	expect(state, "1\r\nx\r\n0\r\nsum:AA==\r\n\r\n", "[]x[]{sum AA==}");
	expect(state, "1\r\nx\r\n0\r\nsum: AA==\n\r\nsignature:ff\r\n\r\n",
	       "[]x[]{sum AA==}{signature ff}");
}

static void other_extensions_and_leading_zeros_are_accepted(void **state)
{
	expect(state, "00000000000000000001;a=b;chunk-signature=s;c\r\nx\r\n0\r\n\r\n", "[s]x[]");
}

static void a_body_that_stops_before_its_last_chunk_is_incomplete(void **state)
{
	const char *bodies[] = {"", "3", "3\r\nab", "3\r\nabc", "3\r\nabc\r\n", "0", "0\r\nsum:A"};
	for (size_t i = 0; i < COUNT_OF(bodies); i++)
		expect(state, bodies[i], "incomplete");
}

static void bad_sizes_and_separators_are_refused(void **state)
{
	const char *bodies[] = {
		"\r\n",
		"-1\r\n",
		"0x1\r\n",
		"g\r\n",
		" 1\r\n",
		"1\nx\r\n",
		"10000000000000000\r\n",
		"1\r\nxy\r\n",
		"1\r\nx\n",
		"0\r\nno colon\r\n",
		"0\r\n:value\r\n",
		"0\r\n\r\n1\r\nx\r\n",
	};
	for (size_t i = 0; i < COUNT_OF(bodies); i++)
		expect(state, bodies[i], "malformed");
}

static void endless_lines_and_trailers_are_refused(void **state)
{
	expect(state, arena_printf(*state, "%0*d", s3_framing_line_size_max + 1, 0).data,
	       "malformed");
	expect(state, "0\r\n\n\n\n\n\n\n\n\n\n", "malformed");
}

static void a_mangled_body_reads_the_same_in_any_pieces(void **state)
{
	struct str sample = STR("5;chunk-signature=ab\r\nhello\r\n1\r\n!\r\n0\r\nsum:AA==\r\n\r\n");
	uint64_t seed = 1;
	for (int round = 0; round < 3000; round++) {
		struct str body = mangled(sample, &seed, *state);
		assert_true(str_equal(transcribe(body, 1 + random_below(&seed, 9), *state),
		                      transcribe(body, sample.size, *state)));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		arena_test(data_and_signatures_come_apart_however_the_body_is_cut),
		arena_test(trailers_are_read_as_each_sdk_writes_them),
		arena_test(other_extensions_and_leading_zeros_are_accepted),
		arena_test(a_body_that_stops_before_its_last_chunk_is_incomplete),
		arena_test(bad_sizes_and_separators_are_refused),
		arena_test(endless_lines_and_trailers_are_refused),
		arena_test(a_mangled_body_reads_the_same_in_any_pieces),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
