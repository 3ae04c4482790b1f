/* The tuned kernels against the portable ones, and both against plain arithmetic. */
#include "tensor/kernels/codes.h"
#include "tensor/stats.h"

#include <math.h>
#include <setjmp.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static const char *const tuned_types[] = {
    "f32",    "f16",   "bf16",    "f8e4m3", "f8e5m2", "i8",     "u8",    "q4_0",  "q5_0",
    "q8_0",   "q4_k",  "q5_k",    "q6_k",   "q4_1",   "q5_1",   "iq1_s", "iq1_m", "iq2_xxs",
    "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s",  "iq4_nl", "iq4_xs", "mxfp4", "nvfp4"};

enum { COUNT = 8 * TILE + 256 };

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

static void assert_near(double got, double wanted, double allowed) {
    if (!(fabs(got - wanted) <= allowed) && !(isnan(got) && isnan(wanted)))
        fail_msg("%.17g is not within %g of %.17g", got, allowed, wanted);
}

static void assert_same_floats(const DType *dtype, const float *got, const float *wanted,
                               int count) {
    for (int i = 0; i < count; i++)
        if (isnan(wanted[i]) ? !isnan(got[i]) : load_le(got + i, 4) != load_le(wanted + i, 4))
            fail_msg("%s, value %d: %a, not %a", dtype->name, i, got[i], wanted[i]);
}

/* Every pattern of the 16-bit types, and for the others random bytes: NaN scales included. */
static void decoders_agree_to_the_bit(void **state) {
    (void)state;
    enum { BYTES = 2 << 16 };
    uint8_t *bytes = mem_array(uint8_t, BYTES + 1);
    float *tuned = mem_array(float, 8 * BYTES), *portable = mem_array(float, 8 * BYTES);
    uint64_t seed = 1;
    for (int t = 0; t < COUNT_OF(tuned_types); t++) {
        const DType *dtype = dtype_named(tuned_types[t]);
        for (int i = 0; i < BYTES; i++)
            bytes[i + 1] = dtype->block_bytes == 2 ? i / 2 >> i % 2 * 8 : (int)next_random(&seed);
        int blocks = BYTES / dtype->block_bytes - 3 * (dtype->block_bytes == 1);
        kernels_up_to(KERNELS_PORTABLE, dtype).widen(bytes + 1, blocks, portable);
        for (KernelLevel level = KERNELS_AVX2; level <= KERNELS_BEST; level++) {
            kernels_up_to(level, dtype).widen(bytes + 1, blocks, tuned);
            assert_same_floats(dtype, tuned, portable, blocks * dtype->block_elements);
        }
    }
    free(bytes);
    free(tuned);
    free(portable);
}

typedef enum { MIXED, POSITIVE, NEGATIVE, WITH_ZEROS, ANY_BITS, FLAVOURS } Flavour;

static bool suits(Flavour flavour, const DType *dtype, const uint8_t *block) {
    float values[256];
    kernels_up_to(KERNELS_PORTABLE, dtype).widen(block, 1, values);
    for (int i = 0; i < dtype->block_elements && flavour != ANY_BITS; i++)
        if (!(fabsf(values[i]) < 1e6))
            return false;
    if (dtype->block_elements > 1 || dtype == DTYPE(U8))
        return true;
    return flavour == POSITIVE ? values[0] > 0 : flavour != NEGATIVE || values[0] < 0;
}

static uint8_t *random_blocks(Arena *arena, const DType *dtype, Flavour flavour, uint64_t *seed) {
    uint8_t *bytes = arena_array(arena, uint8_t, dtype_bytes(dtype, COUNT));
    for (int at = 0; at < COUNT / dtype->block_elements; at++) {
        uint8_t *block = bytes + at * dtype->block_bytes;
        if (flavour == WITH_ZEROS && next_random(seed) % 3000 == 0)
            block[dtype->block_bytes - 1] = at % 2 * 0x80;
        else
            do
                for (int i = 0; i < dtype->block_bytes; i++)
                    block[i] = next_random(seed);
            while (!suits(flavour, dtype, block));
    }
    return bytes;
}

static Stats stats_with(Slab *slab, Kernels kernels) {
    Stats stats = stats_none();
    slab->kernels = kernels;
    stats_add_slab(&stats, slab);
    return stats;
}

static void assert_same_stats(Stats got, Stats wanted) {
    assert_memory_equal(&got.count, &wanted.count, 4 * sizeof(int64_t));
    assert_memory_equal(&got.min_at, &wanted.min_at, 4 * sizeof(int64_t));
    assert_near(got.min, wanted.min, 0);
    assert_near(got.max, wanted.max, 0);
    assert_near(got.mean, wanted.mean, 2e-7 * fmax(wanted.std, fabs(wanted.mean)));
    assert_near(got.std, wanted.std, 1e-6 * wanted.std);
    assert_near(got.l2, wanted.l2, 1e-6 * wanted.l2);
    assert_near(got.absmax, wanted.absmax, 0);
    assert_near(got.kurtosis, wanted.kurtosis, 1e-5 * wanted.kurtosis);
}

