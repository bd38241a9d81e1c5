#include "base/clock.h"
#include "codec/date.h"
#include "codec/encoding.h"
#include "s3client/client.h"
#include "s3client/endpoint.h"

enum {
	own_headers_max = 5
};

static const struct {
	const char *name, *header;
} checksums[] = {
	[CHECKSUM_CRC32] = {"CRC32", "x-amz-checksum-crc32"},
	[CHECKSUM_CRC32C] = {"CRC32C", "x-amz-checksum-crc32c"},
	[CHECKSUM_CRC64NVME] = {"CRC64NVME", "x-amz-checksum-crc64nvme"},
	[CHECKSUM_SHA1] = {"SHA1", "x-amz-checksum-sha1"},
	[CHECKSUM_SHA256] = {"SHA256", "x-amz-checksum-sha256"},
	[CHECKSUM_MD5] = {"MD5", "content-md5"},
};

const char *client_checksum_name(enum checksum_kind kind)
{
	return checksums[kind].name;
}

struct header_set {
	struct sigv4_field fields[s3client_headers_max + own_headers_max];
	size_t count;
};

/* Keeps the set sorted by name, and headers of one name in the order given. */
static void add_header(struct header_set *set, struct str name, struct str value)
{
	size_t place = set->count++;
	for (; place && str_compare(set->fields[place - 1].name, name) > 0; place--)
		set->fields[place] = set->fields[place - 1];
	set->fields[place] = (struct sigv4_field){name, value};
}

/* libcurl only reads the list, so its links can live in the arena. */
static struct curl_slist **append_line(struct arena *arena, struct curl_slist **end,
                                       struct text *line)
{
	*end = arena_allocate(arena, sizeof(**end));
	**end = (struct curl_slist){.data = (char *)arena_copy(arena, text_str(line)).data};
	line->size = 0;
	return &(*end)->next;
}

static void write_authorization(struct text *line, const struct s3client_config *config,
                                const struct sigv4_scope *scope,
                                const struct sigv4_request *request)
{
	struct sigv4_key key = sigv4_derive_key(str_from(config->secret_key), scope);
	struct sigv4_signature signature = sigv4_sign_request(&key, scope, request);
	const struct str pieces[] = {STR("authorization: AWS4-HMAC-SHA256 Credential="),
	                             str_from(config->access_key),
	                             STR("/"),
	                             str_head(scope->timestamp, 8),
	                             STR("/"),
	                             scope->region,
	                             STR("/s3/aws4_request, SignedHeaders=")};
	for (size_t i = 0; i < COUNT_OF(pieces); i++)
		text_append(line, pieces[i]);
	for (size_t i = 0; i < request->header_count; i++) {
		if (i && str_equal(request->headers[i].name, request->headers[i - 1].name))
			continue;
		text_append(line, i ? STR(";") : STR(""));
		text_append(line, request->headers[i].name);
	}
	text_append(line, STR(", Signature="));
	text_append(line, (struct str){signature.hex, sizeof(signature.hex)});
}

static struct curl_slist *write_lines(struct s3client *client, const struct sigv4_scope *scope,
                                      const struct sigv4_request *request)
{
	struct curl_slist *lines, **end = &lines;
	struct text line = {0};
	bool has_type = false;
	for (size_t i = 0; i < request->header_count; i++) {
		const struct sigv4_field *header = &request->headers[i];
		struct str value = str_trim(header->value);
		has_type |= str_equal(header->name, STR("content-type"));
		/* To libcurl, "name;" is an empty header, and "name:" removes one of its own. */
		text_append(&line, header->name);
		text_append(&line, value.size ? STR(": ") : STR(";"));
		text_append(&line, value);
		end = append_line(&client->arena, end, &line);
	}
	if (!has_type) {
		text_append(&line, STR("content-type:"));
		end = append_line(&client->arena, end, &line);
	}
	write_authorization(&line, client->config, scope, request);
	append_line(&client->arena, end, &line);
	text_free(&line);
	return lines;
}

struct curl_slist *client_sign(struct s3client *client, const struct s3client_request *request,
                               struct str encoded_path, const struct checksum *checksum)
{
	const struct s3client_config *config = client->config;
	struct date_text now = date_format_compact(clock_wall_ms());
	struct sigv4_scope scope = {str_from(now.text), str_from(config->region), STR("s3")};
	struct header_set set;
	set.count = 0;

	char sha256[sigv4_hex_size];
	struct text encoded_checksum = {0};
	struct str payload_hash = STR("UNSIGNED-PAYLOAD");
	if (checksum->kind == CHECKSUM_SHA256) {
		hex_encode(sha256, checksum->bytes, sigv4_digest_size);
		payload_hash = (struct str){sha256, sizeof(sha256)};
	} else {
		base64_append(&encoded_checksum, checksum->bytes, checksum_size(checksum->kind));
		add_header(&set, str_from(checksums[checksum->kind].header),
		           text_str(&encoded_checksum));
	}
	add_header(&set, STR("host"), endpoint_authority(config->endpoint));
	add_header(&set, STR("x-amz-content-sha256"), payload_hash);
	add_header(&set, STR("x-amz-date"), scope.timestamp);
	if (config->session_token)
		add_header(&set, STR("x-amz-security-token"), str_from(config->session_token));
	for (size_t i = 0; i < request->header_count; i++)
		add_header(&set, request->headers[i].name, request->headers[i].value);

	struct sigv4_request to_sign = {
		.method = str_from(request->method),
		.path = encoded_path,
		.query = request->query,
		.query_count = request->query_count,
		.headers = set.fields,
		.header_count = set.count,
		.payload_hash = payload_hash,
	};
	struct curl_slist *lines = write_lines(client, &scope, &to_sign);
	text_free(&encoded_checksum);
	return lines;
}
