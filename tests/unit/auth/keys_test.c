#include "unit.h"

#include "auth/internal.h"
#include "auth/scratch.h"

static struct scratch scratch;
static struct index *table;
static struct auth *auth;

static const struct grant grants[] = {
	{STR_INIT("data"), STR_INIT("team/"), true},
	{STR_INIT("*"), STR_INIT("public/"), false},
};
static const struct key_change with_grants = {
	.set_grants = true, .grants = grants, .grant_count = COUNT_OF(grants)};

static void open_auth(void)
{
	struct problem problem;
	table = index_open(scratch.folder, true, &problem);
	assert_non_null(table);
	auth = auth_create(table, (struct credentials){STR("admin"), STR("secret")});
}

static void close_auth(void)
{
	auth_destroy(auth);
	index_close(table);
}

static int set_up(void **state)
{
	(void)state;
	scratch_begin(&scratch);
	open_auth();
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	close_auth();
	return scratch_end(&scratch);
}

static struct identity create(const char *name)
{
	struct tenant_key key;
	assert_int_equal(auth_key_create(auth, str_from(name), &with_grants, &scratch.arena, &key),
	                 STATUS_OK);
	return key.identity;
}

static struct identity find(struct str access_key)
{
	struct identity identity;
	assert_int_equal(auth_find(auth, access_key, &scratch.arena, &identity), STATUS_OK);
	return identity;
}

static void root_is_found_without_the_index_and_may_do_anything(void **state)
{
	(void)state;
	struct auth *bare = auth_create(NULL, (struct credentials){STR("admin"), STR("secret")});
	struct identity root;
	assert_int_equal(auth_find(bare, STR("admin"), NULL, &root), STATUS_OK);
	assert_true(root.root && str_equal(root.secret_key, STR("secret")));
	assert_int_equal(root.ticket.tenant, 1);
	assert_int_equal(root.ticket.class, CLASS_TRAINING);
	assert_true(auth_allows(&root, STR("any"), STR(""), PERMISSION_WRITE));
	assert_true(auth_knows_bucket(&root, STR("any")));
	auth_destroy(bare);
}

static void a_grant_covers_its_bucket_and_prefix_only(void **state)
{
	(void)state;
	struct identity key = find(create("alice").access_key);
	assert_false(key.root);
	assert_true(auth_allows(&key, STR("data"), STR("team/a"), PERMISSION_WRITE));
	assert_true(auth_allows(&key, STR("data"), STR("team/"), PERMISSION_READ));
	assert_false(auth_allows(&key, STR("data"), STR("team"), PERMISSION_READ));
	assert_false(auth_allows(&key, STR("data"), STR_NONE, PERMISSION_READ));
	assert_false(auth_allows(&key, STR("data2"), STR("team/a"), PERMISSION_READ));
	assert_true(auth_allows(&key, STR("other"), STR("public/a"), PERMISSION_READ));
	assert_false(auth_allows(&key, STR("other"), STR("public/a"), PERMISSION_WRITE));

	key.grant_count = 1;
	assert_true(auth_knows_bucket(&key, STR("data")));
	assert_false(auth_knows_bucket(&key, STR("other")));
}

static void unknown_access_keys_of_any_length_are_not_found(void **state)
{
	(void)state;
	create("alice");
	char long_key[2000];
	memset(long_key, 'k', sizeof(long_key));
	struct identity identity;
	for (size_t size = 0; size <= sizeof(long_key); size++)
		assert_int_equal(
			auth_find(auth, (struct str){long_key, size}, &scratch.arena, &identity),
			STATUS_NOT_FOUND);
	assert_int_equal(auth_find(auth, STR("alice"), &scratch.arena, &identity),
	                 STATUS_NOT_FOUND);
}

