/* Pooling and the search for NaN against plain loops, and the bits of narrow types. */
#include "analysis/values/nonfinite.h"
#include "analysis/values/pool.h"
#include "report/tensor/element.h"
#include "tensor/slice.h"
#include "tensor/stored.h"

#include <math.h>
#include <setjmp.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static int64_t random_below(uint64_t *state, int64_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % bound;
}

static Array in_memory(Arena *arena, const DType *dtype, const int64_t *shape, int rank,
                       const void *data) {
    Array array = {.dtype = dtype};
    Error error;
    assert_true(array_set_shape(&array, arena, shape, rank, &error));
    Bytes *bytes = bytes_in_memory(arena, "memory", data, dtype_bytes(dtype, array.count));
    assert_true(stored_attach(&array, arena, (Storage){.bytes = bytes}, "cut"));
    return array;
}

static float *noise(Arena *arena, uint64_t *state, int64_t count) {
    float *values = arena_array(arena, float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(random_below(state, 2000001) - 1000000);
    for (int i = 0; i < 12; i++)
        values[random_below(state, count)] = i % 2 ? NAN : -INFINITY;
    return values;
}

/* Orders values as pooling does. */
static double weight_of(float value) {
    return isnan(value) ? 2e9 : isinf(value) ? 1e9 : fabsf(value);
}

static void check_pool(const Pool *pool, const float *values) {
    const Region *region = &pool->region;
    int64_t seen = 0, filled = 0;
    for (int64_t row = 0; row < region->count[DOWN]; row++)
        for (int64_t column = 0; column < region->count[ACROSS]; column++) {
            Spot spot = {{region->start[DOWN] + row, region->start[ACROSS] + column}};
            int64_t position = plane_position(&pool->plane, spot);
            const Peak *peak = pool_peak(pool, row / pool->per[DOWN], column / pool->per[ACROSS]);
            if (position == NONE)
                continue;
            double own = weight_of(values[position]), kept = weight_of((float)peak->value);
            assert_true(own < kept || (own == kept && peak->position <= position));
            if (position == peak->position)
                seen += isnan(peak->value) ? isnan(values[position]) != 0
                                           : values[position] == peak->value;
        }
    for (int i = 0; i < pool->cells[DOWN] * pool->cells[ACROSS]; i++)
        filled += pool->peaks[i].position != NONE;
    assert_int_equal(seen, filled);
}

static void each_cell_keeps_its_first_largest_value(void **unused) {
    (void)unused;
    static const int64_t shapes[][3] = {{5, 7, 3}, {130, 2, 900}, {18, 1, 70001}};
    static const Axes all_axes[] = {{{0, 2}}, {{2, 0}}, {{1, 2}}, {{NONE, 2}}, {{NONE, 0}}};
    uint64_t state = 1;
    for (int shape = 0; shape < COUNT_OF(shapes); shape++) {
        Arena arena = {0};
        const int64_t *sizes = shapes[shape];
        float *values = noise(&arena, &state, sizes[0] * sizes[1] * sizes[2]);
        Array array = in_memory(&arena, DTYPE(F32), sizes, 3, values);
        for (int round = 0; round < 8 * COUNT_OF(all_axes); round++) {
            Pool pool = {.plane = plane_through(&array, all_axes[round % COUNT_OF(all_axes)],
                                                random_below(&state, array.count), 16)};
            bool whole = round < COUNT_OF(all_axes);
            for (int i = DOWN; i <= ACROSS; i++) {
                int64_t size = pool.plane.sizes[i];
                int64_t start = pool.region.start[i] = whole ? 0 : random_below(&state, size);
                pool.region.count[i] = whole ? size : 1 + random_below(&state, size - start);
                pool.per[i] = ceil_div(pool.region.count[i], whole ? 1 : 1 + round);
            }
            Error error;
            assert_true(pool_fill(&pool, NULL, &error));
            check_pool(&pool, values);
            pool_free(&pool);
        }
        arena_free(&arena);
    }
}

static void the_next_nan_is_the_nearest(void **unused) {
    (void)unused;
    const int64_t count = 3000017;
    uint64_t state = 2;
    Arena arena = {0};
    float *values = noise(&arena, &state, count);
    Array array = in_memory(&arena, DTYPE(F32), &count, 1, values);
    for (int64_t round = 0, after = count - 1; round < 30; round++) {
        int64_t expected = (after + 1) % count, found;
        while (isfinite(values[expected]))
            expected = (expected + 1) % count;
        Error error;
        assert_true(nonfinite_next(&array, after, &found, NULL, &error));
        assert_int_equal(found, expected);
        after = round < 15 ? found : random_below(&state, count);
    }
    arena_free(&arena);
}

static void narrow_types_show_their_own_bits(void **unused) {
    (void)unused;
    static const uint8_t data[] = {0x00, 0xb9, 0xc0, 0x3f};
    static const struct {
        const DType *dtype;
        int64_t count, position;
        const char *expected;
    } cases[] = {
        {DTYPE(BF16), 2, 1, "[1]  1.5  0x3fc0  0 01111111 1000000"},
        {DTYPE(F8E4M3), 4, 1, "[1]  -1.125  0xb9  1 0111 001"},
        {DTYPE(F4E2M1), 8, 3, "[3]  -1.5  0xb  1 01 1"},
        {DTYPE(I4), 8, 2, "[2]  -7  0x9  1001"},
        {DTYPE(I32), 1, 0, "[0]  1069594880  0x3fc0b900  00111111 11000000 10111001 00000000"},
    };
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        Arena arena = {0};
        Line line = {0};
        Error error;
        Array array = in_memory(&arena, cases[i / 2].dtype, &cases[i / 2].count, 1, data);
        const Array *viewed = i % 2 ? slice_parse(&arena, &array, "0:", NULL, &error) : &array;
        assert_true(element_describe(&line, viewed, cases[i / 2].position, &error));
        assert_string_equal(text_string(&line.text), cases[i / 2].expected);
        line_free(&line);
        arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cell_keeps_its_first_largest_value),
        cmocka_unit_test(the_next_nan_is_the_nearest),
        cmocka_unit_test(narrow_types_show_their_own_bits),
    };
    return cmocka_run_group_tests_name("plane", tests, NULL, NULL);
}
