#include <stdlib.h>

#include "auth/internal.h"
#include "sched/tenant.h"

void key_enforce(const struct tenant_key *key)
{
	struct ticket ticket = key->identity.ticket;
	tenant_set_terms(ticket.tenant, (struct tenant_terms){ticket.class, ticket.weight,
	                                                      key->terms[KEY_BYTES_PER_SECOND],
	                                                      key->terms[KEY_REQUESTS_PER_SECOND]});
}

static void enforce(struct str name, const struct tenant_key *key, void *context)
{
	(void)name;
	(void)context;
	if (key)
		key_enforce(key);
}

struct auth *auth_create(struct index *index, struct credentials root)
{
	assert(root.access_key.size && root.secret_key.size);
	struct auth *auth = must_calloc(1, sizeof(*auth));
	auth->index = index;
	auth->root = (struct identity){
		.name = STR("root"),
		.access_key = arena_copy(&auth->arena, root.access_key),
		.secret_key = arena_copy(&auth->arena, root.secret_key),
		.root = true,
		.ticket = {tenant_root, CLASS_TRAINING},
	};
	mutex_init(&auth->changing);
	key_enforce(&(struct tenant_key){auth->root});
	bool truncated;
	if (index)
		auth_key_list(auth, STR(""), SIZE_MAX, enforce, NULL, &truncated);
	return auth;
}

void auth_destroy(struct auth *auth)
{
	if (!auth)
		return;
	arena_clear(&auth->arena);
	free(auth);
}

enum status auth_find(struct auth *auth, struct str access_key, struct arena *arena,
                      struct identity *identity)
{
	if (str_equal(access_key, auth->root.access_key)) {
		*identity = auth->root;
		return STATUS_OK;
	}

	struct index_txn *txn;
	enum status status = index_read_begin(auth->index, &txn);
	if (status)
		return status;
	struct tenant_key key;
	status = key_record_load(txn, access_key, arena, &key);
	index_read_end(txn);
	if (!status)
		*identity = key.identity;
	return status;
}

static bool names_bucket(const struct grant *grant, struct str bucket)
{
	return str_equal(grant->bucket, bucket) || str_equal(grant->bucket, STR("*"));
}

bool auth_allows(const struct identity *identity, struct str bucket, struct str key,
                 enum permission permission)
{
	if (identity->root)
		return true;
	for (size_t i = 0; i < identity->grant_count; i++) {
		const struct grant *grant = &identity->grants[i];
		if ((grant->write || permission == PERMISSION_READ) &&
		    names_bucket(grant, bucket) && str_starts_with(key, grant->prefix))
			return true;
	}
	return false;
}

size_t auth_granted_size(const struct identity *identity, struct str bucket, struct str key)
{
	size_t size = identity->root ? 0 : SIZE_MAX;
	for (size_t i = 0; size && i < identity->grant_count; i++) {
		const struct grant *grant = &identity->grants[i];
		if (names_bucket(grant, bucket) && str_starts_with(key, grant->prefix))
			size = min_u64(size, grant->prefix.size);
	}
	return size;
}

bool auth_knows_bucket(const struct identity *identity, struct str bucket)
{
	for (size_t i = 0; i < identity->grant_count; i++)
		if (names_bucket(&identity->grants[i], bucket))
			return true;
	return identity->root;
}

/* `alphabet` has 32 characters, so that each is equally likely. */
static struct str random_text(struct arena *arena, struct str start, size_t size,
                              const char *alphabet)
{
	char *text = arena_allocate(arena, size + 1);
	random_bytes(text, size);
	for (size_t i = 0; i < size; i++)
		text[i] = alphabet[(unsigned char)text[i] % 32];
	memcpy(text, start.data, start.size);
	text[size] = 0;
	return (struct str){text, size};
}

/* As long as AWS's, which some clients check, and safe unquoted in a shell or an address. */
struct credentials credentials_generate(struct arena *arena)
{
	return (struct credentials){
		random_text(arena, STR("ST"), 20, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
		random_text(arena, STR(""), 40, "abcdefghijklmnopqrstuvwxyz234567"),
	};
}
