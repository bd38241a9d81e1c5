/*
 * Writes an object with libstoker, reads it back and says which way the bytes came.
 *
 *	cc examples/round_trip.c -o round_trip $(pkg-config --cflags --libs stoker)
 *	./round_trip s3://demo/round-trip
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <stoker.h>
#include <string.h>

enum {
	size = 16 * 1024 * 1024
};

static int round_trip(struct stoker_client *client, const char *url, char *written, char *read,
                      struct stoker_report *report)
{
	memset(written, 'x', size);
	struct stoker_piece piece = {.memory = written, .size = size, .place = STOKER_HOST};
	struct stoker_object *object = NULL;
	int code = stoker_write(client, url, &piece, 1, 0, NULL);
	if (!code)
		code = stoker_open(client, url, 0, &object);
	if (!code)
		code = stoker_read(object, 0, size, read, STOKER_HOST, report);
	stoker_close(object);
	return code;
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: round_trip s3://BUCKET/KEY\n");
		return 2;
	}
	char *written = malloc(size), *read = aligned_alloc(STOKER_ALIGNMENT, size);
	struct stoker_client *client = NULL;
	struct stoker_report report = {.struct_size = sizeof(report)};
	const char *fault = NULL;
	if (!written || !read)
		fault = "out of memory";
	else if (stoker_connect(NULL, &client) ||
	         round_trip(client, argv[1], written, read, &report))
		fault = stoker_error();
	else if (memcmp(written, read, size))
		fault = "other bytes came back";

	if (fault)
		fprintf(stderr, "round_trip: %s\n", fault);
	else
		printf("read %" PRIu64 " bytes: %" PRIu64 " locally, %" PRIu64 " over S3%s%s\n",
		       report.bytes_asked, report.bytes_local, report.bytes_s3,
		       report.reason[0] ? ", because " : "", report.reason);
	stoker_disconnect(client);
	free(written);
	free(read);
	return fault != NULL;
}
