#include <stdio.h>

#include "codec/date.h"
#include "codec/encoding.h"
#include "s3client/answer.h"
#include "s3client/client.h"

/* Moves an array that was built in `items` to the arena. */
static void *keep_array(struct s3client *client, struct text *items)
{
	void *array = (void *)arena_copy(&client->arena, text_str(items)).data;
	text_free(items);
	return array;
}

struct reading {
	struct arena *arena;
	struct text objects, names; /* arrays of struct s3client_object and of struct str */
	struct s3client_object object;
	struct str next_token;
	bool truncated, encoded, malformed;
};

static void add_name(struct reading *reading, struct str text)
{
	struct str name = arena_copy(reading->arena, text);
	memcpy(text_extend(&reading->names, sizeof(name)), &name, sizeof(name));
}

static void visit_page(void *context, struct str path, struct str text)
{
	struct reading *reading = context;
	struct s3client_object *object = &reading->object;
	if (str_equal(path, STR("Contents/Key"))) {
		object->key = arena_copy(reading->arena, text);
	} else if (str_equal(path, STR("Contents/ETag"))) {
		object->etag = arena_copy(reading->arena, text);
	} else if (str_equal(path, STR("Contents/Size"))) {
		reading->malformed |= !str_to_u64(text, &object->size);
	} else if (str_equal(path, STR("Contents/LastModified"))) {
		if (!date_parse_iso(text, &object->modified_ms))
			object->modified_ms = 0;
	} else if (str_equal(path, STR("Contents"))) {
		reading->malformed |= !object->key.size;
		memcpy(text_extend(&reading->objects, sizeof(*object)), object, sizeof(*object));
		*object = (struct s3client_object){0};
	} else if (str_equal(path, STR("CommonPrefixes/Prefix"))) {
		add_name(reading, text);
	} else if (str_equal(path, STR("NextContinuationToken"))) {
		reading->next_token = arena_copy(reading->arena, text);
	} else if (str_equal(path, STR("IsTruncated"))) {
		reading->truncated = str_equal(text, STR("true"));
	} else if (str_equal(path, STR("EncodingType"))) {
		reading->encoded = str_equal(text, STR("url"));
	}
}

static bool decode(struct arena *arena, struct str *name)
{
	char *plain = arena_allocate(arena, name->size);
	struct str encoded = *name;
	name->data = plain;
	return percent_decode(encoded, true, plain, &name->size);
}

static bool read_page(struct s3client *client, struct s3client_page *page)
{
	static const char root[] = "ListBucketResult";
	struct reading reading = {&client->arena};
	bool valid = answer_walk(s3client_answer(client), root, visit_page, &reading) &&
	             !reading.malformed && (!reading.truncated || reading.next_token.size);
	*page = (struct s3client_page){
		.object_count = reading.objects.size / sizeof(struct s3client_object),
		.prefix_count = reading.names.size / sizeof(struct str),
		.next_token = reading.truncated ? reading.next_token : STR_NONE,
	};
	struct s3client_object *objects = keep_array(client, &reading.objects);
	struct str *prefixes = keep_array(client, &reading.names);
	page->objects = objects;
	page->prefixes = prefixes;
	/* Not every server encodes when asked, and it says so only after the keys. */
	for (size_t i = 0; valid && reading.encoded && i < page->object_count; i++)
		valid = decode(&client->arena, &objects[i].key);
	for (size_t i = 0; valid && reading.encoded && i < page->prefix_count; i++)
		valid = decode(&client->arena, &prefixes[i]);
	return valid || client_fail_malformed(client, root);
}

bool s3client_list(struct s3client *client, const struct s3client_listing *listing,
                   struct s3client_page *page)
{
	char keys_max[16] = "";
	if (listing->keys_max)
		snprintf(keys_max, sizeof(keys_max), "%u", listing->keys_max);
	const struct sigv4_field possible[] = {
		{STR("list-type"), STR("2")},
		{STR("encoding-type"), STR("url")}, /* XML cannot carry every key */
		{STR("prefix"), listing->prefix},
		{STR("delimiter"), listing->delimiter},
		{STR("start-after"), listing->start_after},
		{STR("continuation-token"), listing->token},
		{STR("max-keys"), str_from(keys_max)},
	};
	struct sigv4_field query[COUNT_OF(possible)];
	struct s3client_request request = {"GET", .query = query};
	for (size_t i = 0; i < COUNT_OF(possible); i++)
		if (possible[i].value.size)
			query[request.query_count++] = possible[i];
	return s3client_send_to(client, (struct s3client_name){listing->bucket}, &request) &&
	       read_page(client, page);
}