static void statistics_agree_on_every_path(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int t = 0; t < COUNT_OF(tuned_types) * FLAVOURS; t++) {
        const DType *dtype = dtype_named(tuned_types[t / FLAVOURS]);
        Arena arena = {0};
        Slab slab = {.count = COUNT, .dtype = dtype};
        slab.data = random_blocks(&arena, dtype, t % FLAVOURS, &seed);
        Stats in_doubles = stats_with(&slab, (Kernels){0});
        for (KernelLevel level = KERNELS_PORTABLE; level <= KERNELS_BEST; level++)
            assert_same_stats(stats_with(&slab, kernels_up_to(level, dtype)), in_doubles);
        arena_free(&arena);
    }
}

static Stats stats_of(const double *values, int count) {
    return stats_with(&(Slab){.count = count, .dtype = DTYPE(F64), .data = (uint8_t *)values},
                      (Kernels){0});
}

/* The deviations from the mean of 3 are -3, -2, -2, 0 and 7. */
static void kurtosis_merges_across_any_cut(void **state) {
    (void)state;
    const double values[] = {0, 1, 1, 3, 10};
    for (int cut = 0; cut <= COUNT_OF(values); cut++) {
        Stats whole = stats_of(values, cut), rest = stats_of(values + cut, COUNT_OF(values) - cut);
        stats_merge(&whole, &rest);
        assert_near(whole.kurtosis, 5 * 2514.0 / (66 * 66), 1e-14);
    }
    Stats known = stats_of(values, 2), of_an_older_agent = stats_of(values + 2, 3);
    of_an_older_agent.skew = of_an_older_agent.kurtosis = NAN;
    stats_merge(&known, &of_an_older_agent);
    assert_true(isnan(known.kurtosis));
    assert_near(known.absmax, 10, 0);
}

static void pair_sums_agree(void **state) {
    (void)state;
    float a[TILE], b[TILE];
    PairSums wanted = {0};
    uint64_t seed = 3;
    for (int i = 0; i < TILE; i++) {
        a[i] = (float)(next_random(&seed) % 100001) / 7 - 7000;
        b[i] = i % 3 ? a[i] : a[i] * 1.01F + 1;
        wanted.a_squares += (double)a[i] * a[i];
        wanted.b_squares += (double)b[i] * b[i];
        wanted.products += (double)a[i] * b[i];
        wanted.gap_squares += pow((double)b[i] - a[i], 2);
        wanted.widest_gap = fmaxf(wanted.widest_gap, fabsf(b[i] - a[i]));
        wanted.changed += a[i] != b[i];
    }
    for (KernelLevel level = KERNELS_PORTABLE; level <= KERNELS_BEST; level++) {
        PairSums got = kernels_up_to(level, DTYPE(F32)).sum_pair(a, b);
        assert_near(got.a_squares / wanted.a_squares, 1, 1e-7);
        assert_near(got.b_squares / wanted.b_squares, 1, 1e-7);
        assert_near(got.products / wanted.products, 1, 1e-7);
        assert_near(got.gap_squares / wanted.gap_squares, 1, 1e-7);
        assert_near(got.widest_gap, wanted.widest_gap, 0);
        assert_int_equal(got.changed, wanted.changed);
    }
}

enum { MOST_CODES = 150 };

/* Fields in order at any step, high first, and in any order within a word. */
static Fields random_fields(uint64_t *seed, const float *table) {
    int bits = 1 + (int)(next_random(seed) % 8);
    int steps[] = {bits, 8, 32};
    Fields fields =
        fields_in_order((int)(next_random(seed) % 25), steps[next_random(seed) % 3], bits);
    if (next_random(seed) % 4 == 0)
        fields = fields_high_first((int)(next_random(seed) % 2));
    if (fields.bits == 4 && fields.stride == 4 && next_random(seed) % 2) {
        int first = fields.starts[1];
        fields.starts[1] = fields.starts[7];
        fields.starts[7] = first;
    }
    if (fields.bits == 4 && next_random(seed) % 2) {
        fields.table = table;
    } else {
        fields.add = (int)(next_random(seed) % 129);
        fields.less = (int)(next_random(seed) % 129);
    }
    return fields;
}

static float code_bit_by_bit(const Fields *fields, const uint8_t *in, int index) {
    int start = index / 8 * fields->stride * 8 + fields->starts[index % 8];
    int field = 0;
    for (int bit = 0; bit < fields->bits; bit++)
        field |= (in[(start + bit) / 8] >> (start + bit) % 8 & 1) << bit;
    if (fields->table)
        return fields->table[field];
    return (float)((field + fields->add) % (1 << fields->bits) - fields->less);
}

static void fill_with_floats(float *values, int count, uint64_t *seed) {
    static const float odd[] = {0, -0.0F, INFINITY, NAN, 0x1p-130F};
    for (int i = 0; i < count; i++) {
        values[i] = (float)(next_random(seed) % 20001) / 77 - 130;
        if (next_random(seed) % 8 == 0)
            values[i] = odd[next_random(seed) % COUNT_OF(odd)];
    }
}

