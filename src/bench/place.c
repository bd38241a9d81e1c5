#include "bench/place.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

static const char record_format[] = "stoker bench 1";

static bool fail_request(const struct place *place, struct problem *problem)
{
	*problem = s3client_error(place->client)->problem;
	return false;
}

static bool error_is(const struct place *place, const char *code)
{
	return !strcmp(s3client_error(place->client)->code, code);
}

struct s3client_name place_record(const struct place *place)
{
	return (struct s3client_name){place->bucket, text_str(&place->record_key)};
}

static bool write_record(struct place *place, const struct bench_options *options,
                         struct problem *problem)
{
	json_t *record = json_pack("{ss ss sI sb}", "format", record_format, "benchmark",
	                           workload_name(options->workload), "seed",
	                           (json_int_t)place->seed, "made_bucket", place->made_bucket);
	for (enum shape_field field = 0; field < shape_field_count; field++) {
		uint64_t value =
			options->shape[field] + (field == SHAPE_COUNT ? place->objects_before : 0);
		json_object_set_new(record, shape_field_name(field),
		                    json_integer((json_int_t)value));
	}
	char *text = json_dumps(record, JSON_INDENT(1));
	json_decref(record);
	if (!text)
		return problem_set(problem, "out of memory");
	bool done = s3client_put(place->client, place_record(place),
	                         &(struct s3client_body){strlen(text), text}, NULL);
	free(text);
	return done || fail_request(place, problem);
}

static bool apply_record(struct place *place, json_t *record, struct bench_options *options,
                         struct problem *problem)
{
	const char *format, *workload;
	json_int_t seed;
	int made_bucket;
	if (json_unpack(record, "{ss ss sI sb}", "format", &format, "benchmark", &workload, "seed",
	                &seed, "made_bucket", &made_bucket) ||
	    strcmp(format, record_format))
		return problem_set(problem, "s3://%s/%s is not the record of a benchmark",
		                   options->bucket, place->record_key.data);
	if (strcmp(workload, workload_name(options->workload)))
		return problem_set(problem, "the run kept at s3://%s/%s is of another workload",
		                   options->bucket, place->prefix.data);
	uint64_t kept[shape_field_count];
	for (enum shape_field field = 0; field < shape_field_count; field++)
		kept[field] = (uint64_t)json_integer_value(
			json_object_get(record, shape_field_name(field)));
	place->seed = (uint64_t)seed;
	place->made_bucket = made_bucket;
	place->objects_before = options->append ? kept[SHAPE_COUNT] : 0;
	return shape_settle(options, kept, problem);
}

static bool open_kept(struct place *place, struct bench_options *options, struct problem *problem)
{
	if (!s3client_get(place->client, place_record(place), (struct s3client_range){0},
	                  (struct s3client_sink){0})) {
		if (error_is(place, "NoSuchKey") || error_is(place, "NoSuchBucket"))
			return problem_set(problem, "no run was kept at s3://%s/%s",
			                   options->bucket, place->prefix.data);
		return fail_request(place, problem);
	}
	struct str text = s3client_answer(place->client);
	json_t *record = json_loadb(text.data, text.size, 0, NULL);
	place->owned = apply_record(place, record, options, problem);
	json_decref(record);
	return place->owned && (!options->append || write_record(place, options, problem));
}

static bool is_empty(struct place *place, struct str prefix, bool *empty)
{
	struct s3client_listing listing = {place->bucket, prefix, .keys_max = 1};
	struct s3client_page page;
	if (!s3client_list(place->client, &listing, &page))
		return false;
	*empty = !page.object_count && !page.next_token.data;
	return true;
}

static bool claim(struct place *place, struct bench_options *options, struct problem *problem)
{
	shape_settle(options, NULL, problem);
	bool empty = true;
	struct str folder = str_head(text_str(&place->record_key), place->prefix.size + 1);
	if (!is_empty(place, folder, &empty)) {
		if (!error_is(place, "NoSuchBucket"))
			return fail_request(place, problem);
		place->made_bucket = s3client_create_bucket(place->client, place->bucket);
		if (!place->made_bucket && !error_is(place, "BucketAlreadyOwnedByYou"))
			return fail_request(place, problem);
	}
	if (!empty)
		return problem_set(
			problem,
			"s3://%s/%s is in use: choose another --prefix, or remove a kept "
			"run with --phases clean",
			options->bucket, place->prefix.data);
	bool written = write_record(place, options, problem);
	place->owned = written || place->made_bucket;
	return written;
}

bool place_open(struct place *place, const struct s3client_config *config,
                struct bench_options *options, struct problem *problem)
{
	*place = (struct place){s3client_open(config), str_from(options->bucket)};
	random_bytes(&place->seed, sizeof(place->seed));
	place->seed >>= 16; /* a JSON number holds it exactly */
	struct str prefix = str_from(options->prefix);
	if (prefix.size)
		text_append(&place->prefix,
		            str_head(prefix, prefix.size - str_ends_with(prefix, STR("/"))));
	else
		text_printf(&place->prefix, "stoker-bench-%012" PRIx64, place->seed);
	text_printf(&place->data_prefix, "%s/data/", place->prefix.data);
	text_printf(&place->record_key, "%s/run.json", place->prefix.data);
	return options->phases & PHASE_WRITE && !options->append
	               ? claim(place, options, problem)
	               : open_kept(place, options, problem);
}

static bool delete_data(struct place *place)
{
	struct s3client_listing listing = {place->bucket, text_str(&place->data_prefix)};
	struct str keys[s3client_page_size_max];
	char *token = NULL;
	bool done;
	do {
		struct s3client_page page = {0};
		listing.token = str_from(token);
		done = s3client_list(place->client, &listing, &page);
		free(token);
		token = done && page.next_token.data ? str_duplicate(page.next_token) : NULL;
		size_t count = 0;
		/* A server that ignores the prefix must not make us delete what is not ours. */
		for (size_t i = 0; done && i < page.object_count && count < COUNT_OF(keys); i++)
			if (str_starts_with(page.objects[i].key, listing.prefix))
				keys[count++] = page.objects[i].key;
		done = done && s3client_delete_many(place->client, place->bucket, keys, count);
	} while (done && token);
	free(token);
	return done;
}

bool place_clean(struct place *place, struct problem *problem)
{
	if (!delete_data(place) || !s3client_delete(place->client, place_record(place)))
		return fail_request(place, problem);
	/* Some servers delete a bucket with everything in it, so look first. */
	bool empty = false;
	if (place->made_bucket && !is_empty(place, STR_NONE, &empty))
		return fail_request(place, problem);
	/* A key that may make a bucket need not be one that may delete it. */
	return !empty || s3client_delete_bucket(place->client, place->bucket) ||
	       error_is(place, "BucketNotEmpty") || error_is(place, "AccessDenied") ||
	       fail_request(place, problem);
}

void place_close(struct place *place)
{
	s3client_close(place->client);
	text_free(&place->prefix);
	text_free(&place->data_prefix);
	text_free(&place->record_key);
}
