/* What the local door and libstoker read from each other, and the heads of a batch read. */
#include "codec/local_message.h"
#include "codec/tar.h"
#include "fuzz.h"

static void check_request(struct str input)
{
	struct local_request request;
	if (!local_request_decode(input, &request))
		return;
	struct text *again = fuzz_text();
	local_request_encode(again, &request);
	assert(str_starts_with(input, text_str(again)));
	assert(request.offset + request.size >= request.offset);
}

static void check_answer(struct str input)
{
	struct local_answer answer;
	if (!local_answer_decode(input, &answer))
		return;
	struct text *again = fuzz_text();
	local_answer_encode(again, &answer);
	assert(str_starts_with(input, text_str(again)));
	if (!local_answer_fits(&answer, UINT64_MAX))
		return;
	/* The blocks of the read fit the client's buffer, and each has its checksum. */
	uint64_t block_size = UINT64_C(1) << answer.block_shift;
	uint64_t cover = align_up(answer.file_offset + answer.size, block_size) -
	                 align_down(answer.file_offset, block_size);
	assert(cover <= local_read_size_max + 2 * block_size);
	assert(cover / block_size * local_checksum_size == answer.checksums.size);
}

/* The input is a name and then a change to make, as no fuzzer would find a whole head. */
static void check_tar_head(struct str input)
{
	struct str name = str_head(str_cut(&input, 0), tar_name_size_max);
	struct tar_entry written = {STR(""), name, (uint64_t)1 << name.size % 40}, read;
	char bytes[tar_head_size_max];
	struct str head = {bytes, tar_head_size(&written)};
	tar_write_head(&written, bytes);
	assert(tar_read_head(head, &read) && str_equal(read.name, name) &&
	       read.size == written.size);

	for (; input.size >= 3; input = str_skip(input, 3))
		bytes[((uint8_t)input.data[0] << 8 | (uint8_t)input.data[1]) % head.size] =
			input.data[2];
	head = fuzz_isolate(head);
	assert(tar_head_size_from(head.data) <= tar_head_size_max);
	if (tar_read_head(head, &read) && read.name.size)
		assert(fuzz_lies_within(read.name, head));
}

void fuzz_one(struct str input, struct arena *arena)
{
	(void)arena;
	check_request(input);
	check_answer(input);
	check_tar_head(input);
}
