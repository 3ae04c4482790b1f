#include "analysis/shapes/sizes.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int set_up(void **state) {
    Algebra *algebra = *state = mem_new(Algebra);
    algebra->arena = mem_new(Arena);
    return 0;
}

static int tear_down(void **state) {
    Algebra *algebra = *state;
    algebra_free(algebra);
    arena_free(algebra->arena);
    free(algebra->arena);
    free(algebra);
    return 0;
}

static void equal_sums_are_the_same(void **state) {
    Algebra *algebra = *state;
    Size past = size_named(algebra, "past", 4), seq = size_named(algebra, "seq", 3);
    Size total = size_add(algebra, seq, past);
    assert_string_equal(size_text(total), "past+seq");
    assert_true(size_equal(total, size_add(algebra, past, seq)));
    assert_true(size_equal(size_subtract(algebra, total, past), seq));
    assert_true(size_is(size_subtract(algebra, total, total), 0));
    Size area = size_multiply(algebra, total, size_multiply(algebra, seq, NUMBER(12)));
    assert_string_equal(size_text(area), "12*past*seq+12*seq*seq");
    assert_string_equal(size_text(size_divide(algebra, area, total)), "12*seq");
    assert_int_equal(size_divide(algebra, total, seq).kind, SIZE_UNKNOWN);
}

static void quotients_nest_into_one(void **state) {
    Algebra *algebra = *state;
    Size size = size_named(algebra, "h", 1);
    for (int i = 0; i < 3; i++)
        size = size_divide_up(algebra, size, NUMBER(2));
    assert_string_equal(size_text(size), "(h+7)//8");
    assert_string_equal(size_text(size_multiply(algebra, size, NUMBER(-1))), "-((h+7)//8)");
    assert_true(size_is(size_divide(algebra, NUMBER(-7), NUMBER(2)), -4));
}

static void extremes_resolve_when_they_can(void **state) {
    Algebra *algebra = *state;
    Size seq = size_named(algebra, "seq", 3), clipped = size_min(algebra, NUMBER(512), seq);
    assert_string_equal(size_text(clipped), "min(seq,512)");
    assert_true(size_equal(size_max(algebra, clipped, seq), seq));
    assert_true(size_is(size_min(algebra, seq, NUMBER(1)), 1));
    assert_false(size_exceeds(algebra, seq, NUMBER(1), true));
}

static void what_is_not_exact_is_unknown(void **state) {
    Algebra *algebra = *state;
    assert_int_equal(size_add(algebra, NUMBER(INT64_MAX), NUMBER(1)).kind, SIZE_UNKNOWN);
    assert_int_equal(size_divide(algebra, NUMBER(INT64_MIN), NUMBER(-1)).kind, SIZE_UNKNOWN);
    assert_int_equal(size_divide(algebra, NUMBER(1), NUMBER(0)).kind, SIZE_UNKNOWN);
    assert_false(size_equal(UNKNOWN, UNKNOWN));
    Size some = size_anonymous(algebra), twice = size_add(algebra, some, some);
    assert_null(size_text(twice));
    assert_true(size_is(size_divide(algebra, twice, some), 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(equal_sums_are_the_same, set_up, tear_down),
        cmocka_unit_test_setup_teardown(quotients_nest_into_one, set_up, tear_down),
        cmocka_unit_test_setup_teardown(extremes_resolve_when_they_can, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_is_not_exact_is_unknown, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
