#include "s3/headers.h"

#include "s3/checksums.h"

#define X(constant, name) STR_INIT(name),
static const struct str header_names[] = {S3_HTTP_HEADERS(X) S3_AMZ_HEADERS(X)};
#undef X

static_assert(s3_header_count <= 64, "a bit for each header");

/* A client that sends one of these relies on its effect, so it may not be ignored. */
static const struct {
	struct str prefix;
	const char *harmless[3]; /* values that ask for what is so anyway */
} unsupported_headers[] = {
	{STR_INIT("x-amz-acl"), {"private", "bucket-owner-full-control", "bucket-owner-read"}},
	{STR_INIT("x-amz-storage-class"), {"STANDARD"}},
	{STR_INIT("x-amz-bucket-object-lock-enabled"), {"false"}},
	{STR_INIT("x-amz-bucket-namespace"), {"global"}},
	{STR_INIT("x-amz-object-lock-legal-hold"), {"OFF"}},
	{STR_INIT("x-amz-object-lock-")},
	{STR_INIT("x-amz-server-side-encryption-bucket-key-enabled"), {"false"}},
	{STR_INIT("x-amz-server-side-encryption")},
	{STR_INIT("x-amz-copy-source-")},
	{STR_INIT("x-amz-rename-source-")},
	{STR_INIT("x-amz-if-")},
	{STR_INIT("x-amz-checksum-")},
	{STR_INIT("x-amz-grant-")},
	{STR_INIT("x-amz-write-offset-bytes")},
	{STR_INIT("x-amz-website-redirect-location")},
	{STR_INIT("x-amz-expected-bucket-owner")},
	{STR_INIT("x-amz-source-expected-bucket-owner")},
};

struct str s3_header_name(enum s3_header header)
{
	return header_names[header];
}

struct str s3_lower_case(struct str string, struct arena *arena)
{
	char *lower = arena_allocate(arena, string.size + 1);
	for (size_t i = 0; i < string.size; i++) {
		char byte = string.data[i];
		lower[i] = (char)(byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte);
	}
	return (struct str){lower, string.size};
}

struct str s3_headers_join(const struct s3_headers *headers, struct str name, struct arena *arena)
{
	struct str last = STR_NONE;
	size_t room = 0;
	for (size_t i = 0; i < headers->count; i++) {
		if (str_equal(headers->all[i].name, name)) {
			last = headers->all[i].value;
			room += last.size + 1;
		}
	}
	if (room <= last.size + 1)
		return last;

	char *joined = arena_allocate(arena, room), *end = joined;
	for (size_t i = 0; i < headers->count; i++) {
		struct http_header header = headers->all[i];
		if (!str_equal(header.name, name))
			continue;
		if (header.value.size)
			end = mempcpy(end, header.value.data, header.value.size);
		*end++ = ',';
	}
	return (struct str){joined, room - 1};
}

static bool stands_for_header(struct sigv4_field field)
{
	if (!str_equal_nocase(str_head(field.name, S3_AMZ_PREFIX.size), S3_AMZ_PREFIX))
		return false;
	for (enum s3_parameter own = PARAMETER_ALGORITHM; own <= PARAMETER_SIGNATURE; own++)
		if (str_equal(field.name, s3_parameter_name(own)))
			return false;
	return true;
}

/* Some presigners add the CRC of the body that they have, which is none, to an upload's address. */
static bool is_placeholder(struct http_header header)
{
	return str_equal(header.name, s3_header_name(HEADER_SDK_CHECKSUM_ALGORITHM)) ||
	       (str_equal(header.name, s3_checksum_header(CHECKSUM_CRC32)) &&
	        str_equal(header.value, STR("AAAAAA==")));
}

static void add_from_query(struct s3_headers *headers, const struct s3_query *query,
                           struct arena *arena)
{
	struct http_header *all = NULL;
	for (size_t i = 0; i < query->field_count; i++) {
		struct sigv4_field field = query->fields[i];
		if (!stands_for_header(field))
			continue;
		struct http_header header = {s3_lower_case(field.name, arena), field.value};
		if (is_placeholder(header))
			continue;
		if (!all) {
			all = arena_allocate(arena,
			                     (headers->count + query->field_count) * sizeof(*all));
			if (headers->count)
				memcpy(all, headers->all, headers->count * sizeof(*all));
			headers->all = all;
		}
		all[headers->count++] = header;
	}
}

static bool is_unsupported(struct http_header header)
{
	if (!header.value.size)
		return false;
	for (size_t i = 0; i < COUNT_OF(unsupported_headers); i++) {
		if (!str_starts_with(header.name, unsupported_headers[i].prefix))
			continue;
		for (size_t k = 0; k < COUNT_OF(unsupported_headers[i].harmless); k++)
			if (str_equal_nocase(header.value,
			                     str_from(unsupported_headers[i].harmless[k])))
				return false;
		return true;
	}
	return false;
}

static void note_other_amz(struct s3_headers *headers, struct http_header header)
{
	if (str_starts_with(header.name, S3_METADATA_PREFIX)) {
		headers->has_metadata = true;
		return;
	}
	enum checksum_kind kind = s3_checksum_from_header(header.name);
	if (kind) {
		headers->checksum_count++;
		headers->checksum_kind = kind;
		headers->checksum = header.value;
	} else if (is_unsupported(header)) {
		headers->unsupported = header.name;
	}
}

void s3_headers_collect(const struct http_header *sent, size_t count, const struct s3_query *query,
                        struct arena *arena, struct s3_headers *headers)
{
	*headers = (struct s3_headers){.all = sent, .count = count};
	add_from_query(headers, query, arena);

	uint64_t joined = 0;
	for (size_t i = 0; i < headers->count; i++) {
		struct http_header header = headers->all[i];
		bool amz = str_starts_with(header.name, S3_AMZ_PREFIX);
		size_t at = amz ? HEADER_AMZ_DATE : 0,
		       end = amz ? s3_header_count : HEADER_AMZ_DATE;
		while (at < end && !str_equal(header.name, header_names[at]))
			at++;
		if (at == end) {
			if (amz)
				note_other_amz(headers, header);
		} else if (!headers->known[at].data) {
			headers->known[at] = header.value.data ? header.value : STR("");
		} else if (!(joined >> at & 1)) {
			headers->known[at] = s3_headers_join(headers, header.name, arena);
			joined |= UINT64_C(1) << at;
		}
	}
}