static void a_change_keeps_what_it_does_not_name_and_survives_a_restart(void **state)
{
	(void)state;
	struct identity before = create("alice");
	struct tenant_key key;
	struct key_change change = {.set_class = true, .class = CLASS_SERVING};
	assert_int_equal(auth_key_update(auth, STR("alice"), &change, &scratch.arena, &key), 0);
	close_auth();
	open_auth();
	struct identity after = find(before.access_key);
	assert_int_equal(after.ticket.class, CLASS_SERVING);
	assert_int_equal(after.grant_count, 2);
	assert_true(str_equal(after.secret_key, before.secret_key));

	change = (struct key_change){.renew_secret = true, .set_grants = true};
	assert_int_equal(auth_key_update(auth, STR("alice"), &change, &scratch.arena, &key), 0);
	after = find(before.access_key);
	assert_int_equal(after.ticket.class, CLASS_SERVING);
	assert_int_equal(after.grant_count, 0);
	assert_false(str_equal(after.secret_key, before.secret_key));
	assert_true(str_equal(after.secret_key, key.identity.secret_key));
}

static void a_name_comes_back_as_another_key_and_tenant(void **state)
{
	(void)state;
	struct identity first = create("alice"), identity;
	struct tenant_key key;
	assert_int_equal(auth_key_create(auth, STR("alice"), &with_grants, &scratch.arena, &key),
	                 STATUS_EXISTS);
	assert_int_equal(auth_key_delete(auth, STR("alice")), STATUS_OK);
	assert_int_equal(auth_key_delete(auth, STR("alice")), STATUS_NOT_FOUND);
	assert_int_equal(auth_key_update(auth, STR("alice"), &with_grants, &scratch.arena, &key),
	                 STATUS_NOT_FOUND);
	assert_int_equal(first.ticket.tenant, 2);
	assert_int_equal(create("alice").ticket.tenant, 3);
	assert_int_equal(auth_find(auth, first.access_key, &scratch.arena, &identity),
	                 STATUS_NOT_FOUND);
}

struct row {
	enum row_kind kind;
	struct str id, value;
};

static enum status put_row(struct index_txn *txn, void *argument)
{
	const struct row *row = argument;
	struct row_key room;
	return index_put(txn, TABLE_ACCESS_KEYS, key_row(&room, row->kind, row->id), row->value);
}

static void limits_are_enforced(void **state)
{
	(void)state;
	struct tenant_key key;
	static const char *const names[] = {"", "root", "ROOT", "-a", "a b", "a/b", "\xc3\xa9"};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_int_equal(auth_key_create(auth, str_from(names[i]), &with_grants,
		                                 &scratch.arena, &key),
		                 STATUS_INVALID);

	static const char prefix[auth_grants_size_max];
	struct grant large = {STR("data"), {prefix, sizeof(prefix)}};
	struct key_change change = {.set_grants = true, .grants = &large, .grant_count = 1};
	assert_int_equal(auth_key_create(auth, STR("a"), &change, &scratch.arena, &key),
	                 STATUS_TOO_LARGE);

	struct row nearly_full = {ROW_COUNTS, STR(""), STR("\1\0\1\0\0\0\0\x27\x0f")};
	assert_int_equal(index_commit(table, put_row, &nearly_full), STATUS_OK);
	create("last");
	assert_int_equal(auth_key_create(auth, STR("a"), &with_grants, &scratch.arena, &key),
	                 STATUS_TOO_MANY);
	assert_int_equal(auth_key_delete(auth, STR("last")), STATUS_OK);
	create("a");
}

static void note_name(struct str name, const struct tenant_key *key, void *names)
{
	text_printf(names, "%.*s%s ", STR_ARG(name), key ? "" : "!");
}

static void assert_page(const char *after, size_t limit, const char *expected, bool more)
{
	struct text names = {0};
	bool truncated;
	assert_int_equal(auth_key_list(auth, str_from(after), limit, note_name, &names, &truncated),
	                 STATUS_OK);
	assert_string_equal(text_str(&names).data, expected);
	assert_int_equal(truncated, more);
	text_free(&names);
}

