/* What the screens rely on and no command shows: cancelling, views, histograms and targets. */
#include "analysis/values/histogram.h"
#include "analysis/values/scan.h"
#include "architecture/guess.h"
#include "report/diff/diff.h"
#include "report/health/health.h"
#include "tensor/slice.h"
#include "tensor/stored.h"
#include "tensor/strided.h"

#include <math.h>
#include <setjmp.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

static Array matrix(Arena *arena, const DType *dtype, int64_t rows, int64_t columns,
                    const void *data) {
    Array array = {.dtype = dtype};
    Error error;
    assert_true(array_set_shape(&array, arena, (int64_t[]){rows, columns}, 2, &error));
    Bytes *bytes = bytes_in_memory(arena, "memory", data, dtype_bytes(dtype, array.count));
    assert_true(stored_attach(&array, arena, (Storage){.bytes = bytes}, "cut"));
    return array;
}

static float *counting_up(Arena *arena, int count) {
    float *values = arena_array(arena, float, count);
    for (int i = 0; i < count; i++)
        values[i] = (float)i;
    return values;
}

static void slices_merge_into_the_whole(void **state) {
    (void)state;
    Arena arena = {0};
    Error error;
    Array whole = matrix(&arena, DTYPE(F32), 100, 100, counting_up(&arena, 10000));
    Stats even, odd, total = stats_none();
    assert_true(scan_stats(slice_parse(&arena, &whole, "::-2", NULL, &error), &odd, NULL, &error));
    assert_true(scan_stats(slice_parse(&arena, &whole, "::2", NULL, &error), &even, NULL, &error));
    assert_int_equal(odd.max_at, 99);
    stats_merge(&total, &even);
    stats_merge(&total, &odd);
    assert_true(total.count == 10000 && total.zeros == 1 && total.min == 0 && total.max == 9999);
    assert_true(fabs(total.mean - 4999.5) < 1e-3);
    assert_true(fabs(total.std / sqrt(10000.0 * 10001 / 12) - 1) < 1e-6);
    arena_free(&arena);
}

/* A reader of endless zeros that cancels its own scan, or fails, after some reads. */
typedef struct {
    Reader reader;
    Progress *cancels;
    atomic_int reads;
} Faulty;

static bool read_faulty(const Array *array, const Window *window, void *out, Error *error) {
    Faulty *faulty = (Faulty *)array->reader;
    memset(out, 0, window_count(window, array->rank) * sizeof(float));
    if (++faulty->reads < 40)
        return true;
    if (faulty->cancels)
        faulty->cancels->cancelled = true;
    error_set(error, "broken");
    return faulty->cancels;
}

static const ReaderOps faulty_ops = {.window = read_faulty};
static const int64_t endless[] = {LIMIT_ELEMENTS};

static void a_cancelled_scan_stops_at_once(void **state) {
    (void)state;
    Progress progress = {0};
    Faulty faulty = {{&faulty_ops}, &progress, 0};
    Array array = {DTYPE(F32), endless, 1, 0, LIMIT_ELEMENTS, &faulty.reader, NULL, false};
    Stats stats;
    Error error;
    assert_false(scan_stats(&array, &stats, &progress, &error));
    assert_string_equal(error.text, "interrupted");
    assert_in_range(faulty.reads, 40, 40 + 32);
}

static void keep_count(void *context, int index, const Scanned *scanned) {
    ((int64_t *)context)[index] = scanned->failure ? NONE : scanned->stats.count;
}

static bool give_stats(const Array *array, Stats *stats, Error *error) {
    (void)array, (void)error;
    *stats = stats_none();
    stats->count = 77;
    return true;
}

static void an_unreadable_array_fails_alone(void **state) {
    (void)state;
    Arena arena = {0};
    Faulty faulty = {{&faulty_ops}, NULL, 0};
    Reader remote = {&(ReaderOps){.stats = give_stats}};
    Array good = matrix(&arena, DTYPE(F32), 2, 3, counting_up(&arena, 6));
    const Array *arrays[] = {
        &(Array){DTYPE(F32), endless, 1, 0, LIMIT_ELEMENTS, &faulty.reader, NULL, false},
        &(Array){.rank = NONE}, &good,
        &(Array){DTYPE(F32), endless, 1, 0, LIMIT_ELEMENTS, &remote, NULL, false}};
    int64_t counts[4] = {0}, wanted[] = {NONE, NONE, 6, 77};
    Progress progress = {0};
    Error error;
    assert_true(scan_arrays(arrays, 4, true, keep_count, counts, &progress, &error));
    assert_memory_equal(counts, wanted, sizeof wanted);
    assert_true(progress.done == progress.total);
    arena_free(&arena);
}

