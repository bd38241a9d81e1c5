/* Tenants' keys. A secret leaves the server once, in the answer to the call that made it. */
#include "auth/keys.h"
#include "admin/call.h"
#include "admin/grant_text.h"
#include "admin/key_terms.h"
#include "base/log.h"
#include "codec/date.h"
#include "codec/encoding.h"

enum {
	keys_per_page = 250,
	shown_size_max = 100,
};

static json_t *describe_limit(uint64_t limit)
{
	return limit ? json_integer((json_int_t)limit) : json_null();
}

static json_t *describe(const struct tenant_key *key, bool with_secret)
{
	const struct identity *identity = &key->identity;
	struct arena arena = {0};
	json_t *grants = json_array();
	for (size_t i = 0; i < identity->grant_count; i++)
		json_array_append_new(grants,
		                      admin_string(grant_format(&identity->grants[i], &arena)));
	arena_clear(&arena);
	return json_pack("{so so so* ss sI so so so sI ss}", "name", admin_string(identity->name),
	                 "access_key", admin_string(identity->access_key), "secret_key",
	                 with_secret ? admin_string(identity->secret_key) : NULL, "class",
	                 sched_class_name(identity->ticket.class), "weight",
	                 (json_int_t)ticket_weight(identity->ticket), "bytes_per_second",
	                 describe_limit(key->terms[KEY_BYTES_PER_SECOND]), "requests_per_second",
	                 describe_limit(key->terms[KEY_REQUESTS_PER_SECOND]), "allow", grants,
	                 "tenant", (json_int_t)identity->ticket.tenant, "created",
	                 date_format_iso(key->created_ms).text);
}

static bool read_grants(const json_t *list, struct arena *arena, struct key_change *change,
                        struct problem *problem)
{
	size_t count = json_array_size(list);
	if (!json_is_array(list))
		return problem_set(problem, "allow must be a list such as [\"bucket/prefix:rw\"]");
	if (count > auth_grants_max)
		return problem_set(problem, "a key has at most %d grants", auth_grants_max);
	struct grant *grants = arena_allocate(arena, count * sizeof(*grants));
	for (size_t i = 0; i < count; i++)
		if (!grant_parse(admin_text(json_array_get(list, i)), &grants[i], problem))
			return false;
	change->set_grants = true;
	change->grants = grants;
	change->grant_count = count;
	return true;
}

static bool read_member(const char *name, const json_t *value, struct arena *arena,
                        struct key_change *change, struct problem *problem)
{
	if (!strcmp(name, "allow"))
		return read_grants(value, arena, change, problem);
	if (!strcmp(name, "class")) {
		change->set_class = true;
		return grant_parse_class(admin_text(value), &change->class, problem);
	}
	for (enum key_term term = 0; term < key_term_count; term++) {
		if (!strcmp(name, key_term_name(term))) {
			change->set_terms[term] = true;
			return key_term_read(term, value, &change->terms[term], problem);
		}
	}
	if (!strcmp(name, "new_secret")) {
		change->renew_secret = json_is_true(value);
		return json_is_boolean(value) ||
		       problem_set(problem, "new_secret must be true or false");
	}
	return problem_set(problem,
	                   "unknown member \"%.*s\": expected class, weight, bytes_per_second, "
	                   "requests_per_second, allow or new_secret",
	                   shown_size_max, name);
}

/* Answers if it returns false. */
static yields bool read_change(struct admin_call *call, struct key_change *change)
{
	*change = (struct key_change){0};
	for (void *at = json_object_iter(call->body); at;
	     at = json_object_iter_next(call->body, at)) {
		struct problem problem;
		if (!read_member(json_object_iter_key(at), json_object_iter_value(at), call->arena,
		                 change, &problem)) {
			admin_refuse(call, 400, "InvalidArgument", "%s", problem.text);
			return false;
		}
	}
	return true;
}

static yields void fail(struct admin_call *call, enum status status)
{
	struct str name = str_head(call->name, shown_size_max);
	if (str_equal_nocase(name, STR("root")))
		admin_refuse(call, 400, "InvalidArgument",
		             "the root key is set where the server starts, not through this API");
	else if (status == STATUS_NOT_FOUND)
		admin_refuse(call, 404, "NoSuchAccessKey", "there is no key named \"%.*s\"",
		             STR_ARG(name));
	else if (status == STATUS_EXISTS)
		admin_refuse(call, 409, "KeyAlreadyExists", "a key named \"%.*s\" exists already",
		             STR_ARG(name));
	else if (status == STATUS_INVALID)
		admin_refuse(call, 400, "InvalidArgument",
		             "bad name \"%.*s\": expected up to %d letters, digits and . _ - @, "
		             "starting with a letter or digit",
		             STR_ARG(name), auth_name_size_max);
	else if (status == STATUS_TOO_MANY)
		admin_refuse(call, 409, "TooManyKeys", "a store has at most %d keys",
		             auth_keys_max);
	else if (status == STATUS_TOO_LARGE)
		admin_refuse(call, 400, "InvalidArgument",
		             "a key's buckets and prefixes take at most %d bytes together",
		             auth_grants_size_max);
	else
		admin_fail(call, status);
}

yields void admin_create_key(struct admin_call *call)
{
	call->name = arena_copy(call->arena, admin_text(json_object_get(call->body, "name")));
	json_object_del(call->body, "name");
	struct key_change change;
	if (!read_change(call, &change))
		return;
	struct tenant_key key;
	enum status status =
		auth_key_create(call->admin->auth, call->name, &change, call->arena, &key);
	if (status) {
		fail(call, status);
		return;
	}
	log_info("created key %.*s", STR_ARG(call->name));
	admin_reply(call, 201, describe(&key, true));
}

yields void admin_change_key(struct admin_call *call)
{
	struct key_change change;
	if (!read_change(call, &change))
		return;
	struct tenant_key key;
	enum status status =
		auth_key_update(call->admin->auth, call->name, &change, call->arena, &key);
	if (status) {
		fail(call, status);
		return;
	}
	log_info("changed key %.*s", STR_ARG(call->name));
	admin_reply(call, 200, describe(&key, change.renew_secret));
}

yields void admin_delete_key(struct admin_call *call)
{
	enum status status = auth_key_delete(call->admin->auth, call->name);
	if (status) {
		fail(call, status);
		return;
	}
	log_info("deleted key %.*s", STR_ARG(call->name));
	admin_reply(call, 200, json_pack("{so}", "deleted", admin_string(call->name)));
}

static void add_to_list(struct str name, const struct tenant_key *key, void *list)
{
	json_array_append_new(
		list, key ? describe(key, false)
			  : json_pack("{so sb}", "name", admin_string(name), "damaged", true));
}

static struct str query_value(struct admin_call *call, struct str name)
{
	for (struct str query = call->http->query; query.size;) {
		struct str value = str_cut(&query, '&');
		if (!str_equal(str_cut(&value, '='), name))
			continue;
		char *decoded = arena_allocate(call->arena, value.size + 1);
		size_t size;
		if (percent_decode(value, true, decoded, &size))
			return (struct str){decoded, size};
	}
	return STR("");
}

yields void admin_list_keys(struct admin_call *call)
{
	json_t *list = json_array();
	bool truncated;
	enum status status = auth_key_list(call->admin->auth, query_value(call, STR("after")),
	                                   keys_per_page, add_to_list, list, &truncated);
	if (status) {
		json_decref(list);
		admin_fail(call, status);
		return;
	}
	admin_reply(call, 200, json_pack("{so sb}", "keys", list, "truncated", truncated));
}
