/* The requests that name an object. Whatever is refused here, the client tries over S3. */
#include "local/connection.h"
#include "runtime/account.h"
#include "s3/address.h"
#include "s3/checksums.h"
#include "sched/tenant.h"
#include "telemetry/telemetry.h"

#define OVER_LIMITS "the key is over its limits"

enum {
	limited_reads_per_second =
		16 /* what a byte limit is cut into, so that it is kept smoothly */
};

static struct object_name name_of(const struct local_connection *connection)
{
	return (struct object_name){&connection->bucket, connection->request.key};
}

static yields enum status open_leased(struct local_connection *connection,
                                      struct tier_reader **reader)
{
	return lease_open(connection->door->service.leases, connection->request.lease,
	                  name_of(connection), connection->identity.ticket, reader);
}

static void answer_open(struct local_connection *connection, struct tier_reader *reader)
{
	const struct object_info *info = tier_reader_info(reader);
	struct phrase etag = s3_etag_format(&info->etag);
	struct local_answer *answer = &connection->answer;
	*answer = (struct local_answer){.size = info->size,
	                                .etag = arena_copy(&connection->arena, phrase_str(&etag))};
	if (!tier_reader_local(reader))
		answer->text = STR("the object is in a cache bucket, or not whole on the drives");
	else if (lease_grant(connection->door->service.leases, &connection->session->leases,
	                     name_of(connection), tier_reader_local(reader), &answer->lease))
		answer->text = STR("too many objects are open");
	answer->result = answer->lease ? LOCAL_OK : LOCAL_ELSEWHERE;
	if (answer->lease)
		tier_reader_note_start(reader, info->size,
		                       auth_granted_size(&connection->identity,
		                                         connection->bucket.name,
		                                         connection->request.key));
}

static yields void open_object(struct local_connection *connection)
{
	struct ticket ticket = connection->identity.ticket;
	struct tenant_visit visit;
	if (!tenant_begin(&visit, ticket)) {
		local_refuse(connection, OVER_LIMITS);
		return;
	}
	struct tier_reader *reader;
	enum status status = open_leased(connection, &reader);
	if (status == STATUS_NOT_FOUND)
		status = tier_reader_open(connection->door->service.tier, name_of(connection),
		                          ticket, INTENT_WHOLE_IF_HERE, &reader);
	if (status == STATUS_NOT_FOUND)
		connection->answer =
			(struct local_answer){LOCAL_NOT_FOUND, .text = STR("the object is gone")};
	else if (status)
		local_refuse(connection, status_text(status));
	else
		answer_open(connection, reader);
	tier_reader_close(reader);
	tenant_end(&visit);
}

static bool recall_first_name(struct local_connection *connection, struct str *bucket,
                              struct str *key)
{
	struct local_door *door = connection->door;
	uint64_t id = connection->direct.name.id;
	const struct first_name *known = &door->first_names[mix_u64(id) % first_names_count];
	pthread_mutex_lock(&door->first_names_lock);
	bool found = known->file_id == id;
	if (found) {
		*bucket = arena_copy(&connection->arena,
		                     (struct str){known->bucket, known->bucket_size});
		*key = arena_copy(&connection->arena, (struct str){known->key, known->key_size});
	}
	pthread_mutex_unlock(&door->first_names_lock);
	return found;
}

static void remember_first_name(struct local_connection *connection, struct str bucket,
                                struct str key)
{
	struct local_door *door = connection->door;
	uint64_t id = connection->direct.name.id;
	struct first_name *known = &door->first_names[mix_u64(id) % first_names_count];
	if (bucket.size > sizeof(known->bucket) || key.size > sizeof(known->key))
		return;
	pthread_mutex_lock(&door->first_names_lock);
	known->file_id = id;
	known->bucket_size = bucket.size;
	known->key_size = key.size;
	memcpy(known->bucket, bucket.data, bucket.size);
	memcpy(known->key, key.data, key.size);
	pthread_mutex_unlock(&door->first_names_lock);
}

/* A copy or a clone shares its source's files, whose trailers have the source's name and headers.
 */
static yields bool may_read_trailer(struct local_connection *connection)
{
	const struct identity *identity = &connection->identity;
	if (auth_allows(identity, STR("*"), STR(""), PERMISSION_READ))
		return true;
	struct str bucket, key;
	if (!recall_first_name(connection, &bucket, &key)) {
		if (direct_first_name(&connection->direct, identity->ticket, &connection->arena,
		                      &bucket, &key))
			return false;
		remember_first_name(connection, bucket, key);
	}
	return auth_allows(identity, bucket, key, PERMISSION_READ);
}