static int by_value(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

static void check_bins(const Bin *bins, int count, Scale scale, const double *values, int finite,
                       bool complete) {
    int64_t inside = 0, eligible = 0;
    for (int b = 0; b < count; b++) {
        int64_t wanted = 0;
        for (int i = 0; i < finite; i++) {
            double value = scale == SCALE_LOG ? fabs(values[i]) : values[i];
            bool ends = value < bins[b].high || (b == count - 1 && value == bins[b].high);
            wanted += value >= bins[b].low && ends;
        }
        assert_int_equal(bins[b].count, wanted);
        assert_true(!b || bins[b].low == bins[b - 1].high);
        inside += wanted;
    }
    for (int i = 0; i < finite; i++)
        eligible += scale == SCALE_LINEAR || values[i] != 0;
    assert_true(complete ? inside == eligible : inside > 0);
}

static void check_histogram(Arena *arena, Array array, bool exact) {
    Error error;
    void *decoded = arena_alloc(arena, array.count, REPR_LARGEST);
    double *values = arena_array(arena, double, array.count);
    int finite = 0;
    assert_true(array_read_run(&array, 0, array.count, decoded, &error));
    for (int i = 0; i < array.count; i++)
        finite += isfinite(values[finite] = repr_real(array.dtype->repr, decoded, i)) != 0;
    qsort(values, finite, sizeof *values, by_value);
    Histogram *histogram = histogram_scan(&array, NULL, NULL, &error);
    assert_non_null(histogram);
    Bin bins[23];
    for (Scale scale = SCALE_LINEAR; scale <= SCALE_LOG; scale++)
        check_bins(bins, histogram_bins(histogram, scale, bins, 23), scale, values, finite, true);
    int count = histogram_bins_between(histogram, SCALE_LINEAR, values[finite / 9],
                                       values[finite - 1 - finite / 9], bins, 7);
    check_bins(bins, count, SCALE_LINEAR, values, finite, false);
    for (int step = 0; step <= 16; step++) {
        Percentile got = histogram_percentile(histogram, step / 16.0);
        double wanted = values[MAX(ceil_div((int64_t)finite * step, 16) - 1, 0)];
        assert_true(got.exact || !exact);
        assert_true(fabs(got.value - wanted) <= (got.exact ? 0 : 0.004 * fabs(wanted)));
    }
    histogram_free(histogram);
}

static void histograms_count_exactly(void **state) {
    (void)state;
    enum { SIDE = 300, COUNT = SIDE * SIDE };
    Arena arena = {0};
    uint64_t seed = 1;
    float *floats = arena_array(&arena, float, COUNT);
    double *doubles = arena_array(&arena, double, COUNT);
    int32_t *integers = arena_array(&arena, int32_t, COUNT);
    for (int i = 0; i < COUNT; i++) {
        integers[i] = (int32_t)(next_random(&seed) % 2001) - 1000;
        floats[i] = (float)integers[i] / (float)(1 + next_random(&seed) % 64);
        doubles[i] = floats[i] * 1.7e305;
    }
    floats[5] = NAN;
    floats[6] = -INFINITY;
    check_histogram(&arena, matrix(&arena, DTYPE(F32), SIDE, SIDE, floats), false);
    check_histogram(&arena, matrix(&arena, DTYPE(F64), SIDE, SIDE, doubles), false);
    check_histogram(&arena, matrix(&arena, DTYPE(I64), SIDE, SIDE, doubles), false);
    check_histogram(&arena, matrix(&arena, DTYPE(I32), SIDE, SIDE, integers), true);
    check_histogram(&arena, matrix(&arena, DTYPE(F16), SIDE, SIDE, floats), true);
    check_histogram(&arena, matrix(&arena, DTYPE(I8), SIDE, SIDE, floats), true);
    check_histogram(&arena, matrix(&arena, DTYPE(F32), 10, 10, floats), true);
    check_histogram(&arena, matrix(&arena, DTYPE(F32), 1, 1, floats), true);
    floats[7] = 1e30F;
    check_histogram(&arena, matrix(&arena, DTYPE(F32), SIDE, SIDE, floats), false);
    for (int i = 0; i < COUNT; i++)
        doubles[i] = 1e6 + integers[i] * 1e-10;
    check_histogram(&arena, matrix(&arena, DTYPE(F64), SIDE, SIDE, doubles), false);
    arena_free(&arena);
}

static void reordered_rows_read_alike_both_ways(void **state) {
    (void)state;
    enum { LENGTH = 300, ROWS = 12, COUNT = ROWS * LENGTH, FIRST = 100 };
    Arena arena = {0};
    Error error;
    Array base = matrix(&arena, DTYPE(F32), ROWS, LENGTH, counting_up(&arena, COUNT));
    Strides strides = {0, 4, {2, 2, 3, LENGTH}, {6 * LENGTH, LENGTH, 2 * LENGTH, 1}};
    const Array *view = strided_view(&arena, &base, &strides);
    const int rows[ROWS] = {0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11};
    float wanted[COUNT];
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < LENGTH; i++)
            wanted[row * LENGTH + i] = (float)(rows[row] * LENGTH + i);
    const Array *views[] = {view, strided_reshape(&arena, view, &base)};
    for (int i = 0; i < COUNT_OF(views); i++) {
        float decoded[COUNT - FIRST];
        float stored[COUNT - FIRST];
        assert_true(array_read_run(views[i], FIRST, COUNT - FIRST, decoded, &error));
        assert_memory_equal(decoded, wanted + FIRST, sizeof decoded);
        assert_true(views[i]->reader->ops->stored(views[i], FIRST, COUNT - FIRST, stored, &error));
        assert_memory_equal(stored, wanted + FIRST, sizeof stored);
    }
    strides.first = 1;
    assert_false(array_check_readable(strided_view(&arena, &base, &strides), &error));
    arena_free(&arena);
}

