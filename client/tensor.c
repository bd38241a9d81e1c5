/* Tensors as containers of codec/tensor_container.h, with their type and label as user metadata. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/encoding.h"
#include "codec/tensor_container.h"
#include "crew.h"
#include "place.h"
#include "url.h"
#include "write.h"

#define TYPE_HEADER STR("x-amz-meta-stoker-type")
#define LABEL_HEADER STR("x-amz-meta-stoker-label")

enum {
	frames_per_task = 32
};

static bool check_call(const char *url, const struct stoker_tensor *tensor,
                       const struct stoker_report *report, struct s3client_name *name,
                       struct failure *failure)
{
	return tally_check_report(report, failure) &&
	       failure_check_struct(failure, "stoker_tensor", tensor, sizeof(*tensor)) &&
	       url_parse_object(url, name, failure);
}

static bool find_memory(const struct stoker_tensor *tensor, uint64_t size,
                        struct device_memory *device, struct failure *failure)
{
	*device = (struct device_memory){0};
	return !size || place_find(&(struct place_check){0}, tensor->memory, size, tensor->place,
	                           device, failure);
}

static bool encode(const struct stoker_tensor *tensor, void **container, size_t *size,
                   struct tally *tally, struct failure *failure)
{
	enum tensor_kind kind;
	struct device_memory device;
	if (!place_kind_of(tensor->type, &kind, failure) ||
	    !find_memory(tensor, tensor->size, &device, failure))
		return false;
	if (device.device) {
		tally->paths |= STOKER_PATH_PINNED;
		return failure_check_device(
			failure, device_encode(device, kind, container, size, &failure->problem));
	}
	if (tensor->size > TIB || !(*container = malloc(tensor_container_size_max(tensor->size))))
		return failure_no_memory(failure);
	*size = tensor_container_encode(kind, tensor->size ? tensor->memory : "", tensor->size,
	                                *container);
	return true;
}

static bool put(struct stoker_client *client, struct write_request request,
                const struct stoker_tensor *tensor, struct tally *tally, struct failure *failure)
{
	if (!memchr(tensor->label, 0, sizeof(tensor->label)))
		return failure_set(failure, STOKER_INVALID, "the label does not end in a zero");
	void *container = NULL;
	size_t size = 0;
	if (!encode(tensor, &container, &size, tally, failure))
		return false;
	char type[16];
	struct text label = {0};
	snprintf(type, sizeof(type), "%u", tensor->type);
	percent_append(&label, str_from(tensor->label), false);
	request.headers = (struct sigv4_field[]){{TYPE_HEADER, str_from(type)},
	                                         {LABEL_HEADER, text_str(&label)}};
	request.header_count = label.size ? 2 : 1;
	request.pieces = &(struct stoker_piece){container, size};
	request.count = 1;
	bool done = write_object(client, &request, tally, failure);
	tally->bytes_asked = tensor->size;
	text_free(&label);
	free(container);
	return done;
}

int stoker_put_tensor(struct stoker_client *client, const char *url,
                      const struct stoker_tensor *tensor, uint32_t flags,
                      struct stoker_report *report)
{
	if (!client || !tensor)
		return failure_publish_null("client or tensor");
	struct failure failure = {0};
	struct tally tally = {0};
	struct write_request request = {.flags = flags};
	if (check_call(url, tensor, report, &request.name, &failure) &&
	    failure_check_flags(&failure, flags, STOKER_IF_ABSENT))
		put(client, request, tensor, &tally, &failure);
	tally_report(&tally, report);
	return failure_publish(&failure);
}

struct fetch {
	struct s3client_name name;
	struct stoker_tensor *tensor;
	uint64_t room;
	struct failure verdict; /* on what has arrived */
	char head[tensor_container_head_size];
	struct tensor_container container;
	char *bytes;
	uint64_t received;
};

static bool refuse(struct fetch *fetch)
{
	return failure_set(&fetch->verdict, STOKER_DAMAGED, "it is not a whole tensor container");
}

/* The head says how much is to come, and that is bounded by the caller's room. */
static bool admit(struct fetch *fetch)
{
	struct tensor_container *container = &fetch->container;
	free(fetch->bytes);
	fetch->bytes = NULL;
	if (!tensor_container_inspect(fetch->head, sizeof(fetch->head), container) ||
	    container->stored_size < sizeof(fetch->head) ||
	    container->stored_size > tensor_container_size_max(container->logical_size))
		return refuse(fetch);
	if (container->logical_size > fetch->room)
		return failure_set(&fetch->verdict, STOKER_TOO_SMALL,
		                   "it has %" PRIu64 " bytes, and the buffer only %" PRIu64,
		                   container->logical_size, fetch->room);
	if (!(fetch->bytes = malloc(container->stored_size)))
		return failure_no_memory(&fetch->verdict);
	memcpy(fetch->bytes, fetch->head, sizeof(fetch->head));
	return true;
}