static void keys_are_listed_by_name_in_pages(void **state)
{
	(void)state;
	assert_page("", 10, "", false);
	create("b");
	create("ab");
	create("a");
	assert_page("", 3, "a ab b ", false);
	assert_page("", 1, "a ", true);
	assert_page("a", 1, "ab ", true);
	assert_page("aa", 5, "ab b ", false);
	assert_page("b", 5, "", false);
}

static void a_damaged_key_grants_nothing_and_can_be_deleted(void **state)
{
	(void)state;
	struct identity identity = create("alice");
	create("bob");
	struct row garbled = {ROW_KEY, identity.access_key, STR("\1garbled")};
	assert_int_equal(index_commit(table, put_row, &garbled), STATUS_OK);
	assert_int_equal(auth_find(auth, garbled.id, &scratch.arena, &identity), STATUS_DAMAGED);
	assert_page("", 10, "alice! bob ", false);
	assert_int_equal(auth_key_delete(auth, STR("alice")), STATUS_OK);
	assert_page("", 10, "bob ", false);
}

/* Version 1, with one option. These bytes must open forever. */
static const struct str first_format = STR_INIT("\1"
                                                "\0\0\0\7"
                                                "\2"
                                                "\0\0\0\0\0\0\1\0"
                                                "\3old"
                                                "\2ID"
                                                "\6secret"
                                                "\0\0\0\x0d"
                                                "\0\6weight\0\0\0\0019"
                                                "\0\1"
                                                "\1"
                                                "\4data"
                                                "\0\2a/");

static void the_first_format_opens(void **state)
{
	(void)state;
	struct row rows[] = {{ROW_KEY, STR("ID"), first_format}, {ROW_NAME, STR("old"), STR("ID")}};
	for (size_t i = 0; i < COUNT_OF(rows); i++)
		assert_int_equal(index_commit(table, put_row, &rows[i]), STATUS_OK);
	struct tenant_key key;
	assert_int_equal(
		auth_key_update(auth, STR("old"), &(struct key_change){0}, &scratch.arena, &key),
		0);
	assert_int_equal(key.created_ms, 256);
	assert_int_equal(key.identity.ticket.weight, 9);
	assert_int_equal(key.identity.ticket.tenant, 7);
	assert_int_equal(key.identity.ticket.class, CLASS_BACKGROUND);
	assert_true(str_equal(key.identity.secret_key, STR("secret")));
	assert_true(auth_allows(&key.identity, STR("data"), STR("a/b"), PERMISSION_WRITE));

	struct text again = {0};
	key_record_encode(&again, &key);
	assert_true(str_equal(text_str(&again), first_format));
	text_free(&again);
	for (size_t size = 0; size < first_format.size; size++)
		assert_false(key_record_decode(str_head(first_format, size), &scratch.arena, &key));
}

static void a_change_of_terms_keeps_unknown_options(void **state)
{
	(void)state;
	struct tenant_key key = {.terms = {[KEY_BYTES_PER_SECOND] = 4096},
	                         .options = STR_INIT("\0\6weight\0\0\0\0019\0\5later\0\0\0\1x")};
	struct text record = {0};
	key_record_encode(&record, &key);
	assert_true(key_record_decode(text_str(&record), &scratch.arena, &key));
	assert_true(str_equal(key.options,
	                      STR("\0\5later\0\0\0\1x\0\20bytes_per_second\0\0\0\0044096")));
	assert_int_equal(key.terms[KEY_BYTES_PER_SECOND], 4096);
	assert_int_equal(key.terms[KEY_WEIGHT], 0);
	text_free(&record);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(root_is_found_without_the_index_and_may_do_anything),
		TEST(a_grant_covers_its_bucket_and_prefix_only),
		TEST(unknown_access_keys_of_any_length_are_not_found),
		TEST(a_change_keeps_what_it_does_not_name_and_survives_a_restart),
		TEST(a_name_comes_back_as_another_key_and_tenant),
		TEST(limits_are_enforced),
		TEST(keys_are_listed_by_name_in_pages),
		TEST(a_damaged_key_grants_nothing_and_can_be_deleted),
		TEST(the_first_format_opens),
		TEST(a_change_of_terms_keeps_unknown_options),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