static Model *model_with(float value_at_13) {
    Error error;
    Model *model = model_new("memory");
    float *values = counting_up(&model->arena, 24);
    values[13] = value_at_13;
    tensor_edit(model_add_tensor(model, "fc.weight", &error))->array =
        matrix(&model->arena, DTYPE(F32), 4, 6, values);
    model_finish(model, &guesses_from_names);
    return model;
}

static void a_finding_leads_to_its_element(void **state) {
    (void)state;
    Error error;
    Model *model = model_with(NAN);
    Health *health = health_check(model, NULL, &error);
    Subject subject = {.model = model};
    Outline *outline = health_outline_new(&subject, health);
    Target target = outline_target(outline, 0);
    assert_true(target.kind == TARGET_TENSOR && target.index == 0 && target.element == 14);
    outline_free(outline);
    health_free(health);
    model_release(model);
}

static void a_diff_row_leads_to_the_difference(void **state) {
    (void)state;
    Error error;
    Model *first = model_with(13), *second = model_with(10.5F);
    Diff *diff = diff_new(first, second, &(DiffOptions){0}, &error);
    assert_true(diff_compare(diff, NULL, &error));
    Subject subject = {.model = first};
    Outline *outline = diff_outline_new(&subject, diff, (DiffLayout){0});
    assert_int_equal(outline_target(outline, 0).element, 14);
    Arena arena = {0};
    Stats stats;
    const Array *difference = diff_difference(diff, diff_outline_entry(outline, 0), &arena);
    assert_true(scan_stats(difference, &stats, NULL, &error));
    assert_true(stats.zeros == 23 && stats.min == -2.5 && stats.min_at == 13);
    arena_free(&arena);
    outline_free(outline);
    diff_free(diff);
    model_release(first);
    model_release(second);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_merge_into_the_whole),
        cmocka_unit_test(a_cancelled_scan_stops_at_once),
        cmocka_unit_test(an_unreadable_array_fails_alone),
        cmocka_unit_test(histograms_count_exactly),
        cmocka_unit_test(reordered_rows_read_alike_both_ways),
        cmocka_unit_test(a_finding_leads_to_its_element),
        cmocka_unit_test(a_diff_row_leads_to_the_difference),
    };
    return cmocka_run_group_tests_name("scan", tests, NULL, NULL);
}