static yields void grant_read(struct local_connection *connection, struct tier_reader *reader)
{
	struct direct *direct = &connection->direct;
	struct ticket ticket = connection->identity.ticket;
	struct tenant_visit visit;
	if (!tenant_begin(&visit, ticket)) {
		local_refuse(connection, OVER_LIMITS);
		return;
	}
	uint64_t most = (uint64_t)(local_blocks_max - 1) << direct->block_shift;
	if (visit.bytes_per_second)
		most = min_u64(most, visit.bytes_per_second / limited_reads_per_second);
	direct_limit(direct, most, ticket);
	tenant_charge(&visit, direct->size);
	direct_await_turn(direct, ticket);
	tenant_end(&visit);
	tier_reader_count(reader, connection->request.offset, direct->size);
	telemetry_add(COUNTER_LOCAL_READS, 1);
	telemetry_add(COUNTER_LOCAL_BYTES, direct->size);
	account_count(USAGE_SENT_BYTES, direct->size);
	connection->answer = (struct local_answer){
		.size = direct->size,
		.file_offset = direct->file_offset,
		.file_size = direct->file_size,
		.crc_kind = direct->crc_kind,
		.block_shift = direct->block_shift,
		.checksums = str_head(text_str(&direct->checksums),
	                              direct_block_count(direct) * local_checksum_size),
	};
}

static yields void read_object(struct local_connection *connection, struct tier_reader *reader,
                               uint64_t size)
{
	struct direct *direct = &connection->direct;
	enum status status = direct_find(direct, tier_reader_local(reader),
	                                 connection->request.offset, max_u64(size, 1));
	if (status) {
		local_refuse(connection, status_text(status));
		return;
	}
	if (size && !direct->obstacle)
		direct_open(direct);
	if (direct->is_open && !may_read_trailer(connection))
		direct->obstacle =
			"the file with these bytes names an object that the key may not read";
	if (direct->obstacle)
		connection->answer = (struct local_answer){LOCAL_ELSEWHERE, .size = direct->size,
		                                           .text = str_from(direct->obstacle)};
	else if (size)
		grant_read(connection, reader);
	else
		connection->answer = (struct local_answer){.file_offset = direct->file_offset};
}

/* The client's word is not taken for it, and the look is at its own expense. */
static yields void check_damage(struct local_connection *connection, struct tier_reader *reader,
                                uint64_t size)
{
	struct tenant_visit visit;
	if (!tenant_begin(&visit, connection->identity.ticket)) {
		local_refuse(connection, OVER_LIMITS);
		return;
	}
	tenant_charge(&visit, size);
	enum status status =
		store_reader_verify(tier_reader_local(reader), connection->request.offset, size);
	tenant_end(&visit);
	connection->answer = (struct local_answer){0};
	if (status != STATUS_DAMAGED && status != STATUS_IO_ERROR)
		local_refuse(connection, "the server finds no damage there");
}

static yields void use_lease(struct local_connection *connection)
{
	const struct local_request *request = &connection->request;
	struct tier_reader *reader;
	enum status status = open_leased(connection, &reader);
	uint64_t object_size = status ? 0 : tier_reader_info(reader)->size;
	uint64_t size = min_u64(request->size, local_read_size_max);
	if (status == STATUS_NOT_FOUND)
		connection->answer = (struct local_answer){
			LOCAL_NO_LEASE, .text = STR("the server no longer has the object open")};
	else if (status)
		local_refuse(connection, status_text(status));
	else if (request->offset >= object_size || request->size > object_size - request->offset)
		local_refuse(connection, "the range is not within the object");
	else if (request->kind == LOCAL_READ)
		read_object(connection, reader, size);
	else
		check_damage(connection, reader, size);
	tier_reader_close(reader);
}

yields void local_serve_object(struct local_connection *connection)
{
	const struct local_request *request = &connection->request;
	enum status status;
	if (request->kind != LOCAL_OPEN && request->kind != LOCAL_READ &&
	    request->kind != LOCAL_DAMAGE)
		local_refuse(connection, "the request is unknown");
	else if (!s3_bucket_name_is_valid(request->bucket) || !request->key.size ||
	         s3_key_check(request->key))
		local_refuse(connection, "no object can have that name");
	else if (!auth_allows(&connection->identity, request->bucket, request->key,
	                      PERMISSION_READ))
		local_refuse(connection, "the key may not read the object");
	else if ((status = store_bucket_find(connection->door->service.store, request->bucket,
	                                     &connection->arena, &connection->bucket)))
		local_refuse(connection, status_text(status));
	else if (request->kind == LOCAL_OPEN)
		open_object(connection);
	else
		use_lease(connection);
}
