/* The archives are Python's: see tests/fixtures/make_tar.py. */
#include "io/local.h"
#include "io/tar.h"

#undef fail /* cmocka has its own */
#include "unit.h"

static Bytes *open_fixture(Arena *arena, const char *name) {
    Error error;
    const char *path = arena_printf(arena, "tests/fixtures/tar/%s.tar", name);
    Bytes *bytes = store_open(local_store_new(arena), path, &error);
    assert_non_null(bytes);
    return bytes;
}

static void expect_member(Tar *tar, TarKind kind, const char *name, int64_t size) {
    Error error;
    assert_true(tar_next(tar, &error));
    assert_int_equal(tar->kind, kind);
    assert_string_equal(text_string(&tar->name), name);
    assert_int_equal(tar->size, size);
}

TEST(every_dialect_gives_the_same_members) {
    static const char *const dialects[] = {"ustar", "gnu", "pax"};
    Arena arena = {0};
    Error error;
    Text deep = {0};
    text_repeat(&deep, 'd', 120);
    text_add(&deep, "/weights");
    for (int i = 0; i < COUNT_OF(dialects); i++) {
        Tar tar = {.bytes = open_fixture(&arena, dialects[i])};
        expect_member(&tar, TAR_FOLDER, "folder/", 0);
        expect_member(&tar, TAR_FILE, deep.data, 5);
        char content[5];
        assert_true(bytes_read(tar.bytes, tar.offset, content, sizeof content, &error));
        assert_memory_equal(content, "hello", sizeof content);
        expect_member(&tar, TAR_LINK, "link", 0);
        assert_string_equal(text_string(&tar.link), "folder");
        assert_true(tar_next(&tar, &error));
        assert_int_equal(tar.kind, TAR_END);
        tar_close(&tar);
    }
    text_free(&deep);
    arena_free(&arena);
}

TEST(a_member_can_be_larger_than_octal_allows) {
    static const char *const headers[] = {"gnu-large", "pax-large"};
    Arena arena = {0};
    Error error;
    for (int i = 0; i < COUNT_OF(headers); i++) {
        Tar tar = {.bytes = open_fixture(&arena, headers[i])};
        expect_member(&tar, TAR_FILE, "large", 20000000001);
        assert_false(tar_next(&tar, &error));
        assert_int_equal(error.kind, ERROR_DAMAGED);
        tar_close(&tar);
    }
    arena_free(&arena);
}

TEST(any_changed_byte_leaves_a_walk_that_ends) {
    Arena arena = {0};
    Error error;
    Bytes *fixture = open_fixture(&arena, "pax");
    char *data = bytes_load(fixture, 0, fixture->size, &error);
    for (int64_t at = 0; at < fixture->size; at++)
        for (const char *byte = "9-\x80"; *byte; byte++) {
            char kept = data[at];
            data[at] = *byte;
            Tar tar = {.bytes = bytes_in_memory(&arena, "t", data, fixture->size)};
            for (int64_t before = 0; tar_next(&tar, &error) && tar.kind != TAR_END;
                 before = tar.next)
                assert_true(tar.next > before && tar.size >= 0);
            tar_close(&tar);
            data[at] = kept;
        }
    free(data);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dialect_gives_the_same_members),
        cmocka_unit_test(a_member_can_be_larger_than_octal_allows),
        cmocka_unit_test(any_changed_byte_leaves_a_walk_that_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
