#include "base/map.h"
#include "base/number.h"
#include "base/unicode.h"
#include "io/cursor.h"
#include "io/local.h"
#include "lines/line.h"

#include "tests/unit/unit.h"

#include <stdio.h>
#include <unistd.h>

TEST(numbers_read_well) {
    assert_string_equal(number_grouped(INT64_MIN).text, "-9,223,372,036,854,775,808");
    assert_string_equal(number_scaled(999499).text, "999 K");
    assert_string_equal(number_scaled(999500).text, "1.00 M");
    assert_string_equal(number_bytes(2471628800).text, "2.30 GiB");
    assert_string_equal(number_percent(0.99999).text, ">99.9%");
    assert_string_equal(number_shortest(0.1F, true).text, "0.1");
    assert_string_equal(number_shortest(0.1F, false).text, "0.10000000149011612");
}

TEST(sizes_parse) {
    int64_t bytes;
    assert_true(number_parse_bytes("24GiB", &bytes) && bytes == INT64_C(24) << 30);
    assert_true(number_parse_bytes("1.5 gb", &bytes) && bytes == 1500000000);
    assert_true(number_parse_bytes("2K", &bytes) && bytes == 2048);
    assert_false(number_parse_bytes("-1", &bytes) || number_parse_bytes("nan", &bytes) ||
                 number_parse_bytes("3 cows", &bytes) || number_parse_bytes("1e30", &bytes));
}

static int compare_tens(int a, int b, void *unused) {
    (void)unused;
    return COMPARE(b / 10, a / 10);
}

TEST(indices_sort_at_every_size_and_ties_ascend) {
    enum { MOST = 200, PRIME = 211 };
    for (int count = 0; count <= MOST; count++) {
        int indices[MOST];
        for (int i = 0; i < count; i++)
            indices[i] = i * PRIME % count;
        sort_indices(indices, count, compare_tens, NULL);
        int at = 0;
        for (int ten = MOST; ten >= 0; ten -= 10)
            for (int index = ten; index < MIN(ten + 10, count); index++)
                assert_int_equal(indices[at++], index);
    }
}

TEST(names_sort_naturally_and_match_globs) {
    assert_true(text_compare_naturally("layer2.b", "layer10.a") < 0);
    assert_true(text_compare_naturally("99999999999999999999999", "100000000000000000000000") < 0);
    assert_true(text_glob_path("layers.1", "layers.1.weight"));
    assert_false(text_glob_path("layers.1", "layers.10.weight"));
    assert_true(text_glob_path("*.attn", "h.0.attn.bias"));
}

TEST(plain_text_ends_at_any_other_byte) {
    for (int byte = 0; byte < 256; byte++)
        for (size_t at = 0; at < 19; at++) {
            char text[] = "~ ~ ~ ~ ~ ~ ~ ~ ~ ~";
            text[at] = (char)byte;
            assert_int_equal(unicode_plain_length(text, 19), byte >= ' ' && byte <= '~' ? 19 : at);
        }
}

TEST(a_shell_word_stays_one_word) {
    Text text = {0};
    text_add_shell_word(&text, "it's $(x)\n");
    assert_string_equal(text.data, "'it'\\''s $(x)'$'\\012'''");
    text_free(&text);
}

TEST(lines_are_safe_and_measured_in_columns) {
    Line line = {0};
    line_add(&line, STYLE_PLAIN, "\x1b\xff\xc0\x80\xe2\x80\xae");
    assert_string_equal(line.text.data, "\\x1b\\xff\\xc0\\x80\\u202e");
    line_clear(&line);
    line_add(&line, STYLE_PLAIN, "模型模型");
    assert_int_equal(line.width, 8);
    line_fit(&line, 6);
    assert_string_equal(line.text.data, "模型… ");
    line_clear(&line);
    line_add_tail(&line, STYLE_PLAIN, "模型模型", 4);
    assert_string_equal(line.text.data, "…型");
    line_free(&line);
}

TEST(an_arena_gives_zeros_after_a_rewind) {
    static const char zeros[65536];
    static const size_t sizes[] = {8, 24, 9000, sizeof zeros};
    Arena arena = {0};
    for (int round = 0; round < 60; round++) {
        if (round == 40)
            arena_string(&arena, "kept");
        ArenaLevel level = arena_level(&arena);
        for (int i = 0; i < round % 20; i++) {
            size_t size = sizes[(round + i * i / 3) % COUNT_OF(sizes)];
            char *bytes = arena_alloc(&arena, size, 1);
            assert_memory_equal(bytes, zeros, size);
            memset(bytes, 'x', size);
            assert_int_equal(strlen(arena_substring(&arena, bytes, i % 8)), i % 8);
        }
        arena_rewind(&arena, level);
    }
    arena_free(&arena);
}

TEST(a_map_keeps_scopes_apart_as_it_grows) {
    Map map = {0};
    for (int scope = 0; scope < 5000; scope++)
        *map_entry(&map, scope, "weight", 6) = 2 * scope;
    for (int scope = 0; scope < 5000; scope++)
        assert_int_equal(map_find(&map, scope, "weights", 6), 2 * scope);
    assert_true(map_find(&map, 0, "weights", 7) == NONE);
    map_free(&map);
}

TEST(reads_stay_inside_their_source) {
    Arena arena = {0};
    Error error;
    char out[4];
    Bytes *part = bytes_part(&arena, bytes_in_memory(&arena, "m", "0123456789", 10), 2, 5);
    Cursor cursor = {.bytes = part, .at = 1};
    assert_true(cursor_read(&cursor, out, 4, &error));
    assert_memory_equal(out, "3456", 4);
    assert_false(cursor_read(&cursor, out, 1, &error));
    assert_false(bytes_read(part, INT64_MAX, out, 4, &error) ||
                 bytes_read(part, -1, out, 1, &error));
    cursor_free(&cursor);
    arena_free(&arena);
}

TEST(a_file_that_changes_fails_its_reads) {
    char path[] = "/tmp/tenscope-unit-XXXXXX", out[2];
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, "abcdef", 6), 6);
    Arena arena = {0};
    Error error;
    Bytes *file = store_open(local_store_new(&arena), path, &error);
    assert_true(bytes_read(file, 0, out, 2, &error));
    assert_int_equal(ftruncate(descriptor, 4), 0);
    assert_false(bytes_read(file, 0, out, 2, &error));
    assert_non_null(strstr(error.text, "was cut short"));
    unlink(path);
    assert_false(bytes_read(file, 0, out, 2, &error));
    assert_non_null(strstr(error.text, "was deleted"));
    close(descriptor);
    arena_free(&arena);
}

int main(void) {
    setenv("LC_ALL", "C.UTF-8", 1);
    unicode_init(false);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_read_well),
        cmocka_unit_test(sizes_parse),
        cmocka_unit_test(indices_sort_at_every_size_and_ties_ascend),
        cmocka_unit_test(names_sort_naturally_and_match_globs),
        cmocka_unit_test(plain_text_ends_at_any_other_byte),
        cmocka_unit_test(a_shell_word_stays_one_word),
        cmocka_unit_test(lines_are_safe_and_measured_in_columns),
        cmocka_unit_test(an_arena_gives_zeros_after_a_rewind),
        cmocka_unit_test(a_map_keeps_scopes_apart_as_it_grows),
        cmocka_unit_test(reads_stay_inside_their_source),
        cmocka_unit_test(a_file_that_changes_fails_its_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