static bool receive(void *context, uint64_t offset, const void *data, size_t size)
{
	struct fetch *fetch = context;
	struct str rest = {data, size};
	fetch->received = offset + size;
	if (offset < sizeof(fetch->head)) {
		struct str head = str_head(rest, sizeof(fetch->head) - offset);
		memcpy(fetch->head + offset, head.data, head.size);
		rest = str_skip(rest, head.size);
		if (fetch->received < sizeof(fetch->head))
			return true;
		if (!admit(fetch))
			return false;
	}
	if (fetch->received > fetch->container.stored_size)
		return refuse(fetch);
	memcpy(fetch->bytes + fetch->received - rest.size, rest.data, rest.size);
	return true;
}

static void describe(struct fetch *fetch, const struct s3client *s3)
{
	struct stoker_tensor *tensor = fetch->tensor;
	uint64_t type;
	tensor->size = fetch->container.logical_size;
	tensor->type = str_to_u64(s3client_header(s3, TYPE_HEADER), &type) && type <= UINT32_MAX
	                       ? (uint32_t)type
	                       : STOKER_BYTES;
	char label[3 * sizeof(tensor->label)];
	size_t size;
	if (!percent_decode(str_head(s3client_header(s3, LABEL_HEADER), sizeof(label)), false,
	                    label, &size))
		size = 0;
	snprintf(tensor->label, sizeof(tensor->label), "%.*s", (int)size, label);
}

/* Of an object whose head was asked for in vain. */
static bool is_shorter_than_a_head(const struct s3client *s3)
{
	uint64_t length;
	return s3client_error(s3)->status == 416 ||
	       (s3client_header(s3, STR("content-range")).size &&
	        str_to_u64(s3client_header(s3, STR("content-length")), &length) &&
	        length < tensor_container_head_size);
}

/* One request, because a cache's value may be replaced between two. */
static bool download(void *context, size_t index, struct worker *worker, struct failure *failure)
{
	(void)index;
	struct fetch *fetch = context;
	struct s3client *s3 = worker_s3(worker);
	struct s3client_range range = {0, fetch->room ? 0 : sizeof(fetch->head)};
	bool got = s3client_get(s3, fetch->name, range, (struct s3client_sink){receive, fetch});
	if (got ? !fetch->bytes || fetch->received != fetch->container.stored_size
	        : is_shorter_than_a_head(s3))
		refuse(fetch);
	if (!got && !fetch->verdict.code)
		return failure_from_s3(failure, s3);
	if (!fetch->verdict.code || fetch->verdict.code == STOKER_TOO_SMALL)
		describe(fetch, s3);
	*failure = fetch->verdict;
	return !failure->code;
}

static bool decode_frames(void *context, size_t index, struct worker *worker,
                          struct failure *failure)
{
	(void)worker;
	const struct fetch *fetch = context;
	uint64_t size = fetch->container.logical_size, first = index * frames_per_task;
	uint64_t count = min_u64(frames_per_task, tensor_container_frame_count(size) - first);
	return tensor_container_decode_frames(fetch->bytes, fetch->received, fetch->tensor->memory,
	                                      size, first, count, &failure->problem) ||
	       failure_set(failure, STOKER_DAMAGED, "%s", failure->problem.text);
}

static bool get(struct stoker_client *client, struct fetch *fetch, struct tally *tally,
                struct failure *failure)
{
	struct device_memory device;
	if (!find_memory(fetch->tensor, fetch->room, &device, failure) ||
	    !crew_run(client, (struct crew_job){download, fetch, 1}, failure))
		return false;
	uint64_t size = fetch->container.logical_size;
	tally->bytes_asked = size;
	tally_s3(tally, fetch->received);
	if (device.device && size) {
		tally->paths |= STOKER_PATH_PINNED;
		return failure_check_device(
			failure, device_decode(device_memory_part(device, 0, size), fetch->bytes,
		                               fetch->received, &failure->problem));
	}
	size_t tasks = (tensor_container_frame_count(size) + frames_per_task - 1) / frames_per_task;
	return crew_run(client, (struct crew_job){decode_frames, fetch, tasks}, failure);
}

int stoker_get_tensor(struct stoker_client *client, const char *url, struct stoker_tensor *tensor,
                      uint32_t flags, struct stoker_report *report)
{
	if (!client || !tensor)
		return failure_publish_null("client or tensor");
	struct failure failure = {0};
	struct tally tally = {0};
	struct fetch fetch = {.tensor = tensor};
	if (check_call(url, tensor, report, &fetch.name, &failure) &&
	    failure_check_flags(&failure, flags, 0)) {
		fetch.room = tensor->size;
		if (!get(client, &fetch, &tally, &failure))
			failure_set(&failure, failure.code, "cannot read %.300s: %s", url,
			            failure.problem.text);
	}
	free(fetch.bytes);
	tally_report(&tally, report);
	return failure_publish(&failure);
}