static void codes_unpack_alike_at_every_level(void **state) {
    (void)state;
    uint64_t seed = 4;
    for (int round = 0; round < 2000; round++) {
        uint8_t bytes[4 * MOST_CODES + 32 + FIELDS_SLACK];
        float table[TABLE_LEVELS];
        float wanted[MOST_CODES + 1];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = next_random(&seed);
        fill_with_floats(table, TABLE_LEVELS, &seed);
        Fields fields = random_fields(&seed, table);
        int count = 1 + (int)(next_random(&seed) % MOST_CODES);
        for (int i = 0; i < count; i++)
            wanted[i] = code_bit_by_bit(&fields, bytes, i);
        wanted[count] = 0;
        for (KernelLevel level = KERNELS_PORTABLE; level <= KERNELS_BEST; level++) {
            float got[MOST_CODES + 1] = {0};
            code_kernels_up_to(level).unpack(&fields, bytes, count, got);
            assert_same_floats(DTYPE(F32), got, wanted, count + 1);
        }
    }
}

static float scaled_plainly(const Scaling *scaling, int index, float code) {
    int64_t own =
        scaling->groups ? scaling->groups[index] : (index + scaling->used) / scaling->block;
    if (!scaling->zeros)
        return code * scaling->scales[own];
    if (scaling->adds_zeros)
        return code * scaling->scales[own] + scaling->zeros[own];
    return (code - scaling->zeros[own]) * scaling->scales[own];
}

static void codes_scale_alike_at_every_level(void **state) {
    (void)state;
    static const int64_t blocks[] = {1, 3, 16, 24, 32, 128, INT64_C(1) << 40};
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        float scales[MOST_CODES];
        float zeros[MOST_CODES];
        float codes[MOST_CODES + 1];
        float wanted[MOST_CODES + 1];
        int32_t groups[MOST_CODES];
        fill_with_floats(scales, MOST_CODES, &seed);
        fill_with_floats(zeros, MOST_CODES, &seed);
        fill_with_floats(codes, MOST_CODES + 1, &seed);
        for (int i = 0; i < MOST_CODES; i++)
            groups[i] = (int32_t)(next_random(&seed) % MOST_CODES);
        Scaling scaling = {scales, round % 3 ? zeros : NULL, round % 3 == 2,
                           .block = blocks[next_random(&seed) % COUNT_OF(blocks)]};
        scaling.used = next_random(&seed) % scaling.block;
        scaling.group_count = MOST_CODES;
        if (!scaling.adds_zeros && round % 5 == 0)
            scaling.groups = groups;
        int count = 1 + (int)(next_random(&seed) % MOST_CODES);
        for (int i = 0; i < count; i++)
            wanted[i] = scaled_plainly(&scaling, i, codes[i]);
        wanted[count] = codes[count];
        for (KernelLevel level = KERNELS_PORTABLE; level <= KERNELS_BEST; level++) {
            float got[MOST_CODES + 1];
            memcpy(got, codes, sizeof got);
            code_kernels_up_to(level).scale(&scaling, count, got);
            assert_same_floats(DTYPE(F32), got, wanted, count + 1);
        }
    }
}

static void columns_decode_alike_at_every_level(void **state) {
    (void)state;
    enum { MOST = 1200, BYTES = 4 * MOST + 32 + FIELDS_SLACK };
    static const DType *const types[] = {DTYPE(F16), DTYPE(BF16), DTYPE(F32)};
    uint64_t seed = 6;
    for (int round = 0; round < 300; round++) {
        uint8_t bytes[3][BYTES];
        float wanted[MOST + 1] = {0};
        for (int i = 0; i < 3 * BYTES; i++)
            bytes[i % 3][i / 3] = next_random(&seed);
        Columns columns = {.code_bytes = bytes[0], bytes[1], bytes[2], types[round % 3]};
        columns.codes = random_fields(&seed, NULL);
        columns.zeros = random_fields(&seed, NULL);
        columns.codes.add = columns.codes.less = columns.zeros.less = 0;
        int count = 1 + (int)(next_random(&seed) % MOST);
        columns.scale_type->decode(bytes[2], count, wanted);
        for (int i = 0; i < count; i++)
            wanted[i] *= code_bit_by_bit(&columns.codes, bytes[0], i) -
                         code_bit_by_bit(&columns.zeros, bytes[1], i);
        for (KernelLevel level = KERNELS_PORTABLE; level <= KERNELS_BEST; level++) {
            float got[MOST + 1] = {0};
            code_kernels_up_to(level).decode_columns(&columns, count, got);
            assert_same_floats(DTYPE(F32), got, wanted, count + 1);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoders_agree_to_the_bit),
        cmocka_unit_test(statistics_agree_on_every_path),
        cmocka_unit_test(kurtosis_merges_across_any_cut),
        cmocka_unit_test(pair_sums_agree),
        cmocka_unit_test(codes_unpack_alike_at_every_level),
        cmocka_unit_test(codes_scale_alike_at_every_level),
        cmocka_unit_test(columns_decode_alike_at_every_level),
    };
    return cmocka_run_group_tests_name("kernels", tests, NULL, NULL);
}
